//! Which topics exist, and whether they may be read and written.

mod room;
mod routes;

use std::sync::Arc;

use apogee_common::{
    LogOffset, NameError, Permission, QueueId, TenantName, Timestamp, TopicName, TopicSettings,
    config::Live,
};
use apogee_store::{Change, Queue, Store, Topic, WriteError};
use parking_lot::{Mutex, RwLock};
use room::Census;
pub use routes::Routes;
use tokio::sync::watch;

use crate::{catalog::Catalog, config::BrokerConfig, groups::Offsets, role::Role};

#[derive(Debug, Clone, thiserror::Error)]
pub enum TopicError {
    #[error(transparent)]
    Name(#[from] NameError),
    #[error("topic {0} does not exist on this broker; create it with mqadmin updateTopic")]
    Missing(TopicName),
    #[error("topic {0} is reserved for the broker's own use")]
    Reserved(TopicName),
    #[error("topic {topic} has {queues} queues for this use, so there is no queue {queue}")]
    NoQueue { topic: TopicName, queue: QueueId, queues: u32 },
    #[error("the permission of topic {topic} forbids {action}")]
    Forbidden { topic: TopicName, action: &'static str },
    #[error("brokerPermission forbids {0}")]
    BrokerForbids(&'static str),
    #[error("the namespace {0} was deleted; create it again with mqadmin updateNamespace")]
    NoNamespace(String),
    #[error("the allowedClusters of tenant {0} lack {1}, so it can have no new topic there")]
    NotAllowed(TenantName, String),
    #[error("the namespace {0} has reached its maxTopics, {1}")]
    TooMany(String, u32),
    /// The caller should have a census taken, and try again.
    #[error("the topics of the namespace have yet to be counted for maxTopics")]
    Uncounted,
    #[error(transparent)]
    Write(#[from] WriteError),
}

#[derive(Clone, Copy)]
struct BrokerPermission {
    bits: Permission,
    write_revoked_at: Option<Timestamp>,
}

pub struct Topics {
    store: Arc<Store>,
    offsets: Arc<Offsets>,
    pub catalog: Arc<Catalog>,
    census: Mutex<Option<Census>>,
    /// Held from the check of a new topic until it exists.
    creating: Mutex<()>,
    config: Arc<Live<BrokerConfig>>,
    permission: RwLock<BrokerPermission>,
    /// Counts the changes that routes must follow.
    changes: watch::Sender<u64>,
}

impl Topics {
    pub fn new(
        store: Arc<Store>,
        offsets: Arc<Offsets>,
        catalog: Arc<Catalog>,
        config: Arc<Live<BrokerConfig>>,
    ) -> Self {
        // Clients may still hold routes from before the restart.
        let write_revoked_at = (!store.epochs().is_empty()).then(Timestamp::now);
        let bits = config.read().broker_permission;
        let permission = RwLock::new(BrokerPermission { bits, write_revoked_at });
        let (census, creating, changes) = Default::default();
        Self { store, offsets, catalog, census, creating, config, permission, changes }
    }

    /// A namespace's `autoCreateTopic` needs the template in the routes.
    pub async fn keep_up_with_the_catalog(self: Arc<Self>) {
        loop {
            self.catalog.changed.notified().await;
            self.changed();
        }
    }

    /// Counts the changes that come with the master's log.
    pub async fn keep_up_with_the_master(self: Arc<Self>, role: Arc<Role>) {
        loop {
            self.store.topics_changed().await;
            if !role.is_master() {
                self.changed();
            }
        }
    }

    /// The topics that RocketMQ's clients and tools expect: one each for replies, traces, the
    /// cluster and the broker.
    pub fn create_built_in(&self) -> Result<(), WriteError> {
        let config = &self.config.configured;
        let replies = format!("{}_REPLY_TOPIC", config.broker_cluster_name);
        let traces = config.trace_topic_enable.then_some(&config.msg_trace_topic_name);
        for name in [&replies].into_iter().chain(traces).flat_map(|name| ordinary(name)) {
            self.set(name, |old| {
                old.is_none().then(|| TopicSettings::new(1, Permission::READ_WRITE))
            })?;
        }
        let built_in = [
            (&config.broker_cluster_name, 16, config.cluster_topic_enable),
            (&config.broker_name, 1, config.broker_topic_enable),
        ];
        for (name, queues, enabled) in built_in {
            // A host name with dots makes a broker name but no topic name.
            let Ok(name) = ordinary(name) else { continue };
            let permission = if enabled { Permission::ALL } else { Permission::INHERIT };
            // Only these two have the inherit bit unasked, so a user's topic is left as it is.
            let old = self.store.topic(&name).map(|topic| topic.settings.clone());
            let settings = old.clone().unwrap_or(TopicSettings::new(queues, permission));
            if [Permission::ALL, Permission::INHERIT].contains(&settings.permission) {
                self.set(name, |_| Some(TopicSettings { permission, ..settings }))?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, name: &str) -> Result<Arc<Topic>, TopicError> {
        self.store
            .topic(name)
            .ok_or_else(|| ordinary(name).map_or_else(|error| error, TopicError::Missing))
    }

    /// Any queue that the topic has ever had, whatever its permission.
    pub fn queue(&self, name: &str, id: QueueId) -> Result<(Arc<Topic>, Arc<Queue>), TopicError> {
        let topic = self.get(name)?;
        let queue = queue_within(&topic, id, topic.queues().len() as u32)?.clone();
        Ok((topic, queue))
    }

    #[inline]
    pub fn readable(&self, name: &str) -> Result<Arc<Topic>, TopicError> {
        let topic = self.get(name)?;
        if !self.permission().allows(Permission::READ) {
            Err(TopicError::BrokerForbids("reading"))
        } else if !topic.settings.permission.allows(Permission::READ) {
            Err(TopicError::Forbidden { topic: topic.name.clone(), action: "reading" })
        } else {
            Ok(topic)
        }
    }

    /// The topic to send to. A missing one is made from `template`, with at most `queues` queues.
    #[inline]
    pub fn writable(
        &self,
        name: &str,
        template: &str,
        queues: u32,
    ) -> Result<Arc<Topic>, TopicError> {
        // Operators drain a broker by removing the permission while clients hold old routes.
        let grace = self.config.configured.write_permission_grace.as_millis() as u64;
        let allows = |bits: Permission, revoked_at: Option<Timestamp>| {
            bits.allows(Permission::WRITE)
                || revoked_at.is_some_and(|at| Timestamp::now() - at < grace)
        };
        let broker = *self.permission.read();
        if !allows(broker.bits, broker.write_revoked_at) {
            return Err(TopicError::BrokerForbids("sending"));
        }
        let topic = match self.store.topic(name) {
            Some(topic) => topic,
            None => self.create_for_send(ordinary(name)?, template, queues)?,
        };
        if allows(topic.settings.permission, topic.write_revoked_at) {
            Ok(topic)
        } else {
            Err(TopicError::Forbidden { topic: topic.name.clone(), action: "sending" })
        }
    }

    #[cold]
    fn create_for_send(
        &self,
        name: TopicName,
        template: &str,
        queues: u32,
    ) -> Result<Arc<Topic>, TopicError> {
        let policy = self.catalog.book().shared_policy(&name);
        let is_allowed =
            policy.auto_create_topic.unwrap_or_else(|| self.config.read().auto_create_topic_enable);
        let inherited = self
            .settings(template)
            .filter(|it| is_allowed && it.permission.allows(Permission::INHERIT));
        let settings =
            match (name.retry_group().and_then(|group| self.store.group(group)), inherited) {
                (Some(group), _) => TopicSettings::new(group.retry_queues, Permission::READ_WRITE),
                (None, Some(template)) => TopicSettings::new(
                    queues.min(template.write_queues).max(1),
                    template.permission.without(Permission::INHERIT),
                ),
                (None, None) => return Err(TopicError::Missing(name)),
            };
        if policy.max_topics.flatten().is_some()
            && !self.is_a_groups(&name)
            && !self.has_fresh_census()
        {
            return Err(TopicError::Uncounted);
        }
        self.create(name, settings)
    }

    /// Unless it exists.
    fn create(&self, name: TopicName, settings: TopicSettings) -> Result<Arc<Topic>, TopicError> {
        self.set_checked(name.clone(), |old| old.is_none().then_some(settings))?;
        self.get(&name)
    }

    fn set_checked(
        &self,
        name: TopicName,
        decide: impl FnOnce(Option<&TopicSettings>) -> Option<TopicSettings>,
    ) -> Result<LogOffset, TopicError> {
        let _creating = self.creating.lock();
        if self.store.topic(&name).is_none() {
            self.check_room(&name)?;
        }
        Ok(self.set(name, decide)?)
    }

    /// One that another cluster copies here, or that spreads here from another broker group.
    pub fn create_like(
        &self,
        name: &str,
        settings: TopicSettings,
    ) -> Result<Arc<Topic>, TopicError> {
        self.create(ordinary(name)?, settings)
    }

    /// A retry or dead-letter topic, which is created if need be.
    pub fn own(&self, name: TopicName, queues: u32) -> Result<Arc<Topic>, TopicError> {
        let create =
            || self.create(name.clone(), TopicSettings::new(queues, Permission::READ_WRITE));
        self.store.topic(&name).map_or_else(create, Ok)
    }

    /// A topic's settings. The template exists exactly while auto-creation is on for any namespace,
    /// and follows the config until an operator updates it.
    pub fn settings(&self, name: &str) -> Option<TopicSettings> {
        let stored = self.store.topic(name).map(|topic| topic.settings.clone());
        if name != TopicName::TEMPLATE {
            return stored;
        }
        let default =
            || TopicSettings::new(self.config.configured.default_topic_queue_nums, Permission::ALL);
        let is_used =
            self.config.read().auto_create_topic_enable || self.catalog.book().creates_topics;
        is_used.then(|| stored.unwrap_or_else(default))
    }

    pub fn all(&self) -> Vec<(TopicName, TopicSettings)> {
        let stored =
            self.store.topics().into_iter().filter(|topic| &*topic.name != TopicName::TEMPLATE);
        let template = TopicName::TEMPLATE.parse().ok().zip(self.settings(TopicName::TEMPLATE));
        stored.map(|topic| (topic.name.clone(), topic.settings.clone())).chain(template).collect()
    }

    pub fn update(&self, name: &str, settings: TopicSettings) -> Result<LogOffset, TopicError> {
        let name = usable(name)?;
        if let Some(old) =
            self.store.topic(&name).filter(|old| settings.queues() > old.settings.read_queues)
        {
            self.offsets.before_growth(&old, settings.read_queues)?;
        }
        self.set_checked(name, |_| Some(settings))
    }

    /// Appends what `decide` makes of the present settings, if that is a change.
    fn set(
        &self,
        name: TopicName,
        decide: impl FnOnce(Option<&TopicSettings>) -> Option<TopicSettings>,
    ) -> Result<LogOffset, WriteError> {
        let (changed, end) = self.store.append(|log| {
            let old = self.store.topic(&name);
            let old = old.as_ref().map(|topic| &topic.settings);
            let new = decide(old).filter(|new| Some(new) != old);
            new.map(|new| {
                log.changes(vec![Change::SetTopic(name.clone(), new.clone())]).map(|()| new)
            })
        })?;
        if let Some(TopicSettings { read_queues, write_queues, permission, .. }) =
            changed.transpose()?
        {
            tracing::info!(topic = %name, read_queues, write_queues, %permission, "set a topic");
            self.changed();
        }
        Ok(end)
    }

    /// Deleting what is not there succeeds, because tools ask every broker of a cluster.
    pub fn delete(&self, name: &str) -> Result<LogOffset, TopicError> {
        let name = ordinary(name)?;
        let exists = self.store.topic(&name).is_some();
        let end = self
            .store
            .change(exists.then(|| Change::DeleteTopic(name.clone())).into_iter().collect())?;
        if exists {
            tracing::info!(topic = %name, "deleted a topic");
            self.changed();
        }
        Ok(end)
    }

    #[inline]
    pub fn permission(&self) -> Permission {
        self.permission.read().bits
    }

    /// For how many milliseconds it still takes sends. `None` while it has the permission.
    pub fn write_grace_left(&self) -> Option<u64> {
        let BrokerPermission { bits, write_revoked_at } = *self.permission.read();
        let grace = self.config.configured.write_permission_grace.as_millis() as u64;
        let left = write_revoked_at.map_or(0, |at| grace.saturating_sub(Timestamp::now() - at));
        (!bits.allows(Permission::WRITE)).then_some(left)
    }

    /// The routes then show the permission, and whether there is a template.
    pub fn follow_config(&self, bits: Permission) {
        let mut permission = self.permission.write();
        if permission.bits.allows(Permission::WRITE) {
            permission.write_revoked_at = Some(Timestamp::now());
        }
        permission.bits = bits;
        drop(permission);
        self.changed();
    }

    /// Wakes after each change to a topic or to the catalog.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    pub fn changed(&self) {
        self.changes.send_modify(|count| *count += 1);
    }
}

/// A name that an operator may give settings to.
pub fn usable(name: &str) -> Result<TopicName, TopicError> {
    let name: TopicName = name.parse()?;
    if name.is_system() || TopicName::is_rocketmqs(&name) {
        Err(TopicError::Reserved(name))
    } else {
        Ok(name)
    }
}

/// Rules out the template too. Were a send to create it as it does any topic, or a tool to delete
/// its route, no topic would be created automatically again.
fn ordinary(name: &str) -> Result<TopicName, TopicError> {
    let name = usable(name)?;
    if &*name == TopicName::TEMPLATE { Err(TopicError::Reserved(name)) } else { Ok(name) }
}

/// One of the first `queues` queues of a topic.
#[inline]
pub fn queue_within(topic: &Topic, id: QueueId, queues: u32) -> Result<&Arc<Queue>, TopicError> {
    let queue = topic.queue(id).filter(|_| id.0 < queues);
    queue.ok_or_else(|| TopicError::NoQueue { topic: topic.name.clone(), queue: id, queues })
}

/// The queue for a message that was meant for `id` a while ago: that one, unless it is out of use.
#[inline]
pub fn queue_for_copy(topic: &Topic, id: QueueId) -> Result<&Arc<Queue>, WriteError> {
    let settings = &topic.settings;
    let id = if id.0 < settings.queues() { id.0 } else { id.0 % settings.write_queues.max(1) };
    topic.queue(QueueId(id)).ok_or(WriteError::NoQueue)
}
