//! Sends to the queues in turn, as fast as the brokers acknowledge.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use apogee_remoting::{frame::Frame, protocol::status};

use super::args::{Body, Width};
use super::message::Message;
use super::pipeline::{Slot, Timing, Workload};
use super::stock;
use super::tally::{Report, Tally};
use super::{Error, Run};

const DEFAULT_COUNT: u64 = 1_000_000;

pub struct Sender<'a> {
    run: &'a Run<'a>,
    pub message: Message,
    /// The sends so far, by broker.
    turns: Vec<usize>,
    pub tally: Tally,
    /// Whether a send that is shed is tried again.
    floods: bool,
}

pub fn run(run: &Run, width: Width, body: Body, floods: bool) -> Result<Report, Error> {
    let mut pipeline = run.connect_senders(width, body)?;
    let mut sender = Sender { floods, ..Sender::new(run, Message::new(body.size)) };
    pipeline.complete(&mut sender)?;
    Ok(sender.tally.finish())
}

/// Sends beside another workload, which sets `stop`.
pub fn run_until(run: &Run, width: Width, body: Body, stop: &AtomicBool) -> Result<Report, Error> {
    let mut pipeline = run.connect_senders(width, body)?;
    let mut sender = Sender::with_tally(run, Message::new(body.size), Tally::in_background());
    pipeline.fill(&mut sender)?;
    while pipeline.is_busy() {
        if stop.load(Ordering::Relaxed) {
            sender.tally.close();
        }
        pipeline.turn(&mut sender)?;
    }
    Ok(sender.tally.finish())
}

impl<'a> Sender<'a> {
    /// Starts the clock.
    pub fn new(run: &'a Run, message: Message) -> Self {
        Self::with_tally(run, message, Tally::start(run.limit.or_count(DEFAULT_COUNT)))
    }

    fn with_tally(run: &'a Run, message: Message, tally: Tally) -> Self {
        Self { run, message, turns: vec![0; run.brokers.len()], tally, floods: false }
    }
}

impl Workload for Sender<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        if self.tally.allow(1, now) == 1 {
            let broker = &self.run.brokers[slot.broker];
            let queue = broker.queue(self.turns[slot.broker] % broker.stored.len());
            self.turns[slot.broker] += 1;
            self.message.renew_key();
            self.run.requests.send(slot.opaque, queue, &self.message, out);
        }
    }

    fn reply(&mut self, _: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        if self.floods && reply.head().code == status::UNAVAILABLE {
            self.tally.give_back(1);
            return Ok(());
        }
        stock::expect_success("send", reply)?;
        self.tally.record(1, self.message.body.len(), timing.sent_at, timing.received_at);
        Ok(())
    }
}
