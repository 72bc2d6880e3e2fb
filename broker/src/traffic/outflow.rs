//! What consumers have been given, and what they made of it.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use apogee_common::{GroupName, Histogram, QueueId, QueueOffset, Timestamp, TopicName};
use foldhash::HashMap;
use jiff::civil::Date;
use parking_lot::Mutex;

use super::{Meter, Overall, Tally, Window, is_time_to_forget};

/// What became of a message that a group could not consume.
#[derive(Clone, Copy)]
pub enum Failure {
    Retried,
    Dead,
}

/// Why a policy took messages from a group.
#[derive(Clone, Copy)]
pub enum Loss {
    Expired,
    Evicted,
}

/// One group on one topic.
#[derive(Clone, Default)]
pub struct GroupFlow {
    pub delivered: Meter,
    /// Retried or dead.
    pub failed: Meter,
    pub dead_letters: u64,
    pub expired: u64,
    pub evicted: u64,
    /// From a delivery to its ack or commit.
    pub ack_times: Option<Histogram>,
    touched_at: Timestamp,
}

impl GroupFlow {
    fn acked(&mut self, millis: u64, count: u64) {
        let times = self.ack_times.get_or_insert_with(Histogram::long);
        times.record(Duration::from_millis(millis), count);
    }
}

#[derive(Default)]
struct Consumption {
    flow: GroupFlow,
    queues: HashMap<QueueId, Handed>,
    pulled_at: Timestamp,
}

#[derive(Default)]
struct Handed {
    end: QueueOffset,
    /// Commits name no delivery, so one at a time is followed until a commit passes it.
    sample: Option<Sample>,
}

struct Sample {
    end: QueueOffset,
    at: Timestamp,
    messages: u64,
}

#[derive(Default)]
pub struct Outflow {
    table: Mutex<Table>,
    /// Pulls that found nothing, until the next sweep dates them.
    misses: AtomicU64,
    slowest_read_millis: AtomicU64,
}

#[derive(Default)]
struct Table {
    overall: Overall,
    misses: Meter,
    topics: HashMap<TopicName, HashMap<GroupName, Consumption>>,
    forgot_at: Timestamp,
}

impl Table {
    #[inline]
    fn find(&mut self, group: &str, topic: &str) -> Option<&mut Consumption> {
        self.topics.get_mut(topic)?.get_mut(group)
    }

    /// Spares the usual case the copies of the names.
    #[inline]
    fn change(
        &mut self,
        group: &GroupName,
        topic: &TopicName,
        change: impl FnOnce(&mut Consumption),
    ) {
        match self.find(group, topic) {
            Some(found) => change(found),
            None => change(
                self.topics.entry(topic.clone()).or_default().entry(group.clone()).or_default(),
            ),
        }
    }
}

impl Outflow {
    /// `end` is where the pull stopped looking.
    #[inline]
    pub fn delivered(
        &self,
        (group, topic, queue): (&GroupName, &TopicName, QueueId),
        records: &[&[u8]],
        end: QueueOffset,
    ) {
        let (messages, now) = (records.len() as u64, Timestamp::now());
        let bytes = records.iter().map(|record| record.len() as u64).sum();
        let tally = Tally { requests: messages.min(1), messages, bytes };
        if messages == 0 {
            self.missed();
        }
        let table = &mut *self.table.lock();
        table.overall.meter.add(tally, now);
        table.change(group, topic, |it| {
            it.flow.delivered.add(tally, now);
            (it.flow.touched_at, it.pulled_at) = (now, now);
            let handed = it.queues.entry(queue).or_default();
            handed.end = end;
            if messages > 0 && handed.sample.as_ref().is_none_or(|sample| end <= sample.end) {
                handed.sample = Some(Sample { end, at: now, messages });
            }
        });
    }

    #[inline]
    pub fn missed(&self) {
        self.misses.fetch_add(1, Relaxed);
    }

    pub fn read_from_disk(&self, took: Duration) {
        self.slowest_read_millis.fetch_max(took.as_millis() as u64, Relaxed);
    }

