//! Counts with their recent history, kept up by those who add to them, so that idling costs nothing.

use std::ops::{AddAssign, Sub};

use apogee_common::Timestamp;

/// How far back a figure looks. A longer window starts at a rounder time.
#[derive(Clone, Copy)]
pub struct Window {
    millis: u64,
    step_millis: u64,
}

impl Window {
    pub const TEN_SECONDS: Self = Self { millis: 10_000, ..Self::MINUTE };
    pub const MINUTE: Self = Self { millis: 60_000, step_millis: 5_000 };
    pub const TEN_MINUTES: Self = Self { millis: 600_000, step_millis: 60_000 };
    pub const HOUR: Self = Self { millis: 3_600_000, step_millis: 600_000 };
    pub const DAY: Self = Self { millis: 86_400_000, step_millis: 3_600_000 };

    fn round(self, time: Timestamp) -> Timestamp {
        Timestamp(time.0 - time.0 % self.step_millis)
    }

    pub fn start(self, now: Timestamp) -> Timestamp {
        self.round(Timestamp(now.0.saturating_sub(self.millis)))
    }

    pub(super) fn holds(self, time: Timestamp, now: Timestamp) -> bool {
        time >= self.start(now)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub requests: u64,
    pub messages: u64,
    pub bytes: u64,
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.messages += more.messages;
        self.bytes += more.bytes;
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, Self { requests, messages, bytes }: Self) -> Self {
        Self {
            requests: self.requests - requests,
            messages: self.messages - messages,
            bytes: self.bytes - bytes,
        }
    }
}

/// What was added within a window.
#[derive(Clone, Copy)]
pub struct Reading {
    pub tally: Tally,
    millis: u64,
}

impl Reading {
    pub fn per_second(self, unit: impl Fn(Tally) -> u64) -> f64 {
        unit(self.tally) as f64 * 1000.0 / self.millis.max(1) as f64
    }
}

#[derive(Clone, Default)]
pub struct Meter {
    pub total: Tally,
    /// For each step of time with any traffic, when that began and the total before it.
    marks: Vec<(Timestamp, Tally)>,
}

impl Meter {
    #[inline]
    pub(super) fn add(&mut self, tally: Tally, now: Timestamp) {
        if self.marks.last().is_none_or(|&(at, _)| now - at >= Window::MINUTE.step_millis) {
            self.mark(now);
        }
        self.total += tally;
    }

    /// Of the older marks, only the first in each step of the shortest window that has them stays.
    #[cold]
    fn mark(&mut self, now: Timestamp) {
        const WINDOWS: [Window; 4] =
            [Window::MINUTE, Window::TEN_MINUTES, Window::HOUR, Window::DAY];
        let mut earlier = None;
        self.marks.retain(|&(at, _)| {
            let window = WINDOWS.iter().find(|window| window.holds(at, now));
            let earlier = earlier.replace(at);
            window.is_some_and(|window| earlier.is_none_or(|earlier| earlier < window.round(at)))
        });
        self.marks.push((Window::MINUTE.round(now), self.total));
    }

    pub fn read(&self, window: Window, now: Timestamp) -> Reading {
        let start = window.start(now);
        let before = self.marks.iter().find(|(at, _)| *at >= start).map_or(self.total, |it| it.1);
        Reading { tally: self.total - before, millis: now - start }
    }

    /// Messages per second over the last minute.
    pub fn rate(&self) -> f64 {
        self.read(Window::MINUTE, Timestamp::now()).per_second(|it| it.messages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(messages: u64) -> Tally {
        Tally { messages, ..Tally::default() }
    }

    #[test]
    fn the_rate_follows_its_window_and_decays_without_traffic() {
        let mut meter = Meter::default();
        for second in 0..100 {
            meter.add(messages(if second < 90 { 10 } else { 100 }), Timestamp(second * 1000));
        }
        let rate = |window, now| meter.read(window, Timestamp(now)).per_second(|it| it.messages);
        assert_eq!(rate(Window::TEN_SECONDS, 100_000), 100.0);
        assert_eq!(rate(Window::MINUTE, 100_000), 25.0);
        assert_eq!(rate(Window::TEN_SECONDS, 110_000), 0.0);
    }

    #[test]
    fn every_window_agrees_with_a_full_history_while_few_marks_are_kept() {
        let (mut meter, mut times) = (Meter::default(), Vec::new());
        let (mut random, mut now) = (fastrand::Rng::with_seed(1), Timestamp(0));
        while now.0 < 3 * Window::DAY.millis {
            meter.add(messages(1), now);
            times.push(now);
            now =
                now + if random.u8(..) == 0 { random.u64(..7_200_000) } else { random.u64(..9000) };
            for window in [Window::MINUTE, Window::TEN_MINUTES, Window::HOUR, Window::DAY] {
                let expected = times.len() - times.partition_point(|&at| !window.holds(at, now));
                assert_eq!(meter.read(window, now).tally.messages, expected as u64);
            }
            assert!(meter.marks.len() <= 64);
        }
    }
}
