//! What a journal's records say, and which of them a policy has made pointless. May block.

use std::{ops::ControlFlow, sync::Arc};

use apogee_common::{ClusterName, QueueOffset, Timestamp, record::Record};
use apogee_store::{Change, Queue, ReadError, Store, Tie, Topic, carried};

use crate::{origins, places, wire::Timing};

/// So that one look does not hold up the policies of other topics.
const MAX_DROPPED: u64 = 256 << 10;

impl Timing {
    pub(crate) fn of(record: &Record<'_>) -> Self {
        carried(record).into_iter().fold(Self::default(), |timing, change| match change {
            Change::Schedule { due, .. } => Self { due: Some(due), ..timing },
            Change::CancelTimer(timer) => Self { recalls: Some(timer.key), ..timing },
            _ => timing,
        })
    }

    /// Without what was due by a link's horizon, and so is as old as messages that it has lost.
    pub(crate) fn after(self, horizon: Option<Timestamp>) -> Self {
        Self {
            recalls: self.recalls.filter(|key| Some(key.due) > horizon),
            due: self.due.filter(|&due| Some(due) > horizon),
        }
    }
}

/// The changes that take a link's delayed messages along with the others, when a policy skips all
/// before `to`. They free the journal up to its first timer that is due later.
pub fn drop_timers(
    store: &Store,
    (topic, queue): (&Topic, &Arc<Queue>),
    remote: &ClusterName,
    to: QueueOffset,
) -> Result<Vec<Change>, ReadError> {
    let (journal, place) = (store.journal(&topic.name), places::copied(remote));
    let Some((journal, lane)) = journal.as_ref().and_then(|it| Some((it, it.queue(queue.id())?)))
    else {
        return Ok(Vec::new());
    };
    let (first, end) = (places::first_left(lane, &place), store.span(lane).end);
    let newest = store.entry(queue, QueueOffset(to.0.saturating_sub(1)))?;
    let Some(horizon) = newest.map(|it| it.stored_at).filter(|_| first < end) else {
        return Ok(Vec::new());
    };
    let end = end.min(first + MAX_DROPPED);
    let needed = origins::each_record(store, lane, first..end, |record| {
        match Timing::of(record).after(Some(horizon)) == Timing::default() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(record.queue_offset),
        }
    })?;
    let freed = Some(first..needed.unwrap_or(end)).filter(|it| !it.is_empty());
    let ack = freed.map(|offsets| places::ack(&place, &journal.name, lane, offsets));
    let tie = Change::Tie(topic.id, Tie::Horizon(remote.clone(), queue.id(), horizon));
    Ok([tie].into_iter().chain(ack).collect())
}
