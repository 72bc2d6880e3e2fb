//! How far a group has come in one queue.

use std::sync::Arc;

use apogee_common::{GroupName, QueueOffset};
use apogee_store::{Leases, Queue, Store, Topic};

use super::Offsets;
use crate::traffic::Traffic;

pub struct Standing {
    /// Its first message that is not finished. What has expired is no part of the lag.
    pub floor: QueueOffset,
    /// The messages past that which are acked.
    pub acked_ahead: u64,
    /// Up to where it has been given messages, if that is known.
    pub handed: Option<QueueOffset>,
    pub end: QueueOffset,
}

impl Standing {
    pub fn of(
        (store, offsets, traffic): (&Store, &Offsets, &Traffic),
        (group, topic, queue): (&GroupName, &Topic, &Arc<Queue>),
    ) -> Self {
        let span = store.span(queue);
        let floor = offsets.committed(group, topic, queue).unwrap_or_default().max(span.start);
        let ahead = queue.cursor(group, |cursor| {
            let progress = cursor.progress.as_ref().filter(|it| it.floor() <= floor)?;
            let acked = (span.end - floor) - progress.unacked_in(floor..span.end);
            Some((acked, cursor.leases.as_ref().map(Leases::next)))
        });
        let (acked_ahead, lent) = ahead.flatten().unwrap_or_default();
        let pulled = traffic.outflow.pulled(group, &topic.name, queue.id());
        Self { floor, acked_ahead, handed: pulled.max(lent), end: span.end }
    }

    /// Where it would stand if its acks had no gaps.
    pub fn committed(&self) -> QueueOffset {
        self.floor + self.acked_ahead
    }

    pub fn pulled(&self) -> QueueOffset {
        self.handed.unwrap_or_default().max(self.committed())
    }
}
