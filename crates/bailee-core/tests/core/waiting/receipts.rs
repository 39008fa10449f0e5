//! Verdicts, recalls and purges, held against the same oracle.

use bailee_proto::{Ack, Judge, Purge, Recall, Receipt, Ruling, Verdict, Work};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::oracle::{Record, State};
use super::queue::{GROUP, Queue, SESSION, WINDOW};

impl Queue {
    /// Passes a verdict on part of one of the latest deliveries, which may be over.
    pub fn judge(&mut self, random: &mut StdRng) {
        let Some(&receipt) = self.receipts[self.receipts.len().saturating_sub(6)..].choose(random) else {
            return;
        };
        let first = random.random_range(receipt.offsets.offsets());
        let (offsets, now_ms) =
            (first..random.random_range(first..receipt.offsets.end) + 1, self.replica.now_ms);
        let ruling = Ruling::try_from(random.random_range(0..5)).unwrap();
        let duration_ms = random.random_bool(0.6).then(|| random.random_range(1..700));
        let verdict = Verdict {
            receipt,
            ranges: vec![offsets.clone().into()],
            ruling: ruling.into(),
            duration_ms,
            reason: None,
        };

        let (rules, mut expected) = (self.oracle.rules, Vec::new());
        for offset in offsets {
            let record = &mut self.oracle.records[offset as usize];
            match (is_held_under(record, &receipt), ruling) {
                (true, Ruling::Finish) => record.acknowledge(Ack::Accept, &rules, now_ms),
                (true, Ruling::Bury) => record.acknowledge(Ack::Reject, &rules, now_ms),
                (true, Ruling::PutBack) => put_back(record),
                (true, Ruling::Extend) => {
                    record.state =
                        State::Held { deadline_ms: now_ms + u64::from(duration_ms.unwrap_or(rules.lock_ms)) };
                }
                (true, Ruling::Retry) => {
                    record.acknowledge(Ack::Release, &rules, now_ms);
                    if let (State::Retrying { earliest_ms, latest_ms }, Some(delay_ms)) =
                        (record.state, duration_ms)
                    {
                        let asked_ms = now_ms + u64::from(delay_ms);
                        record.state = State::Asked {
                            earliest_ms: earliest_ms.max(asked_ms),
                            latest_ms: latest_ms.max(asked_ms + 1),
                        };
                    }
                }
                (false, Ruling::Retry | Ruling::PutBack) => {}
                (false, Ruling::Finish) if record.state == State::Gone => {}
                (false, Ruling::Bury) if record.state == State::Dead => {}
                (false, _) => expected.push(offset),
            }
        }
        // The holder repeats itself, as after a failover.
        for _ in 0..2 {
            let refused = self
                .replica
                .call(Judge { group: GROUP, verdicts: vec![verdict.clone()] })
                .unwrap()
                .refused_verdicts;
            let refused: Vec<_> =
                refused.iter().flat_map(|it| &it.ranges).flat_map(|it| it.offsets()).collect();
            assert_eq!(refused, expected, "{verdict:?}");
        }
    }

    pub fn recall(&mut self, random: &mut StdRng) {
        let received: Vec<_> = self.receipts.iter().copied().filter(|_| random.random_bool(0.7)).collect();
        for offset in self.held() {
            let record = &mut self.oracle.records[offset as usize];
            if !received.iter().any(|it| it.offsets.offsets().contains(&offset) && is_held_under(record, it))
            {
                put_back(record);
            }
        }
        self.replica
            .call(Work { session: SESSION, recall: Some(Recall { received }), ..Work::default() })
            .unwrap();
    }

    pub fn purge(&mut self, end: u64) {
        let (mut purged, mut next) = (0, Some(0));
        while let Some(first) = next {
            let answer = self.replica.call(Purge { window: WINDOW, offsets: (first..end).into() }).unwrap();
            (purged, next) = (purged + answer.records, answer.resume_at);
        }
        let waits =
            |record: &&mut Record| record.is_unfinished() && !matches!(record.state, State::Held { .. });
        let waiting = self.oracle.records[..end as usize].iter_mut().filter(waits);
        assert_eq!(purged, waiting.map(|record| record.state = State::Gone).count() as u64);
    }
}

fn is_held_under(record: &Record, receipt: &Receipt) -> bool {
    matches!(record.state, State::Held { .. }) && record.granted_in == receipt.log_index
}

fn put_back(record: &mut Record) {
    record.count -= 1;
    record.state =
        if record.count == 0 { State::Redriven } else { State::Asked { earliest_ms: 0, latest_ms: 0 } };
}
