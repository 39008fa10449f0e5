//! The rules for backoff, delays, order, pause, the rate limit, redrive and discard.

use super::script::*;
use super::{finished, start, stored};
use crate::check::Promise::*;
use crate::check::UPSET;
use crate::faults::{Fault, Kind};
use crate::history::Verdict::*;
use crate::history::{Call, Delivery, Fact, Mark, Outcome, Rules, SECOND, Verdict};

const PLAIN: Rules = Rules {
    backoff_ms: 0,
    backoff_max_ms: 3000,
    delay_ms: 0,
    ordered: false,
    paused: false,
    rate_limit: 0,
    fair: true,
};
const BACKOFF: Rules = Rules { backoff_ms: 1000, ..PLAIN };
const DELAY: Rules = Rules { delay_ms: 2000, ..PLAIN };
const ORDER: Rules = Rules { ordered: true, ..PLAIN };
const PAUSE: Rules = Rules { paused: true, ..PLAIN };

impl Script {
    fn try_set(&mut self, rules: Rules, outcome: Outcome) -> &mut Self {
        self.slow_call("operator", Call::Configure(rules), 0, outcome)
    }

    fn set(&mut self, rules: Rules) -> &mut Self {
        self.try_set(rules, Outcome::Acknowledged)
    }

    fn mark(&mut self, value: &str, key: Option<&str>, due: Option<u64>) -> &mut Self {
        self.add(Fact::Marked { value: value.into(), mark: Mark { key: key.map(Into::into), due } })
    }

    /// Gives the first record the key "k", and produces another.
    fn produce_next(&mut self, key: Option<&str>) -> &mut Self {
        self.end.starts = vec![2];
        self.mark("job", Some("k"), None).mark("next", key, None);
        self.produce("next", stored(1)).stores(&["job", "next"])
    }

    fn finish_next(&mut self) -> &mut Self {
        let next = Delivery { offset: 1, value: "next".into(), ..delivery(1) };
        self.slow_call("n", Call::Fetch, 0, Outcome::Delivered(vec![next]));
        let accept = Call::Acknowledge { verdict: Accept, partition: 0, offsets: vec![1] };
        self.slow_call("n", accept, 0, Outcome::Acknowledged)
    }

    fn fail(&mut self, actor: &str, count: i16, verdict: Verdict) -> &mut Self {
        self.fetch(actor, count).ack(actor, verdict)
    }

    fn reject(&mut self, count: i16) -> &mut Self {
        self.fail("a", count, Reject).dies(count, REJECTED).add(Fact::SeenDead(vec![(0, 0)]))
    }

    fn try_redrive(&mut self, outcome: Outcome) -> &mut Self {
        self.slow_call("operator", Call::Redrive { partition: 0, offset: 0 }, 0, outcome)
    }

    fn redrive(&mut self) -> &mut Self {
        self.try_redrive(Outcome::Acknowledged)
    }

    fn discard(&mut self, outcome: Outcome) -> &mut Self {
        self.slow_call("operator", Call::Discard { partition: 0, offset: 0 }, 0, outcome)
    }

    /// With the record's count, if it is in the list.
    fn lists(&mut self, count: Option<i16>) -> &mut Self {
        self.end.listed = Some(count.map(|count| (0, 0, count)).into_iter().collect());
        self
    }
}

#[test]
fn a_retry_waits_for_a_backoff_that_doubles_up_to_its_limit() {
    for (count, wait) in [(1, SECOND), (2, 2 * SECOND), (3, 3 * SECOND)] {
        for (wait, broken) in [(wait - SECOND / 10, &[BacksOff][..]), (wait, &[])] {
            start().set(BACKOFF).fail("a", count, Release).wait(wait).finish("b", count + 1).breaks(broken);
        }
    }
    start().set(BACKOFF).fetch("a", 1).wait(LOCK).finish("b", 2).breaks(&[BacksOff]);
    start().set(BACKOFF).fetch("a", 1).wait(LOCK + SECOND).finish("b", 2).breaks(&[]);
    start()
        .set(BACKOFF)
        .fetch("a", 1)
        .add(Fact::Ended { actor: "a".into() })
        .finish("b", 2)
        .breaks(&[BacksOff]);
}

