//! The blocks of bundles that were read last.

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use super::BundleName;
use crate::disk::{FileCache, FileError};

/// Large enough to be worth a request to the archive, and small enough for many queues to have one.
pub(super) const BLOCK_LEN: u64 = 256 << 10;

type Key = (BundleName, u64);

pub(super) struct Blocks {
    cached: Mutex<LruCache<Key, Arc<Vec<u8>>>>,
    pub files: FileCache<BundleName>,
}

impl Blocks {
    pub fn new(len: u64) -> Self {
        let cached = LruCache::new((len / BLOCK_LEN).max(1) as usize).into();
        Self { cached, files: FileCache::new(32) }
    }

    /// `read` runs outside the lock.
    pub fn get_or(
        &self,
        key: Key,
        read: impl FnOnce() -> Result<Vec<u8>, FileError>,
    ) -> Result<Arc<Vec<u8>>, FileError> {
        if let Some(block) = self.cached.lock().get(&key) {
            return Ok(block.clone());
        }
        let block = Arc::new(read()?);
        self.cached.lock().insert(key, block.clone());
        Ok(block)
    }

    /// Lets the space of removed files go.
    pub fn close_files(&self) {
        self.files.clear();
    }
}
