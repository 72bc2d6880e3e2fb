//! Sends to the queues in turn, as fast as the brokers acknowledge.

use std::time::Instant;

use apogee_remoting::frame::Frame;

use super::args::{Body, Width};
use super::pipeline::{Slot, Timing, Workload};
use super::stock::{self, Message};
use super::tally::{Report, Tally};
use super::{Error, Run};

const DEFAULT_COUNT: u64 = 1_000_000;
/// Requests under way may all be in our buffers at once.
const MAX_BYTES_IN_FLIGHT: usize = 1 << 30;

struct Sender<'a> {
    run: &'a Run<'a>,
    message: Message,
    /// The sends so far, by broker.
    turns: Vec<usize>,
    tally: Tally,
}

pub fn run(run: &Run, width: Width, body: Body) -> Result<Report, Error> {
    let mut pipeline = run.connect(width)?;
    if pipeline.slots() * body.size as usize > MAX_BYTES_IN_FLIGHT {
        return Err(Error::TooWide);
    }
    let mut sender = Sender {
        run,
        message: Message::new(body.size),
        turns: vec![0; run.brokers.len()],
        tally: Tally::start(run.limit.or_count(DEFAULT_COUNT)),
    };
    pipeline.fill(&mut sender)?;
    while pipeline.is_busy() {
        pipeline.turn(&mut sender)?;
    }
    Ok(sender.tally.finish())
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
        stock::expect_success("send", reply)?;
        self.tally.record(1, self.message.body_len(), timing.sent_at, timing.received_at);
        Ok(())
    }
}
