//! A node ends only when it is told to, when its disk fails, or when it finds real damage.

use std::collections::BTreeSet;

use bailee_rig::NodeId;

use super::{Breach, Index};
use crate::faults::Kind;
use crate::history::{Event, Fact};

pub const SAYS_DAMAGED: &str = "is damaged";

pub fn stay_up(index: &Index) -> Vec<Breach> {
    let (mut breaches, mut damaged) = (Vec::new(), BTreeSet::<NodeId>::new());
    for &Event { at, ref fact } in index.events {
        match fact {
            Fact::FaultBegan { fault, .. } if fault.kind.damages() => damaged.extend(&fault.nodes),
            Fact::Emptied { node } => drop(damaged.remove(node)),
            Fact::Panicked { node, message } => {
                breaches.push((at, format!("node {node} panicked: {message}")))
            }
            Fact::Exited { node, clean, last_words } => {
                let mut active = index.faults.iter().filter(|span| (span.began..=span.ended).contains(&at));
                let mut suffers = |is_cause: fn(Kind) -> bool| {
                    active.any(|span| span.fault.hits(*node) && is_cause(span.fault.kind))
                };
                let has_cause = match clean {
                    true => suffers(|kind| kind == Kind::Restart),
                    false if last_words.contains(SAYS_DAMAGED) => damaged.contains(node),
                    false => suffers(Kind::fails_writes),
                };
                if !has_cause {
                    let last = last_words.lines().last().unwrap_or_default();
                    breaches.push((at, format!("node {node} ended without a cause: {last}")));
                }
            }
            _ => {}
        }
    }
    breaches
}
