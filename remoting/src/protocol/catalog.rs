//! The catalog on its way: tools ask any broker, and brokers ask the controller's leader.
//!
//! Here it is entries of text. `apogee-catalog` gives them their meaning.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::roster::Stamp;

/// Of all keys and values. Even with JSON's escapes, they then fit into one frame.
pub const MAX_CATALOG_LEN: usize = 6 << 20;

pub type Entries = BTreeMap<String, String>;

/// The reply to 7051.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogView {
    /// Those that the caller may see.
    pub entries: Entries,
    /// The policy that holds on this broker where none is set.
    pub defaults: Entries,
    /// Why this is the broker's last copy, and not the controller's.
    pub stale: Option<String>,
}

/// 7052. It fails with 7001 if an entry is no longer as it was `before`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeCatalog {
    pub changes: Vec<EntryChange>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryChange {
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub fn changes(old: &Entries, new: &Entries) -> Vec<EntryChange> {
    let keys = old.keys().filter(|key| !new.contains_key(*key)).chain(new.keys());
    let changed = keys.filter(|key| old.get(*key) != new.get(*key)).map(|key| EntryChange {
        key: key.clone(),
        before: old.get(key).cloned(),
        after: new.get(key).cloned(),
    });
    changed.collect()
}

/// One state of the catalog.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edition {
    /// `None` until the first change.
    pub stamp: Option<Stamp>,
    pub entries: Entries,
}

/// 7204. It fails with 7001 unless the stored stamp is still `replaces`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PutCatalog {
    pub replaces: Option<Stamp>,
    pub stamp: Stamp,
    /// Each key's new value, if it has one.
    pub entries: BTreeMap<String, Option<String>>,
}

impl PutCatalog {
    pub fn new(old: &Edition, stamp: Stamp, changes: Vec<EntryChange>) -> Self {
        let entries = changes.into_iter().map(|it| (it.key, it.after)).collect();
        Self { replaces: old.stamp, stamp, entries }
    }

    pub fn apply(&self, edition: &mut Edition) {
        edition.stamp = Some(self.stamp);
        for (key, value) in self.entries.clone() {
            match value {
                Some(value) => edition.entries.insert(key, value),
                None => edition.entries.remove(&key),
            };
        }
    }
}

impl Edition {
    pub fn size(&self) -> usize {
        self.entries.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}

/// 7203, answered with [`CatalogNews`] once the stamp is not `known`, or after the wait.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WatchCatalog {
    pub known: Option<Stamp>,
    pub wait_millis: u64,
    /// How much this broker wants of each limit that it shares with others.
    pub demands: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatalogNews {
    /// `None` if it is the known one.
    pub edition: Option<Arc<Edition>>,
    /// What each other broker wants of the same limits.
    pub rivals: BTreeMap<String, Vec<f64>>,
}
