//! Keeping a link running for each topic and remote that the policies name.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::{ClusterName, GroupName, QueueId, namespace_of};
use apogee_replicator::{Amount, Fault, Link, Owner, Plan, Remote};
use apogee_store::{Topic, TopicId};
use tokio::{
    task::{AbortHandle, JoinSet, spawn_blocking},
    time::{sleep, timeout},
};

use super::Links;
use crate::{
    catalog::Book,
    limits::{Allowance, Limiters},
    traffic::Tally,
};

/// Changes that come within this share one look at all topics.
const GATHER: Duration = Duration::from_millis(20);
/// For a link that cannot even be set up, as for want of a certificate's file.
const RETRY: Duration = Duration::from_secs(2);

/// A topic's link to one remote, as the broker sees it.
#[derive(Clone)]
struct Outbound {
    links: Arc<Links>,
    topic: Arc<Topic>,
    remote: ClusterName,
}

/// A change to any of it takes a new link.
#[derive(PartialEq)]
struct Terms {
    plan: Plan,
    settings: apogee_catalog::Remote,
    queues: usize,
}

type Key = (TopicId, ClusterName);

impl Links {
    /// For the master.
    pub async fn keep_linking(self: Arc<Self>) {
        let (mut changes, mut tasks) = (self.topics.changes(), JoinSet::new());
        let mut running = BTreeMap::<Key, (Outbound, Terms, AbortHandle)>::new();
        let mut remotes = BTreeMap::new();
        loop {
            let this = self.clone();
            let Ok(mut wanted) = spawn_blocking(move || this.wanted()).await else { return };
            running.retain(|key, (outbound, terms, task)| {
                let stays = wanted.get(key).is_some_and(|(_, wanted)| wanted == terms);
                if !stays {
                    task.abort();
                    outbound.set_all_disconnected();
                }
                stays
            });
            wanted.retain(|key, _| !running.contains_key(key));
            let mut has_failed = false;
            for (key, (outbound, terms)) in wanted {
                outbound.set_all_disconnected();
                match outbound.link(&terms, &mut remotes) {
                    Ok(link) => {
                        drop(running.insert(key, (outbound, terms, tasks.spawn(link.run()))))
                    }
                    Err(error) => (outbound.report(&error), has_failed = true).1,
                }
            }
            remotes.retain(|name, _| running.keys().any(|(_, remote)| remote == name));
            while tasks.try_join_next().is_some() {}
            timeout(if has_failed { RETRY } else { Duration::MAX }, changes.changed()).await.ok();
            sleep(GATHER).await;
        }
    }

    fn wanted(self: &Arc<Self>) -> BTreeMap<Key, (Outbound, Terms)> {
        let book = self.topics.catalog.book();
        let topics = if book.catalog.remotes.is_empty() { Vec::new() } else { self.store.topics() };
        let mut wanted = BTreeMap::new();
        for topic in topics.iter().filter(|it| !it.queues().is_empty()) {
            for outlet in book.rules(topic).iter().flat_map(|rules| &rules.outlets) {
                let outbound = Outbound {
                    links: self.clone(),
                    topic: topic.clone(),
                    remote: outlet.remote.clone(),
                };
                wanted.extend(
                    outbound
                        .terms(&book)
                        .map(|it| ((topic.id, outlet.remote.clone()), (outbound, it))),
                );
            }
        }
        let live = std::cell::LazyCell::new(|| {
            BTreeSet::from_iter(self.store.topics().iter().map(|it| it.id))
        });
        self.traffic.links.retain(|topic| live.contains(&topic));
        wanted
    }
}

impl Outbound {
    fn key(&self) -> (TopicId, &ClusterName) {
        (self.topic.id, &self.remote)
    }

