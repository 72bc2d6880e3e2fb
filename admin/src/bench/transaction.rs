//! Sends half messages and commits each as soon as it is acknowledged.
//!
//! A commit is one-way, so the run lasts until the queues have grown by every message.

use std::time::Instant;

use apogee_remoting::frame::Frame;

use super::args::{Body, Width};
use super::message::Message;
use super::offsets::Gauge;
use super::pipeline::{Slot, Timing, Workload};
use super::send::Sender;
use super::stock::Mark;
use super::tally::Report;
use super::{Error, Run};

struct Committer<'a> {
    run: &'a Run<'a>,
    sender: Sender<'a>,
    /// The unique key of each slot's half message.
    keys: Vec<[u8; Message::KEY_LEN]>,
}

pub fn run(run: &Run, width: Width, body: Body) -> Result<Report, Error> {
    let mut ends = Gauge::open(run, Mark::End)?;
    let mut pipeline = run.connect_senders(width, body)?;
    let sender = Sender::new(run, Message::half(body.size, run.requests.group));
    let keys = vec![[0; Message::KEY_LEN]; pipeline.slots()];
    let mut committer = Committer { run, sender, keys };
    pipeline.complete(&mut committer)?;
    let tally = committer.sender.tally;
    ends.await_advance(tally.messages(), Instant::now())?;
    Ok(tally.finish())
}

impl Workload for Committer<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        self.sender.request(slot, now, out);
        self.keys[slot.index].copy_from_slice(self.sender.message.key());
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        self.sender.reply(slot, reply, timing)
    }

    fn follow_up(&mut self, slot: Slot, reply: &Frame, out: &mut Vec<u8>) -> Result<(), Error> {
        let broker = &self.run.brokers[slot.broker].name;
        self.run.requests.commit(slot.opaque, broker, &self.keys[slot.index], reply, out)
    }
}
