//! The commit log: records end to end, in segments of one size, each named by its first offset.
//!
//! What this process wrote lately is *hot* and read through a map. The rest is *cold* and read
//! with `pread`, which can wait and fail without taking the process with it.

mod cold;
mod cut;
mod map;
mod pace;
mod scan;
mod tail;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use apogee_common::{
    LogOffset,
    record::{self, RecordError},
};
pub(crate) use map::prefetch;
pub use pace::Pace;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
pub use scan::Found;
pub(crate) use scan::Next;
pub(crate) use tail::Tail;

use crate::{
    Damage, OpenError,
    disk::{self, DiskFile, Doing, FileCache, FileError, Files},
};

/// A segment ends with a filler: the number of bytes left, then this.
const FILLER_MAGIC: u32 = 0xCBD4_3194;
const FILLER_LEN: u64 = 8;

pub(crate) struct Log {
    files: Files,
    folder: PathBuf,
    segment_len: u64,
    /// Where RocketMQ's records end, if it has written any.
    pub inherited: Option<LogOffset>,
    /// The first offset that has not expired.
    start: AtomicU64,
    hot_from: AtomicU64,
    /// The maps of the hot segments, by their first offset.
    maps: RwLock<BTreeMap<LogOffset, map::MapReader>>,
    open: FileCache<LogOffset>,
    /// The newest segment that exists. Held while another is allocated.
    newest: Mutex<Option<LogOffset>>,
    cold_chunks: Mutex<VecDeque<cold::Chunk>>,
}

impl Log {
    pub fn new(
        files: Files,
        folder: PathBuf,
        segment_len: u64,
        inherited: Option<LogOffset>,
    ) -> Self {
        Self {
            files,
            folder,
            segment_len,
            inherited,
            start: 0.into(),
            hot_from: u64::MAX.into(),
            maps: RwLock::default(),
            open: FileCache::new(64),
            newest: None.into(),
            cold_chunks: Mutex::default(),
        }
    }

    pub fn start(&self) -> LogOffset {
        LogOffset(self.start.load(Ordering::Acquire))
    }

    pub fn set_start(&self, start: LogOffset) {
        self.start.store(start.0, Ordering::Release);
    }

    pub fn segment_len(&self) -> u64 {
        self.segment_len
    }

    /// The first offset of the segment that holds `offset`.
    pub fn base(&self, offset: LogOffset) -> LogOffset {
        LogOffset(offset.0 - offset.0 % self.segment_len)
    }

    /// The first offsets of the segments that hold any of `from..to`.
    pub fn bases(&self, from: LogOffset, to: LogOffset) -> impl Iterator<Item = LogOffset> + use<> {
        (self.base(from).0..to.0).step_by(self.segment_len as usize).map(LogOffset)
    }

    pub fn path(&self, offset: LogOffset) -> PathBuf {
        disk::numbered(&self.folder, self.base(offset).0)
    }

    /// The first offsets of the segments on disk. A name that no segment could have is not ours.
    pub fn segments(&self) -> Result<Vec<LogOffset>, FileError> {
        let offsets = disk::numbers_in(&self.folder)?.into_iter().map(LogOffset);
        Ok(offsets.filter(|&offset| offset == self.base(offset)).collect())
    }

    /// Segments are whole before they get their name, so a gap is never the work of a crash.
    pub fn check_segments(&self, range: Range<LogOffset>) -> Result<(), OpenError> {
        for base in self.bases(range.start, range.end) {
            let (path, expected) = (self.path(base), self.segment_len);
            let found =
                disk::found(path.metadata().doing("inspect", &path))?.map(|file| file.len());
            if found != Some(expected) {
                return Err(OpenError::Segment { path, expected, found });
            }
        }
        Ok(())
    }

    fn file(&self, offset: LogOffset) -> Result<Arc<DiskFile>, FileError> {
        self.open.get_or(self.base(offset), || self.files.open(&self.path(offset)))
    }

