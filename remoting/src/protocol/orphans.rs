//! What a broker keeps though nothing refers to it.

use serde::{Deserialize, Serialize};

crate::header! {
    /// 7061, answered with [`Orphans`]. 7062 also moves them to a backup.
    pub struct FindOrphans {
        /// Only the archived objects of this other replica, which is gone for good.
        replica: Option<String> = "replica",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Orphans {
    pub found: Vec<Orphan>,
    /// The name under which this replica archives, and those of the group's others.
    pub replica: Option<String>,
    pub other_replicas: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    pub kind: OrphanKind,
    pub name: String,
    /// Where it is now, if it was moved.
    pub backup: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OrphanKind {
    File,
    Object,
    Offsets,
    Catalog,
}