    pub fn committed(
        &self,
        (group, topic, queue): (&str, &str, QueueId),
        offset: QueueOffset,
        now: Timestamp,
    ) {
        if let Some(Consumption { flow, queues, .. }) = self.table.lock().find(group, topic)
            && let Some(handed) = queues.get_mut(&queue)
            && let Some(sample) = handed.sample.take_if(|sample| sample.end <= offset)
        {
            flow.acked(now - sample.at, sample.messages);
        }
    }

    /// `pops` are the times at which messages were popped, each with how many of them are acked.
    pub fn acked(
        &self,
        (group, topic, queue): (&GroupName, &TopicName, QueueId),
        pops: &[(Timestamp, u64)],
        now: Timestamp,
    ) {
        self.table.lock().change(group, topic, |it| {
            pops.iter().for_each(|&(at, count)| it.flow.acked(now - at, count));
            it.flow.touched_at = now;
            // No commit is to come for it.
            it.queues.entry(queue).and_modify(|handed| handed.sample = None);
        });
    }

    pub fn failed(&self, group: &GroupName, topic: &TopicName, failure: Failure) {
        let now = Timestamp::now();
        self.table.lock().change(group, topic, |Consumption { flow, .. }| {
            flow.failed.add(Tally { requests: 1, messages: 1, bytes: 0 }, now);
            flow.dead_letters += u64::from(matches!(failure, Failure::Dead));
            flow.touched_at = now;
        });
    }

    pub fn lost(&self, group: &GroupName, topic: &TopicName, loss: Loss, count: u64) {
        self.table.lock().change(group, topic, |Consumption { flow, .. }| {
            match loss {
                Loss::Expired => flow.expired += count,
                Loss::Evicted => flow.evicted += count,
            }
            flow.touched_at = Timestamp::now();
        });
    }

    pub fn overall(&self) -> Overall {
        self.table.lock().overall.clone()
    }

    /// Of the pulls that found nothing.
    pub fn misses(&self) -> Meter {
        let table = &mut *self.table.lock();
        self.date_misses(table, Timestamp::now());
        table.misses.clone()
    }

    /// Only those that may wait for the disk are timed.
    pub fn slowest_read(&self) -> Duration {
        Duration::from_millis(self.slowest_read_millis.load(Relaxed))
    }

    pub fn groups(&self, topic: &str) -> Vec<GroupName> {
        let table = self.table.lock();
        table.topics.get(topic).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    pub fn group(&self, group: &str, topic: &str) -> GroupFlow {
        self.table.lock().find(group, topic).map(|it| it.flow.clone()).unwrap_or_default()
    }

    /// Where the group's latest pull of a queue ended, if it is [pulling](Self::is_pulling).
    pub fn pulled(&self, group: &str, topic: &str, queue: QueueId) -> Option<QueueOffset> {
        self.if_pulling(group, topic, |it| Some(it.queues.get(&queue)?.end))?
    }

    /// Whether the group has pulled from the topic lately.
    pub fn is_pulling(&self, group: &str, topic: &str) -> bool {
        self.if_pulling(group, topic, |_| ()).is_some()
    }

    fn if_pulling<R>(
        &self,
        group: &str,
        topic: &str,
        look: impl FnOnce(&Consumption) -> R,
    ) -> Option<R> {
        let (now, mut table) = (Timestamp::now(), self.table.lock());
        let found = table.find(group, topic)?;
        Window::TEN_MINUTES.holds(found.pulled_at, now).then(|| look(found))
    }

    pub(super) fn sweep(&self, now: Timestamp, today: Date) {
        let table = &mut *self.table.lock();
        table.overall.notice_midnight(today);
        self.date_misses(table, now);
        if is_time_to_forget(&mut table.forgot_at, now) {
            table.topics.retain(|_, groups| {
                groups.retain(|_, it| Window::DAY.holds(it.flow.touched_at, now));
                !groups.is_empty()
            });
        }
    }

    fn date_misses(&self, table: &mut Table, now: Timestamp) {
        table.misses.add(Tally { requests: self.misses.swap(0, Relaxed), ..Tally::default() }, now);
    }
}
