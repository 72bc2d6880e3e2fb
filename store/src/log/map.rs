//! A segment mapped into memory. All of Apogee's `unsafe` is here.
//!
//! The map is sound because it is append-only:
//! - One [`MapWriter`] writes only bytes past `published`; one [`MapReader`] reads only bytes
//!   before it. Each keeps the mapping alive.
//! - Segments never shrink, and removing one does not disturb a mapping.
//! - Truncation rewrites published bytes through the file, after dropping both halves.
//!   A reader's slices borrow from it, so none is left by then.
//! - Repair rewrites them too, while it holds the lock that every reader is behind.
//! - The store's lock on its folder keeps other brokers away from the file.
#![allow(unsafe_code)]

use std::{
    slice,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::disk::{DiskFile, Doing, FileError};

struct Shared {
    map: MmapRaw,
    published: AtomicUsize,
}

pub(super) struct MapReader(Arc<Shared>);

pub(super) struct MapWriter {
    shared: Arc<Shared>,
    file: Arc<DiskFile>,
}

/// Maps a segment whose first `used` bytes are final.
pub(super) fn map(file: Arc<DiskFile>, used: usize) -> Result<(MapWriter, MapReader), FileError> {
    let map = MmapOptions::new().map_raw(&file.file).doing("map", &file.path)?;
    // One fault per 2 MiB instead of 512. A kernel without huge pages refuses, and works the same.
    map.advise(Advice::HugePage).ok();
    let shared = Arc::new(Shared { published: used.min(map.len()).into(), map });
    Ok((MapWriter { shared: shared.clone(), file }, MapReader(shared)))
}

impl MapReader {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `published` is within the mapping, and nothing writes before it while we exist.
        unsafe {
            slice::from_raw_parts(self.0.map.as_ptr(), self.0.published.load(Ordering::Acquire))
        }
    }
}

impl MapWriter {
    #[inline]
    pub fn append_through_map(&mut self, bytes: &[u8]) {
        let at = self.claim(bytes);
        // SAFETY: `claim` checked the bounds. Nobody reads past `published`, `&mut self` excludes
        // other writers, and so `bytes` cannot lie there either.
        unsafe {
            self.shared
                .map
                .as_mut_ptr()
                .add(at)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
        self.shared.published.store(at + bytes.len(), Ordering::Release);
    }

    pub fn append_through_file(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        let at = self.claim(bytes);
        self.file.write_at(bytes, at as u64)?;
        self.shared.published.store(at + bytes.len(), Ordering::Release);
        Ok(())
    }

    #[inline]
    fn claim(&self, bytes: &[u8]) -> usize {
        let at = self.shared.published.load(Ordering::Relaxed);
        assert!(bytes.len() <= self.shared.map.len() - at, "a write past the end of a segment");
        at
    }
}

/// Asks the processor to start loading `bytes`. A queue's records lie far apart, so it cannot guess.
#[inline]
pub(crate) fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in bytes.chunks(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: only a hint, and every x86-64 processor has SSE.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = bytes;
}
