//! Apache Kafka and Bailee, side by side.

use std::net::SocketAddr;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::{on_cluster, warmed_up};
use bailee_rig::{Builder, Cluster};

/// One of a thing for each broker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Both<T> {
    pub kafka: T,
    pub bailee: T,
}

impl<T> Both<T> {
    pub fn as_ref(&self) -> Both<&T> {
        Both { kafka: &self.kafka, bailee: &self.bailee }
    }

    pub fn as_mut(&mut self) -> Both<&mut T> {
        Both { kafka: &mut self.kafka, bailee: &mut self.bailee }
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Both<U> {
        Both { kafka: change(self.kafka), bailee: change(self.bailee) }
    }

    pub fn try_map<U>(self, change: impl FnMut(T) -> Result<U>) -> Result<Both<U>> {
        let Both { kafka, bailee } = self.map(change);
        Ok(Both {
            kafka: kafka.map_err(|error| error.context("on Kafka"))?,
            bailee: bailee.map_err(|error| error.context("on Bailee"))?,
        })
    }

    /// Itself, if the brokers disagree.
    pub fn difference(self) -> Option<Self>
    where
        T: PartialEq,
    {
        (self.kafka != self.bailee).then_some(self)
    }
}

/// Runs `scenario` with one node of each broker.
#[track_caller]
pub fn on_both(scenario: impl FnOnce(Both<SocketAddr>) -> Result<()>) {
    on_cluster(prompt_kafka(), |kafka| {
        let kafka = warmed_up(&kafka.bootstrap())?;
        // Kafka sets its share coordinator up for the first member that joins.
        Queue::create(kafka, 1)?.join()?;
        on_cluster(Cluster::bailee(1), |bailee| scenario(Both { kafka, bailee: bailee.node(1).address() }));
        Ok(())
    });
}

/// These settings change when Kafka answers, not what.
fn prompt_kafka() -> Builder {
    Cluster::kafka(1)
        .set("group.share.assignment.interval.ms", 0)
        .set("group.share.assignor.offload.enable", false)
        .set("group.coordinator.append.linger.ms", 0)
        .set("share.coordinator.append.linger.ms", 0)
}
