//! The quota on what a topic's slowest group, or link, has yet to consume on this broker.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use apogee_catalog::{BacklogPolicy, units::Quota};
use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp};
use apogee_replicator::places;
use apogee_store::{Edge, Entry, Queue, ReadError, Store, Topic, Wait};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{catalog::Outlet, groups::Holders};

/// More acked ranges than this are not measured on the reactor.
const MAX_QUICK_RANGES: usize = 64;
const MAX_REMEMBERED: usize = 4096;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Excess {
    #[error("{} has {} bytes left to {}", holder(.0), .1, verb(.0))]
    Bytes(GroupName, u64),
    #[error("{} has yet to {} a message that is {} ms old", holder(.0), verb(.0), .1)]
    Age(GroupName, u64),
}

fn holder(name: &GroupName) -> String {
    places::remote_of(name)
        .map_or(format!("group {name}"), |it| format!("the link to cluster {it}"))
}

fn verb(holder: &GroupName) -> &'static str {
    if holder.is_system() { "copy" } else { "consume" }
}

pub struct Backlog {
    pub quota: Quota,
    pub policy: BacklogPolicy,
    /// The bytes of all sends that were let in, and of those that are since stored or failed.
    admitted: AtomicU64,
    finished: AtomicU64,
    /// Floors move seldom, and their entries may be on the disk.
    remembered: Mutex<HashMap<(QueueId, QueueOffset), Entry>>,
}

/// The backlog at one moment. It serves a run of sends, since they count themselves.
pub struct Reading {
    finished: u64,
    largest: Option<(u64, GroupName)>,
    oldest: Option<(Timestamp, GroupName)>,
    /// Whether acked ranges are left out. That is done only where it matters.
    pub is_exact: bool,
}

/// Counts a send against the quota until it is in its queue.
pub struct Reservation(Arc<Backlog>, u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.finished.fetch_add(self.1, SeqCst);
    }
}

impl Backlog {
    pub fn new(quota: Quota, policy: BacklogPolicy) -> Self {
        let (admitted, finished, remembered) = Default::default();
        Self { quota, policy, admitted, finished, remembered }
    }

    pub fn read(
        &self,
        (store, holders): (&Store, &Holders),
        (topic, outlets): (&Topic, &[Outlet]),
        is_exact: bool,
        wait: Wait,
    ) -> Result<Reading, ReadError> {
        // First, so that a send which is stored meanwhile counts twice rather than not at all.
        let finished = self.finished.load(SeqCst);
        let mut reading = Reading { finished, largest: None, oldest: None, is_exact };
        for group in holders.with_links(topic, outlets) {
            let mut bytes = 0;
            for (queue, floor) in holders.floors(&group, topic) {
                let Range { start, end } = queue.edges();
                let floor = floor.max(start.offset);
                if floor < end.offset {
                    let first =
                        Some((self.entry(store, queue, floor, wait)?.stored_at, group.clone()));
                    reading.oldest = reading.oldest.into_iter().chain(first).min();
                    bytes +=
                        self.bytes(store, (queue, is_exact.then_some(&group)), floor, end, wait)?;
                }
            }
            reading.largest = reading.largest.max(Some((bytes, group)));
        }
        Ok(reading)
    }

    /// The size of the messages in `from..end`, without those that `group` has acked.
    pub fn bytes(
        &self,
        store: &Store,
        (queue, group): (&Queue, Option<&GroupName>),
        from: QueueOffset,
        end: Edge,
        wait: Wait,
    ) -> Result<u64, ReadError> {
        let most = if wait == Wait::Never { MAX_QUICK_RANGES } else { usize::MAX };
        let acked = group.and_then(|group| {
            queue.cursor(group, |cursor| {
                let ranges = cursor.progress.iter().flat_map(|progress| progress.acked());
                Vec::from_iter(ranges.filter(|it| it.end > from).take(most))
            })
        });
        if acked.as_ref().is_some_and(|ranges| ranges.len() == most) {
            return Err(ReadError::WouldBlock);
        }
        let before = |offset: QueueOffset| match offset.max(from) {
            offset if offset >= end.offset => Ok(end.bytes_before),
            offset => self.entry(store, queue, offset, wait).map(|entry| entry.bytes_before),
        };
        let size =
            |it: Range<_>| Ok::<_, ReadError>(before(it.end)?.saturating_sub(before(it.start)?));
        let done = acked.into_iter().flatten().map(size).sum::<Result<u64, _>>()?;
        Ok(size(from..end.offset)?.saturating_sub(done))
    }

    fn entry(
        &self,
        store: &Store,
        queue: &Queue,
        at: QueueOffset,
        wait: Wait,
    ) -> Result<Entry, ReadError> {
        if let Some(&entry) = self.remembered.lock().get(&(queue.id(), at)) {
            return Ok(entry);
        }
        let entry = store.entry_at(queue, at, wait)?;
        // Another message may yet take the place of one that is not confirmed.
        if at < store.span(queue).end {
            let mut remembered = self.remembered.lock();
            if remembered.len() >= MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert((queue.id(), at), entry);
        }
        Ok(entry)
    }

    /// A message that is larger than the whole quota passes when there is no backlog.
    pub fn reserve(self: &Arc<Self>, reading: &Reading, bytes: u64) -> Result<Reservation, Excess> {
        if let Some((limit, (stored_at, group))) = self.quota.age.zip(reading.oldest.as_ref())
            && let age = Timestamp::now() - *stored_at
            && Duration::from_millis(age) > limit
        {
            return Err(Excess::Age(group.clone(), age));
        }
        let Some((limit, (largest, group))) = self.quota.bytes.zip(reading.largest.as_ref()) else {
            return Ok(Reservation(self.clone(), 0));
        };
        let backlog = |admitted| largest + (admitted - reading.finished);
        let fits = |admitted| backlog(admitted) == 0 || backlog(admitted) + bytes <= limit;
        match self.admitted.fetch_update(SeqCst, SeqCst, |it| fits(it).then_some(it + bytes)) {
            Ok(_) => Ok(Reservation(self.clone(), bytes)),
            Err(admitted) => Err(Excess::Bytes(group.clone(), backlog(admitted))),
        }
    }
}
