//! `updateTenant`, `tenantList`, `deleteTenant`, and the same for namespaces.

use std::{collections::BTreeSet, fmt::Display};

use apogee_catalog::Catalog;
use apogee_common::{NamespaceName, TenantName};
use serde_json::{Value, json};

use super::{
    Error,
    catalog::read,
    output::Output,
    text::{or_none, row},
};
use crate::operations::{self, Admin, Removed, TenantChange};

#[derive(Debug, Clone)]
pub(super) struct Names(pub BTreeSet<String>);

impl From<String> for Names {
    fn from(list: String) -> Self {
        Self(list.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect())
    }
}

pub(super) fn joined(names: impl IntoIterator<Item: Display>) -> String {
    or_none(&Vec::from_iter(names.into_iter().map(|name| name.to_string())).join(",")).into()
}

#[derive(Debug, clap::Args)]
pub struct UpdateTenant {
    #[arg(long)]
    tenant: TenantName,
    /// Where it may create topics, joined by commas. With '' or at first, everywhere
    #[arg(long = "allowedClusters", value_name = "CLUSTERS")]
    allowed_clusters: Option<Names>,
    /// The access keys that manage its namespaces, joined by commas
    #[arg(long = "adminKeys", value_name = "KEYS")]
    admin_keys: Option<Names>,
}

impl UpdateTenant {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let change = TenantChange {
            allowed_clusters: self.allowed_clusters.map(|it| it.0),
            admin_keys: self.admin_keys.map(|it| it.0),
        };
        let catalog = admin.update_tenant(&self.tenant, &change).await?;
        let tenant = catalog.tenant(&self.tenant).map_err(operations::Error::from)?;
        if !admin.client().clusters().await?.clusters.keys().any(|cluster| tenant.allows(cluster)) {
            out.warn("no cluster here is among its allowedClusters, so it can have no new topic");
        }
        let line = format!("update tenant [{}] success.", self.tenant);
        out.show(&tenant_json(&catalog, &self.tenant), |out| out.line(line))
    }
}

fn tenant_json(catalog: &Catalog, name: &TenantName) -> Value {
    let tenant = &catalog.tenants[name];
    json!({
        "tenant": name,
        "allowedClusters": tenant.allowed_clusters,
        "adminKeys": tenant.admin_keys,
        "namespaces": Vec::from_iter(catalog.namespaces_of(name)),
    })
}

fn namespace_json(catalog: &Catalog, name: &NamespaceName) -> Value {
    let namespace = &catalog.namespaces[name];
    json!({ "namespace": name, "tenant": namespace.tenant, "policy": Value::from_iter(namespace.policy.values()) })
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// Only this tenant
    #[arg(long)]
    tenant: Option<TenantName>,
    /// Only this namespace, or its tenant
    #[arg(long)]
    namespace: Option<NamespaceName>,
}

impl List {
    async fn chosen(&self, admin: &Admin, out: &Output<'_>) -> Result<Catalog, operations::Error> {
        let mut catalog = read(admin, out).await?.catalog;
        if let Some(name) = &self.tenant {
            catalog.tenant(name)?;
            catalog.tenants.retain(|own, _| own == name);
            catalog.namespaces.retain(|_, it| it.tenant == *name);
        }
        if let Some(name) = &self.namespace {
            let owner = catalog.namespace(name)?.tenant.clone();
            catalog.tenants.retain(|own, _| *own == owner);
            catalog.namespaces.retain(|own, _| own == name);
        }
        Ok(catalog)
    }

    pub(super) async fn tenants(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let catalog = self.chosen(admin, out).await?;
        let rows = catalog.tenants.iter().map(|(name, it)| {
            let clusters = if it.allowed_clusters.is_empty() {
                "*".into()
            } else {
                joined(&it.allowed_clusters)
            };
            row![name, clusters, joined(&it.admin_keys), joined(catalog.namespaces_of(name))]
        });
        let all = Vec::from_iter(catalog.tenants.keys().map(|name| tenant_json(&catalog, name)));
        out.show(&all, |out| {
            out.table(&["Tenant", "Allowed Clusters", "Admin Keys", "Namespaces"], rows)
        })
    }

    pub(super) async fn namespaces(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let catalog = self.chosen(admin, out).await?;
        let rows = catalog.namespaces.iter().map(|(name, it)| {
            let policy =
                Vec::from_iter(it.policy.values().map(|(key, value)| format!("{key}={value}")));
            let state = if catalog.deleted.contains(name) { "DELETING" } else { "OPEN" };
            row![name, it.tenant, state, or_none(&policy.join(" "))]
        });
        let all =
            Vec::from_iter(catalog.namespaces.keys().map(|name| namespace_json(&catalog, name)));
        out.show(&all, |out| out.table(&["Namespace", "Tenant", "State", "Policy"], rows))
    }
}

#[derive(Debug, clap::Args)]
pub struct UpdateNamespace {
    /// The tenant that it belongs to
    #[arg(long)]
    tenant: TenantName,
    /// What its clients set as their namespace
    #[arg(long)]
    namespace: NamespaceName,
}

impl UpdateNamespace {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { tenant, namespace } = self;
        let catalog = admin.update_namespace(&tenant, &namespace).await?;
        out.show(&namespace_json(&catalog, &namespace), |out| {
            out.line(format_args!("update namespace [{namespace}] of tenant [{tenant}] success."))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct DeleteTenant {
    #[arg(long)]
    tenant: TenantName,
    /// Also delete its namespaces, with their topics, messages and groups
    #[arg(long)]
    force: bool,
}

impl DeleteTenant {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        show(&admin.delete_tenant(&self.tenant, self.force).await?, Some(&self.tenant), out)
    }
}

#[derive(Debug, clap::Args)]
pub struct DeleteNamespace {
    /// Refuse unless it belongs to this tenant
    #[arg(long)]
    tenant: Option<TenantName>,
    #[arg(long)]
    namespace: NamespaceName,
    /// Also delete its topics, messages and groups, and disconnect their consumers
    #[arg(long)]
    force: bool,
}

impl DeleteNamespace {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        show(
            &admin.delete_namespace(self.tenant.as_ref(), &self.namespace, self.force).await?,
            None,
            out,
        )
    }
}

fn show(removed: &Removed, tenant: Option<&TenantName>, out: &mut Output<'_>) -> Result<(), Error> {
    let line = |kind: &str, name: &str| format!("delete {kind} [{name}] success.");
    out.show(removed, |out| {
        out.lines(removed.groups.iter().map(|name| line("group", name)))?;
        out.lines(removed.topics.iter().map(|name| line("topic", name)))?;
        out.lines(removed.namespaces.iter().map(|name| line("namespace", name)))?;
        out.lines(tenant.map(|name| line("tenant", name)))
    })
}
