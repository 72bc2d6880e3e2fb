//! The key index: from a topic and a key to the offsets of records that may carry it.
//!
//! It follows the log at its own pace, behind the replies, and a lookup first lets it catch up.

mod part;

use std::{
    mem,
    ops::RangeInclusive,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use apogee_common::{LogOffset, Timestamp, record::Record};
use parking_lot::Mutex;
use part::{Entry, Link, NO_LINK, Part, encode_head, second};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    ReadError,
    disk::{self, DiskFile, FileError, Files},
    held::indexed_as,
    log::{Found, Log},
};

/// How much log is indexed under one hold of the lock.
const STEP: u64 = 4 << 20;
const KEYS_PER_SLOT: u32 = 8;
/// The allocator would hold on to a buffer for all of them, and to another at the next file.
const HEADS_PER_WRITE: usize = 8 << 10;

/// What a checkpoint remembers of the index. Whatever else the files hold counts for nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct IndexMark {
    indexed: LogOffset,
    parts: Vec<Part>,
}

pub(crate) struct KeyIndex {
    files: Files,
    folder: PathBuf,
    keys_per_file: u32,
    builder: Mutex<Builder>,
    /// How far the last step came, for those who must not wait for the next.
    pub reached: AtomicU64,
}

#[derive(Default)]
struct Builder {
    mark: IndexMark,
    /// Of the last part, unless it is sealed.
    heads: Vec<Link>,
    file: Option<Arc<DiskFile>>,
    /// The last entries of the last part, and after them those that have no link yet.
    unwritten: Vec<u8>,
    unlinked: Vec<Entry>,
    unsynced: Vec<Arc<DiskFile>>,
}

impl Builder {
    /// Nearly every head is a cache miss. In a loop of their own, the misses overlap.
    fn link(&mut self) {
        let Some(part) = self.mark.parts.last() else { return };
        let first = part.entries + 1 - self.unlinked.len() as Link;
        for (entry, link) in self.unlinked.iter_mut().zip(first..) {
            entry.previous = mem::replace(&mut self.heads[part.slot(entry.hash)], link);
        }
        self.unlinked.drain(..).for_each(|entry| entry.write(&mut self.unwritten));
    }
}

#[inline]
fn hash(topic: &str, key: &[u8]) -> u32 {
    xxh3_64_with_seed(key, xxh3_64(topic.as_bytes())) as u32
}

impl KeyIndex {
    pub fn new(files: Files, folder: PathBuf, keys_per_file: u32) -> Self {
        let (builder, reached) = Default::default();
        Self { files, folder, keys_per_file: keys_per_file.max(1), builder, reached }
    }

    fn path(&self, part: &Part) -> PathBuf {
        disk::numbered(&self.folder, part.first.0)
    }

    /// Goes back to `mark`, or to before the first file that does not match it, then runs `cut`
    /// before anything more is indexed.
    pub fn restore<R>(&self, mark: &IndexMark, cut: impl FnOnce() -> R) -> Result<R, FileError> {
        let mut builder = self.builder.lock();
        *builder = Builder { mark: mark.clone(), ..Builder::default() };
        self.reached.store(mark.indexed.0, Ordering::Relaxed);
        for (n, part) in mark.parts.iter().enumerate() {
            let checked =
                self.files.open(&self.path(part)).map_err(ReadError::from).and_then(|file| {
                    if part.sealed {
                        part.verify(&file).map(|()| Vec::new())
                    } else {
                        part.heads(&file)
                    }
                });
            builder.heads = checked.as_ref().cloned().unwrap_or_default();
            if checked.is_err() {
                tracing::warn!(
                    "{} is missing or damaged; rebuilding it",
                    self.path(part).display()
                );
                // Records before the first file may have been damaged then, and restored since.
                let indexed = if n == 0 { LogOffset(0) } else { part.first };
                builder.mark = IndexMark { indexed, parts: mark.parts[..n].to_vec() };
                break;
            }
        }
        self.remove_unlisted(&builder)?;
        Ok(cut())
    }

    fn remove_unlisted(&self, builder: &Builder) -> Result<(), FileError> {
        let listed =
            |first| builder.mark.parts.binary_search_by_key(&first, |part| part.first.0).is_ok();
        let unlisted = disk::numbers_in(&self.folder)?.into_iter().filter(|&first| !listed(first));
        unlisted
            .map(|first| disk::numbered(&self.folder, first))
            .try_for_each(|path| disk::remove_file(&path))
    }

