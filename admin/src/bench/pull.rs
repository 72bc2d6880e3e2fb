//! Pulls a backlog. It is dealt out in batches, so any number of pulls can be under way.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use apogee_remoting::frame::Frame;

use super::args::Width;
use super::pipeline::{Slot, Timing, Workload};
use super::stock::{self, PULL_BATCH, Wait};
use super::tally::{Report, Tally};
use super::{Error, Run};

/// Consecutive messages of one queue.
#[derive(Clone, Default)]
struct Stretch {
    queue: usize,
    offsets: Range<u64>,
}

struct Puller<'a> {
    run: &'a Run<'a>,
    /// What this pass over the backlog has not dealt out yet, by broker.
    undealt: Vec<VecDeque<Stretch>>,
    /// What each slot has yet to receive; a broker may answer with less than a batch.
    dealt: Vec<Stretch>,
    tally: Tally,
}

pub fn run(run: &Run, width: Width) -> Result<Report, Error> {
    let undealt: Vec<_> =
        run.brokers.iter().map(|broker| backlog(&broker.stored).collect()).collect();
    let stretches = undealt.iter().flatten();
    let total = stretches.map(|it: &Stretch| it.offsets.end - it.offsets.start).sum();
    if total == 0 {
        return Err(Error::NoBacklog(run.requests.topic.clone()));
    }
    let mut pipeline = run.connect(width)?;
    let dealt = vec![Stretch::default(); pipeline.slots()];
    let mut puller = Puller { run, undealt, dealt, tally: Tally::start(run.limit.or_count(total)) };
    pipeline.complete(&mut puller)?;
    Ok(puller.tally.finish())
}

fn backlog(stored: &[Range<u64>]) -> impl Iterator<Item = Stretch> {
    let queues = stored.iter().cloned().enumerate().filter(|(_, offsets)| !offsets.is_empty());
    queues.map(|(queue, offsets)| Stretch { queue, offsets })
}

impl Puller<'_> {
    fn deal(&mut self, broker: usize, now: Instant) -> Option<Stretch> {
        let undealt = &mut self.undealt[broker];
        if undealt.is_empty() && self.run.limit.is_set() {
            undealt.extend(backlog(&self.run.brokers[broker].stored));
        }
        let Stretch { queue, offsets: Range { start, end } } = undealt.pop_front()?;
        let cut = start + self.tally.allow(PULL_BATCH.min(end - start), now);
        if cut < end {
            undealt.push_back(Stretch { queue, offsets: cut..end });
        }
        Some(Stretch { queue, offsets: start..cut })
    }
}

impl Workload for Puller<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        if self.dealt[slot.index].offsets.is_empty() {
            self.dealt[slot.index] = self.deal(slot.broker, now).unwrap_or_default();
        }
        let Stretch { queue, offsets: Range { start, end } } = self.dealt[slot.index];
        if start < end {
            let queue = self.run.brokers[slot.broker].queue(queue);
            self.run.requests.pull(slot.opaque, queue, start, end - start, Wait::No, out);
        }
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        let next = &mut self.dealt[slot.index].offsets.start;
        let (first, mut body_bytes) = (*next, 0);
        stock::pulled(reply, next, |record| body_bytes += record.body.len())?;
        self.tally.record(*next - first, body_bytes, timing.sent_at, timing.received_at);
        Ok(())
    }
}
