//! Pops a backlog and acks each message with a request of its own.
//!
//! Each connection is one consumer: it has one pop under way at most, and its other slots ack.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use apogee_common::QueueId;
use apogee_remoting::frame::{Form, Frame};

use super::args::Width;
use super::offsets::Gauge;
use super::pipeline::{Slot, Timing, Workload};
use super::stock::{self, Loan, Mark, PULL_BATCH};
use super::tally::{Report, Tally};
use super::{Error, Run};

#[derive(Clone, Default)]
struct Consumer {
    is_popping: bool,
    to_ack: VecDeque<Held>,
}

#[derive(Clone, Copy)]
struct Held {
    loan: Loan,
    body_len: usize,
    asked_at: Instant,
}

#[derive(Clone, Copy)]
enum Task {
    Pop { count: u64 },
    Ack(Held),
}

struct Popper<'a> {
    run: &'a Run<'a>,
    invisible_millis: u64,
    /// What no pop has asked for yet, by broker. A pop for more would be left waiting.
    unclaimed: Vec<u64>,
    /// By connection.
    consumers: Vec<Consumer>,
    /// By slot.
    tasks: Vec<Task>,
    /// A bit for each message popped, in words of 64 offsets of a broker's queue.
    seen: HashMap<(usize, QueueId, u64), u64>,
    handle: String,
    tally: Tally,
}

pub fn run(run: &Run, width: Width, invisible_millis: u64) -> Result<Report, Error> {
    if run.requests.form == Form::Binary {
        return Err(Error::BinaryPop);
    }
    let mut committed = Gauge::open(run, Mark::Committed)?;
    let unclaimed = committed.ahead();
    let total = unclaimed.iter().copied().fold(0, u64::saturating_add);
    if total == 0 {
        return Err(Error::NothingToPop(run.requests.group.clone()));
    }
    let mut pipeline = run.connect(width)?;
    let mut popper = Popper {
        run,
        invisible_millis,
        unclaimed,
        consumers: vec![Consumer::default(); pipeline.connections()],
        tasks: vec![Task::Pop { count: 0 }; pipeline.slots()],
        seen: HashMap::new(),
        handle: String::new(),
        tally: Tally::start(run.limit.or_count(total)),
    };
    pipeline.fill(&mut popper)?;
    while pipeline.is_busy() {
        pipeline.turn(&mut popper)?;
        // One reply makes work for many slots.
        pipeline.fill(&mut popper)?;
    }
    let report = popper.tally.finish();
    committed.await_advance(report.messages, Instant::now())?;
    Ok(report)
}

impl Popper<'_> {
    fn next_task(&mut self, slot: Slot, now: Instant) -> Option<Task> {
        let consumer = &mut self.consumers[slot.connection];
        if !consumer.is_popping && consumer.to_ack.len() < PULL_BATCH as usize {
            let count = self.tally.allow(PULL_BATCH.min(self.unclaimed[slot.broker]), now);
            if count > 0 {
                self.unclaimed[slot.broker] -= count;
                consumer.is_popping = true;
                return Some(Task::Pop { count });
            }
        }
        consumer.to_ack.pop_front().map(Task::Ack)
    }

    fn take(&mut self, slot: Slot, asked: u64, reply: &Frame, at: Instant) -> Result<(), Error> {
        let (consumer, mut missing) = (&mut self.consumers[slot.connection], asked);
        stock::popped(reply, |loan, record| {
            missing =
                missing.checked_sub(1).ok_or(Error::Unexpected("more than a pop asked for"))?;
            let word = self.seen.entry((slot.broker, loan.queue, loan.offset.0 / 64)).or_default();
            let bit = 1 << (loan.offset.0 % 64);
            if *word & bit != 0 {
                return Err(Error::Redelivered);
            }
            *word |= bit;
            consumer.to_ack.push_back(Held { loan, body_len: record.body.len(), asked_at: at });
            Ok(())
        })?;
        consumer.is_popping = false;
        self.unclaimed[slot.broker] += missing;
        self.tally.give_back(missing);
        Ok(())
    }
}

impl Workload for Popper<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        let Some(task) = self.next_task(slot, now) else { return };
        self.tasks[slot.index] = task;
        let (broker, requests) = (&self.run.brokers[slot.broker].name, self.run.requests);
        match task {
            Task::Pop { count } => {
                requests.pop(slot.opaque, broker, count, self.invisible_millis, out);
            }
            Task::Ack(held) => requests.ack(slot.opaque, broker, held.loan, &mut self.handle, out),
        }
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        match self.tasks[slot.index] {
            Task::Pop { count } => self.take(slot, count, reply, timing.sent_at),
            Task::Ack(held) => {
                stock::expect_success("message's ack", reply)?;
                self.tally.record(1, held.body_len, held.asked_at, timing.received_at);
                Ok(())
            }
        }
    }
}
