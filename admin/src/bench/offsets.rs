//! Reads how far the queues have grown, or the group has got: the proof of work that no reply
//! confirms.

use std::thread;
use std::time::{Duration, Instant};

use apogee_remoting::frame::Frame;
use apogee_remoting::protocol::offsets::Offset;
use apogee_remoting::protocol::status;

use super::pipeline::{PATIENCE, Pipeline, Slot, Timing, Workload};
use super::stock::{self, Mark};
use super::{Error, Run};

/// Rare enough to cost the broker next to nothing.
const PERIOD: Duration = Duration::from_millis(10);

/// Watches one mark of every queue, on connections of its own.
pub struct Gauge<'a> {
    pipeline: Pipeline,
    probe: Probe<'a>,
    /// The sum of the first reading.
    base: u128,
}

struct Probe<'a> {
    run: &'a Run<'a>,
    mark: Mark,
    /// By slot.
    readings: Vec<Reading>,
}

struct Reading {
    broker: usize,
    queue: usize,
    offset: u64,
    wanted: bool,
}

impl<'a> Gauge<'a> {
    /// Takes the first reading.
    pub fn open(run: &'a Run, mark: Mark) -> Result<Self, Error> {
        let (mut pipeline, mut readings) = (Pipeline::new(false, run.dialer)?, Vec::new());
        for (broker, target) in run.brokers.iter().enumerate() {
            pipeline.open(broker, target.address, target.stored.len())?;
            for (queue, stored) in target.stored.iter().enumerate() {
                readings.push(Reading { broker, queue, offset: stored.start, wanted: false });
            }
        }
        let mut gauge = Self { pipeline, probe: Probe { run, mark, readings }, base: 0 };
        gauge.base = gauge.read()?;
        Ok(gauge)
    }

    /// How many of the messages stored before the run lie past the mark, by broker.
    pub fn ahead(&self) -> Vec<u64> {
        let brokers = &self.probe.run.brokers;
        let mut ahead = vec![0_u64; brokers.len()];
        for &Reading { broker, queue, offset, .. } in &self.probe.readings {
            let rest = brokers[broker].stored[queue].end.saturating_sub(offset);
            ahead[broker] = ahead[broker].saturating_add(rest);
        }
        ahead
    }

    /// How far the marks have moved since the first reading, in all.
    pub fn advance(&mut self) -> Result<u64, Error> {
        Ok(u64::try_from(self.read()? - self.base).unwrap_or(u64::MAX))
    }

    /// Waits until the marks have moved by exactly `expected` in all. They may stand still until
    /// `idle_until`, and for [`PATIENCE`] at a time after that.
    pub fn await_advance(&mut self, expected: u64, idle_until: Instant) -> Result<(), Error> {
        let (mut seen, mut moved_at) = (0, Instant::now());
        loop {
            let found = self.advance()?;
            if found == expected {
                return Ok(());
            }
            if found > seen {
                (seen, moved_at) = (found, Instant::now());
            }
            if found > expected || moved_at.max(idle_until).elapsed() > PATIENCE {
                return Err(Error::Miscount { mark: self.probe.mark, expected, found });
            }
            thread::sleep(PERIOD);
        }
    }

    fn read(&mut self) -> Result<u128, Error> {
        self.probe.readings.iter_mut().for_each(|reading| reading.wanted = true);
        self.pipeline.complete(&mut self.probe)?;
        Ok(self.probe.readings.iter().map(|reading| u128::from(reading.offset)).sum())
    }
}

impl Workload for Probe<'_> {
    fn request(&mut self, slot: Slot, _: Instant, out: &mut Vec<u8>) {
        let reading = &mut self.readings[slot.index];
        if std::mem::take(&mut reading.wanted) {
            let queue = self.run.brokers[slot.broker].queue(reading.queue);
            self.run.requests.mark(slot.opaque, queue, self.mark, out);
        }
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, _: Timing) -> Result<(), Error> {
        // A new group has no offsets, and starts at the first message.
        if self.mark == Mark::Committed && reply.head().code == status::NOT_FOUND {
            return Ok(());
        }
        stock::expect_success("query for an offset", reply)?;
        let reading = &mut self.readings[slot.index];
        reading.offset = reading.offset.max(reply.header::<Offset>()?.offset.0);
        Ok(())
    }
}