    fn terms(&self, book: &Book) -> Option<Terms> {
        let (catalog, name, config) = (&book.catalog, &self.topic.name, &self.links.config);
        let rules = book
            .rules(&self.topic)
            .filter(|it| it.outlets.iter().any(|it| it.remote == self.remote))?;
        let plan = Plan {
            tenant: catalog.namespace(namespace_of(name)).ok()?.tenant.clone(),
            schemas: catalog.topics.get(name).map(|it| it.schemas.clone()).unwrap_or_default(),
            carries_progress: rules.shares_progress,
            skips_damage: config.skip_damaged_messages,
            rank: config.broker_name.bytes().map(usize::from).sum(),
        };
        Some(Terms {
            plan,
            settings: catalog.remotes.get(&self.remote)?.clone(),
            queues: self.topic.queues().len(),
        })
    }

    fn link(
        &self,
        terms: &Terms,
        remotes: &mut BTreeMap<ClusterName, Arc<Remote>>,
    ) -> Result<Link, Box<dyn Error + Send + Sync>> {
        let Links { store, config, .. } = &*self.links;
        let remote = match remotes.get(&self.remote).filter(|it| it.settings == terms.settings) {
            Some(same) => same.clone(),
            None => Remote::new(self.remote.clone(), terms.settings.clone(), &config.tls)?.into(),
        };
        remotes.insert(self.remote.clone(), remote.clone());
        let ends = (config.broker_cluster_name.parse()?, remote);
        Ok(Link::new(
            store.clone(),
            self.topic.clone(),
            ends,
            terms.plan.clone(),
            Box::new(self.clone()),
        ))
    }

    fn set_all_disconnected(&self) {
        let all = self.topic.queues().iter().map(|queue| queue.id());
        self.links.traffic.links.set_connected(self.key(), all, false);
    }

    fn report(&self, error: &dyn std::fmt::Display) {
        if self.links.traffic.links.failed(self.key(), error.to_string()) {
            tracing::warn!(topic = %self.topic.name, remote = %self.remote, "a link is held up: {error}");
        }
    }

    fn with_rate<R>(&self, read: impl FnOnce(&Limiters) -> R) -> Option<R> {
        let rules = self.links.topics.catalog.rules(&self.topic)?;
        rules.outlets.iter().find(|it| it.remote == self.remote).map(|it| read(&it.rate))
    }
}

impl Owner for Outbound {
    fn stands_by(&self, plan: &Plan) -> bool {
        let book = self.links.topics.catalog.book();
        let schemas = book.catalog.topics.get(&self.topic.name).map(|it| &it.schemas[..]);
        self.with_rate(|_| ()).is_some() && schemas.unwrap_or_default().len() == plan.schemas.len()
    }

    fn allowance(&self) -> Result<Amount, Duration> {
        let allowance =
            self.with_rate(|rate| rate.allowance(Instant::now())).unwrap_or(Err(GATHER));
        allowance.map(|Allowance { messages, bytes }| Amount { messages, bytes })
    }

    fn charge(&self, Amount { messages, bytes }: Amount) {
        self.with_rate(|rate| rate.charge(messages, bytes, Instant::now()));
    }

    fn groups(&self) -> Vec<GroupName> {
        self.links.holders.of(&self.topic).into_iter().collect()
    }

    fn has_members(&self, group: &GroupName) -> bool {
        self.links.holders.members.group(group).is_some()
    }

    fn connected(&self, queues: &[QueueId]) {
        self.links.traffic.links.set_connected(self.key(), queues.iter().copied(), true);
    }

    fn copied(&self, queue: QueueId, Amount { messages, bytes }: Amount) {
        let tally = Tally { requests: 1, messages: messages as u64, bytes: bytes as u64 };
        self.links.traffic.links.copied(self.key(), queue, tally);
    }

    fn failed(&self, queues: &[QueueId], fault: &Fault) {
        self.links.traffic.links.set_connected(self.key(), queues.iter().copied(), false);
        if !matches!(fault, Fault::Superseded) {
            self.report(fault);
        }
    }
}
