//! The records that share a unique key, and which of them is a copy of which.

use std::{collections::BTreeMap, iter::successors};

use apogee_common::{
    LogOffset, MessageId, Timestamp, TopicName, properties::UNIQUE_KEY, record::Record,
};
use apogee_store::{Change, KeyQuery, ReadError, Store, Topic, carried, due_of, held_for};

use crate::{
    copies,
    retries::{ORIGIN_ID, ORIGIN_TOPIC},
};

/// Of each kind. A client that gives all its messages one id must not fill the memory.
const MAX_RECORDS: usize = 64;
const MAX_BYTES: usize = 32 << 20;

pub struct Family<'a> {
    store: &'a Store,
    topic: &'a str,
    key: Vec<u8>,
    /// The record that an offset id named.
    named: Option<LogOffset>,
    /// Those in the topic, and all that are held.
    records: BTreeMap<LogOffset, Vec<u8>>,
}

impl<'a> Family<'a> {
    /// A unique key is tried first, because Java's look like offset ids.
    pub fn find(store: &'a Store, topic: &'a Topic, id: &str) -> Result<Self, ReadError> {
        let (topic, records) = (topic.name.as_str(), BTreeMap::new());
        let mut family = Self { store, topic, key: id.into(), named: None, records };
        family.gather()?;
        if family.meant_for(topic).next().is_none()
            && let Some(bytes) = first_sent(store, topic, id)?
        {
            let record = copies::parse(&bytes)?;
            family.key = record.properties.get(UNIQUE_KEY).unwrap_or_default().into();
            family.named = Some(record.log_offset);
            // The index does not reach into remnants.
            family.records = [(record.log_offset, bytes.clone())].into();
            family.gather()?;
        }
        Ok(family)
    }

    fn gather(&mut self) -> Result<(), ReadError> {
        let (mut found, mut len) = (self.queued_in(self.topic)?, 0);
        for offset in self.store.held_with_key(&self.key)?.into_iter().rev().take(MAX_RECORDS) {
            let held = (len < MAX_BYTES).then(|| self.store.held_at(offset)).transpose()?.flatten();
            len += held.as_ref().map_or(0, Vec::len);
            found.extend(held.filter(|bytes| self.has_key(bytes)));
        }
        for bytes in found {
            self.records.insert(copies::parse(&bytes)?.log_offset, bytes);
        }
        Ok(())
    }

    /// Oldest first.
    pub fn queued_in(&self, topic: &str) -> Result<Vec<Vec<u8>>, ReadError> {
        let (key, stored) = (&*self.key, Timestamp(0)..=Timestamp(u64::MAX));
        let query =
            KeyQuery { topic, key, stored, max_messages: MAX_RECORDS, max_bytes: MAX_BYTES };
        let mut found = self.store.find(&query)?;
        found.retain(|bytes| self.has_key(bytes));
        Ok(found)
    }

    /// The index does not tell a unique key from the others.
    fn has_key(&self, bytes: &[u8]) -> bool {
        Record::parse(bytes).is_ok_and(|it| it.properties.get(UNIQUE_KEY) == Some(&self.key))
    }

    /// Oldest first, without the notes of recalls.
    pub fn meant_for(&self, topic: &str) -> impl Iterator<Item = Record<'_>> {
        let records = self.records.values().flat_map(|bytes| copies::parse(bytes));
        records.filter(move |record| match held_for(record) {
            Some(real) => real == topic && !is_recall(record),
            None => record.topic == topic,
        })
    }

    /// The message's records from first to last, and the first of each other message with its key.
    pub fn line(&self) -> (Vec<Record<'_>>, Vec<Record<'_>>) {
        let all = Vec::from_iter(self.meant_for(self.topic));
        let is_source = |source: &Record<'_>, copy: &Record<'_>| {
            source.log_offset < copy.log_offset
                && held_for(source).is_some()
                && (source.log_offset.max(LogOffset(1)) == source_of(copy)
                    // RocketMQ's copies do not name their sources.
                    || TopicName::is_rocketmqs(source.topic) && source.born_at == copy.born_at)
        };
        let source = |copy: &Record<'_>| all.iter().find(|it| is_source(it, copy)).copied();
        let copy = |source: &Record<'_>| all.iter().find(|it| is_source(source, it)).copied();
        let named = all.iter().find(|it| self.named.is_none_or(|named| named == it.log_offset));
        let line = Vec::from_iter(successors(successors(named.copied(), source).last(), copy));
        let is_another = |it: &&Record<'_>| {
            source(it).is_none() && line.first().is_some_and(|own| own.log_offset != it.log_offset)
        };
        let others = all.iter().filter(is_another).copied().collect();
        (line, others)
    }

    /// Whether `copy` is a retry or the dead letter of `message`. Clients that retry by themselves
    /// name it by its unique key.
    pub fn is_retry_of(&self, copy: &Record<'_>, message: &Record<'_>) -> bool {
        copy.properties.get(ORIGIN_TOPIC) == Some(self.topic.as_bytes())
            && copy.properties.get(ORIGIN_ID).is_none_or(|origin| {
                origin == self.key || origin == message.id().to_string().as_bytes()
            })
    }
}

fn is_recall(held: &Record<'_>) -> bool {
    let is_ours = TopicName::journaled_by(held.topic).is_some() && due_of(held).is_none();
    is_ours || held.properties.get(b"TIMER_DEL_UNIQKEY").is_some()
}

/// A journal holds a rescheduled message anew.
fn source_of(copy: &Record<'_>) -> LogOffset {
    let replaced = carried(copy).into_iter().find_map(|change| match change {
        Change::CancelTimer(timer) => Some(timer.key.offset),
        _ => None,
    });
    replaced.unwrap_or(copy.prepared_offset)
}

/// The record in `topic` that an offset id names, itself or through a retry or dead letter.
fn first_sent(store: &Store, topic: &str, id: &str) -> Result<Option<Vec<u8>>, ReadError> {
    let is_in_topic = |bytes: &Vec<u8>| {
        Record::parse(bytes).is_ok_and(|it| held_for(&it).unwrap_or(it.topic) == topic)
    };
    Ok(match named_by(store, id)? {
        Some(copy) if !is_in_topic(&copy) => {
            named_by(store, &copies::text(&copies::parse(&copy)?, ORIGIN_ID))?.filter(is_in_topic)
        }
        named => named,
    })
}

/// Another broker's id may have the offset of one of our records.
fn named_by(store: &Store, id: &str) -> Result<Option<Vec<u8>>, ReadError> {
    let Ok(id) = id.parse::<MessageId>() else { return Ok(None) };
    let found = match store.message_at(id.offset)? {
        None => store.held_at(id.offset)?,
        found => found,
    };
    Ok(found.filter(|bytes| Record::parse(bytes).is_ok_and(|it| it.id() == id)))
}
