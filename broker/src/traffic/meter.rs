//! A count with its recent history, kept up by those who add to it, so that idling costs nothing.

use std::{collections::VecDeque, time::Duration};

use apogee_common::Timestamp;

const SLOT_MILLIS: u64 = 5_000;
pub(super) const HISTORY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Meter {
    pub total: u64,
    /// For each slot of time with any traffic, its start and the total before it.
    slots: VecDeque<(Timestamp, u64)>,
}

impl Meter {
    #[inline]
    pub fn add(&mut self, count: usize, now: Timestamp) {
        if self.slots.back().is_none_or(|&(start, _)| now - start >= SLOT_MILLIS) {
            self.forget(now);
            self.slots.push_back((Timestamp(now.0 - now.0 % SLOT_MILLIS), self.total));
        }
        self.total += count as u64;
    }

    /// Drops what is older than [`HISTORY`], and returns whether anything is left.
    pub fn forget(&mut self, now: Timestamp) -> bool {
        let limit = HISTORY.as_millis() as u64 + SLOT_MILLIS;
        while self.slots.pop_front_if(|(start, _)| now - *start > limit).is_some() {}
        !self.slots.is_empty()
    }

    /// The mean per second over the last `window`, widened to whole slots.
    pub fn rate(&self, window: Duration, now: Timestamp) -> f64 {
        let from = now.0.saturating_sub(window.as_millis() as u64);
        let from = Timestamp(from - from % SLOT_MILLIS);
        let before =
            self.slots.iter().find(|(start, _)| *start >= from).map_or(self.total, |slot| slot.1);
        (self.total - before) as f64 * 1000.0 / (now - from).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_follows_its_window_and_decays_without_traffic() {
        let mut meter = Meter::default();
        for second in 0..100 {
            meter.add(if second < 90 { 10 } else { 100 }, Timestamp(second * 1000));
        }
        let rate = |window, now| meter.rate(Duration::from_secs(window), Timestamp(now));
        assert_eq!((rate(10, 100_000), rate(60, 100_000), rate(10, 110_000)), (100.0, 25.0, 0.0));
    }
}
