//! How long a record waits after a delivery that did not finish it.

use bailee_proto::GroupRules;

/// Jitter adds up to the wait divided by this.
const JITTER_DIVISOR: u64 = 5;

/// The lock time of the next attempt, if the group has a backoff. Jitter keeps records that failed
/// together from returning together; it comes from `salt` and the time, so all replicas agree.
pub(super) fn retry_ms(rules: &GroupRules, delivery_count: u32, now_ms: u64, salt: u64) -> Option<u64> {
    if rules.backoff_ms == 0 {
        return None;
    }
    let doubled = u64::from(rules.backoff_ms) << delivery_count.saturating_sub(1).min(32);
    let wait_ms = doubled.min(rules.backoff_max_ms.max(rules.backoff_ms).into());
    // Fibonacci hashing.
    let scrambled = (salt ^ now_ms.rotate_left(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    // A stamp is rounded down, which must not shorten the wait.
    Some(now_ms + 1 + wait_ms + scrambled % (wait_ms / JITTER_DIVISOR + 1))
}
