//! Listing a group's dead letters, and returning them to it. Everything here may block.

use std::{ops::ControlFlow, sync::Arc};

use apogee_common::{GroupName, LogOffset, QueueOffset, Timestamp, TopicName, record::Record};
use apogee_store::{Change, Mode, Progress, Queue, ReadError, Step, Store, Topic, Wait};

use super::{ORIGIN_TOPIC, Retries, Retry, RetryError};
use crate::{
    copies::{self, Names},
    groups::{self, change},
    topics::queue_for_copy,
};

/// Replaying a dead letter acks it as this group, so others can read the topic as they like.
const REPLAYER: &str = "apogee_sys_replay";

pub struct Selection<'a> {
    pub group: &'a GroupName,
    /// The topic that they were first sent to.
    pub topic: Option<&'a str>,
    /// See [`copies::is_named`].
    pub name: Option<&'a str>,
    pub limit: usize,
}

pub struct DeadLetter {
    pub names: Names,
    pub topic: String,
    pub died_at: Timestamp,
    pub deliveries: i32,
}

fn replayed(queue: &Queue) -> Progress {
    queue.cursor(REPLAYER, |cursor| cursor.progress.clone()).flatten().unwrap_or_default()
}

/// The groups that pop from a retry topic, each with the topic that it stands in for.
/// `%RETRY%a_b_c` is the name for group `a` on topic `b_c`, for `a_b` on `c`, and for `a_b_c`.
pub fn poppers<'a>(store: &Store, name: &'a str) -> Vec<(GroupName, &'a str)> {
    let Some(rest) = TopicName::retry_group_of(name) else { return Vec::new() };
    let topic = store.topic(name);
    let groups = topic.iter().flat_map(|topic| topic.queues()).flat_map(|queue| queue.groups());
    let origin = |group: &str| rest.strip_prefix(group)?.strip_prefix('_');
    groups.filter_map(|group| origin(&group).map(|origin| (group, origin))).collect()
}

impl Retries {
    /// The oldest that have not been replayed, and how many there are.
    pub fn dead_letters(
        &self,
        which: &Selection<'_>,
    ) -> Result<(Vec<DeadLetter>, u64), RetryError> {
        let (mut oldest, mut total) = (Vec::new(), 0);
        let wants_all = which.topic.is_none() && which.name.is_none();
        self.walk(which, |record| {
            total += 1;
            oldest.extend((oldest.len() < which.limit).then(|| DeadLetter {
                names: Names::of(record),
                topic: copies::text(record, ORIGIN_TOPIC),
                died_at: record.stored_at,
                deliveries: record.reconsume_times,
            }));
            let is_done = wants_all && oldest.len() == which.limit;
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if wants_all {
            total = self.unreplayed(which.group);
        }
        Ok((oldest, total))
    }

    pub fn unreplayed(&self, group: &GroupName) -> u64 {
        let left = |queue: &Arc<Queue>| replayed(queue).unacked_in(self.store.span(queue));
        self.queues(group).iter().map(left).sum()
    }

    /// Returns how many went back to the group, and the end of the log.
    pub fn replay(&self, which: &Selection<'_>) -> Result<(u64, LogOffset), RetryError> {
        let (_replaying, mut count) = (self.replaying.lock(), 0);
        let (replayer, dead): (GroupName, _) = (REPLAYER.parse()?, which.group.dead_letter_topic());
        self.walk(which, |record| {
            if count == which.limit {
                return Ok(ControlFlow::Break(()));
            }
            let retry = Retry::new(record, self.way_back(which.group, record)?, 0);
            let step = Step::Ack(record.queue_offset..record.queue_offset + 1);
            let (group, topic, queue) = (replayer.clone(), dead.clone(), record.queue);
            let mut changes = vec![Change::Consume { group, topic, queue, step }];
            let (delivered, _) = self.store.append(|log| {
                changes.extend(self.first_place(which.group, &retry));
                retry.deliver(log, changes)
            })?;
            delivered?;
            count += 1;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((count as u64, self.store.positions().appended))
    }

    /// Gives the group a place on the queue of `retry` if it has none. So the letter counts as lag
    /// at once, and pops know whose the topic is.
    fn first_place(&self, group: &GroupName, retry: &Retry<'_>) -> Option<Change> {
        let queue = queue_for_copy(&retry.topic, retry.queue).ok()?;
        let place = (group.clone(), retry.topic.name.clone(), queue.id());
        let is_new = groups::stored(queue, group).is_none();
        is_new.then(|| change(place, Step::Commit(self.store.span(queue).start)))
    }

    /// The retry topic from which the group, and no other, will get this dead letter.
    fn way_back(&self, group: &GroupName, record: &Record<'_>) -> Result<Arc<Topic>, RetryError> {
        let origin = copies::text(record, ORIGIN_TOPIC).parse::<TopicName>().ok();
        let origin = origin.and_then(|name| self.store.topic(&name));
        let Some(origin) = origin.filter(|topic| self.pops(group, topic)) else {
            let queues = self.groups.admit(group)?.retry_queues.max(1);
            return Ok(self.topics.own(group.retry_topic(), queues)?);
        };
        let name = group.pop_retry_topic(&origin.name)?;
        if self.is_shared(group, &name) {
            return Err(RetryError::SharedTopic(name));
        }
        Ok(self.topics.own(name, 1)?)
    }

    fn is_shared(&self, group: &GroupName, name: &TopicName) -> bool {
        name.retry_group().is_some_and(|other| self.store.group(other).is_some())
            || poppers(&self.store, name).iter().any(|(other, _)| other != group)
    }

    fn pops(&self, group: &GroupName, topic: &Topic) -> bool {
        let has_popped =
            |queue: &Arc<Queue>| queue.cursor(group, |it| it.leases.is_some()) == Some(true);
        self.store.mode(group, &topic.name) != Some(Mode::Pull)
            && topic.queues().iter().any(has_popped)
    }

    fn queues(&self, group: &GroupName) -> Vec<Arc<Queue>> {
        self.store
            .topic(&group.dead_letter_topic())
            .map(|it| it.queues().to_vec())
            .unwrap_or_default()
    }

    /// Visits the selected dead letters that were there at the start, oldest first.
    fn walk(
        &self,
        which: &Selection<'_>,
        mut visit: impl FnMut(&Record<'_>) -> Result<ControlFlow<()>, RetryError>,
    ) -> Result<(), RetryError> {
        let is_selected = |record: &Record<'_>| {
            let origin = record.properties.get(ORIGIN_TOPIC);
            which.topic.is_none_or(|topic| origin == Some(topic.as_bytes()))
                && which.name.is_none_or(|name| copies::is_named(record, name))
        };
        let mut bytes = Vec::new();
        for queue in self.queues(which.group) {
            let (span, replayed) = (self.store.span(&queue), replayed(&queue));
            let next = |from: QueueOffset| Some(replayed.unacked_from(from).start);
            let offsets =
                std::iter::successors(next(span.start.max(replayed.floor())), |&at| next(at + 1));
            for offset in offsets.take_while(|&offset| offset < span.end) {
                bytes.clear();
                let entry = self.store.entry(&queue, offset)?.ok_or(ReadError::Expired)?;
                self.store.record(entry, Wait::ForDisk, &mut bytes)?;
                let record = copies::parse(&bytes)?;
                if is_selected(&record) && visit(&record)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
