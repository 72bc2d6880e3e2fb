//! Places in a queue: its ends, a time, and how far a group has come.

use std::ops::Range;

use apogee_common::{QueueOffset, Timestamp};
use apogee_remoting::protocol::{
    offsets::{
        Boundary, CommitOffset, EarliestTime, GetCommittedOffset, GetQueueEnd, Offset, SearchOffset,
    },
    status,
};
use apogee_store::Store;

use super::{
    answer::{Answered, done, fields},
    refusal::Refused,
};
use crate::{
    groups::{Groups, Holders, Offsets},
    topics::Topics,
};

/// Java 4.9 and C++ take any error here for "nothing committed", so no passing trouble may be one.
pub fn committed(
    topics: &Topics,
    offsets: &Offsets,
    request: GetCommittedOffset,
) -> Answered<Offset> {
    let offset = topics.queue(&request.topic, request.queue).ok().and_then(|(topic, queue)| {
        let young = || (request.zero_if_none && offsets.is_young(&queue)).then_some(QueueOffset(0));
        offsets.committed(&request.group, &topic, &queue).or_else(young)
    });
    let none =
        || Refused::new(status::NOT_FOUND, "the group has committed no offset on this queue");
    fields(Offset { offset: offset.ok_or_else(none)? })
}

pub fn commit(
    topics: &Topics,
    groups: &Groups,
    holders: &Holders,
    request: CommitOffset,
) -> Answered {
    let negative = |_| Refused::new(status::INVALID_PARAMETER, "commitOffset is negative");
    let offset = QueueOffset(request.offset.try_into().map_err(negative)?);
    let (topic, queue) = topics.queue(&request.topic, request.queue)?;
    groups.admit(&request.group)?;
    holders.commit(&request.group, &topic, &queue, offset);
    done()
}

pub fn end(
    topics: &Topics,
    store: &Store,
    request: GetQueueEnd,
    which: fn(Range<QueueOffset>) -> QueueOffset,
) -> Answered<Offset> {
    let (_, queue) = topics.queue(&request.topic, request.queue)?;
    fields(Offset { offset: which(store.span(&queue)) })
}

pub fn search(topics: &Topics, store: &Store, request: SearchOffset) -> Answered<Offset> {
    let (_, queue) = topics.queue(&request.topic, request.queue)?;
    let time = Timestamp(request.millis.try_into().unwrap_or(0));
    let offset = match request.boundary {
        Boundary::Lower => store.search(&queue, |entry| entry.stored_at < time)?,
        Boundary::Upper => {
            let after = store.search(&queue, |entry| entry.stored_at <= time)?;
            QueueOffset(after.0.saturating_sub(1)).max(store.span(&queue).start)
        }
    };
    fields(Offset { offset })
}

pub fn earliest_time(
    topics: &Topics,
    store: &Store,
    request: GetQueueEnd,
) -> Answered<EarliestTime> {
    let (_, queue) = topics.queue(&request.topic, request.queue)?;
    let first = store.entry(&queue, store.span(&queue).start)?;
    fields(EarliestTime { millis: first.map_or(-1, |first| first.stored_at.0 as i64) })
}
