//! The messages that a group has not acked, for operators. Everything here may block.

use std::{ops::Range, sync::Arc};

use apogee_common::{
    GroupName, LogOffset, QueueId, QueueOffset, Timestamp, TopicName, properties::UNIQUE_KEY,
};
use apogee_store::{Lease, Queue, ReadError, Step, Topic, Wait};

use super::{PopError, Pops};
use crate::copies;

pub struct Hole {
    pub topic: TopicName,
    pub queue: QueueId,
    pub offset: QueueOffset,
    pub unique_key: String,
    pub stored_at: Timestamp,
    pub lease: Lease,
}

fn unacked(queue: &Queue, group: &str, range: Range<QueueOffset>) -> u64 {
    let left =
        |cursor: &apogee_store::Cursor| Some(cursor.progress.as_ref()?.unacked_in(range.clone()));
    queue.cursor(group, left).flatten().unwrap_or(range.end - range.start)
}

impl Pops {
    /// The oldest `limit` messages that were popped and not acked, and how many there are.
    pub fn holes(
        &self,
        group: &GroupName,
        topic: &Arc<Topic>,
        limit: usize,
    ) -> Result<(Vec<Hole>, u64), ReadError> {
        let (mut oldest, mut total) = (Vec::new(), 0);
        for (topic, queue) in self.queues(group, topic) {
            let (start, mut first) = (self.store.span(&queue).start, Vec::new());
            queue.cursor(group, |cursor| {
                for (range, lease) in cursor.leases.iter().flat_map(|leases| leases.by_offset()) {
                    let range = range.start.max(start)..range.end;
                    total += range.end - range.start;
                    let offsets = (range.start.0..range.end.0).take(limit - first.len());
                    first.extend(offsets.map(|offset| (QueueOffset(offset), lease.clone())));
                }
            });
            for (offset, lease) in first {
                let entry = self.store.entry(&queue, offset)?;
                oldest.extend(
                    entry.map(|entry| (entry, topic.name.clone(), queue.id(), offset, lease)),
                );
            }
            oldest.sort_by_key(|(entry, ..)| entry.log_offset);
            oldest.truncate(limit);
        }
        let hole = |(entry, topic, queue, offset, lease): (apogee_store::Entry, _, _, _, _)| {
            let mut bytes = Vec::new();
            let read = self.store.record(entry, Wait::ForDisk, &mut bytes);
            // A damaged message is a likely hole, so it must be listed.
            let record = read.and_then(|()| copies::parse(&bytes));
            let unique_key = record.map(|it| copies::text(&it, UNIQUE_KEY)).unwrap_or_default();
            Hole { topic, queue, offset, unique_key, stored_at: entry.stored_at, lease }
        };
        Ok((oldest.into_iter().map(hole).collect(), total))
    }

    /// Acks the oldest `count` unacked messages. Returns how many that was, and the end of the log.
    pub fn skip(
        &self,
        group: &GroupName,
        topic: &Arc<Topic>,
        count: u64,
        is_online: bool,
    ) -> Result<(u64, LogOffset), PopError> {
        self.offsets.write()?;
        let (queues, mut skipped) = (self.queues(group, topic), 0);
        loop {
            let (cuts, mut more) = (self.cuts(group, &queues, count - skipped)?, 0);
            // Consumers may have acked some since, in which case another round takes the rest.
            let moves = queues.iter().zip(cuts).map(|((topic, queue), cut)| (&**topic, queue, cut));
            let end = self.offsets.overrule(group, moves, is_online, |queue, cut| {
                let left = unacked(queue, group, self.store.span(queue).start..cut);
                more += left;
                (left > 0).then_some(Step::Ack(QueueOffset(0)..cut))
            })?;
            skipped += more;
            if more == 0 || skipped >= count {
                return Ok((skipped, end));
            }
        }
    }

    /// Acks one message if it is the oldest unacked of its queue, and then returns the end of the log.
    pub fn skip_first(
        &self,
        group: &GroupName,
        message: (&Topic, &Arc<Queue>, QueueOffset),
        is_online: bool,
    ) -> Result<Option<LogOffset>, PopError> {
        self.offsets.write()?;
        let mut is_first = false;
        let end =
            self.offsets.overrule(group, [message].into_iter(), is_online, |queue, offset| {
                let span = self.store.span(queue);
                let left =
                    [span.start..offset, offset..offset + 1].map(|it| unacked(queue, group, it));
                is_first = span.contains(&offset) && left == [0, 1];
                is_first.then_some(Step::Ack(QueueOffset(0)..offset + 1))
            })?;
        Ok(is_first.then_some(end))
    }

    /// An offset for each queue, such that together they have `count` unacked messages before
    /// them, or all if there are fewer, and none is newer than one that stays.
    fn cuts(
        &self,
        group: &GroupName,
        queues: &[(Arc<Topic>, Arc<Queue>)],
        count: u64,
    ) -> Result<Vec<QueueOffset>, ReadError> {
        let cuts_at = |at: LogOffset| -> Result<Vec<_>, ReadError> {
            queues
                .iter()
                .map(|(_, it)| self.store.search(it, |entry| entry.log_offset < at))
                .collect()
        };
        let (mut low, mut high) = (LogOffset(0), self.store.positions().confirmed);
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            let before = queues
                .iter()
                .zip(cuts_at(middle)?)
                .map(|((_, queue), cut)| unacked(queue, group, self.store.span(queue).start..cut));
            match before.sum::<u64>() <= count {
                true => low = middle,
                false => high = LogOffset(middle.0 - 1),
            }
        }
        cuts_at(low)
    }
}
