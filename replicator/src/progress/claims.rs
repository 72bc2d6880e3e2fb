//! What a stretch of a queue is known by in other clusters. May block.

use std::ops::{ControlFlow, Range};

use apogee_common::{QueueOffset, properties::CLUSTER};
use apogee_store::{Lane, Origin, Queue, ReadError, Serial, Stream, Topic, origin_of};

use crate::{
    Link,
    origins::{self, Epochs},
    wire::Claim,
};

pub struct Claimer<'a> {
    link: &'a Link,
    journal: &'a Topic,
    queue: &'a Queue,
    epochs: Epochs,
    /// Whether any of its messages may have an origin.
    is_mixed: bool,
}

impl<'a> Claimer<'a> {
    /// For stretches that were confirmed before this call.
    pub fn new(link: &'a Link, journal: &'a Topic, queue: &'a Queue) -> Self {
        let is_mixed = journal.queues().iter().any(|it| it.edges().end.offset > QueueOffset(0))
            || !link.store.inlets(link.topic.id).is_empty();
        Self { link, journal, queue, epochs: Epochs::of(&link.store), is_mixed }
    }

    pub fn reads_records(&self) -> bool {
        self.is_mixed
    }

    pub fn claims(&self, offsets: Range<QueueOffset>) -> Result<Vec<Claim>, ReadError> {
        let (store, mut claims) = (&self.link.store, Vec::new());
        let held = offsets.start.max(store.span(self.queue).start)..offsets.end;
        if held.start > offsets.start {
            claims.extend(self.gone(offsets.start..held.start.min(offsets.end), held.start)?);
        }
        match self.is_mixed {
            true => self.add_mixed(held, &mut claims)?,
            false => self.add_own(held, &mut claims)?,
        }
        Ok(claims)
    }

    fn stream(&self) -> Stream {
        Stream { source: self.link.source, queue: self.queue.id(), lane: Lane::Messages }
    }

    fn own(&self, first: Serial, last: Serial) -> Claim {
        Claim {
            cluster: self.link.header.from.to_string(),
            stream: self.stream(),
            serials: first..=last,
            due: None,
        }
    }

    /// Ours at `offsets`, which lie before the queue's `start`, so that their epochs are known no more.
    fn gone(
        &self,
        offsets: Range<QueueOffset>,
        start: QueueOffset,
    ) -> Result<Vec<Claim>, ReadError> {
        let store = &self.link.store;
        let next =
            store.entry(self.queue, start)?.map_or(store.positions().confirmed, |it| it.log_offset);
        let last = self.epochs.serial(QueueOffset(offsets.end.0 - 1), next);
        if offsets == (QueueOffset(0)..start) {
            return Ok(vec![self.own(Serial::default(), last)]);
        }
        // A claim that spans epochs would take in the neighbours, which are not consumed.
        let within =
            |epoch| self.own(Serial { epoch, offset: offsets.start }, Serial { epoch, ..last });
        Ok(self.epochs.tags().filter(|&it| it <= last.epoch).map(within).collect())
    }

    /// A claim for each epoch.
    fn add_own(
        &self,
        mut rest: Range<QueueOffset>,
        claims: &mut Vec<Claim>,
    ) -> Result<(), ReadError> {
        let store = &self.link.store;
        while !rest.is_empty() {
            let entry = store.entry(self.queue, rest.start)?.ok_or(ReadError::Expired)?;
            let first = self.epochs.serial(rest.start, entry.log_offset);
            let is_same =
                |it: &apogee_store::Entry| self.epochs.serial(rest.start, it.log_offset) == first;
            rest.start = store.search_in(self.queue, rest.start + 1..rest.end, is_same)?;
            claims.push(self.own(first, Serial { offset: QueueOffset(rest.start.0 - 1), ..first }));
        }
        Ok(())
    }

    /// Each claim starts and ends at a message of its stream, where the hearer's search can stop.
    fn add_mixed(
        &self,
        offsets: Range<QueueOffset>,
        claims: &mut Vec<Claim>,
    ) -> Result<(), ReadError> {
        let mut runs = Vec::<Claim>::new();
        origins::each_record(&self.link.store, self.queue, offsets, |record| {
            let origin = origin_of(record).filter(|&it| !self.link.missed(self.journal, it));
            let Origin { stream, serial, due } = origin.unwrap_or_else(|| Origin {
                stream: self.stream(),
                serial: self.epochs.serial(record.queue_offset, record.log_offset),
                due: None,
            });
            let is_same =
                |it: &&mut Claim| it.stream == stream && it.serials.end().epoch == serial.epoch;
            match runs.iter_mut().find(is_same) {
                Some(run) => run.serials = *run.serials.start()..=serial,
                None if origin.is_none() => runs.push(self.own(serial, serial)),
                None => {
                    let cluster = record.properties.get(CLUSTER).unwrap_or_default();
                    let cluster = String::from_utf8_lossy(cluster).into();
                    // Timers fire in another order than they came in, so they do not join into runs.
                    let list = if stream.lane == Lane::Timers { &mut *claims } else { &mut runs };
                    list.push(Claim { cluster, stream, serials: serial..=serial, due });
                }
            }
            ControlFlow::<()>::Continue(())
        })?;
        claims.extend(runs);
        Ok(())
    }
}
