//! Committed offsets. A commit is answered at once, and reaches the log with others soon after.
//! A broker that is not the master keeps it on the side until the master has taken it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use apogee_common::{GroupName, QueueOffset, Timestamp};
use apogee_ha::{Commit, SideProgress};
use apogee_store::{Queue, Step, Store, Topic, WriteError};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Place, append_all, append_steps, change};
use crate::traffic::Traffic;

const GATHER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

/// Each with the queue that was meant, in case its topic is deleted and created again.
type Unwritten = HashMap<Place, (Arc<Queue>, QueueOffset)>;

/// A commit that was taken from a slave: when it was written, and when it was made there.
#[derive(Clone, Copy)]
struct Merged {
    written_at: Timestamp,
    made_at: Timestamp,
}

pub struct Offsets {
    pub(super) store: Arc<Store>,
    pub(super) side: Arc<SideProgress>,
    /// `None` unless this broker is the master.
    pub(super) unwritten: Mutex<Option<Unwritten>>,
    /// The moves that a pull has met, and no consumer has followed yet.
    pub(super) told: Mutex<HashMap<Place, QueueOffset>>,
    has_unwritten: Notify,
    traffic: Arc<Traffic>,
    merged: Mutex<HashMap<Place, Merged>>,
}

/// The floor that the log gives a group.
pub fn stored(queue: &Queue, group: &str) -> Option<QueueOffset> {
    queue.cursor(group, |cursor| cursor.floor()).flatten()
}

impl Offsets {
    pub fn new(store: Arc<Store>, side: Arc<SideProgress>, traffic: Arc<Traffic>) -> Self {
        let (unwritten, told, has_unwritten, merged) = Default::default();
        Self { store, side, unwritten, told, has_unwritten, traffic, merged }
    }

    /// It is ignored while the group has yet to follow an operator's reset.
    pub fn commit(
        &self,
        group: &GroupName,
        topic: &Topic,
        queue: &Arc<Queue>,
        offset: QueueOffset,
    ) {
        let mut unwritten = self.unwritten.lock();
        // Idle clients repeat their offsets every few seconds; that must not grow the log.
        let cursor = queue.cursor(group, |it| (it.floor(), it.is_moved, it.skipped_to));
        let (floor, is_moved, skipped_to) = cursor.unwrap_or_default();
        let offset = offset.max(skipped_to);
        let Some(unwritten) = &mut *unwritten else {
            let own = self.side.get(group, topic, queue.id());
            if own.or(floor) != Some(offset) && (own.is_some() || !is_moved) {
                self.side.commit(group, topic, queue.id(), offset);
            }
            return;
        };
        let place = (group.clone(), topic.name.clone(), queue.id());
        // From its first commit on, a group holds the topic's messages.
        let start = || {
            let step = || (!queue.is_retired()).then_some(Step::Commit(offset));
            let written = self.store.append(|log| append_steps(log, place.clone(), step()));
            self.traffic.outflow.committed(
                (group, &topic.name, queue.id()),
                offset,
                Timestamp::now(),
            );
            matches!(written, Ok((Ok(()), _)))
        };
        if floor == Some(offset) || floor.is_none() && !is_moved && start() {
            unwritten.remove(&place);
        } else if !is_moved
            && unwritten.insert(place, (queue.clone(), offset)).is_none()
            && unwritten.len() == 1
        {
            self.has_unwritten.notify_one();
        }
    }

    pub fn committed(
        &self,
        group: &GroupName,
        topic: &Topic,
        queue: &Arc<Queue>,
    ) -> Option<QueueOffset> {
        let unwritten = self.unwritten.lock();
        let newer = match &*unwritten {
            Some(unwritten) => {
                let found = unwritten.get(&(group.clone(), topic.name.clone(), queue.id()));
                found.filter(|(meant, _)| Arc::ptr_eq(meant, queue)).map(|&(_, offset)| offset)
            }
            None => self.side.get(group, topic, queue.id()),
        };
        let (floor, skipped_to) =
            queue.cursor(group, |it| (it.floor(), it.skipped_to)).unwrap_or_default();
        newer.map(|newer| newer.max(skipped_to)).or(floor)
    }

    /// Whether a group without an offset should start at 0 whatever its own setting, as RocketMQ
    /// has it for a queue that is whole and recent. Consumers that start with their topic rely on
    /// it to miss nothing. May block.
    pub fn is_young(&self, queue: &Queue) -> bool {
        // An error must not make it false: the client would skip the whole backlog.
        let first = self.store.entry(queue, QueueOffset(0)).ok().flatten();
        self.store.span(queue).start.0 == 0
            && first.is_none_or(|first| self.store.is_recent(first.log_offset))
    }

