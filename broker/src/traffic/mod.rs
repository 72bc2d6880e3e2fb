//! Counts and rates of messages since the start, for operators. Nothing here is stored.

mod meter;

use std::time::Duration;

use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName};
use foldhash::HashMap;
use jiff::{ZonedDateTime, civil::Date};
use meter::Meter;
use parking_lot::Mutex;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Traffic {
    stored: Mutex<Flow<TopicName, ()>>,
    /// With the end of what each queue has handed out.
    delivered: Mutex<Flow<(GroupName, TopicName), HashMap<QueueId, QueueOffset>>>,
}

/// One direction of traffic: all of it, and each part that has been active lately.
struct Flow<K, V> {
    all: Meter,
    parts: HashMap<K, (Meter, V)>,
    today: Date,
    /// The total when yesterday began, and when today did.
    mornings: [u64; 2],
}

/// The whole of one direction.
pub struct Summary {
    /// Per second over the last 10 seconds, minute and 10 minutes.
    pub rates: [f64; 3],
    /// The total when yesterday began, when today did, and now.
    pub totals: [u64; 3],
}

impl<K, V> Default for Flow<K, V> {
    fn default() -> Self {
        let today = ZonedDateTime::now().date();
        Self { all: Meter::default(), parts: HashMap::default(), today, mornings: [0; 2] }
    }
}

impl<K: std::hash::Hash + Eq, V: Default> Flow<K, V> {
    #[inline]
    fn add(&mut self, key: K, count: usize, now: Timestamp) -> &mut V {
        self.all.add(count, now);
        let (meter, detail) = self.parts.entry(key).or_default();
        meter.add(count, now);
        detail
    }

    fn rate(&self, key: &K) -> f64 {
        self.parts.get(key).map_or(0.0, |(meter, _)| meter.rate(MINUTE, Timestamp::now()))
    }

    fn summary(&self) -> Summary {
        let rate = |window| self.all.rate(window, Timestamp::now());
        let rates = [Duration::from_secs(10), MINUTE, meter::HISTORY].map(rate);
        Summary { rates, totals: [self.mornings[0], self.mornings[1], self.all.total] }
    }

    fn sweep(&mut self, now: Timestamp, today: Date) {
        self.parts.retain(|_, (meter, _)| meter.forget(now));
        if std::mem::replace(&mut self.today, today) != today {
            self.mornings = [self.mornings[1], self.all.total];
        }
    }
}

impl Traffic {
    #[inline]
    pub fn stored(&self, topic: &TopicName, count: usize, now: Timestamp) {
        self.stored.lock().add(topic.clone(), count, now);
    }

    #[inline]
    pub fn delivered(
        &self,
        group: &GroupName,
        topic: &TopicName,
        queue: QueueId,
        count: usize,
        next: QueueOffset,
    ) {
        self.delivered
            .lock()
            .add((group.clone(), topic.clone()), count, Timestamp::now())
            .insert(queue, next);
    }

    /// Messages stored per second over the last minute.
    pub fn topic_rate(&self, topic: &TopicName) -> f64 {
        self.stored.lock().rate(topic)
    }

    /// Messages delivered per second over the last minute.
    pub fn group_rate(&self, group: &GroupName, topic: &TopicName) -> f64 {
        self.delivered.lock().rate(&(group.clone(), topic.clone()))
    }

    /// Where the group's latest pull of a queue ended.
    pub fn pulled(
        &self,
        group: &GroupName,
        topic: &TopicName,
        queue: QueueId,
    ) -> Option<QueueOffset> {
        self.delivered.lock().parts.get(&(group.clone(), topic.clone()))?.1.get(&queue).copied()
    }

    /// Whether the group has pulled from the topic lately.
    pub fn is_pulling(&self, group: &GroupName, topic: &TopicName) -> bool {
        self.delivered.lock().parts.contains_key(&(group.clone(), topic.clone()))
    }

    /// Of messages stored, and of messages delivered.
    pub fn summaries(&self) -> (Summary, Summary) {
        let stored = self.stored.lock().summary();
        (stored, self.delivered.lock().summary())
    }

    /// Forgets what has gone quiet, and notices midnight.
    pub fn sweep(&self) {
        let (now, today) = (Timestamp::now(), ZonedDateTime::now().date());
        self.stored.lock().sweep(now, today);
        self.delivered.lock().sweep(now, today);
    }
}
