//! What there is, and the rules that hold between its parts.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{
    ClusterName, NameError, NamespaceName, TenantName, TopicName,
    config::syntax::{NAME, Syntax},
    namespace_of,
};
use serde::Serialize;

use crate::{Policy, PolicyError, Remote, RemoteError, Schema};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CatalogError {
    #[error("there is no tenant {0}; create it with mqadmin updateTenant")]
    NoTenant(TenantName),
    #[error("there is no namespace {0}; create it with mqadmin updateNamespace")]
    NoNamespace(String),
    #[error("the tenant and the namespace default always exist, and allow every cluster")]
    Default,
    #[error("{0} can be set for a namespace only")]
    NotForTopics(&'static str),
    #[error("{0:?} is no cluster's name or access key: expected up to 127 bytes without spaces")]
    Listed(String),
    #[error(
        "the replicationClusters of {level} name {cluster}, which the allowedClusters of tenant {tenant} lack"
    )]
    NotAllowed { level: String, cluster: ClusterName, tenant: TenantName },
    #[error("{0} holds a group's retries or dead letters, which stay in their cluster")]
    NotReplicable(TopicName),
    #[error(transparent)]
    Remote(#[from] RemoteError),
    #[error("the entry {0:?} is malformed")]
    Malformed(String),
    #[error(transparent)]
    Name(#[from] NameError),
    #[error(transparent)]
    Policy(#[from] PolicyError),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Catalog {
    pub tenants: BTreeMap<TenantName, Tenant>,
    pub namespaces: BTreeMap<NamespaceName, Namespace>,
    pub topics: BTreeMap<TopicName, Topic>,
    pub remotes: BTreeMap<ClusterName, Remote>,
    /// Clients that are still connected must not create their topics and groups again.
    pub deleted: BTreeSet<NamespaceName>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tenant {
    /// None means all.
    pub allowed_clusters: BTreeSet<String>,
    pub admin_keys: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Namespace {
    pub tenant: TenantName,
    pub policy: Policy,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topic {
    pub policy: Policy,
    /// Oldest first. Versions count from 1.
    pub schemas: Vec<Schema>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Topic,
    Namespace,
    Broker,
}

/// A value in force.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Setting {
    pub key: &'static str,
    pub value: String,
    #[serde(rename = "source")]
    pub origin: Origin,
}

/// A cluster's place in the `replicationClusters` of a namespace or topic.
pub struct Listing<'a> {
    /// Such as `topic orders`.
    pub level: String,
    pub namespace: &'a str,
    pub cluster: &'a ClusterName,
}

impl Tenant {
    pub fn allows(&self, cluster: &str) -> bool {
        self.allowed_clusters.is_empty() || self.allowed_clusters.contains(cluster)
    }
}

impl Catalog {
    /// With the tenant and the namespace that always exist.
    pub fn with_defaults(mut self) -> Self {
        self.tenants.entry(TenantName::default()).or_default();
        self.namespaces.entry(NamespaceName::default()).or_default();
        self
    }

    pub fn check(&self) -> Result<(), CatalogError> {
        let is_open = |tenant: &Tenant| tenant.allowed_clusters.is_empty();
        let owner = self.namespaces.get(&NamespaceName::default()).map(|it| &it.tenant);
        if owner != Some(&TenantName::default())
            || !self.tenants.get(&TenantName::default()).is_some_and(is_open)
        {
            return Err(CatalogError::Default);
        }
        let listed = self.tenants.values().flat_map(|it| &it.allowed_clusters | &it.admin_keys);
        let is_odd = |it: &String| NAME.parse(it).is_err() || it.contains(',');
        if let Some(odd) = listed.into_iter().find(is_odd) {
            return Err(CatalogError::Listed(odd.chars().take(128).collect()));
        }
        self.namespaces.values().try_for_each(|it| self.tenant(&it.tenant).map(drop))?;
        self.topics.iter().try_for_each(|(name, topic)| {
            self.namespace(namespace_of(name))?;
            let misplaced = topic.policy.values().find(|it| Policy::NAMESPACE_KEYS.contains(&it.0));
            if name.belongs_to_a_group() && topic.policy.clusters().next().is_some() {
                return Err(CatalogError::NotReplicable(name.clone()));
            }
            misplaced.map_or(Ok(()), |(key, _)| Err(CatalogError::NotForTopics(key)))
        })?;
        self.remotes.iter().try_for_each(|(name, remote)| remote.check(name))?;
        self.listings().try_for_each(|Listing { level, namespace, cluster }| {
            let (tenant, cluster) = (self.namespace(namespace)?.tenant.clone(), cluster.clone());
            let is_allowed = self.tenant(&tenant)?.allows(&cluster);
            if is_allowed {
                Ok(())
            } else {
                Err(CatalogError::NotAllowed { level, cluster, tenant })
            }
        })
    }

    pub fn listings(&self) -> impl Iterator<Item = Listing<'_>> {
        let namespaces =
            self.namespaces.iter().map(|(name, it)| ("namespace", &**name, &**name, &it.policy));
        let topics =
            self.topics.iter().map(|(name, it)| ("topic", &**name, namespace_of(name), &it.policy));
        namespaces.chain(topics).flat_map(|(kind, name, namespace, policy)| {
            let level = move || format!("{kind} {name}");
            policy.clusters().map(move |cluster| Listing { level: level(), namespace, cluster })
        })
    }

    pub fn tenant(&self, name: &TenantName) -> Result<&Tenant, CatalogError> {
        self.tenants.get(name).ok_or_else(|| CatalogError::NoTenant(name.clone()))
    }

    pub fn namespace(&self, name: &str) -> Result<&Namespace, CatalogError> {
        self.namespaces.get(name).ok_or_else(|| CatalogError::NoNamespace(name.into()))
    }

    pub fn namespaces_of(&self, tenant: &TenantName) -> impl Iterator<Item = &NamespaceName> {
        self.namespaces.iter().filter(move |(_, it)| it.tenant == *tenant).map(|(name, _)| name)
    }

    /// With the policies and schemas of its topics.
    pub fn delete_namespace(&mut self, name: &NamespaceName) {
        self.namespaces.remove(name);
        self.topics.retain(|topic, _| namespace_of(topic) != &**name);
        self.deleted.insert(name.clone());
    }

    /// What a topic takes from its namespace. A group's own topics must take every failed message,
    /// and hold messages of topics with any `ttl`.
    pub fn inherited(topic: &TopicName, namespace: &Policy) -> Policy {
        let mut policy = namespace.clone();
        if topic.belongs_to_a_group() {
            (policy.backlog_quota, policy.ttl, policy.replication_clusters) = (None, None, None);
            policy.placement = None;
        }
        policy
    }

    /// Every key's value for a namespace, or for a topic in it.
    pub fn in_force(
        &self,
        namespace: &str,
        topic: Option<&TopicName>,
        broker: &Policy,
    ) -> Vec<Setting> {
        let shared = self.namespaces.get(namespace).map(|it| it.policy.clone()).unwrap_or_default();
        let shared = topic.map_or(shared.clone(), |topic| Self::inherited(topic, &shared));
        let own = topic.and_then(|topic| self.topics.get(topic));
        let (own, mut broker) =
            (own.map(|it| it.policy.clone()).unwrap_or_default(), broker.clone());
        if own.or(&shared).has_retention() {
            broker.retention_time = Some(None);
        }
        let levels = [(own, Origin::Topic), (shared, Origin::Namespace), (broker, Origin::Broker)];
        let setting = |&key: &&'static str| {
            levels.iter().find_map(|(policy, origin)| {
                let (key, value) = policy.values().find(|(own, _)| *own == key)?;
                Some(Setting { key, value, origin: *origin })
            })
        };
        Policy::KEYS.iter().filter_map(setting).collect()
    }
}
