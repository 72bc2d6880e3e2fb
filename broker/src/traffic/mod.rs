//! Counts, rates and latencies since the start, for operators. Nothing here is stored.
//!
//! The data path adds to them once for a batch. A reader takes a lock for one topic at a time.

mod inflow;
mod links;
mod meter;
mod outflow;
mod sends;

use apogee_common::Timestamp;
pub use inflow::{Event, Inflow, Kind, TopicFlow};
use jiff::{ZonedDateTime, civil::Date};
pub use links::{LinkFlow, LinkFlows, QueueFlow};
pub use meter::{Meter, Tally, Window};
pub use outflow::{Failure, GroupFlow, Loss, Outflow};
pub use sends::SendTimes;

pub struct Traffic {
    pub started_at: Timestamp,
    pub inflow: Inflow,
    pub outflow: Outflow,
    pub sends: SendTimes,
    pub links: LinkFlows,
}

/// The whole of one direction.
#[derive(Clone, Default)]
pub struct Overall {
    pub meter: Meter,
    /// The messages until yesterday began, and until today did.
    pub mornings: [u64; 2],
    today: Option<Date>,
}

impl Overall {
    fn notice_midnight(&mut self, today: Date) {
        if self.today.replace(today).is_some_and(|last| last != today) {
            self.mornings = [self.mornings[1], self.meter.total.messages];
        }
    }
}

impl Default for Traffic {
    fn default() -> Self {
        let (inflow, outflow, sends, links) = Default::default();
        Self { started_at: Timestamp::now(), inflow, outflow, sends, links }
    }
}

impl Traffic {
    /// For every few seconds. Forgets what has been quiet for a day.
    pub fn sweep(&self) {
        let (now, today) = (Timestamp::now(), ZonedDateTime::now().date());
        self.inflow.sweep(now, today);
        self.outflow.sweep(now, today);
        self.sends.sweep(now - self.started_at);
    }
}

/// Walking all topics holds up the data path, so it is done once an hour.
fn is_time_to_forget(last: &mut Timestamp, now: Timestamp) -> bool {
    let is_time = !Window::HOUR.holds(*last, now);
    if is_time {
        *last = now;
    }
    is_time
}
