//! Delayed messages that are not due yet. `produce` schedules them. Everything here may block.

pub mod delay;
mod fire;
mod journal;

use std::{collections::BTreeSet, sync::Arc};

use apogee_common::{LogOffset, MessageId, QueueId, Timestamp, record::Record};
use apogee_store::{
    Change, FileError, ReadError, Store, Timer, TimerKey, Topic, Wait, WriteError, due_of,
};
use delay::{DelayError, Delays};
use parking_lot::Mutex;

use crate::{
    copies::{self, Names},
    retries::owing,
    throttle::Throttle,
    traffic::Traffic,
};

const PAGE: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum TimerError {
    #[error("the message is not pending: it was delivered, recalled or rescheduled")]
    NotPending,
    #[error(transparent)]
    Delay(#[from] DelayError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// A timer, with what its record says if that can be read.
pub struct Pending {
    pub key: TimerKey,
    pub names: Names,
    pub queue: QueueId,
    pub stored_at: Timestamp,
}

pub struct Timers {
    store: Arc<Store>,
    traffic: Arc<Traffic>,
    delays: Delays,
    /// Held from seeing that a timer is pending to the record that ends it.
    deciding: Mutex<()>,
    postponed: Throttle,
}

impl Timers {
    pub fn new(store: Arc<Store>, traffic: Arc<Traffic>, delays: Delays) -> Self {
        Self { store, traffic, delays, deciding: Mutex::new(()), postponed: Throttle::default() }
    }

    /// Returns the end of the log, which must settle before the client is told.
    pub fn recall(&self, topic: &Topic, key: TimerKey) -> Result<LogOffset, TimerError> {
        let _deciding = self.deciding.lock();
        let timer = self.pending(topic, key)?;
        match self.journaled(topic, timer) {
            Some(held) => self.recall_openly(topic, timer, &held),
            None => Ok(self.store.change(vec![Change::CancelTimer(timer)])?),
        }
    }

    /// Also returns the timer's new key. A time in the past means now.
    pub fn reschedule(
        &self,
        topic: &Topic,
        key: TimerKey,
        due: Timestamp,
    ) -> Result<(TimerKey, LogOffset), TimerError> {
        self.delays.check(due, Timestamp::now())?;
        let _deciding = self.deciding.lock();
        let old = self.pending(topic, key)?;
        if let Some(held) = self.journaled(topic, old) {
            return self.reschedule_openly(topic, old, &held, due);
        }
        let (group, mut held) =
            (topic.name.retry_group().and_then(|it| it.parse().ok()), Vec::new());
        let retry = group.filter(|_| self.store.record(old, Wait::ForDisk, &mut held).is_ok());
        let retry = retry.zip(copies::parse(&held).ok());
        let (key, end) = self.store.append(|log| {
            let key = TimerKey { due: log.due(due), ..key };
            let mut changes =
                vec![Change::CancelTimer(old), Change::RenewTimer(Timer { key, ..old })];
            changes.extend(retry.and_then(|(group, it)| {
                owing::renewed(&self.store, &group, &it, it.queue, key.due)
            }));
            log.changes(changes).map(|()| key)
        })?;
        Ok((key?, end))
    }

    fn pending(&self, topic: &Topic, key: TimerKey) -> Result<Timer, TimerError> {
        self.store.timer(key)?.filter(|timer| timer.topic == topic.id).ok_or(TimerError::NotPending)
    }

    /// When a held message is to be delivered, if it still is.
    pub fn due(&self, topic: &Topic, held: &Record<'_>) -> Result<Option<Timestamp>, TimerError> {
        let first = due_of(held).map(|due| TimerKey { due, offset: held.log_offset });
        if let Some(timer) = first.map(|key| self.store.timer(key)).transpose()?.flatten() {
            return Ok(Some(timer.key.due));
        }
        // It may have been rescheduled.
        let (found, _) = self.list(topic, Some(&held.id().to_string()), 1)?;
        Ok(found.first().map(|it| it.key.due))
    }

    /// Of all topics that exist. It walks through them all.
    pub fn total(&self) -> Result<u64, TimerError> {
        let topics = BTreeSet::from_iter(self.store.topics().iter().map(|topic| topic.id));
        let (mut total, mut after) = (0, Some(TimerKey::default()));
        while let Some(key) = after {
            let page = self.store.timers_after(key, PAGE)?;
            total +=
                page.timers.iter().filter(|timer| topics.contains(&timer.topic)).count() as u64;
            after = page.last;
        }
        Ok(total)
    }

    /// The soonest `limit` timers of a topic, or of its messages called `name`; and how many there are.
    pub fn list(
        &self,
        topic: &Topic,
        name: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Pending>, u64), TimerError> {
        let mut candidates =
            name.map_or(Ok(Default::default()), |name| self.store.held_with_key(name.as_bytes()))?;
        candidates.extend(name.and_then(|name| name.parse().ok()).map(|id: MessageId| id.offset));
        // The index does not reach into remnants.
        let unindexed = ..self.store.log_start();
        let (mut soonest, mut total, mut after) = (Vec::new(), 0, Some(TimerKey::default()));
        while let Some(key) = after {
            let page = self.store.timers_after(key, PAGE)?;
            after = page.last;
            for timer in page.timers.into_iter().filter(|timer| timer.topic == topic.id) {
                let offset = &timer.key.offset;
                if name.is_none() && soonest.len() >= limit {
                    total += 1;
                } else if (name.is_none()
                    || candidates.contains(offset)
                    || unindexed.contains(offset))
                    && let Some(pending) = self.describe(timer, name)
                {
                    total += 1;
                    soonest.extend((soonest.len() < limit).then_some(pending));
                }
            }
        }
        Ok((soonest, total))
    }

    /// `None` if the message is not called `name`.
    fn describe(&self, timer: Timer, name: Option<&str>) -> Option<Pending> {
        let (key, mut bytes) = (timer.key, Vec::new());
        let read = self.store.record(timer, Wait::ForDisk, &mut bytes);
        match read.and_then(|()| copies::parse(&bytes)) {
            Ok(record) => name.is_none_or(|name| copies::is_named(&record, name)).then(|| {
                let (queue, stored_at) = (record.queue, record.stored_at);
                Pending { key, names: Names::of(&record), queue, stored_at }
            }),
            // It is listed all the same, so that it can be cancelled by its handle.
            Err(_) => name.is_none().then(|| {
                let (names, queue, stored_at) = Default::default();
                Pending { key, names, queue, stored_at }
            }),
        }
    }
}
