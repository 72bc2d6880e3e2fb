//! How a store is laid out and run.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Archive, Disk, RealDisk, Replicas};

/// What is fixed when a store is created. Fields are spelt as the keys of `broker.conf`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    #[serde(rename = "mappedFileSizeCommitLog")]
    pub segment_len: u64,
    /// In RocketMQ's terms, 20 bytes a message.
    #[serde(rename = "mappedFileSizeConsumeQueue")]
    pub queue_file_len: u64,
    // Relative paths start at the store's root.
    #[serde(rename = "storePathCommitLog")]
    pub log: PathBuf,
    #[serde(rename = "storePathConsumeQueue")]
    pub queues: PathBuf,
    #[serde(rename = "storePathIndex")]
    pub index: PathBuf,
    #[serde(rename = "storeCheckpoint")]
    pub checkpoint: PathBuf,
    #[serde(rename = "abortFile")]
    pub abort: PathBuf,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            segment_len: 1 << 30,
            queue_file_len: 6_000_000,
            log: "commitlog".into(),
            queues: "consumequeue".into(),
            index: "index".into(),
            checkpoint: "checkpoint".into(),
            abort: "abort".into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlushMode {
    /// A record is settled once confirmed, and flushed a little later.
    Async,
    /// A record is settled once confirmed and flushed.
    Sync,
}

/// Who moves the confirmed position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Confirmation {
    OnAppend,
    /// The owner of the store, through [`Store::confirm`](crate::Store::confirm).
    External,
}

#[derive(Clone)]
pub struct Retention {
    /// Whether the log says what is to be [kept](crate::Keep). Until it does, nothing expires.
    pub is_decided: bool,
    /// How long after its last write a segment expires.
    pub keep_for: Duration,
    /// The local hours at which expired segments are removed.
    pub hours: Vec<u8>,
    /// Above this disk usage, expired segments are removed at any hour.
    pub hurry_percent: u8,
    /// Above this, the oldest segment is removed even if it has not expired.
    pub force_percent: Option<u8>,
    /// Above this, sends are refused.
    pub refuse_percent: u8,
    pub check_every: Duration,
}

#[derive(Clone)]
pub struct Options {
    pub root: PathBuf,
    pub layout: Layout,
    /// The address that records, and so message ids, carry.
    pub host: SocketAddr,
    pub flush: FlushMode,
    pub flush_every: Duration,
    pub confirmation: Confirmation,
    pub retention: Retention,
    /// How much of the log's end is expected to be in the page cache.
    pub hot_bytes: u64,
    pub keys_per_index_file: u32,
    /// Where bundles go. Without one they stay on the disk.
    pub archive: Option<Arc<dyn Archive>>,
    /// The memory for reading bundles, in bytes.
    pub bundle_cache_len: u64,
    /// Asked for records that are damaged here.
    pub replicas: Option<Arc<dyn Replicas>>,
    /// The newest format that it may apply. Only a test of upgrades sets another.
    pub known_format: u32,
    pub disk: Arc<dyn Disk>,
}

impl Options {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            layout: Layout::default(),
            host: (Ipv4Addr::LOCALHOST, 10911).into(),
            flush: FlushMode::Async,
            flush_every: Duration::from_millis(500),
            confirmation: Confirmation::OnAppend,
            retention: Retention {
                is_decided: true,
                keep_for: Duration::from_secs(72 * 3600),
                hours: vec![4],
                hurry_percent: 75,
                force_percent: None,
                refuse_percent: 100,
                check_every: Duration::from_secs(10),
            },
            hot_bytes: 1 << 30,
            keys_per_index_file: 1 << 21,
            archive: None,
            bundle_cache_len: 128 << 20,
            replicas: None,
            known_format: crate::FORMAT,
            disk: Arc::new(RealDisk),
        }
    }
}
