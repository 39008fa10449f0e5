//! Measures flows of records, in rounds.
//!
//! All systems are up at once and take turns, so that whatever else slows the machine for a while
//! slows them alike. A system that fails loses that workload, and starts afresh for the next.

pub mod catalog;
pub mod cloud;
mod leftovers;
pub mod results;
mod round;
mod stand;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::catalog::{Flow, HEADLINE, Shape};
use self::results::{Round, Series, WarmUp};
pub use self::round::Subject;
use self::stand::{Place, Stand};
use crate::gauges;
use crate::options::Options;
use crate::statistics::has_stopped_rising;
use crate::system::System;

/// Adds to `results`, which it saves after every round.
pub fn measure(options: &Options, results: &mut Vec<Series>, file: &Path) -> Result<()> {
    let flows = options.flows();
    let mut arena = Arena { options, stands: BTreeMap::new() };
    for (index, flow) in flows.iter().enumerate() {
        let needs = |flow: &Flow, place| options.systems_for(flow).any(|it| Place::of(it, flow) == place);
        arena.stands.retain(|&place, _| flows[index..].iter().any(|flow| needs(flow, place)));

        eprintln!("{}:", flow.name);
        let first = results.len();
        results.extend(options.systems_for(flow).map(|system| Series {
            workload: flow.name.to_owned(),
            system,
            settings: flow.settings(&options.settings),
            warm_up: WarmUp::default(),
            rounds: Vec::new(),
            failure: None,
        }));
        let count = results.len() - first;
        let rounds = if flow.shape == Shape::Steady { options.rounds as usize } else { 1 };
        // Every warm-up comes first, so that the measured rounds are close together.
        let warm_ups = (0..count).map(|turn| (turn, false));
        for (turn, measured) in warm_ups.chain(turns(count, rounds).map(|turn| (turn, true))) {
            arena.take_turn(flow, &mut results[first + turn], measured);
            results::save(results, file)?;
        }
    }
    Ok(())
}

/// Each round begins with the next system.
fn turns(systems: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| (0..systems).map(move |turn| (round + turn) % systems))
}

struct Arena<'a> {
    options: &'a Options,
    stands: BTreeMap<Place, Stand>,
}

impl Arena<'_> {
    fn take_turn(&mut self, flow: &Flow, series: &mut Series, measured: bool) {
        if series.failure.is_none()
            && let Err(error) = self.try_turn(flow, series, measured)
        {
            eprintln!("  {} failed: {error:#}", series.system);
            series.failure = Some(format!("{error:#}"));
        }
    }

    fn try_turn(&mut self, flow: &Flow, series: &mut Series, measured: bool) -> Result<()> {
        let place = Place::of(series.system, flow);
        // Taken out, which leaves the bystanders.
        let mut stand = self.stands.remove(&place).map_or_else(|| Stand::start(place, self.options), Ok)?;
        let mut work = || {
            // Also before a measured round, if a failure of the system that shares it cost the stand.
            if !stand.warmed.contains(&(flow.name, series.system)) {
                series.warm_up = self.warm(&mut stand, flow, series)?;
                stand.warmed.push((flow.name, series.system));
            }
            if measured {
                let round = self.measure(&mut stand, flow, series)?;
                series.rounds.push(round);
            }
            anyhow::Ok(())
        };
        match work() {
            Ok(()) => {
                self.stands.insert(place, stand);
                Ok(())
            }
            Err(error) => {
                // A crash explains whatever else went wrong.
                let cause = stand.check_alive().err();
                stand.abandon();
                Err(cause.into_iter().fold(error, anyhow::Error::context))
            }
        }
    }

    fn warm(&self, stand: &mut Stand, flow: &Flow, series: &Series) -> Result<WarmUp> {
        let Series { system, settings, .. } = series;
        let (floor, cap) = self.options.warm_bounds(*system);
        // A server's compiler improves it in steps, which only a long look can see. Without one at
        // work, little more than the client has to warm up.
        let compiling = system.runs_on_jvm() && stand.warmed.iter().all(|(name, _)| *name != flow.name);
        let round = self.options.round();
        let (window, length) = if compiling { (3, round) } else { (2, round / 3) };

        let (began, mut speeds, mut rates) = (Instant::now(), Vec::new(), Vec::new());
        // Each of these takes other paths through the server, whose rate can stand still for a while.
        let own_floor = if compiling && flow.group == HEADLINE { floor / 4 } else { Duration::ZERO };
        let is_warm = |stand: &Stand, speeds: &[f64]| {
            stand.load >= floor && began.elapsed() >= own_floor && has_stopped_rising(speeds, window)
        };
        while began.elapsed() < cap && !is_warm(stand, &speeds) {
            let phase = format!("{system:11} warming ");
            let round = self.run(stand, flow, *system, |subject| subject.steady(&phase, settings, length))?;
            speeds.push(speed(&round));
            rates.push(round.records_per_second);
        }
        Ok(WarmUp {
            seconds: began.elapsed().as_secs_f64(),
            load_seconds: stand.load.as_secs_f64(),
            cut_short: !is_warm(stand, &speeds),
            records_per_second: rates,
        })
    }

    fn measure(&self, stand: &mut Stand, flow: &Flow, series: &Series) -> Result<Round> {
        let (Series { system, settings, .. }, options) = (series, self.options);
        gauges::await_quiet(|| self.stands.values().chain([&*stand]).map(Stand::cpu).collect());
        let written_before = gauges::flush_disk()?;
        let mut round = |phase, written_before| {
            let phase = format!("{system:11} {phase}");
            self.run(stand, flow, *system, |subject| {
                subject.written_before = written_before;
                match flow.shape {
                    Shape::Steady => subject.steady(&phase, settings, options.round()),
                    Shape::Backlog => subject.backlog(&phase, settings, options.backlog_bytes()),
                    Shape::Sustained => subject.sustained(&phase, settings, options.sustained()),
                }
            })
        };
        if !system.runs_on_jvm() || flow.shape != Shape::Steady {
            return round("measured", written_before);
        }
        // Kafka's first round after a rest was up to 40% slower than its warm-up had been.
        let Round { written_bytes_per_record, .. } = round("lead-in ", written_before)?;
        Ok(Round { written_bytes_per_record, ..round("measured", None)? })
    }

    fn run(
        &self,
        stand: &mut Stand,
        flow: &Flow,
        system: System,
        round: impl FnOnce(&mut Subject) -> Result<Round>,
    ) -> Result<Round> {
        let bystanders = || self.stands.values().map(Stand::cpu).sum::<Duration>();
        let mut subject = stand.subject(system, flow.client, &bystanders)?;
        let began = Instant::now();
        let round = round(&mut subject)?;
        stand.load += began.elapsed();
        stand.end_round().map(|()| round)
    }
}

/// What rises as a system warms up. The rate of a paced flow cannot.
fn speed(round: &Round) -> f64 {
    round.latency.map_or(round.records_per_second, |latency| latency.p50.recip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_system_has_a_turn_in_each_round_and_each_goes_first() {
        assert_eq!(turns(3, 3).collect::<Vec<_>>(), [0, 1, 2, 1, 2, 0, 2, 0, 1]);
    }
}
