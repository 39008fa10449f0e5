//! Puts questions to one broker and writes its answers down.

use std::fmt::Debug;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use bailee_chaos::queue::{LOCK_DURATION, LONG_LOCK, OFFSET_RESET, Queue, unique};
use bailee_chaos::wait::until;
use bailee_chaos::wire::{Connection, Resource, Topic};
use kafka_protocol::protocol::Request;
use uuid::Uuid;

/// Questions with their answers.
pub type Transcript = Vec<(String, String)>;

pub struct Interview {
    pub node: SocketAddr,
    pub connection: Connection,
    transcript: Transcript,
}

/// A topic that no broker has.
pub fn missing_topic() -> Topic {
    Topic { name: "missing".to_owned(), id: Uuid::from_u128(0xdead), partitions: 1 }
}

impl Interview {
    pub fn conduct(node: SocketAddr, questions: fn(&mut Self) -> Result<()>) -> Result<Transcript> {
        let mut interview = Self { node, connection: Connection::open(node)?, transcript: Vec::new() };
        questions(&mut interview)?;
        Ok(interview.transcript)
    }

    /// Sends `request`, and writes down the part of the response that `gist` picks.
    pub fn ask<R: Request, T: Debug>(
        &mut self,
        question: &str,
        version: i16,
        request: &R,
        gist: impl FnOnce(R::Response) -> T,
    ) -> Result<()> {
        let response = self.connection.call(version, request).with_context(|| question.to_owned())?;
        self.note(question, gist(response));
        Ok(())
    }

    pub fn note(&mut self, question: &str, answer: impl Debug) {
        self.transcript.push((question.to_owned(), format!("{answer:?}").replace('"', "'")));
    }

    /// Waits until every change so far is in force. Kafka confirms a change before its broker has
    /// it, and shows it before it is in force, but finishes one before it shows the next.
    pub fn settle(&mut self) -> Result<()> {
        for _ in 0..2 {
            let marker = unique("marker");
            self.connection.set_group(&marker, &[(OFFSET_RESET, "earliest")])?;
            until("a setting to show", || {
                let shown = self.connection.setting(Resource::Group(&marker), OFFSET_RESET)?.value;
                Ok(shown.filter(|value| value.as_str() == "earliest"))
            })?;
        }
        Ok(())
    }

    pub fn topic(&mut self, name: &str, partitions: i32) -> Result<Topic> {
        let topic = self.connection.create_topic(name, partitions)?;
        self.settle()?;
        Ok(topic)
    }

    /// A topic and a group, both called `name`. The group does not exist until a member joins.
    pub fn queue(&mut self, name: &str, partitions: i32, reset: &str) -> Result<Queue> {
        self.connection.set_group(name, &[(OFFSET_RESET, reset), (LOCK_DURATION, LONG_LOCK)])?;
        Ok(Queue { node: self.node, topic: self.topic(name, partitions)?, group: name.to_owned() })
    }
}

/// For lists whose order means nothing.
pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
