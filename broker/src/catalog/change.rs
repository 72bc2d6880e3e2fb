//! What operators read and write through this broker, which knows their accounts.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use apogee_acl::{Caller, Denial, Need};
use apogee_catalog::{CatalogError, Policy, Schema, SchemaError, Subject};
use apogee_common::{ClusterName, NamespaceName, Timestamp, TopicName};
use apogee_remoting::protocol::{
    catalog::{CatalogView, ChangeCatalog, Edition, EntryChange, MAX_CATALOG_LEN, PutCatalog},
    roster::Stamp,
};
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout},
};

use super::{Book, Catalog, follow::FollowError};

/// Tools wait for 5 s.
const READ_PATIENCE: Duration = Duration::from_millis(2500);
/// What a tenant's admins may fill, and what they must leave for the cluster's.
const TENANT_SHARE: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("the catalog has changed since it was read")]
    Outdated,
    #[error(transparent)]
    Invalid(#[from] CatalogError),
    #[error("{0}: {1}")]
    Schema(TopicName, SchemaError),
    #[error(
        "topics or groups may already have the prefix {0}%, so only an admin of the cluster can give it to a tenant"
    )]
    Taken(NamespaceName),
    #[error("the catalog would have over {MAX_CATALOG_LEN} bytes")]
    TooLarge,
    #[error(
        "the tenant would have over {TENANT_SHARE} bytes of the catalog, or the catalog is nearly full"
    )]
    OverShare,
    #[error("{0} is the name of this cluster; give each cluster its own brokerClusterName")]
    NotRemote(ClusterName),
    #[error(
        "the replicationClusters of {level} would name {cluster}, which is neither this cluster nor a remote one; see mqadmin updateRemoteCluster"
    )]
    NoCluster { level: String, cluster: ClusterName },
    #[error(transparent)]
    Follow(#[from] FollowError),
}

impl Catalog {
    /// The controller's, or while that is away this broker's last copy.
    pub async fn view(
        self: &Arc<Self>,
        caller: Option<Caller>,
    ) -> Result<CatalogView, ChangeError> {
        // A controller that has been away for a while is not waited for.
        let patience = if self.trouble().is_some() { READ_PATIENCE / 10 } else { READ_PATIENCE };
        let refreshed = timeout(patience, self.refresh()).await;
        let stale = match refreshed.unwrap_or(Err(FollowError::NoLeader)) {
            Err(error) if self.controller.is_none() || !self.standing.lock().is_known => {
                Err(error)?
            }
            refreshed => refreshed.err().map(|error| error.to_string()),
        };
        let (book, config) = (self.book(), self.config.read().clone());
        let defaults = Policy::defaults(
            config.file_reserved_time,
            config.auto_create_topic_enable,
            config.auto_create_subscription_group,
        );
        let defaults = defaults.values().map(|(key, value)| (key.into(), value)).collect();
        let view = spawn_blocking(move || {
            let mut entries = book.catalog.shown_entries();
            entries.retain(|key, _| match (&caller, Subject::of(key)) {
                (None, _) => true,
                (Some(caller), Some(Subject::Tenant(name))) => caller.manages_tenant(name),
                (Some(caller), Some(Subject::Namespace(name))) => caller.manages(name),
                (Some(caller), None) => caller.is_cluster_admin(),
            });
            CatalogView { entries, defaults, stale }
        });
        Ok(view.await.map_err(FollowError::from)?)
    }

    /// `prefixes` are the namespaces that have topics, if that is known. `clusters` are those that
    /// share this catalog.
    pub async fn change(
        self: &Arc<Self>,
        request: ChangeCatalog,
        caller: Option<Caller>,
        prefixes: Option<BTreeSet<String>>,
        clusters: BTreeSet<String>,
    ) -> Result<(), ChangeError> {
        let (proposal, started) =
            (Arc::new(Proposal { request, caller, prefixes, clusters }), Instant::now());
        let controller = self.controller.as_ref().ok_or(FollowError::NoController)?;
        while started.elapsed() < READ_PATIENCE {
            self.refresh().await?;
            let (book, own) = (self.book(), proposal.clone());
            let judged = spawn_blocking(move || own.judge(&book)).await;
            let (put, edition) = judged.map_err(FollowError::from)??;
            if proposal.request.dry_run || put.entries.is_empty() {
                return Ok(());
            }
            match controller.put(&put).await {
                // Another entry was changed meanwhile.
                Err(error) if error.is_outdated() => {}
                Err(error) => return Err(error.into()),
                Ok(()) => return Ok(self.take_up(edition.into()).await?),
            }
        }
        Err(ChangeError::Outdated)
    }
}

struct Proposal {
    request: ChangeCatalog,
    caller: Option<Caller>,
    prefixes: Option<BTreeSet<String>>,
    clusters: BTreeSet<String>,
}