#[test]
fn only_a_lower_setting_or_a_restarted_session_cuts_a_backoff_short() {
    start().set(BACKOFF).fail("a", 1, Release).set(PLAIN).finish("b", 2).breaks(&[]);
    start().fail("a", 1, Release).set(BACKOFF).finish("b", 2).breaks(&[]);
    start().set(BACKOFF).fail("a", 1, Release).finish("a", 2).breaks(&[BacksOff]);
    start().set(BACKOFF).fetch("a", 1).slow_call("a", Call::Fetch, 0, unknown()).finish("a", 2).breaks(&[]);
}

#[test]
fn a_record_is_never_early() {
    start().mark("job", None, Some(SECOND)).finish("a", 1).breaks(&[NeverEarly]);
    start().mark("job", None, Some(SECOND)).wait(SECOND).finish("a", 1).breaks(&[]);
    start().set(DELAY).wait(SECOND).finish("a", 1).breaks(&[NeverEarly]);
    start().set(DELAY).wait(2 * SECOND).finish("a", 1).breaks(&[]);
    start()
        .set(DELAY)
        .mark("job", None, Some(3 * SECOND))
        .wait(2 * SECOND)
        .finish("a", 1)
        .breaks(&[NeverEarly]);
    start().set(DELAY).set(PLAIN).finish("a", 1).breaks(&[]);
    start().fail("a", 1, Release).set(DELAY).finish("b", 2).breaks(&[]);
}

#[test]
fn a_wrong_clock_excuses_no_more_than_its_error() {
    for (amount, broken) in [(1, &[NeverEarly][..]), (2, &[])] {
        let jump = Fact::FaultBegan { id: 0, fault: Fault { kind: Kind::Clock, nodes: vec![2], amount } };
        start().set(DELAY).add(jump).finish("a", 1).breaks(broken);
    }
}

#[test]
fn a_record_waits_for_the_earlier_ones_of_its_key() {
    let ordered = || {
        let mut script = start();
        script.set(ORDER).produce_next(Some("k"));
        script
    };
    ordered().finish("a", 1).finish_next().breaks(&[]);
    ordered().finish_next().finish("a", 1).breaks(&[Ordered]);
    ordered().fetch("a", 1).finish_next().ack("a", Accept).breaks(&[Ordered]);
    ordered().fail("a", 1, Release).finish_next().finish("a", 2).breaks(&[Ordered]);
    ordered().reject(1).finish_next().breaks(&[]);
    ordered().dies(LIMIT, EXHAUSTED).finish_next().breaks(&[]);
    ordered().fetch("a", 1).try_ack("a", Accept, unknown()).finish_next().breaks(&[]);
    ordered().fetch("a", 1).try_ack("a", Accept, unknown()).finish_next().finish("a", 2).breaks(&[Ordered]);
    ordered().reject(1).finish_next().redrive().finish("a", 1).breaks(&[]);
    ordered().reject(1).redrive().finish("a", 1).finish_next().breaks(&[]);
    ordered().reject(1).redrive().finish_next().finish("a", 1).breaks(&[Ordered]);
}

#[test]
fn other_records_may_overtake() {
    start().set(ORDER).produce_next(Some("other")).finish_next().finish("a", 1).breaks(&[]);
    start().set(ORDER).produce_next(None).finish_next().finish("a", 1).breaks(&[]);
    start().produce_next(Some("k")).finish_next().finish("a", 1).breaks(&[]);
    // That fetch may have been granted the record, before there was any order.
    let mut script = start();
    script.produce_next(Some("k")).slow_call("n", Call::Fetch, 0, unknown());
    script.set(ORDER).finish_next().finish("a", 1).breaks(&[]);
}

#[test]
fn nothing_is_granted_in_a_pause() {
    start().set(PAUSE).finish("a", 1).breaks(&[Paused]);
    start().set(PAUSE).set(PLAIN).finish("a", 1).breaks(&[]);
    start().fetch("a", 1).set(PAUSE).ack("a", Accept).breaks(&[]);
    // A stock client may have fetched it before.
    let stock = Fact::Received { actor: "java".into(), delivery: delivery(1) };
    start().set(PAUSE).add(stock).ack("java", Accept).breaks(&[]);
}

#[test]
fn an_unconfirmed_change_may_take_effect_late_or_never() {
    start().try_set(PAUSE, unknown()).finish("a", 1).breaks(&[]);
    start().set(PAUSE).try_set(PLAIN, unknown()).finish("a", 1).breaks(&[]);
    let mut script = start();
    script.try_set(PLAIN, unknown()).set(PAUSE).finish("a", 1).breaks(&[]);
    script.wait(SECOND).add(Fact::RulesIntact { until: SECOND }).breaks(&[Paused]);
}

