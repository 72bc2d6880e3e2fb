//! Schedules timers as fast as the brokers acknowledge, and waits until they are in their queues.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use apogee_common::Timestamp;
use apogee_remoting::frame::Frame;

use super::args::Timers;
use super::message::{Due, Message};
use super::offsets::Gauge;
use super::pipeline::{Slot, Timing, Workload};
use super::send::{self, Sender};
use super::stock::Mark;
use super::tally::{Drain, Report};
use super::{Error, Run};

const EARLY_LOOK: Duration = Duration::from_millis(50);
/// Due times are whole milliseconds, by two clocks.
const ROUNDING: Duration = Duration::from_millis(2);

struct Scheduler<'a> {
    sender: Sender<'a>,
    args: &'a Timers,
}

/// `alongside` is the run of ordinary sends that goes on while the timers fire.
pub fn run(run: &Run, args: &Timers, alongside: Option<&Run>) -> Result<Report, Error> {
    let until = |at: u64| Duration::from_millis(at.saturating_sub(Timestamp::now().0));
    // A broker stores a message that is already due as an ordinary one.
    let still_ahead = || match args.at.map(until) {
        Some(Duration::ZERO) => Err(Error::DueTooSoon),
        _ => Ok(()),
    };
    still_ahead()?;
    let mut ends = Gauge::open(run, Mark::End)?;
    let mut pipeline = run.connect_senders(args.width, args.body)?;
    let started = Instant::now();
    let mut scheduler = Scheduler { sender: Sender::new(run, Message::new(args.body.size)), args };
    pipeline.complete(&mut scheduler)?;
    still_ahead()?;
    let (tally, scheduled) = (scheduler.sender.tally, Instant::now());
    if args.no_wait {
        return Ok(tally.finish());
    }
    let delay = Duration::from_millis(args.delay);
    let (first_due, latest_start) = match args.at {
        Some(at) => (scheduled + until(at), scheduled + until(at)),
        None => (started + delay, scheduled + delay),
    };
    let last_due = latest_start + Duration::from_millis(args.spread);
    let early = await_due(first_due, &mut ends)?;

    let drained = AtomicBool::new(false);
    thread::scope(|scope| {
        let sends = alongside
            .map(|run| scope.spawn(|| send::run_until(run, args.width, args.body, &drained)));
        let fired = ends.await_advance(tally.messages(), last_due);
        drained.store(true, Ordering::Relaxed);
        let (seconds, report) = (first_due.elapsed().as_secs_f64(), tally.finish());
        let sends = sends.map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        fired?;
        let messages_per_second = report.messages as f64 / seconds;
        let alongside = sends.transpose()?.map(Box::new);
        Ok(Report {
            drain: Some(Drain { seconds, messages_per_second, early, alongside }),
            ..report
        })
    })
}

/// Sleeps until `due`, and returns how many timers were seen in their queues shortly before.
fn await_due(due: Instant, ends: &mut Gauge) -> Result<u64, Error> {
    let left = || due.saturating_duration_since(Instant::now());
    thread::sleep(left().saturating_sub(EARLY_LOOK));
    let fired = ends.advance()?;
    let early = if left() > ROUNDING { fired } else { 0 };
    thread::sleep(left());
    Ok(early)
}

impl Workload for Scheduler<'_> {
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        let extra = fastrand::u64(..=self.args.spread);
        self.sender.message.schedule(match self.args.at {
            Some(at) => Due::At(Timestamp(at + extra)),
            None => Due::AfterMillis(self.args.delay + extra),
        });
        self.sender.request(slot, now, out);
    }

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error> {
        self.sender.reply(slot, reply, timing)
    }
}
