//! How far links have come. Each keeps its place in a queue as a group does, so that quotas, `ttl`
//! and failovers treat the two alike.

use std::ops::Range;

use apogee_common::{ClusterName, GroupName, QueueOffset, TopicName};
use apogee_store::{Change, Progress, Queue, Step, Store, WriteError};
use xxhash_rust::xxh3::xxh3_64;

/// So many changes with the longest names still fit into the smallest segment.
const CHANGES_PER_RECORD: usize = 32;

/// What it has acked, the remote has stored.
pub fn copied(remote: &ClusterName) -> GroupName {
    GroupName::system(format_args!("link|{remote}"))
}

/// The reverse of [`copied`].
pub fn remote_of(place: &GroupName) -> Option<ClusterName> {
    place.purpose()?.strip_prefix("link|")?.parse().ok()
}

/// What it has acked, the remote knows that `group` has consumed.
pub(crate) fn told(remote: &ClusterName, group: &GroupName) -> GroupName {
    GroupName::system(format_args!("told|{remote}|{:016x}", xxh3_64(group.as_bytes())))
}

/// Whether this is [`told`] of that group and any remote.
pub(crate) fn is_told_of(name: &GroupName, group: &GroupName) -> bool {
    let remote = |purpose: String| purpose.strip_prefix("told|")?.rsplit_once('|')?.0.parse().ok();
    name.purpose().and_then(remote).is_some_and(|remote| told(&remote, group) == *name)
}

/// Whether this is [`told`] of that remote and any group.
pub(crate) fn is_told(name: &GroupName, remote: &ClusterName) -> bool {
    let is_of =
        |purpose: String| Some(purpose.strip_prefix("told|")?.rsplit_once('|')?.0 == &**remote);
    name.purpose().and_then(is_of) == Some(true)
}

pub(crate) fn progress(queue: &Queue, name: &str) -> Option<Progress> {
    queue.cursor(name, |cursor| cursor.progress.clone()).flatten()
}

/// The first message that the queue still has and `name` has not acked.
pub fn first_left(queue: &Queue, name: &str) -> QueueOffset {
    let start = queue.edges().start.offset;
    let left = |it: &Progress| it.unacked_from(start.max(it.floor())).start;
    queue.cursor(name, |cursor| cursor.progress.as_ref().map(left)).flatten().unwrap_or(start)
}

/// The first message that a link must be able to read. Only its record says what a consumed message
/// is known by, so that is kept until the remote has been told.
pub fn first_needed(queue: &Queue, remote: &ClusterName, carries_progress: bool) -> QueueOffset {
    let untold = |group: GroupName| {
        let (floor, skipped_to) =
            queue.cursor(&group, |it| Some((it.floor()?, it.skipped_to)))??;
        let name = told(remote, &group);
        let from = first_left(queue, &name).max(skipped_to);
        let first =
            queue.cursor(&name, |it| Some(it.progress.as_ref()?.unacked_from(from).start))??;
        (first < floor).then_some(first)
    };
    let groups = if carries_progress { queue.groups() } else { Vec::new() };
    groups.into_iter().filter_map(untold).fold(first_left(queue, &copied(remote)), Ord::min)
}

/// A step of a group, or of a link, on a queue of a topic or of its journal.
pub(crate) fn step(name: &GroupName, topic: &TopicName, queue: &Queue, step: Step) -> Change {
    Change::Consume { group: name.clone(), topic: topic.clone(), queue: queue.id(), step }
}

pub(crate) fn ack(
    name: &GroupName,
    topic: &TopicName,
    queue: &Queue,
    range: Range<QueueOffset>,
) -> Change {
    step(name, topic, queue, Step::Ack(range))
}

/// Appends changes to the topic that has this queue, unless it has been deleted or replaced.
pub(crate) fn write(store: &Store, any: &Queue, changes: &[Change]) -> Result<(), WriteError> {
    changes.chunks(CHANGES_PER_RECORD).try_for_each(|changes| {
        let (written, _) = store.append(|log| match any.is_retired() {
            true => Err(WriteError::NoQueue),
            false => log.changes(changes.into()),
        })?;
        written
    })
}
