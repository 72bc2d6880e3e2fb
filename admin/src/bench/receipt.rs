//! Times one message at a time, from its send to a consumer whose long poll already waits.
//!
//! Producer and consumer have their own connections but share a thread, and so a clock.

use std::thread;
use std::time::{Duration, Instant};

use apogee_remoting::frame::Frame;
use apogee_remoting::protocol::status;

use super::args::Body;
use super::message::Message;
use super::pipeline::{PATIENCE, Pipeline, Slot, Timing, Workload};
use super::stock::{self, PULL_BATCH, Wait};
use super::tally::{Report, Tally};
use super::target::Broker;
use super::{Error, Run};

const DEFAULT_COUNT: u64 = 5000;

pub enum Role {
    Producer,
    Consumer { queue: usize, next: u64 },
}

struct Relay<'a> {
    run: &'a Run<'a>,
    /// By slot.
    roles: Vec<Role>,
    message: Message,
    /// The broker and the queue that the next send is due to go to.
    due: Option<(usize, usize)>,
    /// When the message was sent, until it is received.
    sent_at: Option<Instant>,
    awaits_ack: bool,
    tally: Tally,
}

pub fn run(run: &Run, body: Body, pause_micros: u64) -> Result<Report, Error> {
    let (mut pipeline, roles) = connect(run)?;
    let queues_of = |(index, broker): (usize, &Broker)| {
        (0..broker.stored.len()).map(move |queue| (index, queue))
    };
    let queues: Vec<_> = run.brokers.iter().enumerate().flat_map(queues_of).collect();
    let message = Message::new(body.size);
    let tally = Tally::start(run.limit.or_count(DEFAULT_COUNT));
    let mut relay =
        Relay { run, roles, message, due: None, sent_at: None, awaits_ack: false, tally };
    pipeline.fill(&mut relay)?;
    // Taking the queues in turn gives each renewed poll time to settle in the broker.
    for &queue in queues.iter().cycle() {
        thread::sleep(Duration::from_micros(fastrand::u64(..=pause_micros)));
        if relay.tally.allow(1, Instant::now()) == 0 {
            break;
        }
        relay.pass_one(queue, &mut pipeline)?;
    }
    Ok(relay.tally.finish())
}

/// Gives each broker a producer, and a consumer at the end of each queue. The roles are by slot.
pub fn connect(run: &Run) -> Result<(Pipeline, Vec<Role>), Error> {
    let (mut pipeline, mut roles) = (Pipeline::new(run.spin, run.dialer)?, Vec::new());
    for (index, broker) in run.brokers.iter().enumerate() {
        pipeline.open(index, broker.address, 1)?;
        roles.push(Role::Producer);
        pipeline.open(index, broker.address, broker.stored.len())?;
        for (queue, stored) in broker.stored.iter().enumerate() {
            roles.push(Role::Consumer { queue, next: stored.end });
        }
    }
    Ok((pipeline, roles))
}

impl Relay<'_> {
    fn pass_one(&mut self, to: (usize, usize), pipeline: &mut Pipeline) -> Result<(), Error> {
        let started = Instant::now();
        self.message.renew_key();
        self.due = Some(to);
        pipeline.fill(self)?;
        while self.awaits_ack || self.sent_at.is_some() {
            // Polls that expire keep the connection from ever falling silent.
            if started.elapsed() > PATIENCE {
                return Err(Error::Silence);
            }
            pipeline.turn(self)?;
        }
        Ok(())
    }
}

impl Workload for Relay<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        let (broker, requests) = (&self.run.brokers[slot.broker], self.run.requests);
        match self.roles[slot.index] {
            Role::Consumer { queue, next } => {
                requests.pull(
                    slot.opaque,
                    broker.queue(queue),
                    next,
                    PULL_BATCH,
                    Wait::LongPoll,
                    out,
                );
            }
            Role::Producer => {
                if let Some((_, queue)) = self.due.take_if(|(broker, _)| *broker == slot.broker) {
                    requests.send(slot.opaque, broker.queue(queue), &self.message, out);
                    (self.sent_at, self.awaits_ack) = (Some(now), true);
                }
            }
        }
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        match &mut self.roles[slot.index] {
            Role::Producer => {
                self.awaits_ack = false;
                stock::expect_success("send", reply)
            }
            Role::Consumer { .. } if reply.head().code == status::PULL_NOTHING_NEW => Ok(()),
            // Others may be sending to the topic too.
            Role::Consumer { next, .. } => stock::pulled(reply, next, |record| {
                let key = record.properties.get(apogee_common::properties::UNIQUE_KEY);
                if let Some(sent_at) = self.sent_at.take_if(|_| key == Some(self.message.key())) {
                    self.tally.record(1, record.body.len(), sent_at, timing.received_at);
                }
            }),
        }
    }
}
