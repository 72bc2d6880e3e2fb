//! ConsumeQueue files: `<topic id>/<queue>-<first offset>`, each an array of entries.
//!
//! Entries reach them in batches. A file may hold entries past the checkpoint; those count for
//! nothing, and recovery writes them again.

use std::{
    collections::BTreeSet,
    fs, io, mem,
    ops::{Range, RangeInclusive},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use apogee_common::{LogOffset, QueueOffset};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Entry, Queue, QueueKey};
use crate::{
    ReadError, TopicId, Wait,
    checkpoint::Starts,
    disk::{self, DiskFile, Doing, FileCache, FileError, Files},
};

/// With more files than this to sync, syncing their volume once is quicker.
const MAX_SINGLE_SYNCS: usize = 64;
/// A write costs the same for one entry as for many, so entries wait until a queue has about this
/// many, within bounds for all queues together.
const ENTRIES_PER_WRITE: usize = 16;
const BATCH_LEN: RangeInclusive<usize> = 48 << 10..=2 << 20;

/// A queue, and the offset of a file's first entry.
type FileKey = (QueueKey, QueueOffset);

pub(crate) struct QueueFiles {
    files: Files,
    pub folder: PathBuf,
    entries_per_file: u64,
    open: FileCache<FileKey>,
    /// The queues that have entries in memory, and how many those are.
    unspilled: Mutex<Vec<Arc<Queue>>>,
    unspilled_entries: AtomicUsize,
    /// How many queues the last spill wrote to.
    spread: AtomicUsize,
    /// Written since the last sync. Held by whoever writes or removes files.
    unsynced: Mutex<BTreeSet<FileKey>>,
}

impl QueueFiles {
    pub fn new(files: Files, folder: PathBuf, entries_per_file: u64) -> Self {
        Self {
            files,
            folder,
            entries_per_file,
            open: FileCache::new(256),
            unspilled: Mutex::default(),
            unspilled_entries: 0.into(),
            spread: 0.into(),
            unsynced: Mutex::default(),
        }
    }

    fn topic_folder(&self, topic: TopicId) -> PathBuf {
        disk::numbered(&self.folder, topic.0.0)
    }

    fn path(&self, (queue, first): FileKey) -> PathBuf {
        self.topic_folder(queue.topic).join(format!("{}-{first:020}", queue.id))
    }

    /// `range` cut at the ends of files: each piece with its file and its byte position there.
    fn pieces(
        &self,
        queue: QueueKey,
        mut range: Range<QueueOffset>,
    ) -> impl Iterator<Item = (FileKey, u64, Range<QueueOffset>)> {
        std::iter::from_fn(move || {
            let index = range.start.0 % self.entries_per_file;
            let first = QueueOffset(range.start.0 - index);
            let piece = range.start..range.end.min(first + self.entries_per_file);
            range.start = piece.end;
            (!piece.is_empty()).then(|| ((queue, first), index * Entry::LEN as u64, piece))
        })
    }

    /// Reads entries that are known to have been written.
    pub fn read(
        &self,
        queue: QueueKey,
        range: Range<QueueOffset>,
        wait: Wait,
        out: &mut Vec<Entry>,
    ) -> Result<(), ReadError> {
        for (key, at, piece) in self.pieces(queue, range) {
            let len = (piece.end - piece.start) as usize;
            let mut bytes = SmallVec::<[_; 32]>::from_elem([0; Entry::LEN], len);
            out.reserve(len);
            self.read_bytes(key, at, wait, bytes.as_flattened_mut())?;
            for (bytes, offset) in bytes.iter().zip(piece.start.0..) {
                let entry = Entry::decode(bytes, QueueOffset(offset));
                out.push(entry.ok_or_else(|| ReadError::Derived(self.path(key)))?);
            }
        }
        Ok(())
    }

