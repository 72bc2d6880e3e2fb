//! Staying awake for a client that sends each request right after the last reply.
//!
//! Going to sleep and being woken costs about as much CPU as such a gap, and is a third of the
//! client's round trip. With longer gaps, or more than one request at a time, nothing spins.

use std::time::{Duration, Instant};

const MAX_GAP: Duration = Duration::from_micros(50);
/// So many quick single requests in a row are no coincidence.
const MIN_STREAK: u32 = 32;

#[derive(Default)]
pub(super) struct Rally {
    is_off: bool,
    streak: u32,
    /// When the last single request was answered.
    answered_at: Option<Instant>,
}

impl Rally {
    /// For a client in this process, which wakes the connection at no cost.
    pub fn off() -> Self {
        Self { is_off: true, ..Self::default() }
    }

    /// Takes note of a turn that began at `started`, served `requests` and ended at `now`.
    pub fn served(&mut self, requests: usize, started: Instant, now: Instant) {
        let is_quick = requests == 1 && self.answered_at.is_some_and(|at| started < at + MAX_GAP);
        self.streak = if is_quick { self.streak.saturating_add(1) } else { 0 };
        self.answered_at = (requests == 1 && !self.is_off).then_some(now);
    }

    pub fn expects_more(&self, now: Instant) -> bool {
        self.streak >= MIN_STREAK && self.answered_at.is_some_and(|at| now < at + MAX_GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_quick_single_requests_is_waited_for_and_not_for_long() {
        let (mut rally, mut now) = (Rally::default(), Instant::now());
        let mut serve = |requests, gap_micros| {
            now += Duration::from_micros(gap_micros);
            rally.served(requests, now, now);
            assert!(!rally.expects_more(now + MAX_GAP));
            rally.expects_more(now)
        };
        for (requests, gap) in [(1, 50), (2, 1)] {
            assert!((0..MIN_STREAK).all(|_| !serve(1, 49)) && serve(1, 49));
            assert!(!serve(requests, gap) && !serve(2, 1));
        }
    }
}
