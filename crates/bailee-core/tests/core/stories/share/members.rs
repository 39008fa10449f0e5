//! The steps that members take, with the part that their homes play.

use std::collections::BTreeMap;

use bailee_proto::{
    Ack, AckRange, Acquire, Budget, GrantedRange, PartitionAcks, PartitionId, Refusal, Session, Work, Worked,
};
use goldenscript::Context;

use super::{ShareStory, words};
use crate::stories::text::{lines, list, or_refused, parse_span, refused, span};

/// What a member's home keeps.
pub(super) struct Member {
    pub session: Session,
    grants_received: u64,
}

impl ShareStory {
    pub(super) fn member(&mut self, context: &Context) -> &mut Member {
        let name = context.prefix.clone().expect("this step needs a member as its prefix");
        let (group, holder) = (words::group(name.chars().next().unwrap()), words::holder(&name));
        let session = Session { group, holder, token: 1, restarted: 1 };
        self.members.entry(name).or_insert(Member { session, grants_received: 0 })
    }

    pub(super) fn session(&mut self, context: &Context) -> Session {
        let session = self.member(context).session;
        let token = session.token - u64::from(context.tags.contains("stale"));
        Session { token, restarted: session.restarted.min(token), ..session }
    }

    pub(super) fn acquisition(
        &mut self,
        context: &Context,
        records: u32,
        keys: &BTreeMap<String, u32>,
    ) -> Acquire {
        let key = |name| keys.get(name).copied().unwrap_or(u32::MAX);
        let exact = context.tags.contains("exact");
        let budget = Budget {
            records,
            bytes: key("bytes"),
            exact,
            cohort_records: key("cohort"),
            ..Budget::default()
        };
        let number =
            if context.tags.contains("superseded") { 0 } else { self.member(context).grants_received };
        Acquire { number, partitions: self.partitions.clone(), budget }
    }

    fn work(
        &mut self,
        context: &Context,
        acks: Vec<PartitionAcks>,
        acquire: Option<Acquire>,
    ) -> Result<Worked, Refusal> {
        let session = self.session(context);
        let worked = self.replica.call(Work { session, acks, acquire, ..Work::default() })?;
        if !worked.grants.is_empty() && !context.tags.contains("lost") {
            self.member(context).grants_received += 1;
        }
        Ok(worked)
    }

    pub(super) fn work_aloud(
        &mut self,
        context: &Context,
        acks: Vec<PartitionAcks>,
        acquire: Option<Acquire>,
    ) -> String {
        let acked: Vec<_> = acks.iter().map(|acks| acks.partition).collect();
        let acquiring = acquire.is_some();
        or_refused(self.work(context, acks, acquire), |worked| {
            let verdict = |&partition| {
                let refusal = worked.refused_acks.iter().find(|it| it.partition == partition);
                let verdict = refusal.map_or("ok".into(), |it| refused(&it.refusal));
                format!("ack{} {verdict}", words::on(partition))
            };
            let mut said: Vec<_> = acked.iter().map(verdict).collect();
            for it in &worked.refused_acquires {
                said.push(format!("acquire{} {}", words::on(it.partition), refused(&it.refusal)));
            }
            said.extend(worked.grants.iter().map(words::grant));
            said.extend((acquiring && worked.grants.is_empty()).then(|| "acquired nothing".into()));
            lines(said)
        })
    }

    fn acquire_all(&mut self, context: &Context) -> Vec<GrantedRange> {
        let acquire = self.acquisition(context, u32::MAX, &BTreeMap::new());
        let worked = self.work(context, Vec::new(), Some(acquire)).unwrap();
        worked.grants.into_iter().flat_map(|grant| grant.ranges).collect()
    }

    fn answer(&mut self, context: &Context, granted: &[GrantedRange], ack: Ack) {
        let ranges = granted.iter().map(|it| AckRange { first: it.first, end: it.end, ack: ack.into() });
        let acks = vec![PartitionAcks { partition: words::partition('t'), ranges: ranges.collect() }];
        assert_eq!(self.work(context, acks, None).unwrap().refused_acks, []);
    }

    pub(super) fn fail(&mut self, context: &Context, times: usize) -> String {
        let sizes = (0..times).map(|_| {
            let granted = self.acquire_all(context);
            self.answer(context, &granted, Ack::Release);
            granted.iter().map(|range| range.end - range.first).sum::<u64>()
        });
        format!("released grants of {}", list(sizes))
    }

    pub(super) fn crash_on(&mut self, context: &Context, poison: u64) -> String {
        let mut crashes = Vec::new();
        while let granted @ [_, ..] = &self.acquire_all(context)[..] {
            match granted.iter().find(|range| range.offsets().contains(&poison)) {
                Some(range) => {
                    crashes.push(format!(
                        "crashed on {} count={}",
                        span(range.offsets()),
                        range.delivery_count
                    ));
                    self.wait(u64::from(self.rules.lock_ms / 1000));
                }
                None => self.answer(context, granted, Ack::Accept),
            }
        }
        lines(crashes)
    }

    pub(super) fn peek(&mut self, context: &Context, arriving: u64) -> String {
        let (session, acquire) = (self.session(context), self.acquisition(context, 1, &BTreeMap::new()));
        let machine = self.replica.machine();
        let (mut arrivals, now) = Default::default();
        machine.foresee(&mut arrivals, &crate::commands::append(words::partition('t'), arriving as u32), now);
        let acquirable = machine.acquirable(session.group, &arrivals, now);
        let owed = machine.owes_answer(&session, &acquire);
        format!("acquirable={} owed_an_answer={owed}", acquirable.values().sum::<u64>())
    }
}

pub(super) fn parse_acks(
    acks: &[(String, String)],
) -> Result<Vec<PartitionAcks>, Box<dyn std::error::Error>> {
    let mut ranges = BTreeMap::<PartitionId, Vec<AckRange>>::new();
    for (place, kind) in acks {
        let (topic, offsets) = place.split_once('/').unwrap_or(("t", place));
        let offsets = parse_span(offsets)?;
        let ack =
            Ack::from_str_name(&kind.to_uppercase()).map_or_else(|| kind.parse(), |ack| Ok(ack.into()))?;
        let range = AckRange { first: offsets.start, end: offsets.end, ack };
        ranges.entry(words::partition(topic.parse()?)).or_default().push(range);
    }
    Ok(ranges.into_iter().map(|(partition, ranges)| PartitionAcks { partition, ranges }).collect())
}
