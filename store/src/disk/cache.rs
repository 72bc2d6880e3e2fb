//! A bounded set of open files, so that an idle queue or an old segment costs no descriptor.

use std::{hash::Hash, sync::Arc};

use hashlink::LruCache;
use parking_lot::{Mutex, MutexGuard};

use super::{DiskFile, FileError};

pub(crate) struct FileCache<K>(Mutex<Open<K>>);

struct Open<K> {
    files: LruCache<K, Arc<DiskFile>>,
    clearings: u64,
}

impl<K: Hash + Eq> FileCache<K> {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(Open { files: LruCache::new(capacity), clearings: 0 }))
    }

    pub fn get(&self, key: &K) -> Option<Arc<DiskFile>> {
        self.0.lock().files.get(key).cloned()
    }

    /// `open` runs outside the lock, because it may wait for the disk.
    pub fn get_or(
        &self,
        key: K,
        open: impl FnOnce() -> Result<DiskFile, FileError>,
    ) -> Result<Arc<DiskFile>, FileError> {
        let mut cache = self.0.lock();
        if let Some(file) = cache.files.get(&key) {
            return Ok(file.clone());
        }
        let clearings = cache.clearings;
        let file = Arc::new(MutexGuard::unlocked(&mut cache, open)?);
        // A file that was removed meanwhile must not be handed to whoever next writes that name.
        if cache.clearings == clearings {
            cache.files.insert(key, file.clone());
        }
        Ok(file)
    }

    /// Closes everything, which lets the space of removed files go.
    pub fn clear(&self) {
        let mut cache = self.0.lock();
        cache.clearings += 1;
        let _closing: Vec<_> = cache.files.drain().collect();
        // Closing a removed file frees its blocks, which is too slow to do under the lock.
        drop(cache);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RealDisk, disk::Files};

    #[test]
    fn a_file_opened_across_a_clearing_is_not_kept() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), FileCache::new(2));
        let open = || Files(Arc::new(RealDisk)).open_or_create(&folder.path().join("file"));
        cache.get_or(1, || open().inspect(|_| cache.clear())).unwrap();
        cache.get_or(2, open).unwrap();
        assert_eq!([1, 2].map(|key| cache.get(&key).is_some()), [false, true]);
    }
}
