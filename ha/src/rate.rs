//! Bytes a second, for operators.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Rate {
    since: Option<Instant>,
    bytes: u64,
    /// Of the last whole window. Pings end a window of an idle link too.
    pub per_second: u64,
}

impl Rate {
    pub fn count(&mut self, bytes: usize, now: Instant) {
        let elapsed = now - *self.since.get_or_insert(now);
        self.bytes += bytes as u64;
        if elapsed >= WINDOW {
            let per_second = (self.bytes as f64 / elapsed.as_secs_f64()) as u64;
            *self = Self { since: Some(now), bytes: 0, per_second };
        }
    }
}
