//! Plays one script on both brokers, step by step.

use std::fmt::{self, Display, Formatter};
use std::mem::discriminant;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use bailee_chaos::queue::{FAIR_GRANTS, unique};
use bailee_chaos::wire::Connection;

use super::allowances::{Aftermath, Case, allowance_for};
use super::answer::{Answer, Difference, differences};
use super::ledger::Ledger;
use super::side::Side;
use super::step::{Fetch, Plan, Share, Step};
use crate::brokers::Both;

/// A script as far as it was played.
pub struct Run {
    pub plan: Plan,
    /// With Kafka's answers.
    pub steps: Vec<(Step, Answer)>,
    /// The names of the allowances that it needed.
    pub allowed: Vec<&'static str>,
    /// A difference at the last step that nothing allows.
    pub fault: Option<Difference>,
}

impl Run {
    /// Plays until the steps run out, or the brokers' states have parted for good.
    pub fn play(
        nodes: Both<SocketAddr>,
        plan: &Plan,
        mut next: impl FnMut(&Ledger) -> Option<Step>,
    ) -> Result<Self> {
        let name = unique("script");
        let mut sides = nodes.try_map(|node| Side::prepare(node, &name, plan))?;
        // Scripts compare the exact grants of several members.
        Connection::open(nodes.bailee)?.set_group(&name, &[(FAIR_GRANTS, "false")])?;
        let mut ledger = Ledger::new(plan);
        let mut run = Self { plan: plan.clone(), steps: Vec::new(), allowed: Vec::new(), fault: None };
        while let Some(step) = next(&ledger) {
            let context = format!("{run}{step}");
            let mut answers = sides.as_mut().try_map(|side| side.perform(&step)).context(context)?;
            let mut aftermath = run.judge(&ledger, &step, &answers);
            if let (Aftermath::KafkaFetchesAgain, Step::Share(share)) = (aftermath, &step) {
                fetch_again(&mut sides.kafka, &ledger, share, &mut answers.kafka)?;
                aftermath = run.judge(&ledger, &step, &answers);
            }
            run.steps.push((step.clone(), answers.kafka));
            if aftermath != Aftermath::InStep {
                break;
            }
            ledger.note(&step, &answers.bailee);
        }
        Ok(run)
    }

    pub fn replay(nodes: Both<SocketAddr>, plan: &Plan, steps: Vec<Step>) -> Result<Self> {
        let mut steps = steps.into_iter();
        Self::play(nodes, plan, |_| steps.next())
    }

    fn judge(&mut self, ledger: &Ledger, step: &Step, answers: &Both<Answer>) -> Aftermath {
        let mut worst = Aftermath::InStep;
        for difference in differences(answers) {
            let Some((name, aftermath)) =
                allowance_for(&Case { ledger, step, answers, difference: &difference })
            else {
                self.fault = Some(difference);
                return Aftermath::Parted;
            };
            self.allowed.push(name);
            worst = worst.max(aftermath);
        }
        worst
    }

    /// Drops every step that a fault of this kind does not need.
    pub fn shrunk(mut self, nodes: Both<SocketAddr>) -> Result<Self> {
        let kind = self.fault.as_ref().map(discriminant);
        let mut width = self.steps.len() / 2;
        while width > 0 {
            let mut end = self.steps.len() - 1;
            while end > 0 {
                let start = end.saturating_sub(width);
                let mut steps: Vec<_> = self.steps.iter().map(|(step, _)| step.clone()).collect();
                steps.drain(start..end);
                let shorter = Self::replay(nodes, &self.plan, steps)?;
                if shorter.fault.as_ref().map(discriminant) == kind {
                    self = shorter;
                }
                end = start.min(self.steps.len() - 1);
            }
            width /= 2;
        }
        Ok(self)
    }
}

/// Repeats a fetch on Kafka alone, for the partitions where it has just noticed a deletion.
fn fetch_again(kafka: &mut Side, ledger: &Ledger, share: &Share, answer: &mut Answer) -> Result<()> {
    let (add, others): (Vec<_>, Vec<_>) = ledger
        .session_after(share)
        .iter()
        .partition(|&&index| ledger.partition(index).has_unnoticed_deletion());
    let mut send = |fetch| kafka.perform(&Step::Share(Share { fetch, ..Share::by(share.member) }));
    let again = send(share.fetch.clone().map(|fetch| Fetch { add, forget: others.clone(), ..fetch }))?;
    send(Some(Fetch { add: others, ..Fetch::up_to(0) }))?;
    for (index, outcome) in again.partitions {
        answer.partitions.entry(index).or_default().grant = outcome.grant;
    }
    Ok(())
}

impl Display for Run {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{:?}", self.plan)?;
        for (step, answer) in &self.steps {
            writeln!(out, "{step}\n    Kafka: {answer}")?;
        }
        self.fault.iter().try_for_each(|fault| writeln!(out, "{fault:?}"))
    }
}
