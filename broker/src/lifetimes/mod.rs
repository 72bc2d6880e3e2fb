//! The end of a message's life: `ttl` and eviction take it from a group, and retention from the queue.
//!
//! Taking it from a group is a record, so the master does that. Each replica trims its own queues.

mod cut;

use std::{sync::Arc, time::Duration};

use apogee_common::{GroupName, QueueOffset};
use apogee_store::{Queue, ReadError, Step, Store, Topic, TopicId, Wait, WriteError};
use cut::{Cut, first_younger};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::spawn_blocking,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    catalog::{Catalog, Retention},
    groups::{Holders, append_steps, stored},
    limits::Backlog,
    role::Role,
    throttle::Throttle,
    traffic::{Loss, Traffic},
};

const PERIOD: Duration = Duration::from_millis(500);
/// With many queues to look at, rounds get this share of the time at most.
const ROUND_SHARE: u32 = 20;
/// Sends that come within this share one eviction.
const EVICTION_GAP: Duration = Duration::from_millis(10);

pub struct Lifetimes {
    store: Arc<Store>,
    catalog: Arc<Catalog>,
    holders: Arc<Holders>,
    traffic: Arc<Traffic>,
    role: Arc<Role>,
    /// The topics that evict, and were sent to.
    grown: Mutex<HashMap<TopicId, Arc<Topic>>>,
    has_grown: Notify,
    failures: Throttle,
}

/// A group on a queue.
type Place<'a> = (&'a GroupName, &'a Topic, &'a Arc<Queue>);

impl Lifetimes {
    pub fn new(
        store: Arc<Store>,
        catalog: Arc<Catalog>,
        holders: Arc<Holders>,
        traffic: Arc<Traffic>,
        role: Arc<Role>,
    ) -> Self {
        let (grown, has_grown, failures) = Default::default();
        Self { store, catalog, holders, traffic, role, grown, has_grown, failures }
    }

    pub async fn keep_tending(self: Arc<Self>) {
        let mut next_round = Instant::now();
        loop {
            timeout_at(next_round, self.has_grown.notified()).await.ok();
            let (this, started) = (self.clone(), Instant::now());
            let mut topics = Vec::from_iter(self.grown.lock().drain().map(|(_, topic)| topic));
            let is_round = started >= next_round;
            if self.catalog.has_rules() && self.catalog.is_trusted() {
                let work = spawn_blocking(move || {
                    if is_round {
                        topics = this.store.topics();
                    }
                    topics.iter().for_each(|topic| this.tend(topic));
                });
                work.await.ok();
            }
            if is_round {
                next_round = Instant::now() + PERIOD.max(started.elapsed() * ROUND_SHARE);
            }
            sleep(EVICTION_GAP).await;
        }
    }

    /// Has a topic's backlog cut to its quota at once.
    pub fn grew(&self, topic: &Arc<Topic>) {
        if self.grown.lock().insert(topic.id, topic.clone()).is_none() {
            self.has_grown.notify_one();
        }
    }

    fn tend(&self, topic: &Topic) {
        let Some(rules) = self.catalog.rules(topic) else { return };
        let evicting = rules.backlog.as_ref().filter(|_| rules.evicts());
        let skips = self.role.is_master() && (rules.ttl.is_some() || evicting.is_some());
        let tend = || {
            for group in skips.then(|| self.holders.of(topic)).iter().flatten() {
                rules
                    .ttl
                    .map_or(Ok(()), |ttl| self.skip_older(group, topic, ttl, Loss::Expired))?;
                evicting.map_or(Ok(()), |backlog| self.evict(group, topic, backlog))?;
            }
            rules.retention.map_or(Ok(()), |retention| self.trim(topic, retention))
        };
        match tend() {
            // It was deleted, or its segment went, meanwhile.
            Ok(()) | Err(ReadError::Expired) => {}
            Err(error) => self.report(topic, &error),
        }
    }

    fn report(&self, topic: &Topic, error: &dyn std::error::Error) {
        if let Some(count) = self.failures.count(std::time::Instant::now()) {
            tracing::error!(count, topic = %topic.name, "cannot apply a policy: {error}");
        }
    }

