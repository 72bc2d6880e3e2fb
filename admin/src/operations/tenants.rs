//! Creating tenants and namespaces, and deleting them with what is in them.

use std::collections::BTreeSet;

use apogee_catalog::{Catalog, CatalogError, Namespace};
use apogee_common::{GroupName, NamespaceName, TenantName, TopicName, namespace_of};
use apogee_remoting::protocol::{groups::DeleteGroup, status};
use serde::Serialize;

use super::{Admin, Error, Partial, gather};

/// Of each kind, in an error.
const MAX_NAMED: usize = 10;

/// What is not given stays as it is.
#[derive(Debug, Clone, Default)]
pub struct TenantChange {
    pub allowed_clusters: Option<BTreeSet<String>>,
    pub admin_keys: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Removed {
    pub namespaces: BTreeSet<NamespaceName>,
    pub topics: BTreeSet<TopicName>,
    pub groups: BTreeSet<GroupName>,
    /// How many connections were closed.
    pub disconnected: u64,
}

/// What one master has.
pub(super) struct Holding {
    cluster: String,
    master: String,
    pub topics: Vec<TopicName>,
    groups: Vec<GroupName>,
}

fn named<'a>(kind: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names = BTreeSet::from_iter(names);
    let first = Vec::from_iter(names.iter().copied().take(MAX_NAMED)).join(", ");
    match names.len().checked_sub(MAX_NAMED) {
        _ if names.is_empty() => None,
        Some(more @ 1..) => Some(format!("the {kind} {first} and {more} more")),
        _ => Some(format!("the {kind} {first}")),
    }
}

/// The topics and groups in a namespace, if there are any.
pub(super) fn users(namespace: &NamespaceName, held: &[Holding]) -> Option<String> {
    let is_in = |name: &&str| namespace_of(name) == &**namespace;
    let topics = held.iter().flat_map(|it| &it.topics).map(TopicName::as_str).filter(is_in);
    let groups = held.iter().flat_map(|it| &it.groups).map(GroupName::as_str).filter(is_in);
    [named("topics", topics), named("groups", groups)]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}, and {b}"))
}

fn check_owner(
    catalog: &Catalog,
    name: &NamespaceName,
    tenant: Option<&TenantName>,
) -> Result<(), Error> {
    match &catalog.namespace(name)?.tenant {
        owner if tenant.is_none_or(|tenant| tenant == owner) => Ok(()),
        owner => Err(Error::OtherTenant(name.clone(), owner.clone())),
    }
}

impl Admin {
    /// Returns the new catalog.
    pub async fn update_tenant(
        &self,
        name: &TenantName,
        change: &TenantChange,
    ) -> Result<Catalog, Error> {
        let updated = self.edit(|catalog| {
            let tenant = catalog.tenants.entry(name.clone()).or_default();
            change.allowed_clusters.iter().for_each(|it| tenant.allowed_clusters.clone_from(it));
            change.admin_keys.iter().for_each(|it| tenant.admin_keys.clone_from(it));
            Ok(())
        });
        Ok(updated.await?.0)
    }

    /// Returns the new catalog.
    pub async fn update_namespace(
        &self,
        tenant: &TenantName,
        name: &NamespaceName,
    ) -> Result<Catalog, Error> {
        let updated = self.edit(|catalog| {
            catalog.tenant(tenant)?;
            catalog.deleted.remove(name);
            let new = Namespace { tenant: tenant.clone(), ..Namespace::default() };
            catalog.namespaces.entry(name.clone()).or_insert(new);
            check_owner(catalog, name, Some(tenant))
        });
        Ok(updated.await?.0)
    }

