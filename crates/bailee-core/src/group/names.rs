//! What names and heartbeats may look like. A home checks these too, so that junk stays out of the log.

use bailee_proto::{Heartbeat, Reason, Refusal};

use super::membership::{JOIN, LEAVE};

const MAX_TOPIC_NAME_BYTES: usize = 249;
const MAX_GROUP_NAME_BYTES: usize = 1024;
const MAX_MEMBER_ID_BYTES: usize = 36;
const MAX_LABEL_BYTES: usize = 1024;
const MAX_SUBSCRIBED_TOPICS: usize = 10_000;

pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if matches!(name, "" | "." | "..") || name.len() > MAX_TOPIC_NAME_BYTES || !name.bytes().all(legal) {
        return Err(Reason::InvalidTopicName.because(format!(
            "a topic name has 1 to {MAX_TOPIC_NAME_BYTES} ASCII letters, digits, '.', '_' and '-', and is not '.' or '..'"
        )));
    }
    Ok(())
}

pub fn check_group_name(name: &str) -> Result<(), Refusal> {
    check_length("a group id", name, MAX_GROUP_NAME_BYTES)
}

pub fn check_member_id(member: &str) -> Result<(), Refusal> {
    check_length("a member id", member, MAX_MEMBER_ID_BYTES)
}

fn check_length(what: &str, text: &str, max_bytes: usize) -> Result<(), Refusal> {
    if text.trim().is_empty() || text.len() > max_bytes {
        return Err(
            Reason::InvalidRequest.because(format!("{what} has 1 to {max_bytes} bytes and is not blank"))
        );
    }
    Ok(())
}

pub fn check_heartbeat(heartbeat: &Heartbeat) -> Result<(), Refusal> {
    check_group_name(&heartbeat.group)?;
    check_member_id(&heartbeat.member)?;
    heartbeat.rack.iter().try_for_each(|rack| check_length("a rack id", rack, MAX_LABEL_BYTES))?;
    let topics = heartbeat.subscription.as_ref().map_or(&[][..], |subscription| &subscription.topics);
    let problem = if heartbeat.epoch < LEAVE {
        format!("{} is not a member epoch", heartbeat.epoch)
    } else if heartbeat.epoch == JOIN && topics.is_empty() {
        "a member must subscribe to a topic when it joins".into()
    } else if topics.len() > MAX_SUBSCRIBED_TOPICS {
        format!("a member subscribes to at most {MAX_SUBSCRIBED_TOPICS} topics")
    } else if topics.iter().any(|topic| topic.len() > MAX_TOPIC_NAME_BYTES) {
        format!("a topic name has at most {MAX_TOPIC_NAME_BYTES} bytes")
    } else if heartbeat.client_id.len() > MAX_LABEL_BYTES {
        format!("a member's client id has at most {MAX_LABEL_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Reason::InvalidRequest.because(problem))
}
