//! What has become of one message, read from its records and its groups' cursors. It may block.

mod family;
mod fates;

use apogee_common::record::{Record, sys_flag};
use apogee_ha::Node;
use apogee_remoting::protocol::story::{Recipient, Stage, Story};
use apogee_replicator::places;
use apogee_store::{Store, Topic, due_of, held_for, origin_of};
use family::Family;

use crate::{
    catalog::Catalog,
    groups::Holders,
    timers::{TimerError, Timers},
    traffic::Traffic,
};

pub struct Narrator<'a> {
    pub store: &'a Store,
    pub node: &'a Node,
    pub catalog: &'a Catalog,
    pub holders: &'a Holders,
    pub timers: &'a Timers,
    pub traffic: &'a Traffic,
}

impl Narrator<'_> {
    /// `id` is an offset id or a unique key.
    pub fn tell(&self, topic: &Topic, id: &str) -> Result<Option<Story>, TimerError> {
        match self.read(topic, id)? {
            // Its wait may have ended with a copy, just after the search for one.
            Some(Story { stage: Stage::Cancelled | Stage::RolledBack, .. }) => self.read(topic, id),
            story => Ok(story),
        }
    }

    fn read(&self, topic: &Topic, id: &str) -> Result<Option<Story>, TimerError> {
        let family = Family::find(self.store, topic, id)?;
        let (line, duplicates) = family.line();
        let (Some(first), Some(last)) = (line.first(), line.last()) else { return Ok(None) };
        let (stage, due_at) = match held_for(last) {
            None => (Stage::Queued, due_of(last)),
            Some(_) if !is_half(last) => match self.timers.due(topic, last)? {
                None => (Stage::Cancelled, due_of(last)),
                due => (Stage::Scheduled, due),
            },
            Some(_) if self.store.transaction(last.log_offset).is_some() => {
                (Stage::Undecided, None)
            }
            Some(_) => (Stage::RolledBack, None),
        };
        let is_queued = stage == Stage::Queued;
        let slaves = self.node.status().slaves.into_iter().map(|slave| Recipient {
            name: slave.address,
            has_it: slave.held > last.log_offset.0.cast_signed(),
        });
        Ok(Some(Story {
            log_offset: last.log_offset,
            stage,
            stored_at: first.stored_at,
            due_at,
            queued_at: is_queued.then_some(last.stored_at),
            is_transactional: last.sys_flag & sys_flag::TRANSACTION != 0,
            is_flushed: Some(self.store.positions().flushed > last.log_offset),
            replicas: slaves.collect(),
            remotes: self.remotes(topic, &line),
            duplicates: duplicates.iter().map(|it| it.id().to_string()).collect(),
            groups: if is_queued { self.fates(topic, last, &family)? } else { Vec::new() },
        }))
    }

    /// A link copies a delayed message while it waits, and does not send on what another has brought.
    fn remotes(&self, topic: &Topic, line: &[Record<'_>]) -> Vec<Recipient> {
        let is_foreign = |record| {
            origin_of(record).is_some_and(|it| it.stream.source != self.store.source(topic.id))
        };
        let rules = self.catalog.rules(topic).filter(|_| !line.iter().any(is_foreign));
        let outlets = rules.iter().flat_map(|rules| &rules.outlets);
        let has_passed = |place: &str, record: &Record<'_>| {
            let lane = self.store.topic(record.topic).or_else(|| self.store.journal(&topic.name));
            let lane = lane.filter(|lane| *lane.name == *record.topic);
            let queue = lane.as_ref().and_then(|lane| lane.queue(record.queue));
            queue.is_some_and(|queue| places::first_left(queue, place) > record.queue_offset)
        };
        let recipients = outlets.map(|outlet| Recipient {
            name: outlet.remote.to_string(),
            has_it: line.iter().any(|record| has_passed(&outlet.place, record)),
        });
        recipients.collect()
    }
}

fn is_half(record: &Record<'_>) -> bool {
    record.sys_flag & sys_flag::TRANSACTION == sys_flag::PREPARED
}
