//! Messages that wait outside any queue, and records that carry changes.
//!
//! A delayed or half message is *held*: its record is on [`TopicName::HELD`]. Delivering it, like
//! moving a message to or from a dead-letter topic, is one record, the copy, which also carries
//! the changes that end the wait. So no crash can leave one without the other.
//!
//! A topic that is copied to other clusters has a *journal*: a hidden topic with the same queues.
//! Its delayed messages are held there instead, and their recalls noted, so that both can be read
//! in order.
//!
//! In an inherited log, the messages that RocketMQ was holding stay on its topics for that.

use apogee_common::{
    LogOffset, QueueId, Timestamp, TopicName,
    properties::{self, Properties, REAL_QUEUE, REAL_TOPIC},
    record::{Record, sys_flag},
};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::{Change, Entry, Origin, Timer, TimerKey, state::UnknownRecord};

/// A list of changes, in `postcard`'s encoding and then Base64.
const CHANGES: &[u8] = b"__APOGEE_STEP";
/// The topic that a held message is meant for.
const TOPIC: &[u8] = b"__APOGEE_TOPIC";

/// Knows where a record is.
pub trait Located {
    fn location(&self) -> (LogOffset, u32);
}

impl Located for (LogOffset, u32) {
    fn location(&self) -> (LogOffset, u32) {
        *self
    }
}

impl Located for Entry {
    #[inline]
    fn location(&self) -> (LogOffset, u32) {
        (self.log_offset, self.len)
    }
}

impl Located for Timer {
    #[inline]
    fn location(&self) -> (LogOffset, u32) {
        (self.key.offset, self.len)
    }
}

/// The topic that a held record is meant for, or `None` for any other record.
pub fn held_for<'a>(record: &Record<'a>) -> Option<&'a str> {
    let key = match record.topic {
        TopicName::HELD => TOPIC,
        topic if is_inherited_hold(topic) => REAL_TOPIC,
        topic => return TopicName::journaled_by(topic),
    };
    str::from_utf8(record.properties.get(key)?).ok()
}

#[inline]
fn is_inherited_hold(topic: &str) -> bool {
    matches!(topic, TopicName::LEVELS | TopicName::WHEEL | TopicName::HALVES)
}

/// Gives a message that RocketMQ has held the queue and the flag that one of ours has.
#[inline]
pub fn as_ours(mut record: Record<'_>) -> Record<'_> {
    if is_inherited_hold(record.topic) {
        let queue =
            record.properties.get(REAL_QUEUE).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
        record.queue = QueueId(queue.unwrap_or(0));
        if record.topic == TopicName::HALVES {
            record.sys_flag = record.sys_flag & !sys_flag::TRANSACTION | sys_flag::PREPARED;
        }
    }
    record
}

/// The topic under which a record is indexed.
#[inline]
pub(crate) fn indexed_as<'a>(record: &Record<'a>) -> &'a str {
    let is_held =
        is_inherited_hold(record.topic) || TopicName::journaled_by(record.topic).is_some();
    if is_held { TopicName::HELD } else { record.topic }
}

/// It spares most records a search of their properties.
#[inline]
pub(crate) fn may_carry(record: &Record<'_>) -> bool {
    record.prepared_offset != LogOffset(0) || TopicName::journaled_by(record.topic).is_some()
}

/// The changes of a copy or of a record in a journal, which this store has applied.
#[inline]
pub fn carried(record: &Record<'_>) -> Vec<Change> {
    may_carry(record).then(|| changes_in(record.properties).ok()).flatten().unwrap_or_default()
}

/// The changes of a record of any kind, for showing.
pub fn changes_of(record: &Record<'_>) -> Vec<Change> {
    let is_state = record.topic == TopicName::STATE;
    if is_state { Change::decode(record.body) } else { changes_in(record.properties) }
        .unwrap_or_default()
}

/// The time that a held record was first given, or at which the timer of a copy was due.
pub fn due_of(record: &Record<'_>) -> Option<Timestamp> {
    changes_in(record.properties).ok()?.into_iter().find_map(|change| match change {
        Change::Schedule { due, .. } | Change::PassTimers(TimerKey { due, .. }) => Some(due),
        _ => None,
    })
}

/// `None` for a message that is known by its place in its queue here.
#[inline]
pub fn origin_of(record: &Record<'_>) -> Option<Origin> {
    carried(record).into_iter().find_map(|change| match change {
        Change::Arrive { origin, .. } | Change::Fire(origin) => Some(origin),
        _ => None,
    })
}

/// Buffers for the properties of a record that carries changes.
#[derive(Default)]
pub(crate) struct Carrier {
    encoded: Vec<u8>,
    text: String,
    properties: Vec<u8>,
}

impl Carrier {
    pub fn properties(&mut self, own: &[u8], held_for: Option<&str>, changes: &[Change]) -> &[u8] {
        self.encoded.clear();
        self.text.clear();
        self.properties.clear();
        Change::encode(changes, &mut self.encoded);
        BASE64_STANDARD_NO_PAD.encode_string(&self.encoded, &mut self.text);
        self.properties.extend_from_slice(own);
        if let Some(topic) = held_for {
            properties::push(&mut self.properties, TOPIC, topic.as_bytes());
        }
        properties::push(&mut self.properties, CHANGES, self.text.as_bytes());
        &self.properties
    }
}

pub(crate) fn changes_in(properties: Properties<'_>) -> Result<Vec<Change>, UnknownRecord> {
    let Some(text) = properties.get(CHANGES) else { return Ok(Vec::new()) };
    Change::decode(&BASE64_STANDARD_NO_PAD.decode(text).map_err(|_| UnknownRecord)?)
}
