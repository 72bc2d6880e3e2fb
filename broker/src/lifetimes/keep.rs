//! Deciding what each queue keeps, and trimming it to that. Everything here may block.

use std::{cell::LazyCell, sync::Arc, time::Duration};

use apogee_common::{GroupName, QueueOffset, Timestamp};
use apogee_replicator::places;
use apogee_store::{Change, Edge, ExpireError, Keep, Queue, ReadError, Tie, TieKey, Topic, Wait};

use super::{
    Lifetimes,
    cut::{Cut, first_younger},
};
use crate::{
    catalog::{Retention, Rules},
    groups::{append_merged, stored},
};

/// Long enough for another broker to give the catalog back.
const LEAST_GRACE: Duration = Duration::from_secs(10);

impl Lifetimes {
    /// For the master.
    pub(super) fn decide(&self, topic: &Topic, rules: Option<&Rules>) -> Result<(), ExpireError> {
        let retention = rules.and_then(|rules| rules.retention);
        let ends = retention.filter(|_| self.catalog.is_current()).map(|it| self.spent(topic, it));
        // A queue that cannot be read keeps everything, and must not hold up the log's expiry.
        let ends = ends.and_then(|it| it.inspect_err(|error| self.report_read(topic, error)).ok());
        let ends = ends.unwrap_or_default();
        let holders = LazyCell::new(|| self.holders.of(topic));
        self.write_keeps(topic, |queue, old| {
            let uncopied = rules.and_then(|rules| uncopied(queue, rules));
            let outlives = retention.map(|_| QueueOffset(0)).or(uncopied)?;
            let end = ends.get(queue.id().0 as usize).filter(|&&end| end > old.start);
            // By the log, since a crash may take back a commit that is only in memory.
            let needed = |group: &GroupName| stored(queue, group).unwrap_or_default();
            let end =
                end.map(|&end| holders.iter().map(needed).chain(uncopied).fold(end, Ord::min));
            Some(Keep { start: old.start.max(end.unwrap_or_default()), outlives, lapsed_at: None })
        })?;
        self.store.journal(&topic.name).map_or(Ok(()), |journal| {
            self.write_keeps(&journal, |queue, _| {
                Some(Keep { outlives: uncopied(queue, rules?)?, ..Keep::default() })
            })
        })
    }

    /// For each queue, where the messages end that are past the limits.
    fn spent(&self, topic: &Topic, retention: Retention) -> Result<Vec<QueueOffset>, ReadError> {
        let (store, Retention { time, size, spares_the_log }) = (&self.store, retention);
        let starts = topic.queues().iter().map(|queue| (queue, QueueOffset(0)));
        let bytes = |queue: &Queue, from, end: Edge| {
            Ok(end.bytes_before.saturating_sub(store.edge(queue, from)?.bytes_before))
        };
        let ends = Cut::new(store, starts, size.unwrap_or(u64::MAX), bytes)?.whole().map(
            |(queue, start, to)| {
                let to = time
                    .map_or(Ok(to), |time| first_younger(store, queue, to, time, Wait::ForDisk))?;
                match spares_the_log {
                    true => {
                        store.search_in(queue, start..to, |it| it.log_offset < store.log_start())
                    }
                    false => Ok(to),
                }
            },
        );
        ends.collect()
    }

    /// `wanted` is asked again under the append lock, so that no reset of offsets comes in between.
    fn write_keeps(
        &self,
        topic: &Topic,
        wanted: impl Fn(&Queue, Keep) -> Option<Keep>,
    ) -> Result<(), ExpireError> {
        let (mut changed, mut lapses) = (Vec::new(), Vec::new());
        for queue in topic.queues() {
            let old = self.store.keeping(queue);
            match (wanted(queue, old.unwrap_or_default()), old) {
                (None, Some(old)) => lapses.extend(self.lapse(topic, queue, old)?),
                (new, old) => changed.extend((new != old).then_some(queue)),
            }
        }
        if changed.is_empty() && lapses.is_empty() {
            return Ok(());
        }
        let change = |queue: &Arc<Queue>| {
            let keep = wanted(queue, self.store.keeping(queue).unwrap_or_default())?;
            Some(Change::Tie(topic.id, Tie::Keep(queue.id(), keep)))
        };
        let (written, _) =
            self.store.append(|log| match topic.queues().iter().any(|it| it.is_retired()) {
                true => Ok(()),
                false => append_merged(log, changed.into_iter().filter_map(change).chain(lapses)),
            })?;
        Ok(written?)
    }

    /// A policy may be missing by mistake, as from a catalog that was lost. So what it has kept beyond
    /// the log gets the life of a segment once more.
    fn lapse(&self, topic: &Topic, queue: &Queue, keep: Keep) -> Result<Option<Change>, ReadError> {
        let (store, now) = (&self.store, Timestamp::now());
        let first = store.entry(queue, store.span(queue).start.max(keep.outlives))?;
        let grace = self.catalog.log_life().max(LEAST_GRACE);
        let is_over = keep.lapsed_at.is_some_and(|at| now - at >= grace.as_millis() as u64);
        if is_over || first.is_none_or(|first| first.log_offset >= store.log_start()) {
            return Ok(Some(Change::Untie(topic.id, TieKey::Keep(queue.id()))));
        }
        Ok(keep.lapsed_at.is_none().then(|| {
            let (name, id) = (&topic.name, queue.id());
            tracing::warn!(topic = %name, queue = %id, "no policy keeps the messages that have outlived the log; they go in {grace:?}");
            Change::Tie(topic.id, Tie::Keep(id, Keep { lapsed_at: Some(now), ..keep }))
        }))
    }

    /// For every replica.
    pub(super) fn trim(&self, topic: &Topic) -> Result<(), ReadError> {
        topic.queues().iter().try_for_each(|queue| {
            self.store.keeping(queue).map_or(Ok(()), |keep| self.store.trim(queue, keep.start))
        })
    }
}

/// The first message that any link still needs, if there are links.
fn uncopied(queue: &Queue, rules: &Rules) -> Option<QueueOffset> {
    rules
        .outlets
        .iter()
        .map(|it| places::first_needed(queue, &it.remote, rules.shares_progress))
        .min()
}
