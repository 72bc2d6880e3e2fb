//! A bounded set of open files, so that an idle queue or an old segment costs no descriptor.

use std::{hash::Hash, sync::Arc};

use hashlink::LruCache;
use parking_lot::Mutex;

use super::{DiskFile, FileError};

pub(crate) struct FileCache<K>(Mutex<LruCache<K, Arc<DiskFile>>>);

impl<K: Hash + Eq> FileCache<K> {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(LruCache::new(capacity)))
    }

    pub fn get(&self, key: &K) -> Option<Arc<DiskFile>> {
        self.0.lock().get(key).cloned()
    }

    /// `open` runs outside the lock, because it may wait for the disk.
    pub fn get_or(
        &self,
        key: K,
        open: impl FnOnce() -> Result<DiskFile, FileError>,
    ) -> Result<Arc<DiskFile>, FileError> {
        if let Some(file) = self.get(&key) {
            return Ok(file);
        }
        let file = Arc::new(open()?);
        self.0.lock().insert(key, file.clone());
        Ok(file)
    }

    /// Closes everything, which lets the space of removed files go.
    pub fn clear(&self) {
        // Closing a removed file frees its blocks, which is too slow to do under the lock.
        let _closing: Vec<_> = self.0.lock().drain().collect();
    }
}
