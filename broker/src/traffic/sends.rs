//! How long sends took to be answered.

use std::{collections::BTreeMap, time::Duration};

use apogee_common::Histogram;
use parking_lot::Mutex;

/// The front door's numbers for a kind of request, and for the outcome.
type Codes = (i32, i32);

#[derive(Default)]
pub struct SendTimes(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_codes: BTreeMap<Codes, Histogram>,
    slowest: Duration,
    /// The number of this minute, counted from the start.
    minute: u64,
    before_this_minute: Histogram,
    last_minute: Option<Histogram>,
    before_last_sweep: Histogram,
    between_sweeps: Histogram,
}

impl Table {
    fn all(&self) -> Histogram {
        let mut all = Histogram::default();
        self.by_codes.values().for_each(|times| all.merge(times));
        all
    }
}

impl SendTimes {
    #[inline]
    pub fn record(&self, codes: Codes, took: Duration, count: usize) {
        let table = &mut *self.0.lock();
        table.by_codes.entry(codes).or_default().record(took, count as u64);
        table.slowest = table.slowest.max(took);
    }

    pub fn by_codes(&self) -> BTreeMap<Codes, Histogram> {
        self.0.lock().by_codes.clone()
    }

    pub fn slowest(&self) -> Duration {
        self.0.lock().slowest
    }

    /// The last whole minute, or the first so far.
    pub fn recent(&self) -> Histogram {
        let table = self.0.lock();
        table.last_minute.clone().unwrap_or_else(|| table.all())
    }

    /// The last few seconds.
    pub fn latest(&self) -> Histogram {
        self.0.lock().between_sweeps.clone()
    }

    pub(super) fn sweep(&self, age_millis: u64) {
        let (table, minute) = (&mut *self.0.lock(), age_millis / 60_000);
        let all = table.all();
        table.between_sweeps = all.since(&table.before_last_sweep);
        table.before_last_sweep = all.clone();
        if std::mem::replace(&mut table.minute, minute) != minute {
            table.last_minute = Some(all.since(&table.before_this_minute));
            table.before_this_minute = all;
        }
    }
}
