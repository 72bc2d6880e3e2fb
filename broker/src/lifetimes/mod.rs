//! The end of a message's life: `ttl` and eviction take it from a group, and retention from the queue.
//!
//! Both are records, so the master decides. Each replica then trims its own queues.

mod cut;
mod keep;

use std::{sync::Arc, time::Duration};

use apogee_common::{GroupName, LogOffset, QueueOffset};
use apogee_ha::Node;
use apogee_replicator::{drop_timers, places};
use apogee_store::{ExpireError, Queue, ReadError, Step, Store, Topic, TopicId, Wait, WriteError};
use cut::{Cut, first_younger};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    catalog::{Catalog, Rules},
    groups::{Holders, append_merged, append_steps, stored},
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
    node: Arc<Node>,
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
        node: Arc<Node>,
    ) -> Self {
        let (grown, has_grown, failures) = Default::default();
        Self { store, catalog, holders, traffic, role, node, grown, has_grown, failures }
    }

    /// A round comes early after `changes` to the topics or the catalog.
    pub async fn keep_tending(self: Arc<Self>, mut changes: watch::Receiver<u64>) {
        let (mut soonest, mut next_round, mut goal) = (Instant::now(), Instant::now(), None);
        loop {
            tokio::select! {
                () = sleep_until(next_round) => {}
                () = self.has_grown.notified() => {}
                Ok(()) = changes.changed() => next_round = soonest,
            }
            let (this, started) = (self.clone(), Instant::now());
            let mut topics = Vec::from_iter(self.grown.lock().drain().map(|(_, topic)| topic));
            let (is_round, decides) =
                (started >= next_round, self.role.is_master() && self.catalog.is_trusted());
            let (edition, mut is_whole) = (self.catalog.book().edition.clone(), true);
            if decides && self.catalog.has_rules() || self.store.has_ties() {
                let work = spawn_blocking(move || {
                    if is_round {
                        topics = this.store.topics();
                    }
                    topics.iter().filter(|topic| !this.tend(topic, decides)).count() == 0
                });
                is_whole = work.await.unwrap_or_default();
            }
            if is_round {
                let is_decided = if decides { is_whole } else { self.has_caught_up(&mut goal) };
                let is_latest = || Arc::ptr_eq(&edition, &self.catalog.book().edition);
                self.store.change_retention(|it| it.is_decided = is_decided && is_latest());
                soonest = Instant::now() + started.elapsed() * ROUND_SHARE;
                next_round = soonest.max(Instant::now() + PERIOD);
            }
            sleep(EVICTION_GAP).await;
        }
    }

    /// Whether a slave has all that its master had decided when they met, which is before `goal`.
    fn has_caught_up(&self, goal: &mut Option<LogOffset>) -> bool {
        let appended = self.store.positions().appended;
        let is_there = goal.is_some_and(|goal| goal <= appended);
        *goal = self.node.is_following().then(|| goal.unwrap_or(appended + self.node.lag()));
        is_there && goal.is_some()
    }

    /// Has a topic's backlog cut to its quota at once.
    pub fn grew(&self, topic: &Arc<Topic>) {
        if self.grown.lock().insert(topic.id, topic.clone()).is_none() {
            self.has_grown.notify_one();
        }
    }

    /// Returns whether the log now says what the topic keeps.
    fn tend(&self, topic: &Topic, decides: bool) -> bool {
        let rules = self.catalog.rules(topic);
        let skipped =
            rules.iter().filter(|_| decides).try_for_each(|rules| self.skip_all(topic, rules));
        let decided = if decides { self.decide(topic, rules.as_deref()) } else { Ok(()) };
        skipped.and(self.trim(topic)).unwrap_or_else(|error| self.report_read(topic, &error));
        match &decided {
            Ok(()) | Err(ExpireError::Write(WriteError::NotMaster)) => {}
            Err(ExpireError::Read(error)) => self.report_read(topic, error),
            Err(error) => self.report(topic, error),
        }
        decided.is_ok()
    }

    fn skip_all(&self, topic: &Topic, rules: &Rules) -> Result<(), ReadError> {
        let evicting = rules.backlog.as_ref().filter(|_| rules.evicts());
        let skips = rules.ttl.is_some() || evicting.is_some();
        for group in skips.then(|| self.holders.with_links(topic, &rules.outlets)).iter().flatten()
        {
            rules.ttl.map_or(Ok(()), |ttl| self.skip_older(group, topic, ttl, Loss::Expired))?;
            evicting.map_or(Ok(()), |backlog| self.evict(group, topic, backlog))?;
        }
        Ok(())
    }

    fn report_read(&self, topic: &Topic, error: &ReadError) {
        // Or else it was deleted, or its segment went, meanwhile.
        if !matches!(error, ReadError::Expired) {
            self.report(topic, error);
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
        let remote = places::remote_of(group);
        let timers = remote.iter().flat_map(|remote| {
            let dropped = drop_timers(&self.store, (topic, queue), remote, to);
            dropped.inspect_err(|error| self.report_read(topic, error)).unwrap_or_default()
        });
        let timers = Vec::from_iter(timers);
        let skipped = self.store.append(|log| {
            if queue.is_retired() || !group.is_system() && self.store.group(group).is_none() {
                return Ok(0);
            }
            let left =
                queue.cursor(group, |it| Some(it.progress.as_ref()?.unacked_in(counted..to)));
            let place = (group.clone(), topic.name.clone(), queue.id());
            append_merged(log, timers.into_iter())?;
            append_steps(log, place, [Step::Skip(to)])
                .map(|()| left.flatten().unwrap_or(to - counted))
        });
        match skipped.and_then(|(count, _)| count) {
            Ok(count) => match remote {
                Some(remote) => self.traffic.links.lost((topic.id, &remote), queue.id(), count),
                None => self.traffic.outflow.lost(group, &topic.name, loss, count),
            },
            Err(WriteError::NotMaster) => {}
            Err(error) => self.report(topic, &error),
        }
    }
}
