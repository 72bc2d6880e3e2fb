//! What producers have sent.

use apogee_common::Timestamp;
use apogee_store::TopicId;
use foldhash::HashMap;
use jiff::civil::Date;
use parking_lot::Mutex;

use super::{Meter, Overall, Tally, Window, is_time_to_forget};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Normal,
    /// It has a sharding key.
    Ordered,
    Delayed,
    Half,
}

/// What happens to a message that waits, or that a policy refuses.
#[derive(Clone, Copy)]
pub enum Event {
    Scheduled,
    Fired,
    Committed,
    RolledBack,
    OverRate,
    OverQuota,
    Misfit,
}

#[derive(Clone, Default)]
pub struct TopicFlow {
    pub meter: Meter,
    kinds: [Tally; 4],
    events: [u64; 7],
    touched_at: Timestamp,
}

impl TopicFlow {
    pub fn sent(&self, kind: Kind) -> Tally {
        self.kinds[kind as usize]
    }

    pub fn count(&self, event: Event) -> u64 {
        self.events[event as usize]
    }
}

#[derive(Default)]
pub struct Inflow(Mutex<Table>);

#[derive(Default)]
struct Table {
    overall: Overall,
    kinds: [Meter; 4],
    topics: HashMap<TopicId, TopicFlow>,
    forgot_at: Timestamp,
}

impl Inflow {
    #[inline]
    pub fn stored(&self, topic: TopicId, kind: Kind, tally: Tally, now: Timestamp) {
        let table = &mut *self.0.lock();
        table.overall.meter.add(tally, now);
        table.kinds[kind as usize].add(tally, now);
        let flow = table.topics.entry(topic).or_default();
        flow.meter.add(tally, now);
        flow.kinds[kind as usize] += tally;
        if kind == Kind::Delayed {
            flow.events[Event::Scheduled as usize] += tally.messages;
        }
        flow.touched_at = now;
    }

    /// `at` need only be a recent time.
    #[inline]
    pub fn note(&self, topic: TopicId, event: Event, count: usize, at: Timestamp) {
        let topics = &mut self.0.lock().topics;
        let flow = topics.entry(topic).or_default();
        flow.events[event as usize] += count as u64;
        flow.touched_at = flow.touched_at.max(at);
    }

    pub fn overall(&self) -> Overall {
        self.0.lock().overall.clone()
    }

    pub fn of_kind(&self, kind: Kind) -> Meter {
        self.0.lock().kinds[kind as usize].clone()
    }

    pub fn topic(&self, topic: TopicId) -> TopicFlow {
        self.0.lock().topics.get(&topic).cloned().unwrap_or_default()
    }

    pub(super) fn sweep(&self, now: Timestamp, today: Date) {
        let table = &mut *self.0.lock();
        table.overall.notice_midnight(today);
        if is_time_to_forget(&mut table.forgot_at, now) {
            table.topics.retain(|_, flow| Window::DAY.holds(flow.touched_at, now));
        }
    }
}
