//! Reading and changing the catalog, through any broker that has it.

use std::time::Duration;

use apogee_catalog::{Catalog, CatalogError, Policy, Secret};
use apogee_common::{TenantName, TopicName};
use apogee_remoting::protocol::{
    catalog::{ChangeCatalog, EntryChange, changes},
    route::MASTER_ID,
    status,
};
use serde::Serialize;

use super::{Admin, Error, Failures, tenants::users};

/// Another operator may change the same entry between our reading and our writing.
const MAX_TRIES: u64 = 20;
/// After so many brokers that do not reach the controller, it is taken to be down.
const MAX_STALE: usize = 3;

/// As much of the catalog as this account may see.
pub struct Snapshot {
    pub catalog: Catalog,
    /// The policy of the broker that was asked.
    pub defaults: Policy,
    /// Why it may be out of date.
    pub stale: Option<String>,
    broker: String,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub changes: Vec<EntryChange>,
    pub dry_run: bool,
    /// The entries that only pruning would remove.
    pub not_in_file: Vec<String>,
}

impl Admin {
    pub async fn catalog(&self) -> Result<Snapshot, Error> {
        let groups = self.brokers_in(None).await?;
        let mut brokers = Vec::from_iter(groups.iter().flat_map(|group| &group.addresses));
        brokers.sort_by_key(|(id, _)| **id != MASTER_ID);
        let (mut stale, mut failures) = (Vec::new(), Failures::default());
        for (_, address) in &brokers {
            let view = match self.client.broker(address).catalog().await {
                Err(error) if error.code() == Some(status::UNSUPPORTED) => continue,
                view => failures.note(view),
            };
            let Some(view) = view else { continue };
            let mut defaults = Policy::default();
            view.defaults.iter().for_each(|(key, value)| _ = defaults.set(key, Some(value)));
            let (catalog, broker) = (Catalog::from_entries(&view.entries)?, (*address).clone());
            let snapshot = Snapshot { catalog, defaults, stale: view.stale, broker };
            if snapshot.stale.is_none() || stale.len() + 1 == MAX_STALE {
                return Ok(snapshot);
            }
            stale.push(snapshot);
        }
        stale.pop().ok_or_else(|| {
            failures.or(if brokers.is_empty() { Error::NoBrokers } else { Error::NoCatalog })
        })
    }

    /// Stores what `edit` makes of the catalog, and returns that too.
    pub(super) async fn edit<T>(
        &self,
        edit: impl Fn(&mut Catalog) -> Result<T, Error>,
    ) -> Result<(Catalog, T), Error> {
        self.try_edit(false, edit).await.map(|(catalog, _, result)| (catalog, result))
    }

    /// Fails as storing it would.
    pub(super) async fn check_edit(
        &self,
        edit: impl Fn(&mut Catalog) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.try_edit(true, edit).await.map(drop)
    }

    async fn try_edit<T>(
        &self,
        dry_run: bool,
        edit: impl Fn(&mut Catalog) -> Result<T, Error>,
    ) -> Result<(Catalog, Vec<EntryChange>, T), Error> {
        let mut tries = 0;
        loop {
            let Snapshot { mut catalog, broker, .. } = self.catalog().await?;
            let (before, result) = (catalog.entries(), edit(&mut catalog)?);
            let request = ChangeCatalog { changes: changes(&before, &catalog.entries()), dry_run };
            // Even no change is sent, since only the controller knows that it is none.
            match self.client.broker(&broker).change_catalog(&request).await {
                Err(error) if error.code() == Some(status::OUTDATED) && tries < MAX_TRIES => {
                    tries += 1
                }
                stored => return Ok(stored.map(|()| (catalog, request.changes, result))?),
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..10 * tries))).await;
        }
    }

    /// Makes each tenant, namespace, topic and remote in the file as it is there. Pruning removes the others.
    pub async fn apply_catalog(
        &self,
        file: &Catalog,
        prunes: bool,
        dry_run: bool,
    ) -> Result<Applied, Error> {
        let held = if prunes { self.holdings().await? } else { Vec::new() };
        let applied = self.try_edit(dry_run, |catalog| {
            merge(catalog, file)?;
            let mut pruned = Catalog { deleted: catalog.deleted.clone(), ..file.clone() };
            // As merged, with all versions of their schemas and with their secrets.
            pruned.topics.iter_mut().for_each(|(name, it)| it.clone_from(&catalog.topics[name]));
            pruned.remotes.iter_mut().for_each(|(name, it)| it.clone_from(&catalog.remotes[name]));
            // A tenant's admin is not shown them.
            if catalog.tenants.contains_key(&TenantName::default()) {
                pruned = pruned.with_defaults();
            }
            if !prunes {
                let left = changes(&catalog.entries(), &pruned.entries()).into_iter();
                return Ok(left.map(|change| change.key).collect());
            }
            for name in catalog.namespaces.keys().filter(|it| !pruned.namespaces.contains_key(*it))
            {
                users(name, &held).map_or(Ok(()), |it| Err(Error::Unpruned(name.clone(), it)))?;
                pruned.deleted.insert(name.clone());
            }
            *catalog = pruned;
            Ok(Vec::new())
        });
        let (_, mut changes, not_in_file) = applied.await?;
        let secrets =
            changes.iter_mut().filter(|it| Secret::is_in(&it.key)).flat_map(|it| &mut it.after);
        secrets.for_each(|secret| *secret = Secret::HIDDEN.into());
        Ok(Applied { changes, dry_run, not_in_file })
    }

    /// Removes the policy and the schemas of a topic that no cluster has any more.
    pub(super) async fn forget_topic(&self, topic: &TopicName) -> Result<(), Error> {
        let is_listed = self.catalog().await.is_ok_and(|it| it.catalog.topics.contains_key(topic));
        if is_listed && self.is_unrouted(topic).await {
            let forgotten = self.edit(|catalog| Ok(catalog.topics.remove(topic))).await;
            forgotten.map_err(|error| Error::Unforgotten(error.into()))?;
        }
        Ok(())
    }
}

/// An older file takes no version of a schema away.
fn merge(catalog: &mut Catalog, file: &Catalog) -> Result<(), Error> {
    catalog.tenants.extend(file.tenants.clone());
    catalog.namespaces.extend(file.namespaces.clone());
    catalog.deleted.retain(|name| !file.namespaces.contains_key(name));
    for (name, mut remote) in file.remotes.clone() {
        // An export leaves it out.
        let old = catalog.remotes.remove(&name).filter(|old| old.access_key == remote.access_key);
        remote.secret_key = remote.secret_key.or(old.and_then(|old| old.secret_key));
        catalog.remotes.insert(name, remote);
    }
    for (name, topic) in &file.topics {
        let own = catalog.topics.entry(name.clone()).or_default();
        if own.schemas.iter().zip(&topic.schemas).any(|(old, new)| !old.says_the_same(new)) {
            return Err(Error::SchemaHistory(name.clone()));
        }
        own.policy = topic.policy.clone();
        own.schemas.extend(topic.schemas.iter().skip(own.schemas.len()).cloned());
    }
    Ok(())
}

impl From<apogee_catalog::PolicyError> for Error {
    fn from(error: apogee_catalog::PolicyError) -> Self {
        CatalogError::from(error).into()
    }
}
