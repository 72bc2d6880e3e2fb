//! Keeps a fault that recurs for many messages from flooding the log.

use std::{
    mem,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(60);

/// When it was last logged, and how often it has happened since.
#[derive(Default)]
pub struct Throttle(Mutex<(Option<Instant>, u64)>);

impl Throttle {
    /// Counts one more. If it is time for a line, returns how many that stands for.
    pub fn count(&self, now: Instant) -> Option<u64> {
        let (logged_at, count) = &mut *self.0.lock();
        *count += 1;
        logged_at.is_none_or(|at| now - at >= PERIOD).then(|| {
            *logged_at = Some(now);
            mem::take(count)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_is_logged_at_once_and_the_others_once_a_minute() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let counts = [0, 1, 59, 60, 61].map(|n| throttle.count(start + Duration::from_secs(n)));
        assert_eq!(counts, [Some(1), None, None, Some(3), None]);
    }
}
