//! The catalog as flat text, which the controller keeps without understanding it.
//!
//! | Key | Value |
//! |---|---|
//! | `tenant NAME` | Empty |
//! | `tenant NAME allowedClusters`, `tenant NAME adminKeys` | Names joined by commas |
//! | `namespace NAME` | Its tenant |
//! | `namespace NAME KEY`, `topic NAME KEY` | The value of a policy key |
//! | `schema TOPIC VERSION` | `json` or `avro`, a space, and the definition. `VERSION` has 3 digits |
//! | `deleted NAMESPACE` | Empty |
//! | `remote NAME` | Its name servers |
//! | `remote NAME FIELD` | The value of another of its fields |
//!
//! Two changes conflict only if they touch one entry, and a release leaves alone the entries that
//! it does not know.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{NamespaceName, namespace_of};

use crate::{Catalog, CatalogError, Policy, Schema, Secret};

pub type Entries = BTreeMap<String, String>;

/// Whose an entry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject<'a> {
    Tenant(&'a str),
    Namespace(&'a str),
}

fn words(key: &str) -> [&str; 3] {
    let mut words = key.splitn(3, ' ');
    [(); 3].map(|()| words.next().unwrap_or_default())
}

impl<'a> Subject<'a> {
    pub fn of(key: &'a str) -> Option<Self> {
        match words(key) {
            ["tenant", name, _] => Some(Self::Tenant(name)),
            ["namespace" | "deleted", name, _] => Some(Self::Namespace(name)),
            ["topic" | "schema", topic, _] => Some(Self::Namespace(namespace_of(topic))),
            _ => None,
        }
    }
}

impl Catalog {
    /// Just what they name, so it need not pass [`check`](Self::check).
    pub fn from_entries(entries: &Entries) -> Result<Self, CatalogError> {
        let mut catalog = Self::default();
        entries.iter().try_for_each(|(key, value)| catalog.add(key, value))?;
        Ok(catalog)
    }

    fn add(&mut self, key: &str, value: &str) -> Result<(), CatalogError> {
        let list = || value.split_terminator(',').map(String::from).collect();
        match words(key) {
            ["tenant", name, field] => {
                let tenant = self.tenants.entry(name.parse()?).or_default();
                match field {
                    "allowedClusters" => tenant.allowed_clusters = list(),
                    "adminKeys" => tenant.admin_keys = list(),
                    _ => {}
                }
            }
            ["namespace", name, ""] => {
                self.namespaces.entry(name.parse()?).or_default().tenant = value.parse()?;
            }
            ["namespace", name, field] if Policy::KEYS.contains(&field) => {
                // It exists without an entry.
                if name == &*NamespaceName::default() {
                    self.namespaces.entry(NamespaceName::default()).or_default();
                }
                let missing = || CatalogError::NoNamespace(format!("{name:.64}"));
                self.namespaces
                    .get_mut(name)
                    .ok_or_else(missing)?
                    .policy
                    .set(field, Some(value))?;
            }
            ["topic", name, field] if Policy::KEYS.contains(&field) => {
                self.topics.entry(name.parse()?).or_default().policy.set(field, Some(value))?;
            }
            ["schema", name, version] => {
                let schemas = &mut self.topics.entry(name.parse()?).or_default().schemas;
                let parts =
                    value.split_once(' ').filter(|_| version.parse() == Ok(schemas.len() + 1));
                let schema = parts.and_then(|(kind, text)| {
                    Some(Schema { kind: kind.parse().ok()?, definition: text.into() })
                });
                schemas.push(schema.ok_or_else(|| CatalogError::Malformed(format!("{key:.300}")))?);
            }
            ["remote", name, field] => {
                self.remotes.entry(name.parse()?).or_default().set(field, value)
            }
            ["deleted", name, ""] => drop(self.deleted.insert(name.parse()?)),
            _ => {}
        }
        Ok(())
    }

    /// The entries as operators may see them.
    pub fn shown_entries(&self) -> Entries {
        let mut entries = self.entries();
        let secrets = entries.iter_mut().filter(|(key, _)| Secret::is_in(key));
        secrets.for_each(|(_, secret)| *secret = Secret::HIDDEN.into());
        entries
    }

    pub fn entries(&self) -> Entries {
        let mut entries = Entries::new();
        let list = |names: &BTreeSet<String>| Vec::from_iter(names.iter().cloned()).join(",");
        for (name, tenant) in &self.tenants {
            entries.insert(format!("tenant {name}"), String::new());
            let lists =
                [("allowedClusters", &tenant.allowed_clusters), ("adminKeys", &tenant.admin_keys)];
            let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
            entries.extend(lists.map(|(key, names)| (format!("tenant {name} {key}"), list(names))));
        }
        for (name, namespace) in &self.namespaces {
            entries.insert(format!("namespace {name}"), namespace.tenant.to_string());
            let values = namespace.policy.values();
            entries.extend(values.map(|(key, value)| (format!("namespace {name} {key}"), value)));
        }
        for (name, topic) in &self.topics {
            let values = topic.policy.values();
            entries.extend(values.map(|(key, value)| (format!("topic {name} {key}"), value)));
            for (Schema { kind, definition }, version) in topic.schemas.iter().zip(1..) {
                entries
                    .insert(format!("schema {name} {version:03}"), format!("{kind} {definition}"));
            }
        }
        for (name, remote) in &self.remotes {
            entries.insert(format!("remote {name}"), remote.namesrv.clone());
            entries.extend(remote.fields().map(|(key, it)| (format!("remote {name} {key}"), it)));
        }
        entries.extend(self.deleted.iter().map(|name| (format!("deleted {name}"), String::new())));
        entries
    }
}