    /// Where a consumer that is at `from` must go on, so that it gets nothing older than `ttl`.
    pub fn pass_expired(
        &self,
        place @ (group, topic, queue): Place<'_>,
        from: QueueOffset,
        ttl: Duration,
        wait: Wait,
    ) -> Result<QueueOffset, ReadError> {
        let from = from.max(queue.cursor(group, |cursor| cursor.skipped_to).unwrap_or_default());
        let fresh = first_younger(&self.store, queue, from, ttl, wait)?;
        if fresh > from && stored(queue, group).is_some() && self.holders.may_hold(group) {
            self.skip(place, from, fresh, Loss::Expired);
        } else if fresh > from {
            self.traffic.outflow.lost(group, &topic.name, Loss::Expired, fresh - from);
        }
        Ok(fresh)
    }

    fn skip_older(
        &self,
        group: &GroupName,
        topic: &Topic,
        age: Duration,
        loss: Loss,
    ) -> Result<(), ReadError> {
        for queue in topic.queues() {
            let floor = self.holders.offsets.committed(group, topic, queue).unwrap_or_default();
            let floor = floor.max(self.store.span(queue).start);
            let fresh = first_younger(&self.store, queue, floor, age, Wait::ForDisk)?;
            self.skip_undelivered((group, topic, queue), floor, fresh, loss);
        }
        Ok(())
    }

    fn evict(&self, group: &GroupName, topic: &Topic, backlog: &Backlog) -> Result<(), ReadError> {
        backlog
            .quota
            .age
            .map_or(Ok(()), |age| self.skip_older(group, topic, age, Loss::Evicted))?;
        let Some(limit) = backlog.quota.bytes else { return Ok(()) };
        let size = |queue: &Queue, from, end| {
            backlog.bytes(&self.store, (queue, Some(group)), from, end, Wait::ForDisk)
        };
        let cut = Cut::new(&self.store, self.holders.floors(group, topic), limit, size)?;
        for (queue, floor, to) in cut.sparing_the_newest() {
            self.skip_undelivered((group, topic, queue), floor, to, Loss::Evicted);
        }
        Ok(())
    }

    /// Running consumers commit every few seconds, so what they have pulled does not count as lost.
    fn skip_undelivered(
        &self,
        place @ (group, topic, queue): Place<'_>,
        floor: QueueOffset,
        to: QueueOffset,
        loss: Loss,
    ) {
        if to > floor {
            let pops = queue.cursor(group, |cursor| cursor.leases.is_some()) == Some(true);
            let pulled = self.traffic.outflow.pulled(group, &topic.name, queue.id());
            let pulled = pulled.filter(|_| !pops && self.holders.members.group(group).is_some());
            self.skip(place, floor.max(pulled.unwrap_or_default()), to, loss);
        }
    }

    /// Takes all before `to` from the group, and counts what it had left from `counted` on.
    fn skip(
        &self,
        (group, topic, queue): Place<'_>,
        counted: QueueOffset,
        to: QueueOffset,
        loss: Loss,
    ) {
        let skipped = self.store.append(|log| {
            if queue.is_retired() || self.store.group(group).is_none() {
                return Ok(0);
            }
            let left =
                queue.cursor(group, |it| Some(it.progress.as_ref()?.unacked_in(counted..to)));
            let place = (group.clone(), topic.name.clone(), queue.id());
            append_steps(log, place, [Step::Skip(to)])
                .map(|()| left.flatten().unwrap_or(to - counted))
        });
        match skipped.and_then(|(count, _)| count) {
            Ok(count) => self.traffic.outflow.lost(group, &topic.name, loss, count),
            Err(WriteError::NotMaster) => {}
            Err(error) => self.report(topic, &error),
        }
    }

    fn trim(&self, topic: &Topic, Retention { time, size }: Retention) -> Result<(), ReadError> {
        let starts = topic.queues().iter().map(|queue| (queue, QueueOffset(0)));
        let bytes = |queue: &Queue, from, end: apogee_store::Edge| {
            Ok(end.bytes_before.saturating_sub(self.store.edge(queue, from)?.bytes_before))
        };
        let cut = Cut::new(&self.store, starts, size.unwrap_or(u64::MAX), bytes)?;
        let holders = std::cell::LazyCell::new(|| self.holders.of(topic));
        for (queue, start, to) in cut.whole() {
            let young = |time| first_younger(&self.store, queue, to, time, Wait::ForDisk);
            let to = time.map_or(Ok(to), young)?;
            if to > start {
                // By the log, since a crash may take back a commit that is only in memory.
                let needed = holders.iter().map(|group| stored(queue, group).unwrap_or_default());
                self.store.trim(queue, needed.fold(to, Ord::min))?;
            }
        }
        Ok(())
    }
}