    fn read_bytes(
        &self,
        key: FileKey,
        at: u64,
        wait: Wait,
        into: &mut [u8],
    ) -> Result<(), ReadError> {
        if wait == Wait::Never {
            let cached = self.open.get(&key).is_some_and(|file| file.read_cached_at(into, at));
            return if cached { Ok(()) } else { Err(ReadError::WouldBlock) };
        }
        let file = self.open.get_or(key, || self.files.open(&self.path(key)));
        file.and_then(|file| file.read_at(into, at)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => {
                ReadError::Derived(error.path)
            }
            _ => error.into(),
        })
    }

    /// Checks the first and the last entry that each file should have.
    pub fn verify(&self, queue: &Queue) -> Result<(), ReadError> {
        let edges = queue.edges();
        let pieces = self.pieces(queue.key, edges.start.offset..edges.end.offset);
        pieces.flat_map(|(_, _, piece)| [piece.start, QueueOffset(piece.end.0 - 1)]).try_for_each(
            |offset| self.read(queue.key, offset..offset + 1, Wait::ForDisk, &mut Vec::new()),
        )
    }

    pub fn has_any(&self) -> Result<bool, FileError> {
        Ok(!disk::numbers_in(&self.folder)?.is_empty())
    }

    /// Takes note of entries pushed to a queue.
    #[inline]
    pub fn pushed(&self, queue: &Arc<Queue>, pushed: &super::Pushed) {
        self.unspilled_entries.fetch_add(pushed.entries, Ordering::Relaxed);
        if pushed.newly_unspilled {
            self.unspilled.lock().push(queue.clone());
        }
    }

    /// Takes note of entries that were taken back before they reached the files.
    pub fn dropped(&self, entries: usize) {
        self.unspilled_entries.fetch_sub(entries, Ordering::Relaxed);
    }

    #[inline]
    pub fn unspilled_entries(&self) -> usize {
        self.unspilled_entries.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn spread(&self) -> usize {
        self.spread.load(Ordering::Relaxed)
    }

    /// How many entries are worth a spill.
    #[inline]
    pub fn batch_len(&self) -> usize {
        (self.spread() * ENTRIES_PER_WRITE).clamp(*BATCH_LEN.start(), *BATCH_LEN.end())
    }

    /// Moves the entries up to `confirmed` from memory to the files.
    pub fn spill(&self, confirmed: LogOffset) -> Result<(), FileError> {
        let mut unsynced = self.unsynced.lock();
        let mut queues = mem::take(&mut *self.unspilled.lock());
        // It falls by halves, since a checkpoint right after a spill finds few.
        self.spread.store(queues.len().max(self.spread() / 2), Ordering::Relaxed);
        let (mut entries, mut result) = (Vec::new(), Ok(()));
        queues.retain(|queue| {
            entries.clear();
            let first = queue.unspilled(confirmed, &mut entries);
            if result.is_ok() && !queue.is_retired() {
                result = self.write(queue.key, first, &entries, &mut unsynced);
            }
            let done = if result.is_ok() { entries.len() } else { 0 };
            self.unspilled_entries.fetch_sub(done, Ordering::Relaxed);
            queue.spilled(done)
        });
        self.unspilled.lock().append(&mut queues);
        result
    }

    /// Moves all entries to the files, for recovery, which cannot wait for more to be `confirmed`.
    pub fn spill_all(&self, confirmed: LogOffset) -> Result<(), FileError> {
        self.unspilled.lock().iter().for_each(|queue| queue.hide_unconfirmed(confirmed));
        self.spill(LogOffset(u64::MAX))
    }

    fn write(
        &self,
        queue: QueueKey,
        first: QueueOffset,
        entries: &[Entry],
        unsynced: &mut BTreeSet<FileKey>,
    ) -> Result<(), FileError> {
        for (key, at, piece) in self.pieces(queue, first..first + entries.len() as u64) {
            let encode = |offset| entries[(offset - first.0) as usize].encode(QueueOffset(offset));
            let bytes: Vec<_> = (piece.start.0..piece.end.0).map(encode).collect();
            self.writable(key)?.write_at(bytes.as_flattened(), at)?;
            unsynced.insert(key);
        }
        Ok(())
    }

    fn writable(&self, key: FileKey) -> Result<Arc<DiskFile>, FileError> {
        self.open.get_or(key, || {
            if let Some(file) = disk::found(self.files.open_or_create(&self.path(key)))? {
                return Ok(file);
            }
            let folder = self.topic_folder(key.0.topic);
            fs::create_dir_all(&folder).doing("create", &folder)?;
            self.files.open_or_create(&self.path(key))
        })
    }

    /// Makes all spilled entries durable.
    pub fn sync(&self) -> Result<(), FileError> {
        let unsynced = mem::take(&mut *self.unsynced.lock());
        self.sync_these(&unsynced).inspect_err(|_| self.unsynced.lock().extend(unsynced))
    }

    fn sync_these(&self, keys: &BTreeSet<FileKey>) -> Result<(), FileError> {
        if keys.len() > MAX_SINGLE_SYNCS {
            return self.files.sync_volume(&self.folder);
        }
        keys.iter().try_for_each(|&key| self.writable(key)?.sync())?;
        let topics: BTreeSet<_> = keys.iter().map(|key| key.0.topic).collect();
        let folders = topics.into_iter().map(|topic| self.topic_folder(topic));
        let parent = (!keys.is_empty()).then(|| self.folder.clone());
        folders.chain(parent).try_for_each(|folder| self.files.sync_folder(&folder))
    }

    /// Forgets all entries in memory, ahead of recovery.
    pub fn reset(&self) {
        let _writing = self.unsynced.lock();
        self.unspilled.lock().clear();
        self.unspilled_entries.store(0, Ordering::Relaxed);
    }

    /// Removes the folder of every topic that is not `kept`.
    pub fn remove_topics(&self, kept: impl Fn(TopicId) -> bool) -> Result<(), FileError> {
        let mut unsynced = self.unsynced.lock();
        let topics = disk::numbers_in(&self.folder)?.into_iter().map(|id| TopicId(LogOffset(id)));
        for topic in topics.filter(|&topic| !kept(topic)) {
            let folder = self.topic_folder(topic);
            fs::remove_dir_all(&folder).doing("remove", &folder)?;
            unsynced.retain(|key| key.0.topic != topic);
        }
        self.open.clear();
        Ok(())
    }

    /// Removes the files that lie wholly before the start of their queue.
    pub fn remove_expired(&self, starts: &Starts) -> Result<(), FileError> {
        for (&queue, start) in &starts.queues {
            let expired = 0..start.0 / self.entries_per_file;
            let path = |file| self.path((queue, QueueOffset(file * self.entries_per_file)));
            let paths: Vec<_> = expired.rev().map(path).take_while(|path| path.exists()).collect();
            // Oldest first, so that a crash in between hides none from the next attempt.
            paths.iter().rev().try_for_each(|path| disk::remove_file(path))?;
        }
        self.open.clear();
        Ok(())
    }
}