impl Proposal {
    fn judge(&self, book: &Book) -> Result<(PutCatalog, Edition), ChangeError> {
        let (old, mut changes) = (&book.edition, self.request.changes.clone());
        self.caller.iter().try_for_each(|caller| self.authorise(caller, book))?;
        // A tenant's admin is not shown that a namespace of this name was deleted once.
        let created = changes.iter().filter(|it| it.before.is_none());
        let revived =
            created.filter_map(|it| book.catalog.deleted.get(it.key.strip_prefix("namespace ")?));
        let revived: Vec<_> = revived.map(|name| format!("deleted {name}")).collect();
        changes.extend(revived.into_iter().map(|key| EntryChange {
            key,
            before: Some("".into()),
            after: None,
        }));
        let (present, seen) = (book.catalog.entries(), book.catalog.shown_entries());
        if changes.iter().any(|it| seen.get(&it.key) != it.before.as_ref()) {
            return Err(ChangeError::Outdated);
        }
        // By the clock, so that of two catalogs with one history the later has the higher version.
        let version =
            Timestamp::now().0.max(old.stamp.map_or(0, |it| it.version.saturating_add(1)));
        let stamp =
            Stamp { origin: old.stamp.map_or_else(|| fastrand::u64(..), |it| it.origin), version };
        let put = PutCatalog::new(old, stamp, changes);
        let (mut shown, mut stored) =
            (Edition { stamp: None, entries: present }, Edition::clone(old));
        put.apply(&mut shown);
        put.apply(&mut stored);
        if stored.size() > MAX_CATALOG_LEN.max(old.size()) {
            return Err(ChangeError::TooLarge);
        }
        let new = apogee_catalog::Catalog::from_entries(&shown.entries)?;
        new.check()?;
        self.check_clusters(&book.catalog, &new)?;
        self.check_share(old, &stored)?;
        // What does not read back as it was written would mean something else to another release.
        let written = new.entries();
        if let Some((key, _)) =
            put.entries.iter().find(|(key, it)| written.get(*key) != it.as_ref())
        {
            return Err(CatalogError::Malformed(format!("{key:.300}")).into());
        }
        for (name, topic) in &new.topics {
            let earlier =
                book.catalog.topics.get(name).map(|it| &it.schemas[..]).unwrap_or_default();
            let settled = earlier.iter().zip(&topic.schemas).take_while(|(a, b)| a == b).count();
            if settled < topic.schemas.len() {
                Schema::check(&topic.schemas, settled)
                    .map_err(|it| ChangeError::Schema(name.clone(), it))?;
            }
        }
        Ok((put, stored))
    }

    fn check_share(&self, old: &Edition, stored: &Edition) -> Result<(), ChangeError> {
        if let Some(caller) =
            self.caller.as_ref().filter(|it| !it.is_cluster_admin() && stored.size() > old.size())
        {
            let is_own = |key: &str| match Subject::of(key) {
                Some(Subject::Namespace(name)) => caller.manages(name),
                _ => false,
            };
            let own = stored
                .entries
                .iter()
                .filter(|(key, _)| is_own(key))
                .map(|(key, it)| key.len() + it.len());
            if own.sum::<usize>() > TENANT_SHARE || stored.size() > MAX_CATALOG_LEN - TENANT_SHARE {
                return Err(ChangeError::OverShare);
            }
        }
        Ok(())
    }

    /// Only of what changes, since a cluster that shares the catalog may be down.
    fn check_clusters(
        &self,
        old: &apogee_catalog::Catalog,
        new: &apogee_catalog::Catalog,
    ) -> Result<(), ChangeError> {
        if let Some(name) = new
            .remotes
            .keys()
            .find(|it| !old.remotes.contains_key(*it) && self.clusters.contains(it.as_str()))
        {
            return Err(ChangeError::NotRemote(name.clone()));
        }
        let unknown = |catalog: &apogee_catalog::Catalog| {
            let listed = catalog.listings().filter(|it| {
                !catalog.remotes.contains_key(it.cluster)
                    && !self.clusters.contains(it.cluster.as_str())
            });
            BTreeSet::from_iter(listed.map(|it| (it.level, it.cluster.clone())))
        };
        let first = unknown(new).difference(&unknown(old)).next().cloned();
        first.map_or(Ok(()), |(level, cluster)| Err(ChangeError::NoCluster { level, cluster }))
    }

    fn authorise(&self, caller: &Caller, book: &Book) -> Result<(), ChangeError> {
        let (mut created, changes) = (BTreeSet::new(), &self.request.changes);
        for EntryChange { key, after, .. } in changes.iter().filter(|_| !caller.is_cluster_admin())
        {
            let name =
                key.strip_prefix("namespace ").and_then(|name| name.parse::<NamespaceName>().ok());
            let Some((name, tenant)) = name.zip(after.as_ref()) else { continue };
            if !caller.manages_tenant(tenant) || !caller.may_enter(&name) {
                caller.require(Need::Admin)?;
            }
            if !book.catalog.namespaces.contains_key(&name) {
                if self.prefixes.as_ref().is_none_or(|used| used.contains(&*name)) {
                    return Err(ChangeError::Taken(name));
                }
                created.insert(name);
            }
        }
        Ok(changes.iter().try_for_each(|change| match Subject::of(&change.key) {
            Some(Subject::Namespace(name)) if created.contains(name) => Ok(()),
            Some(Subject::Namespace(name)) => caller.require_manager_of(name),
            _ => caller.require(Need::Admin),
        })?)
    }
}
