use anyhow::Result;
use bailee_chaos::queue::{BACKOFF, BACKOFF_MAX, DELAY, FAIR_GRANTS, ORDERING, PAUSED, Queue, RATE_LIMIT};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::{Resource, assert_refused_naming};
use kafka_protocol::ResponseError::InvalidConfig;

use super::HOUR;

/// Each setting, its default, its highest or other value, and values that it refuses.
const SETTINGS: [(&str, &str, &str, &[&str]); 7] = [
    (BACKOFF, "0", "604800000", &["-1", "604800001", "1s", ""]),
    (BACKOFF_MAX, HOUR, "604800000", &["-1", "604800001", "1.5"]),
    (DELAY, "0", "2592000000", &["-1", "2592000001", "99999999999999999999"]),
    (RATE_LIMIT, "0", "1000000000", &["-1", "1000000001", "0.5"]),
    (ORDERING, "none", "key", &["partition", "true", ""]),
    (PAUSED, "false", "true", &["yes", "1"]),
    (FAIR_GRANTS, "true", "false", &["no", "0"]),
];

fn value(queue: &Queue, name: &str) -> Result<String> {
    Ok(queue.connect()?.setting(Resource::Group(&queue.group), name)?.value.unwrap_or_default().to_string())
}

#[test]
fn each_setting_is_described_takes_its_extreme_and_returns_to_its_default() {
    on_queue(1, |queue| {
        for (name, default, extreme, _) in SETTINGS {
            assert_eq!(value(&queue, name)?, default, "{name}");
            queue.set(name, extreme)?;
            assert_eq!(value(&queue, name)?, extreme, "{name}");
            queue.connect()?.unset(Resource::Group(&queue.group), name)?;
            assert_eq!(value(&queue, name)?, default, "{name}");
        }
        Ok(())
    });
}

#[test]
fn an_invalid_value_is_refused_with_the_allowed_ones_and_changes_nothing() {
    on_queue(1, |queue| {
        for (name, default, extreme, invalid) in SETTINGS {
            let companion = if name == PAUSED { (DELAY, HOUR) } else { (PAUSED, "true") };
            for invalid in invalid {
                for named in [name, extreme] {
                    let outcome = queue.connect()?.set_group(&queue.group, &[companion, (name, invalid)]);
                    assert_refused_naming(outcome, InvalidConfig, named);
                }
            }
            assert_eq!(value(&queue, name)?, default, "{name}");
        }
        let stored = queue.fill(1)?;
        assert_eq!(queue.remaining()?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn a_maximum_below_the_backoff_is_refused_whichever_is_set_last() {
    on_queue(1, |queue| {
        queue.set(BACKOFF, "2000")?;
        assert_refused_naming(queue.set(BACKOFF_MAX, "1999"), InvalidConfig, BACKOFF);
        queue.set(BACKOFF_MAX, "2000")?;
        assert_refused_naming(queue.set(BACKOFF, "2001"), InvalidConfig, BACKOFF_MAX);
        queue.connect()?.set_group(&queue.group, &[(BACKOFF_MAX, "10"), (BACKOFF, "10")])
    });
}