    /// Sees to it that the groups which consume `topic` start at the first message of each queue
    /// that it is about to gain, whatever their own setting.
    pub fn before_growth(&self, topic: &Topic, read_queues: u32) -> Result<(), WriteError> {
        // The store does so for the queues that it creates, but knows only commits in the log.
        self.write()?;
        let consumers_of = |queue: &Arc<Queue>| {
            let mut groups = queue.groups();
            groups.retain(|group| stored(queue, group).is_some());
            groups
        };
        let groups: BTreeSet<_> = topic.queues().iter().flat_map(consumers_of).collect();
        let readable = topic.queues().iter().take(read_queues as usize);
        for queue in readable.skip(topic.settings.read_queues as usize) {
            for group in groups.iter().filter(|group| stored(queue, group).is_none()) {
                self.commit(group, topic, queue, self.store.span(queue).start);
            }
        }
        self.write()
    }

    /// Appends all commits so far. After an error they are kept for another try.
    pub fn write(&self) -> Result<(), WriteError> {
        let mut unwritten = self.unwritten.lock();
        let unwritten = unwritten.as_mut().ok_or(WriteError::NotMaster)?;
        let still_meant = unwritten.iter().filter(|((_, topic, id), (meant, _))| {
            self.store
                .topic(topic)
                .is_some_and(|it| it.queue(*id).is_some_and(|it| Arc::ptr_eq(it, meant)))
        });
        let commits =
            still_meant.map(|(place, (_, offset))| change(place.clone(), Step::Commit(*offset)));
        append_all(&self.store, &commits.collect::<Vec<_>>())?;
        let now = Timestamp::now();
        for ((group, topic, queue), (_, offset)) in std::mem::take(unwritten) {
            self.traffic.outflow.committed((&group, &topic, queue), offset, now);
        }
        Ok(())
    }

    pub async fn keep_writing(self: Arc<Self>) {
        loop {
            self.has_unwritten.notified().await;
            tokio::time::sleep(GATHER).await;
            if let Err(error) = self.write() {
                tracing::error!("committed offsets are kept in memory for now: {error}");
                while self.write().is_err() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// For a new master. What was committed here before goes into the log.
    pub fn begin_writing(&self) -> Result<(), WriteError> {
        let mut unwritten = self.unwritten.lock();
        let (serial, commits) = self.side.all();
        self.merge_into(unwritten.get_or_insert_default(), commits)?;
        self.side.forget(serial);
        Ok(())
    }

    /// For a master that is one no more. It cannot tell how old its unwritten commits are.
    pub fn end_writing(&self) {
        *self.unwritten.lock() = None;
        self.merged.lock().clear();
    }

    /// Appends those of a slave's commits that are later than any known here.
    pub fn merge(&self, commits: Vec<Commit>) -> Result<(), WriteError> {
        self.merge_into(self.unwritten.lock().as_ref().unwrap_or(&HashMap::default()), commits)
    }

    fn merge_into(
        &self,
        unwritten: &Unwritten,
        mut commits: Vec<Commit>,
    ) -> Result<(), WriteError> {
        commits.sort_by_key(|commit| commit.at);
        let (mut merged, mut changes, mut taken) = (self.merged.lock(), Vec::new(), Vec::new());
        for Commit { group, topic, topic_id, queue: id, offset, at } in commits {
            let own = self.store.topic(&topic).filter(|own| own.id == topic_id);
            let Some(queue) = own.and_then(|own| own.queue(id).cloned()) else { continue };
            let cursor = queue.cursor(&group, |it| (it.committed_at, it.is_moved));
            let ((written_at, is_moved), place) = (cursor.unwrap_or_default(), (group, topic, id));
            let is_later = match merged.get(&place) {
                Some(last) if last.written_at == written_at => at >= last.made_at,
                _ => at > written_at,
            };
            if is_later && !unwritten.contains_key(&place) {
                changes.push(change(place.clone(), Step::Commit(offset)));
                // The slave took the commit only after its consumer had followed the reset.
                changes.extend(is_moved.then(|| change(place.clone(), Step::Moved(false))));
                taken.push((place, queue, at));
            }
        }
        append_all(&self.store, &changes)?;
        for (place, queue, made_at) in taken {
            let written_at = queue.cursor(&place.0, |it| it.committed_at).unwrap_or_default();
            merged.insert(place, Merged { written_at, made_at });
        }
        Ok(())
    }
}
