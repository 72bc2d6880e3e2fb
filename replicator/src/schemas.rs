//! Giving the remote catalog the versions of a topic's schema that it lacks.

use apogee_catalog::{Catalog, CatalogError, Namespace};
use apogee_common::{NamespaceName, namespace_of};
use apogee_remoting::protocol::catalog::{ChangeCatalog, changes};

use crate::{Fault, Link};

impl Link {
    pub(crate) async fn copy_schemas(&self) -> Result<(), Fault> {
        if self.plan.schemas.is_empty() {
            return Ok(());
        }
        let mut outcome = Err(Fault::NoTarget);
        for address in self.remote.masters().await?.values().flatten() {
            outcome = self.copy_schemas_through(address).await;
            if !matches!(&outcome, Err(Fault::Call(error)) if error.is_unanswered()) {
                break;
            }
        }
        outcome
    }

    async fn copy_schemas_through(&self, address: &str) -> Result<(), Fault> {
        let broker = self.remote.client.broker(address);
        let mut catalog = Catalog::from_entries(&broker.catalog().await?.entries)?;
        let before = catalog.entries();
        let namespace: NamespaceName =
            namespace_of(&self.topic.name).parse().map_err(CatalogError::from)?;
        if catalog.deleted.contains(&namespace) {
            return Err(Fault::NoNamespace);
        }
        // A schema needs a namespace, and that a tenant.
        let Namespace { tenant, .. } = catalog.namespaces.entry(namespace).or_insert_with(|| {
            catalog.tenants.entry(self.plan.tenant.clone()).or_default();
            Namespace { tenant: self.plan.tenant.clone(), ..Namespace::default() }
        });
        if *tenant != self.plan.tenant {
            return Err(Fault::OtherTenant(tenant.clone()));
        }
        let theirs = &mut catalog.topics.entry(self.topic.name.clone()).or_default().schemas;
        // Each of theirs stands for one of ours, since a later version may repeat an earlier.
        let mut unmatched = theirs.clone();
        for schema in &self.plan.schemas {
            match unmatched.iter().position(|it| it.says_the_same(schema)) {
                Some(n) => drop(unmatched.remove(n)),
                None => theirs.push(schema.clone()),
            }
        }
        let request =
            ChangeCatalog { changes: changes(&before, &catalog.entries()), dry_run: false };
        if !request.changes.is_empty() {
            broker.change_catalog(&request).await?;
        }
        Ok(())
    }
}
