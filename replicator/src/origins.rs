//! What messages are known by in every cluster. Everything here may block.

use std::ops::{ControlFlow, Range};

use apogee_common::{LogOffset, QueueOffset, TopicName, record::Record};
use apogee_store::{
    Damage, Entry, Epoch, Lane, Origin, Queue, ReadError, Serial, Store, Stream, Timer, Wait,
    origin_of,
};

/// Most walks end at once, and the others are long.
const FIRST_ENTRIES: u64 = 8;
const MAX_ENTRIES: u64 = 1024;

pub struct Epochs(Vec<Epoch>);

impl Epochs {
    /// They cover all that was confirmed before this call.
    pub fn of(store: &Store) -> Self {
        Self(store.epochs())
    }

    pub fn serial(&self, offset: QueueOffset, record: LogOffset) -> Serial {
        let earlier = &self.0[..self.0.partition_point(|epoch| epoch.start <= record)];
        Serial { epoch: earlier.last().map_or(0, Epoch::tag), offset }
    }

    pub fn tags(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(Epoch::tag)
    }

    /// The first message of a queue that comes after `last`, if this log has its epoch. A receiver
    /// may have more of an epoch than survived here, and the next epoch then has those offsets.
    pub fn after(
        &self,
        store: &Store,
        queue: &Queue,
        last: Serial,
    ) -> Result<Option<QueueOffset>, ReadError> {
        let Some(n) = self.0.iter().rposition(|epoch| epoch.tag() == last.epoch) else {
            return Ok(None);
        };
        let end = self.0.get(n + 1).map_or(LogOffset(u64::MAX), |next| next.start);
        Ok(Some(store.search(queue, |entry| entry.log_offset < end)?.min(last.offset + 1)))
    }
}

/// Shows `visit` the entries in `range`, which must lie within the queue's span.
pub fn each_entry<T>(
    store: &Store,
    queue: &Queue,
    mut range: Range<QueueOffset>,
    mut visit: impl FnMut(QueueOffset, Entry) -> Result<ControlFlow<T>, ReadError>,
) -> Result<Option<T>, ReadError> {
    let (mut entries, mut count) = (Vec::new(), FIRST_ENTRIES);
    while !range.is_empty() {
        let end = range.end.min(range.start + count);
        store.entries(queue, range.start..end, Wait::ForDisk, &mut entries)?;
        for (entry, offset) in entries.drain(..).zip(range.start.0..) {
            if let ControlFlow::Break(found) = visit(QueueOffset(offset), entry)? {
                return Ok(Some(found));
            }
        }
        (range.start, count) = (end, (count * 4).min(MAX_ENTRIES));
    }
    Ok(None)
}

/// The same for their records. Those that are damaged are passed over.
pub fn each_record<T>(
    store: &Store,
    queue: &Queue,
    range: Range<QueueOffset>,
    mut visit: impl FnMut(&Record<'_>) -> ControlFlow<T>,
) -> Result<Option<T>, ReadError> {
    let mut bytes = Vec::new();
    each_entry(store, queue, range, |_, entry| {
        bytes.clear();
        match read(store, entry, &mut bytes) {
            Err(ReadError::Record(_)) => Ok(ControlFlow::Continue(())),
            record => Ok(visit(&record?)),
        }
    })
}

/// Appends a record to `out`.
pub fn read<'a>(
    store: &Store,
    entry: Entry,
    out: &'a mut Vec<u8>,
) -> Result<Record<'a>, ReadError> {
    let (start, offset) = (out.len(), entry.log_offset);
    store.record(entry, Wait::ForDisk, out)?;
    Record::parse(&out[start..])
        .map_err(|cause| Damage { segment: Default::default(), offset, cause }.into())
}

/// For the delivered copy of a held record, if other clusters may know that.
#[inline]
pub fn origin_of_timer(store: &Store, timer: &Timer, held: &Record<'_>) -> Option<Origin> {
    if TopicName::journaled_by(held.topic).is_none() {
        return origin_of(held);
    }
    let stream =
        Stream { source: store.source(timer.topic), queue: held.queue, lane: Lane::Timers };
    let serial = Epochs::of(store).serial(held.queue_offset, held.log_offset);
    Some(Origin { stream, serial, due: Some(timer.key.due) })
}