    /// Indexes a little more of the log, and returns whether it has reached `end()`.
    pub fn step(&self, log: &Log, end: impl Fn() -> LogOffset) -> Result<bool, FileError> {
        let mut builder = self.builder.lock();
        self.write(&mut builder)?;
        let (from, end) = (builder.mark.indexed.max(log.start()), end());
        let goal = end.min(from + STEP);
        let reached = log.scan(from..goal, end, |found| {
            if let Found::Record(record) = found {
                self.add(&mut builder, record);
                builder.mark.indexed = record.end();
                if builder
                    .mark
                    .parts
                    .last()
                    .is_some_and(|part| !part.sealed && part.entries >= self.keys_per_file)
                {
                    self.write(&mut builder)?;
                }
            }
            Ok::<_, FileError>(())
        })?;
        // Stopping short means that nothing but damage is left.
        builder.mark.indexed = if reached < goal { end } else { reached };
        self.write(&mut builder)?;
        self.reached.store(builder.mark.indexed.0, Ordering::Relaxed);
        Ok(builder.mark.indexed >= end)
    }

    #[inline]
    fn add(&self, builder: &mut Builder, record: &Record<'_>) {
        let (offset, second) = (record.log_offset, second(record.stored_at));
        for key in record.properties.lookup_keys() {
            if builder.heads.is_empty() {
                let slots = self.keys_per_file.div_ceil(KEYS_PER_SLOT);
                builder.heads.resize(slots as usize, NO_LINK);
                builder.mark.parts.push(Part {
                    first: offset,
                    last: offset,
                    first_second: second,
                    last_second: second,
                    entries: 0,
                    slots,
                    sealed: false,
                });
            }
            let Some(part) = builder.mark.parts.last_mut() else { return };
            (part.entries, part.last, part.last_second) = (part.entries + 1, offset, second);
            let hash = hash(indexed_as(record), key);
            builder.unlinked.push(Entry { hash, previous: NO_LINK, second, offset });
        }
    }

    /// Writes the entries in memory, and seals the file if it is full. Safe to retry.
    fn write(&self, builder: &mut Builder) -> Result<(), FileError> {
        builder.link();
        let Some(part) = builder.mark.parts.last_mut().filter(|_| !builder.unwritten.is_empty())
        else {
            return Ok(());
        };
        let file = match &builder.file {
            Some(file) => file.clone(),
            None => {
                builder.file.insert(Arc::new(self.files.open_or_create(&self.path(part))?)).clone()
            }
        };
        file.write_at(&builder.unwritten, part.entries_len() - builder.unwritten.len() as u64)?;
        if part.entries >= self.keys_per_file {
            let mut at = part.entries_len();
            for heads in builder.heads.chunks(HEADS_PER_WRITE) {
                let bytes = Vec::from_iter(heads.iter().copied().flat_map(encode_head));
                file.write_at(&bytes, at)?;
                at += bytes.len() as u64;
            }
            builder.heads.clear();
            (part.sealed, builder.file) = (true, None);
        }
        builder.unwritten.clear();
        if !builder.unsynced.last().is_some_and(|last| Arc::ptr_eq(last, &file)) {
            builder.unsynced.push(file);
        }
        Ok(())
    }

    /// Where the index stands. That is durable after the next [`sync`](Self::sync).
    pub fn mark(&self) -> Result<IndexMark, FileError> {
        let mut builder = self.builder.lock();
        self.write(&mut builder).map(|()| builder.mark.clone())
    }

    pub fn sync(&self) -> Result<(), FileError> {
        let unsynced = mem::take(&mut self.builder.lock().unsynced);
        unsynced.iter().try_for_each(|file| file.sync())?;
        unsynced.first().map_or(Ok(()), |_| self.files.sync_folder(&self.folder))
    }

    /// Stops using the sealed files that cover only records before `start`.
    pub fn expire(&self, start: LogOffset) {
        self.builder.lock().mark.parts.retain(|part| !part.sealed || part.last >= start);
    }

    pub fn remove_expired(&self) -> Result<(), FileError> {
        self.remove_unlisted(&self.builder.lock())
    }

    /// Offers candidates for a key, newest first, while `visit` returns true.
    pub fn find(
        &self,
        topic: &str,
        key: &[u8],
        times: &RangeInclusive<Timestamp>,
        mut visit: impl FnMut(LogOffset) -> Result<bool, ReadError>,
    ) -> Result<(), ReadError> {
        let (hash, seconds) = (hash(topic, key), second(*times.start())..=second(*times.end()));
        let mut builder = self.builder.lock();
        self.write(&mut builder)?;
        let parts = builder.mark.parts.clone();
        let open_head = parts.last().and_then(|part| builder.heads.get(part.slot(hash))).copied();
        drop(builder);
        let in_time = |part: &&Part| {
            part.first_second <= *seconds.end() && part.last_second >= *seconds.start()
        };
        for part in parts.iter().rev().filter(in_time) {
            let Some(file) = disk::found(self.files.open(&self.path(part)))? else {
                let has_expired =
                    !self.builder.lock().mark.parts.iter().any(|it| it.first == part.first);
                return if has_expired { Ok(()) } else { Err(ReadError::Derived(self.path(part))) };
            };
            let head = match open_head {
                Some(head) if !part.sealed => head,
                _ => part.head(&file, part.slot(hash))?,
            };
            if !part.walk(&file, head, hash, &seconds, &mut visit)? {
                break;
            }
        }
        Ok(())
    }
}
