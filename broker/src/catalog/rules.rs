//! One edition of the catalog, made ready for the data path.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use apogee_catalog::{BacklogPolicy, Catalog, CatalogError, Policy, Validator, units::Rate};
use apogee_common::{ClusterName, GroupName, TopicName, namespace_of};
use apogee_remoting::protocol::catalog::Edition;
use apogee_replicator::places;
use apogee_store::{Topic, TopicId};
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::{
    config::BrokerConfig,
    limits::{Backlog, Limiter, Limiters},
};

/// Of topics that may have been deleted since.
const MAX_RESOLVED: usize = 1 << 18;

/// What holds for one topic.
pub struct Rules {
    pub ttl: Option<Duration>,
    pub retention: Option<Retention>,
    pub backlog: Option<Arc<Backlog>>,
    pub publish: Limiters,
    pub dispatch: Limiters,
    pub schema: Option<Arc<Validator>>,
    pub outlets: Vec<Outlet>,
    /// Whether they take the progress of its groups too.
    pub shares_progress: bool,
}

/// Another cluster to which a topic is copied.
pub struct Outlet {
    pub remote: ClusterName,
    /// The name under which it has a place in each queue.
    pub place: GroupName,
    pub rate: Limiters,
}

#[derive(Clone, Copy)]
pub struct Retention {
    pub time: Option<Duration>,
    pub size: Option<u64>,
    /// Nobody holds a dead letter, so a namespace's keys may only lengthen its life.
    pub spares_the_log: bool,
}

impl Rules {
    pub fn evicts(&self) -> bool {
        self.backlog.as_ref().is_some_and(|it| it.policy == BacklogPolicy::Evict)
    }
}

#[derive(Clone, Copy)]
enum Direction<'a> {
    Publish,
    Dispatch,
    To(&'a ClusterName),
}

impl Direction<'_> {
    fn rate(self, policy: &Policy) -> Option<Option<Rate>> {
        match self {
            Self::Publish => policy.publish_rate,
            Self::Dispatch => policy.dispatch_rate,
            Self::To(_) => policy.replicator_rate,
        }
    }

    /// Brokers know a shared limit by this name.
    fn of(self, level: &str, name: &str) -> String {
        match self {
            Self::Publish => format!("publishRate of {level} {name}"),
            Self::Dispatch => format!("dispatchRate of {level} {name}"),
            Self::To(remote) => format!("replicatorRate of {level} {name} to {remote}"),
        }
    }
}

pub struct Book {
    pub edition: Arc<Edition>,
    pub catalog: Catalog,
    broker_name: String,
    cluster_name: String,
    /// The topics that every broker makes for itself.
    built_in: [String; 5],
    /// By name. Like the validators, they carry over to the next book.
    pub limiters: BTreeMap<String, Arc<Limiter>>,
    validators: HashMap<TopicName, Arc<Validator>>,
    resolved: RwLock<HashMap<TopicId, Option<Arc<Rules>>>>,
    /// Whether any namespace has `autoCreateTopic=true`, and whether any has `maxTopics`.
    pub creates_topics: bool,
    pub counts_topics: bool,
}

impl Book {
    pub fn new(
        edition: Arc<Edition>,
        config: &BrokerConfig,
        old: Option<&Self>,
    ) -> Result<Self, CatalogError> {
        let catalog = Catalog::from_entries(&edition.entries)?.with_defaults();
        let shared = || catalog.namespaces.values().map(|it| &it.policy);
        let mut book = Self {
            creates_topics: shared().any(|it| it.auto_create_topic == Some(true)),
            counts_topics: shared().any(|it| it.max_topics.flatten().is_some()),
            edition,
            catalog,
            broker_name: config.broker_name.clone(),
            cluster_name: config.broker_cluster_name.clone(),
            built_in: [
                config.broker_name.clone(),
                config.broker_cluster_name.clone(),
                format!("{}_REPLY_TOPIC", config.broker_cluster_name),
                config.msg_trace_topic_name.clone(),
                TopicName::TEMPLATE.into(),
            ],
            limiters: BTreeMap::new(),
            validators: HashMap::default(),
            resolved: RwLock::default(),
        };
        (book.limiters, book.validators) = (book.limiters(config, old), book.validators(old)?);
        Ok(book)
    }

    fn limiters(
        &self,
        config: &BrokerConfig,
        old: Option<&Self>,
    ) -> BTreeMap<String, Arc<Limiter>> {
        let own = Policy {
            publish_rate: Some(config.broker_publish_rate),
            dispatch_rate: Some(config.broker_dispatch_rate),
            ..Policy::default()
        };
        let namespaces =
            self.catalog.namespaces.iter().map(|(name, it)| ("namespace", &**name, &it.policy));
        let topics = self.catalog.topics.iter().map(|(name, it)| ("topic", &**name, &it.policy));
        let mut limiters = BTreeMap::new();
        for (level, name, policy) in
            namespaces.chain(topics).chain([("broker", &*self.broker_name, &own)])
        {
            let remotes = self.catalog.remotes.keys().map(Direction::To);
            for direction in [Direction::Publish, Direction::Dispatch].into_iter().chain(remotes) {
                let Some(rate) = direction.rate(policy).flatten() else { continue };
                let name = direction.of(level, name);
                let same = old.and_then(|old| old.limiters.get(&name)).filter(|it| it.rate == rate);
                let new = || Arc::new(Limiter::new(name.clone(), rate, level != "broker"));
                limiters.insert(name.clone(), same.cloned().unwrap_or_else(new));
            }
        }
        limiters
    }

