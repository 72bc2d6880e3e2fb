//! An archive in memory.

use std::{
    collections::BTreeMap,
    fs, io,
    ops::Range,
    path::Path,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use apogee_store::Archive;
use parking_lot::{Mutex, MutexGuard};

type Objects = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub struct Shelf {
    pub objects: Mutex<Objects>,
    pub is_away: AtomicBool,
    pub reads: AtomicUsize,
}

impl Shelf {
    pub fn keys(&self) -> Vec<String> {
        self.objects.lock().keys().cloned().collect()
    }

    pub fn copied(&self) -> Self {
        Self { objects: self.objects.lock().clone().into(), ..Self::default() }
    }

    fn reach(&self) -> io::Result<MutexGuard<'_, Objects>> {
        if self.is_away.load(SeqCst) {
            Err(io::Error::other("away"))
        } else {
            Ok(self.objects.lock())
        }
    }

    fn whole(&self, key: &str) -> io::Result<Vec<u8>> {
        self.reach()?.get(key).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Archive for Shelf {
    fn folder(&self) -> &str {
        "east/a"
    }

    fn put(&self, key: &str, file: &Path) -> io::Result<()> {
        self.reach()?.insert(key.into(), fs::read(file)?);
        Ok(())
    }

    fn get(&self, key: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.reads.fetch_add(1, SeqCst);
        Ok(self.whole(key)?.drain(..).take(range.end as usize).skip(range.start as usize).collect())
    }

    fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        let bytes = self.whole(from)?;
        self.reach()?.insert(to.into(), bytes);
        Ok(())
    }

    fn exists(&self, key: &str) -> io::Result<bool> {
        Ok(self.reach()?.contains_key(key))
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        self.reach()?.remove(key);
        Ok(())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        Ok(self.reach()?.keys().filter(|key| key.starts_with(folder)).cloned().collect())
    }

    fn close(&self) {}
}