#[test]
fn deliveries_keep_to_the_rate_limit() {
    let limited = Rules { rate_limit: 2, ..PLAIN };
    for (rules, wait, broken) in
        [(limited, 0, &[RateCapped][..]), (limited, SECOND / 2, &[]), (PLAIN, 0, &[])]
    {
        let mut script = start();
        script.set(rules);
        for count in 1..=LIMIT {
            script.fail("a", count, Release).wait(wait);
        }
        script.dies(LIMIT, EXHAUSTED).breaks(broken);
    }
}

#[test]
fn a_redriven_record_returns_and_is_finished_again() {
    start().reject(2).redrive().finish("b", 1).breaks(&[]);
    start().reject(2).redrive().fail("b", 1, Reject).dies(1, REJECTED).breaks(&[]);
    start().reject(2).redrive().breaks(&[Redriven]);
    start().reject(2).redrive().fetch("b", 1).breaks(&[Redriven]);
    start().reject(2).try_redrive(unknown()).breaks(&[]);
    start().reject(2).try_redrive(unknown()).finish("b", 1).breaks(&[]);
    start().reject(2).try_redrive(failed()).breaks(&[Redriven]);
    start().reject(2).fetch("b", 1).redrive().ack("b", Accept).breaks(&[Redriven]);
}

#[test]
fn a_redriven_record_has_count_1_unless_a_grant_may_have_been_lost() {
    let upset = || {
        let mut script = start();
        script.reject(2).slow_call("c", Call::Fetch, 0, Outcome::GaveUp);
        script
    };
    start().reject(2).redrive().finish("b", 3).breaks(&[Redriven]);
    start().reject(2).redrive().wait(LOCK).finish("b", 2).breaks(&[]);
    upset().redrive().finish("b", 2).breaks(&[]);
    upset().wait(UPSET).redrive().finish("b", 2).breaks(&[Redriven]);
}

#[test]
fn each_life_of_a_redriven_record_keeps_the_other_promises() {
    start().reject(2).redrive().fail("b", 1, Release).finish("c", 1).breaks(&[Counted]);
    start().reject(2).redrive().fetch("b", 1).finish("c", 2).breaks(&[Exclusive]);
    start().reject(2).redrive().finish("b", 1).dies(LIMIT, EXHAUSTED).breaks(&[Final]);
    finished().reject(2).try_redrive(unknown()).breaks(&[Final]);
    start().reject(2).redrive().dies(1, REJECTED).dies(1, REJECTED).breaks(&[NothingVanishes]);
    let mut script = start();
    script.fetch("a", 1).ack("a", Renew).ack("a", Reject).dies(1, REJECTED).add(Fact::SeenDead(vec![(0, 0)]));
    script.redrive().finish("b", 1).breaks(&[]);
}

#[test]
fn a_discarded_record_never_returns() {
    start().reject(2).discard(Outcome::Acknowledged).breaks(&[]);
    start().reject(2).discard(unknown()).breaks(&[]);
    start().reject(2).discard(failed()).breaks(&[Discarded]);
    start().reject(2).discard(Outcome::Acknowledged).fetch("a", 1).breaks(&[Counted, Discarded]);
}

#[test]
fn the_list_has_the_records_that_are_dead_in_the_end() {
    finished().lists(None).breaks(&[]);
    finished().lists(Some(1)).breaks(&[Listed]);
    start().reject(2).lists(Some(2)).breaks(&[]);
    start().reject(2).lists(Some(1)).breaks(&[Listed]);
    start().reject(2).lists(None).breaks(&[Listed]);
    start().reject(2).discard(Outcome::Acknowledged).lists(None).breaks(&[]);
    start().reject(2).discard(Outcome::Acknowledged).lists(Some(2)).breaks(&[Listed]);
    start().reject(2).discard(unknown()).lists(None).breaks(&[]);
    start().reject(2).discard(unknown()).lists(Some(2)).breaks(&[]);
    start().reject(2).redrive().finish("b", 1).lists(None).breaks(&[]);
    start().reject(2).redrive().finish("b", 1).lists(Some(2)).breaks(&[Listed]);
    start().reject(2).redrive().fail("b", 1, Reject).dies(1, REJECTED).lists(Some(1)).breaks(&[]);
    start().reject(2).redrive().fail("b", 1, Reject).dies(1, REJECTED).lists(None).breaks(&[Listed]);
}