    fn validators(
        &self,
        old: Option<&Self>,
    ) -> Result<HashMap<TopicName, Arc<Validator>>, CatalogError> {
        let topics = self.catalog.topics.iter().filter(|(name, topic)| {
            !topic.schemas.is_empty() && self.policy(name).schema_validation == Some(true)
        });
        let validators = topics.map(|(name, topic)| {
            let old = old.filter(|old| {
                old.catalog.topics.get(name).is_some_and(|it| it.schemas == topic.schemas)
            });
            let validator = match old.and_then(|old| old.validators.get(name)) {
                Some(same) => Ok(same.clone()),
                None => Validator::new(&topic.schemas).map(Arc::new),
            };
            Ok((
                name.clone(),
                validator.map_err(|_| CatalogError::Malformed(format!("schema {name}")))?,
            ))
        });
        validators.collect()
    }

    pub fn has_rules(&self) -> bool {
        let is_set = |policy: &Policy| *policy != Policy::default();
        !self.limiters.is_empty()
            || self.catalog.namespaces.values().any(|it| is_set(&it.policy))
            || self.catalog.topics.values().any(|it| is_set(&it.policy))
    }

    pub fn is_built_in(&self, topic: &str) -> bool {
        self.built_in.iter().any(|it| it == topic)
    }

    pub fn has_elastic_topics(&self) -> bool {
        self.catalog.namespaces.values().any(|it| it.policy.is_elastic())
            || self.catalog.topics.values().any(|it| it.policy.is_elastic())
    }

    /// That of the namespace which a topic or group is in.
    pub fn shared_policy(&self, name: &str) -> Policy {
        self.catalog
            .namespaces
            .get(namespace_of(name))
            .map(|it| it.policy.clone())
            .unwrap_or_default()
    }

    pub fn policy(&self, topic: &TopicName) -> Policy {
        let shared = Catalog::inherited(topic, &self.shared_policy(topic));
        self.catalog.topics.get(topic).map_or(shared.clone(), |own| own.policy.or(&shared))
    }

    #[inline]
    pub fn rules(&self, topic: &Topic) -> Option<Arc<Rules>> {
        let known = self.resolved.read().get(&topic.id).cloned();
        known.unwrap_or_else(|| {
            let (rules, mut resolved) = (self.resolve(&topic.name), self.resolved.write());
            if resolved.len() >= MAX_RESOLVED {
                resolved.clear();
            }
            resolved.entry(topic.id).or_insert(rules).clone()
        })
    }

    #[cold]
    fn resolve(&self, topic: &TopicName) -> Option<Arc<Rules>> {
        let (policy, own) = (self.policy(topic), self.catalog.topics.get(topic));
        let limiters = |direction: Direction<'_>| {
            let scope = match own.and_then(|own| direction.rate(&own.policy)) {
                Some(_) => direction.of("topic", topic),
                None => direction.of("namespace", namespace_of(topic)),
            };
            let broker = direction.of("broker", &self.broker_name);
            let names = direction.rate(&policy).map(|_| scope).into_iter().chain([broker]);
            Limiters(names.filter_map(|name| self.limiters.get(&name).cloned()).collect())
        };
        let (time, size) = (policy.retention_time.flatten(), policy.retention_size.flatten());
        let backlog =
            |quota| Arc::new(Backlog::new(quota, policy.backlog_policy.unwrap_or_default()));
        let spares_the_log =
            topic.is_dead_letter() && !own.is_some_and(|it| it.policy.has_retention());
        let outlet = |remote: &ClusterName| Outlet {
            remote: remote.clone(),
            place: places::copied(remote),
            rate: limiters(Direction::To(remote)),
        };
        let outlets = Vec::from_iter(self.remotes_of(topic, &policy).map(outlet));
        let rules = Rules {
            shares_progress: !outlets.is_empty() && policy.replicate_subscriptions == Some(true),
            outlets,
            ttl: policy.ttl.flatten(),
            retention: policy.has_retention().then_some(Retention { time, size, spares_the_log }),
            backlog: policy.backlog_quota.flatten().map(backlog),
            publish: limiters(Direction::Publish),
            dispatch: limiters(Direction::Dispatch),
            schema: self.validators.get(topic).cloned(),
        };
        let is_limited = !rules.publish.0.is_empty() || !rules.dispatch.0.is_empty();
        let is_kept = rules.ttl.is_some() || rules.retention.is_some() || rules.backlog.is_some();
        (is_limited || is_kept || rules.schema.is_some() || !rules.outlets.is_empty())
            .then(|| rules.into())
    }

    fn remotes_of<'a>(
        &'a self,
        topic: &TopicName,
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a ClusterName> {
        let is_its_own = self
            .catalog
            .topics
            .get(topic)
            .is_some_and(|it| it.policy.replication_clusters.is_some());
        let stays = self.catalog.deleted.contains(namespace_of(topic))
            || !is_its_own && self.is_built_in(topic);
        let is_remote = |name: &&ClusterName| {
            ***name != self.cluster_name && self.catalog.remotes.contains_key(*name)
        };
        policy.clusters().filter(move |_| !stays).filter(is_remote)
    }
}
