//! When a window whose keys have long lines is given more records.

use std::collections::BTreeMap;
use std::time::Duration;

use bailee_proto::WindowKey;
use tokio::time::Instant;

/// Lines that shorten by this many records in this time soon make room for more.
const STRIDE_RECORDS: u64 = 256;
pub(super) const STRIDE_TIME: Duration = Duration::from_millis(250);
/// Lines that are very long already take much longer, and new keys must not wait for that.
const MAX_WAIT: Duration = Duration::from_secs(1);
const FORGET_STRIDE: Duration = Duration::from_secs(10);

/// The windows with long lines.
///
/// A record in a line on disk costs many times one in memory. So lines grow that long only when they
/// move slowly, and would otherwise hide other keys from idle workers.
#[derive(Default)]
pub(super) struct Strides(BTreeMap<WindowKey, Stride>);

struct Stride {
    at: Instant,
    progress: u64,
    admitted_at: Instant,
}

impl Strides {
    /// Leaves out the windows that are worth waiting for.
    pub fn choose(&mut self, wanted: &[(WindowKey, Option<u64>)], now: Instant) -> Vec<WindowKey> {
        self.0.retain(|_, stride| now < stride.admitted_at + FORGET_STRIDE);
        let chosen = wanted.iter().filter(|&&(window, progress)| {
            let waits = progress.is_some_and(|progress| {
                let stride = self.0.entry(window).or_insert(Stride { at: now, progress, admitted_at: now });
                if progress.abs_diff(stride.progress) >= STRIDE_RECORDS {
                    (stride.at, stride.progress) = (now, progress);
                }
                now < (stride.at + STRIDE_TIME).min(stride.admitted_at + MAX_WAIT)
            });
            if let Some(stride) = self.0.get_mut(&window).filter(|_| !waits) {
                stride.admitted_at = now;
            }
            !waits
        });
        chosen.map(|&(window, _)| window).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lines_grow_only_once_they_move_slowly() {
        let (mut strides, start, window) = (Strides::default(), Instant::now(), WindowKey::default());
        let mut admits = |ms, progress| {
            strides.choose(&[(window, progress)], start + Duration::from_millis(ms)) == [window]
        };
        assert!(!admits(0, Some(0)) && !admits(200, Some(300)) && !admits(400, Some(400)));
        assert!(admits(401, None), "short lines never wait");
        assert!(admits(450, Some(500)) && admits(451, Some(500)));
        let quick = (5..30).filter(|&tenth| admits(tenth * 100, Some(tenth * 1000)));
        assert_eq!(quick.collect::<Vec<_>>(), [15, 25], "once a second all the same");
    }
}
