//! Finding messages by what a user knows of them: a key, or a log offset that may be a guess.

use std::{collections::BTreeSet, ops::RangeInclusive};

use apogee_common::{
    LogOffset, Timestamp, TopicName,
    record::{Record, RecordError},
};

use crate::{ReadError, Store, held::indexed_as};

/// The messages that a lookup may return.
#[derive(Debug, Clone)]
pub struct KeyQuery<'a> {
    pub topic: &'a str,
    pub key: &'a [u8],
    pub stored: RangeInclusive<Timestamp>,
    pub max_messages: usize,
    /// The first message is returned even if it is larger.
    pub max_bytes: usize,
}

impl Store {
    /// The record of a delayed or half message, pending or not, if one starts at `offset`. The
    /// bytes of another message's body may pass for one, so it is only fit to be shown. May block.
    pub fn held_at(&self, offset: LogOffset) -> Result<Option<Vec<u8>>, ReadError> {
        let mut bytes = Vec::new();
        if offset < self.marks.confirmed.get() {
            match self.read(offset, None, &mut bytes) {
                Err(ReadError::Record(_) | ReadError::Expired) => {}
                other => other?,
            }
        }
        Ok(Record::parse(&bytes)
            .is_ok_and(|it| indexed_as(&it) == TopicName::HELD)
            .then_some(bytes))
    }

    /// The message whose record starts at `offset`, if there is one. May block.
    ///
    /// The offset may be anyone's guess. So this finds neither system records, nor messages of
    /// deleted topics, nor what only looks like a record inside another's body.
    pub fn message_at(&self, offset: LogOffset) -> Result<Option<Vec<u8>>, ReadError> {
        match self.message_known_at(offset) {
            Err(ReadError::Record(damage)) if damage.cause == RecordError::Magic => Ok(None),
            other => other,
        }
    }

    /// The same where a record is known to start, so that finding none is damage.
    fn message_known_at(&self, offset: LogOffset) -> Result<Option<Vec<u8>>, ReadError> {
        let mut bytes = Vec::new();
        if offset >= self.marks.confirmed.get() {
            return Ok(None);
        }
        match self.read(offset, None, &mut bytes) {
            Err(ReadError::Expired) => return Ok(None),
            other => other?,
        }
        let record = Record::parse(&bytes).map_err(|cause| self.log.damage(offset, cause))?;
        let topic = self.topic(record.topic).filter(|topic| topic.id.reaches(offset));
        let Some(queue) = topic.as_ref().and_then(|topic| topic.queue(record.queue)) else {
            return Ok(None);
        };
        let entry = self.entry(queue, record.queue_offset)?;
        Ok(entry.is_some_and(|entry| entry.log_offset == offset).then_some(bytes))
    }

    /// The newest messages that carry a key, oldest first. May block.
    pub fn find(&self, query: &KeyQuery<'_>) -> Result<Vec<Vec<u8>>, ReadError> {
        self.catch_up_index()?;
        let (mut found, mut total, mut previous) = (Vec::<Vec<u8>>::new(), 0, None);
        self.index.find(query.topic, query.key, &query.stored, |offset| {
            // A message may carry one key twice.
            let is_new = previous.replace(offset) != Some(offset);
            if let Some(bytes) =
                is_new.then(|| self.message_known_at(offset)).transpose()?.flatten()
                && Record::parse(&bytes).is_ok_and(|record| query.matches(&record))
            {
                total += bytes.len();
                if total <= query.max_bytes || found.is_empty() {
                    found.push(bytes);
                }
            }
            Ok(found.len() < query.max_messages && total < query.max_bytes)
        })?;
        found.reverse();
        Ok(found)
    }

    /// The offsets of the held messages in the log that may carry a key. May block.
    pub fn held_with_key(&self, key: &[u8]) -> Result<BTreeSet<LogOffset>, ReadError> {
        self.catch_up_index()?;
        let (mut offsets, ever) = (BTreeSet::new(), Timestamp(0)..=Timestamp(u64::MAX));
        self.index.find(TopicName::HELD, key, &ever, |offset| {
            offsets.insert(offset);
            Ok(true)
        })?;
        Ok(offsets)
    }

    fn catch_up_index(&self) -> Result<(), ReadError> {
        let end = self.marks.appended.get();
        while !self.index.step(&self.log, || end.min(self.marks.appended.get()))? {}
        Ok(())
    }
}

impl KeyQuery<'_> {
    fn matches(&self, record: &Record<'_>) -> bool {
        record.topic == self.topic
            && self.stored.contains(&record.stored_at)
            && record.properties.lookup_keys().any(|key| key == self.key)
    }
}