    pub async fn delete_tenant(
        &self,
        name: &TenantName,
        is_forced: bool,
    ) -> Result<Removed, Error> {
        let (catalog, mut removed) = (self.catalog().await?.catalog, Removed::default());
        catalog.tenant(name)?;
        if *name == TenantName::default() {
            return Err(CatalogError::Default.into());
        }
        if is_forced {
            // Whoever may not delete the tenant hears so before anything has gone.
            self.check_edit(|catalog| {
                catalog.tenants.remove(name);
                Vec::from_iter(catalog.namespaces_of(name).cloned())
                    .iter()
                    .for_each(|it| catalog.delete_namespace(it));
                Ok(())
            })
            .await?;
            for namespace in catalog.namespaces_of(name) {
                self.remove_namespace(namespace, true, &mut removed).await?;
            }
        }
        self.edit(|catalog| {
            match named("namespaces", catalog.namespaces_of(name).map(|it| &**it)) {
                Some(users) => Err(Error::InUse(format!("the tenant {name}"), users)),
                None => Ok(catalog.tenants.remove(name)),
            }
        })
        .await?;
        Ok(removed)
    }

    pub async fn delete_namespace(
        &self,
        tenant: Option<&TenantName>,
        name: &NamespaceName,
        is_forced: bool,
    ) -> Result<Removed, Error> {
        check_owner(&self.catalog().await?.catalog, name, tenant)?;
        if *name == NamespaceName::default() {
            return Err(CatalogError::Default.into());
        }
        let mut removed = Removed::default();
        self.remove_namespace(name, is_forced, &mut removed).await.map(|()| removed)
    }

    /// If it is cut short, the namespace is still listed, and it can be run again.
    async fn remove_namespace(
        &self,
        name: &NamespaceName,
        is_forced: bool,
        removed: &mut Removed,
    ) -> Result<(), Error> {
        let held = self.holdings().await?;
        if is_forced {
            // First no broker must let clients create anything anew. Asking one has it catch up.
            self.edit(|catalog| Ok(catalog.deleted.insert(name.clone()))).await?;
            for Holding { master, .. } in &held {
                match self.client.broker(master).catalog().await {
                    Err(error) if error.code() != Some(status::UNSUPPORTED) => {
                        return Err(error.into());
                    }
                    _ => {}
                }
            }
            for holding in self.holdings().await? {
                self.empty(name, holding, removed).await?;
            }
        } else if let Some(users) = users(name, &held) {
            return Err(Error::InUse(format!("the namespace {name}"), users));
        }
        self.edit(|catalog| {
            catalog.delete_namespace(name);
            Ok(())
        })
        .await?;
        removed.namespaces.insert(name.clone());
        Ok(())
    }

    async fn empty(
        &self,
        namespace: &str,
        holding: Holding,
        removed: &mut Removed,
    ) -> Result<(), Error> {
        let Holding { cluster, master, mut topics, mut groups } = holding;
        let broker = self.client.broker(&master);
        groups.retain(|group| namespace_of(group) == namespace);
        topics.retain(|topic| namespace_of(topic) == namespace);
        let closed = self.each("groups", groups.clone(), async |group| {
            broker.delete_group(&DeleteGroup { group, clean_offsets: true, disconnect: true }).await
        });
        removed.disconnected += closed
            .await
            .into_iter()
            .map(|it| it.map(Option::unwrap_or_default))
            .sum::<Result<u64, _>>()?;
        let deleted = self.each("topics", topics.clone(), async |topic| {
            broker.delete_topic(&topic).await?;
            // RocketMQ's brokers leave their routes behind. Another broker may still have the topic.
            self.delete_route(&topic, &cluster).await.ok();
            Ok::<_, Error>(())
        });
        deleted.await.into_iter().collect::<Result<(), _>>()?;
        removed.groups.extend(groups);
        removed.topics.extend(topics);
        Ok(())
    }

    /// It fails unless every broker group answers, so that "none" can be believed.
    pub(super) async fn holdings(&self) -> Result<Vec<Holding>, Error> {
        let groups = self.brokers_in(None).await?;
        let calls = groups.iter().map(async |group| {
            let broker = self.master(group)?;
            Ok(Holding {
                cluster: group.cluster.clone(),
                master: broker.address().into(),
                topics: broker.topics().await?.topics.keys().flat_map(|it| it.parse()).collect(),
                groups: broker.groups().await?.groups.into_keys().collect(),
            })
        });
        let Partial { value, failures } = gather(calls).await;
        failures.check().map(|()| value)
    }
}