    #[inline]
    pub fn verify(&self, bytes: &[u8], offset: LogOffset) -> Result<(), RecordError> {
        record::verify_any(bytes, offset, self.inherited.unwrap_or_default())
    }

    pub fn damage(&self, offset: LogOffset, cause: RecordError) -> Damage {
        Damage { segment: self.path(offset), offset, cause }
    }

    /// Makes sure that the segment for `offset` exists and has its blocks.
    pub fn allocate(&self, offset: LogOffset) -> Result<(), FileError> {
        self.allocate_for(|| offset)
    }

    /// Asks for the offset only once no cut can run, since one from before a cut would leave a gap.
    pub fn allocate_for(&self, offset: impl FnOnce() -> LogOffset) -> Result<(), FileError> {
        let mut newest = self.newest.lock();
        let offset = offset();
        if *newest < Some(self.base(offset)) {
            match disk::found(self.files.open(&self.path(offset)))? {
                Some(segment) => segment.fill_holes()?,
                None => drop(self.files.allocate(&self.path(offset), self.segment_len)?),
            }
            *newest = Some(self.base(offset));
        }
        Ok(())
    }

    pub fn sync(&self, from: LogOffset, to: LogOffset) -> Result<(), FileError> {
        self.bases(from, to).try_for_each(|base| self.file(base)?.sync())
    }

    /// Durably puts a record where a damaged copy of it lies.
    pub fn rewrite(&self, offset: LogOffset, record: &[u8]) -> Result<(), FileError> {
        let (file, at) = (self.file(offset)?, offset - self.base(offset));
        let room = (self.segment_len - at) as usize;
        let no_readers = self.maps.write();
        file.write_at(&record[..record.len().min(room)], at)?;
        drop(no_readers);
        file.sync()
    }

    pub fn hot(&self) -> Hot<'_> {
        Hot { maps: self.maps.read(), from: LogOffset(self.hot_from.load(Ordering::Relaxed)) }
    }

    /// Declares all before `offset` cold, and unmaps the segments that lie wholly there.
    pub fn cool(&self, offset: LogOffset) {
        self.hot_from.fetch_max(offset.0, Ordering::Relaxed);
        let base = self.base(offset);
        if self.maps.read().keys().next().is_some_and(|&first| first < base) {
            // Unmapping is slow, so it happens after the lock is released.
            let _unmapped: Vec<_> = self.maps.write().extract_if(..base, |_, _| true).collect();
        }
    }

    /// Removes the segments before the start.
    pub fn remove_expired(&self) -> Result<(), FileError> {
        self.cool(self.start());
        for base in self.segments()?.into_iter().take_while(|&base| base < self.start()) {
            disk::remove_file(&self.path(base))?;
            tracing::info!(segment = %self.path(base).display(), "removed an expired segment");
        }
        self.open.clear();
        Ok(())
    }
}

/// Access to the hot part of the log. Truncation waits until it is dropped.
pub(crate) struct Hot<'a> {
    maps: RwLockReadGuard<'a, BTreeMap<LogOffset, map::MapReader>>,
    from: LogOffset,
}

impl Hot<'_> {
    /// What has been written of a segment from `offset` on, or `None` if that is cold.
    #[inline]
    pub fn from(&self, offset: LogOffset) -> Option<&[u8]> {
        let (&base, map) =
            self.maps.range(..=offset).next_back().filter(|_| offset >= self.from)?;
        map.bytes().get((offset - base) as usize..)
    }

    /// Appends the bytes at each offset and length, up to the first that are cold.
    #[inline]
    pub fn slices<'a>(
        &'a self,
        places: impl Iterator<Item = (LogOffset, u32)>,
        out: &mut Vec<&'a [u8]>,
    ) {
        let (mut start, mut window) = (LogOffset(u64::MAX), [].as_slice());
        out.extend(places.map_while(|(offset, len)| {
            if offset < start || offset - start + u64::from(len) > window.len() as u64 {
                (start, window) = (offset, self.from(offset)?);
            }
            window.get((offset - start) as usize..)?.get(..len as usize)
        }));
    }
}
