//! Telling the log how far a long scan has come.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use apogee_common::LogOffset;

const PERIOD: Duration = Duration::from_secs(2);
/// The clock is read once for so many bytes.
const STEP: u64 = 1 << 20;

pub struct Pace {
    work: &'static str,
    range: Range<LogOffset>,
    next: LogOffset,
    told_at: Option<Instant>,
}

impl Pace {
    pub fn new(work: &'static str, range: Range<LogOffset>) -> Self {
        Self { work, next: range.start, range, told_at: None }
    }

    #[inline]
    pub fn reach(&mut self, offset: LogOffset) {
        if offset >= self.next {
            self.next = offset + STEP;
            if self.told_at.is_none_or(|at| at.elapsed() >= PERIOD) {
                self.told_at = Some(Instant::now());
                let (done, all) = (offset - self.range.start, self.range.end - self.range.start);
                tracing::info!("{}: {} of {} MiB", self.work, done >> 20, all.max(done) >> 20);
            }
        }
    }
}
