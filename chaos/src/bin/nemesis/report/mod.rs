//! A run's verdict, as `report.md` and `timeline.svg` beside its history.

mod timeline;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::check::{Index, RULES, Time, Violation, check};
use crate::history::{self, Call, Fact};

const VIOLATIONS_SHOWN: usize = 5;

/// Checks the history in `folder`, and prints and writes its report.
pub fn judge(folder: &Path) -> Result<Vec<Violation>> {
    let events = history::read(&folder.join(history::FILE))?;
    let (index, violations) = (Index::new(&events)?, check(&events)?);
    let report = describe(&index, &violations)?;
    fs::write(folder.join("timeline.svg"), timeline::draw(&index, &violations)?)?;
    fs::write(folder.join("report.md"), format!("{report}\n![Timeline](timeline.svg)\n"))?;
    println!("{report}\nThe history, the timeline and the logs are in {}\n", folder.display());
    Ok(violations)
}

fn describe(index: &Index, violations: &[Violation]) -> Result<String> {
    let verdict = if violations.is_empty() { "passed" } else { "FAILED" };
    let (seed, nodes, length) = (index.setup.seed, index.setup.nodes, Time(index.end()));
    let mut text = format!("# Seed {seed} on {nodes} nodes {verdict} after {length}\n\n");
    let features = index.events.iter().filter_map(|event| match event.fact {
        Fact::Uses(feature) => Some(feature.to_string()),
        _ => None,
    });
    let features = features.reduce(|all, next| format!("{all}, {next}"));
    writeln!(text, "- Features: {}", features.as_deref().unwrap_or("none"))?;
    let faults = index.faults.iter().map(|span| span.fault.kind.to_string());
    writeln!(text, "- Faults: {}", tally(faults))?;
    writeln!(text, "- Nodes: {}", tally(index.events.iter().filter_map(|event| node_news(&event.fact))))?;
    let is_operators =
        |call: &Call| matches!(call, Call::Configure(_) | Call::Redrive { .. } | Call::Discard { .. });
    let calls = index.ops.iter().filter(|op| op.node.is_some() || is_operators(op.call)).map(|op| {
        let outcome = if op.is_confirmed() {
            "ok"
        } else if op.has_failed() {
            "failed"
        } else {
            "unknown"
        };
        format!("{} {outcome}", call_name(op.call))
    });
    writeln!(text, "- Raw calls: {}", tally(calls))?;
    let workers =
        index.handouts().map(|it| it.actor.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default());
    writeln!(text, "- Deliveries: {}", tally(workers.map(|worker| format!("to {worker}"))))?;
    let dead = index.stories.values().filter(|story| story.letters.len() >= story.lives()).count();
    writeln!(text, "- Records: {} stored, of which {dead} dead", index.stored().count())?;

    writeln!(text, "\n| Check | Violations |\n|---|---|")?;
    let of = |promise| violations.iter().filter(move |violation| violation.promise == promise);
    for (promise, _) in RULES {
        writeln!(text, "| {promise:?} | {} |", of(promise).count())?;
    }
    for Violation { promise, at, detail } in RULES.iter().flat_map(|rule| of(rule.0).take(VIOLATIONS_SHOWN)) {
        writeln!(text, "\n    {promise:?}, at {}: {}", Time(*at), detail.replace('\n', " "))?;
    }
    Ok(text)
}

fn call_name(call: &Call) -> &'static str {
    match call {
        Call::Produce { .. } => "produce",
        Call::Fetch => "fetch",
        Call::Acknowledge { .. } => "acknowledge",
        Call::Configure(_) => "configure",
        Call::Redrive { .. } => "redrive",
        Call::Discard { .. } => "discard",
    }
}

fn node_news(fact: &Fact) -> Option<String> {
    let news = match fact {
        Fact::Exited { clean: true, .. } => "orderly stops",
        Fact::Exited { last_words, .. } if last_words.contains(crate::check::SAYS_DAMAGED) => {
            "reports of damage"
        }
        Fact::Exited { .. } => "exits with an error",
        Fact::Emptied { .. } => "rebuilds",
        Fact::InstalledSnapshot { .. } => "snapshots installed",
        _ => return None,
    };
    Some(news.into())
}

fn tally(names: impl Iterator<Item = String>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}
