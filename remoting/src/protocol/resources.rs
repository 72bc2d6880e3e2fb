//! What a broker uses of its host, and how much it may.

use serde::{Deserialize, Serialize};

/// The reply to 7041. A figure that the kernel does not give is absent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    pub disk_percent: u8,
    /// Above this, expired segments go at any hour.
    pub hurry_percent: u8,
    /// Above this, sends are refused.
    pub refuse_percent: u8,
    pub retention_hours: u64,
    /// Why the store takes no sends.
    pub store_trouble: Option<String>,
    /// Why sends lack the copies that they need.
    pub replica_trouble: Option<String>,
    /// Why it runs on an old catalog, or on none.
    pub catalog_trouble: Option<String>,
    /// Why remnants stay on its disk.
    pub archive_trouble: Option<String>,
    /// Each may be a mapping.
    pub segments: u64,
    pub max_mappings: Option<u64>,
    pub open_files: Option<u64>,
    pub max_open_files: Option<u64>,
    /// Of connections that have yet to be accepted.
    pub max_backlog: Option<u64>,
}
