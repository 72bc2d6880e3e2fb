//! Messages that a group has failed to consume: retrying them, and giving up on them.

mod dead_letters;
pub mod owing;

use std::sync::Arc;

use apogee_common::{
    GroupName, LogOffset, NameError, QueueId, Timestamp, TopicName,
    properties::{self, Properties},
    record::{Draft, Record},
};
use apogee_remoting::protocol::back_off::BackOff;
use apogee_store::{Change, ReadError, Store, Topic, WriteError};
pub use dead_letters::{DeadLetter, Selection, poppers};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{
    copies,
    groups::{GroupError, Groups},
    timers::delay::{self, Delays},
    topics::{TopicError, Topics, queue_for_copy},
    traffic::{Event, Failure, Traffic},
};

/// The topic that a retried or dead message was first sent to.
pub const ORIGIN_TOPIC: &[u8] = b"RETRY_TOPIC";
pub const ORIGIN_ID: &[u8] = b"ORIGIN_MESSAGE_ID";
/// RocketMQ's first retry has this delay level, and each later one the next.
const FIRST_RETRY_LEVEL: u64 = 3;

#[derive(Debug, thiserror::Error)]
pub enum RetryError {
    #[error("no message starts at log offset {0}")]
    NoMessage(LogOffset),
    #[error("{0} is also the retry topic of another group, which would get the messages too")]
    SharedTopic(TopicName),
    #[error(transparent)]
    Name(#[from] NameError),
    #[error(transparent)]
    Group(#[from] GroupError),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

pub struct Retries {
    store: Arc<Store>,
    topics: Arc<Topics>,
    groups: Arc<Groups>,
    traffic: Arc<Traffic>,
    delays: Delays,
    /// Held through a replay, so that two cannot return the same message.
    replaying: Mutex<()>,
}

/// The next try of a message, or its dead letter.
pub struct Retry<'a> {
    record: &'a Record<'a>,
    topic: Arc<Topic>,
    queue: QueueId,
    reconsume_times: i32,
    properties: Vec<u8>,
}

impl<'a> Retry<'a> {
    fn new(record: &'a Record<'a>, topic: Arc<Topic>, reconsume_times: i32) -> Self {
        // In any other topic, an origin is left over from a message that a client sent on.
        let is_copy = record
            .topic
            .parse()
            .is_ok_and(|it: TopicName| it.retry_group().is_some() || it.is_dead_letter());
        let kept = |key: &[u8]| match key {
            ORIGIN_TOPIC | ORIGIN_ID => is_copy,
            _ => key != delay::LEVEL,
        };
        let (mut own, id) = (Vec::new(), record.id().to_string());
        copies::properties(record, kept, &mut own);
        for (key, value) in [(ORIGIN_TOPIC, record.topic), (ORIGIN_ID, &id)] {
            if !is_copy || record.properties.get(key).is_none() {
                properties::push(&mut own, key, value.as_bytes());
            }
        }
        let queue = QueueId(fastrand::u32(..topic.settings.write_queues.max(1)));
        Self { record, topic, queue, reconsume_times, properties: own }
    }

    fn draft(&self) -> Draft<'_> {
        let Self { queue, reconsume_times, ref properties, .. } = *self;
        Draft { topic: &self.topic.name, queue, reconsume_times, properties, ..self.record.draft() }
    }

    /// Puts it into its queue, in one record with `changes`.
    pub fn deliver(
        &self,
        log: &mut apogee_store::Appender<'_>,
        changes: Vec<Change>,
    ) -> Result<(), WriteError> {
        let queue = queue_for_copy(&self.topic, self.queue)?;
        let (source, draft) = (self.record.log_offset, self.draft());
        match log.copy(source, queue, &draft, changes.clone()) {
            // The longest names and the most properties leave no room for them. A crash between
            // two records can only repeat the message.
            Err(WriteError::TooLarge { .. }) if !changes.is_empty() => {
                log.copy(source, queue, &draft, []).and_then(|_| log.changes(changes))
            }
            copied => copied.map(drop),
        }
    }
}

impl Retries {
    pub fn new(
        store: Arc<Store>,
        topics: Arc<Topics>,
        groups: Arc<Groups>,
        traffic: Arc<Traffic>,
        delays: Delays,
    ) -> Self {
        Self { store, topics, groups, traffic, delays, replaying: Mutex::new(()) }
    }

    /// Has a group get the message at `offset` again, after delay `level` or, if that is 0, its
    /// back-off. Returns the end of the log, which must settle before the client is told. May block.
    pub fn send_back(
        &self,
        group: &GroupName,
        offset: LogOffset,
        level: i32,
        max_retries: Option<i32>,
    ) -> Result<LogOffset, RetryError> {
        let settings = self.groups.admit(group)?;
        let bytes = self.store.message_at(offset)?.ok_or(RetryError::NoMessage(offset))?;
        let record = copies::parse(&bytes)?;
        let retries = record.reconsume_times.max(0);
        // RocketMQ drops the message of a group without retry queues, and reports success.
        if level < 0
            || retries >= max_retries.unwrap_or(settings.max_retries)
            || settings.retry_queues == 0
        {
            let letter = self.dead_letter(group, &record, 1)?;
            let (buried, end) = self.store.append(|log| letter.deliver(log, Vec::new()))?;
            buried?;
            self.count(group, record.topic, record.properties, Failure::Dead);
            return Ok(end);
        }
        let millis = match (level, BackOff::of(&settings)) {
            (0, Some(own)) => own.millis(retries.cast_unsigned()),
            (0, None) => self.delays.level(FIRST_RETRY_LEVEL + retries as u64),
            (level, _) => self.delays.level(level as u64),
        };
        let topic = self.topics.own(group.retry_topic(), settings.retry_queues)?;
        let retry = Retry::new(&record, topic, retries.saturating_add(1));
        let (held, end) = self.store.append(|log| {
            let due = log.due(delay::after(log.now(), millis));
            let schedule = Change::Schedule { topic: retry.topic.id, due };
            let changes =
                [schedule].into_iter().chain(self.owing(group, &record, retry.queue, due));
            log.hold(&retry.draft(), SmallVec::<[_; 2]>::from_iter(changes))
        })?;
        held?;
        self.count(group, record.topic, record.properties, Failure::Retried);
        self.traffic.inflow.note(retry.topic.id, Event::Scheduled, 1, Timestamp::now());
        Ok(end)
    }

    /// Counts a message of `topic` against the topic that it was first sent to.
    pub fn count(
        &self,
        group: &GroupName,
        topic: &str,
        properties: Properties<'_>,
        failure: Failure,
    ) {
        let origin = TopicName::retry_group_of(topic).and_then(|_| properties.get(ORIGIN_TOPIC));
        let origin = origin.and_then(|name| self.store.topic(str::from_utf8(name).ok()?));
        if let Some(topic) = origin.or_else(|| self.store.topic(topic)) {
            self.traffic.outflow.failed(group, &topic.name, failure);
        }
    }

    /// The dead letter for a record that was delivered so many times.
    pub fn dead_letter<'a>(
        &self,
        group: &GroupName,
        record: &'a Record<'a>,
        deliveries: u32,
    ) -> Result<Retry<'a>, TopicError> {
        let topic = self.topics.own(group.dead_letter_topic(), 1)?;
        Ok(Retry::new(record, topic, record.reconsume_times.saturating_add_unsigned(deliveries)))
    }
}
