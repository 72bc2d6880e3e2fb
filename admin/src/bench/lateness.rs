//! Times timers from when they are due to a consumer whose long poll already waits.
//!
//! Due times are by our wall clock, so the broker's must agree with it.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use apogee_common::record::Record;
use apogee_common::{Timestamp, properties};
use apogee_remoting::frame::Frame;
use apogee_remoting::protocol::status;

use super::args::Lateness;
use super::message::{Due, Message};
use super::pipeline::{PATIENCE, Slot, Timing, Workload};
use super::receipt::{self, Role};
use super::stock::{self, PULL_BATCH, Wait};
use super::tally::{Percentiles, Report, Tally};
use super::{Error, Run};

const DEFAULT_COUNT: u64 = 1000;

struct Watcher<'a> {
    run: &'a Run<'a>,
    args: Lateness,
    /// By slot.
    roles: Vec<Role>,
    message: Message,
    /// Each timer's due time by its unique key, until it is received.
    due: HashMap<Vec<u8>, Option<Timestamp>>,
    unanswered: usize,
    last_sent_at: Instant,
    /// Negative for a timer that came early.
    late_micros: Vec<f64>,
    tally: Tally,
}

pub fn run(run: &Run, args: Lateness) -> Result<Report, Error> {
    let (mut pipeline, roles) = receipt::connect(run)?;
    let mut watcher = Watcher {
        run,
        args,
        roles,
        message: Message::new(args.body.size),
        due: HashMap::new(),
        unanswered: 0,
        last_sent_at: Instant::now(),
        late_micros: Vec::new(),
        tally: Tally::start(run.limit.or_count(DEFAULT_COUNT)),
    };
    let longest = Duration::from_millis(args.delay + args.spread) + PATIENCE;
    pipeline.fill(&mut watcher)?;
    while watcher.unanswered > 0 || watcher.late_micros.len() < watcher.due.len() {
        // Polls that expire keep the connection from ever falling silent.
        if watcher.last_sent_at.elapsed() > longest {
            return Err(Error::Silence);
        }
        pipeline.turn(&mut watcher)?;
    }
    let latency_micros = Percentiles::of(watcher.late_micros);
    Ok(Report { latency_micros, ..watcher.tally.finish() })
}

impl Workload for Watcher<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        let (broker, requests) = (&self.run.brokers[slot.broker], self.run.requests);
        match self.roles[slot.index] {
            Role::Consumer { queue, next } => {
                let queue = broker.queue(queue);
                requests.pull(slot.opaque, queue, next, PULL_BATCH, Wait::LongPoll, out);
            }
            Role::Producer if self.tally.allow(1, now) == 1 => {
                let delay = self.args.delay + fastrand::u64(..=self.args.spread);
                let due = Timestamp(Timestamp::now().0 + delay);
                self.message.schedule(Due::At(due));
                self.message.renew_key();
                let queue = broker.queue(self.due.len() % broker.stored.len());
                requests.send(slot.opaque, queue, &self.message, out);
                self.due.insert(self.message.key().to_vec(), Some(due));
                self.unanswered += 1;
                self.last_sent_at = now;
            }
            Role::Producer => {}
        }
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        let Role::Consumer { next, .. } = &mut self.roles[slot.index] else {
            self.unanswered -= 1;
            return stock::expect_success("send", reply);
        };
        if reply.head().code == status::PULL_NOTHING_NEW {
            return Ok(());
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as f64;
        let mut repeated = false;
        stock::pulled(reply, next, |record: &Record| {
            let key = record.properties.get(properties::UNIQUE_KEY);
            // Others may be sending to the topic too.
            match key.and_then(|key| self.due.get_mut(key)).map(Option::take) {
                Some(Some(due)) => {
                    self.late_micros.push(now - due.0 as f64 * 1e3);
                    self.tally.count(1, record.body.len(), timing.received_at);
                }
                Some(None) => repeated = true,
                None => {}
            }
        })?;
        if repeated { Err(Error::Unexpected("a timer's message twice")) } else { Ok(()) }
    }
}
