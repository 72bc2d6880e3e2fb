//! A run: a file of timer entries in the order of their keys, which never changes.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use apogee_common::{LogOffset, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Timer, TimerKey, TimersMark, Vote,
    merge::{Item, Merge, Source},
};
use crate::{
    TopicId,
    disk::{self, DiskFile, Doing, FileError, Files},
};

const CONTENT_LEN: usize = 28;
const ENTRY_LEN: usize = CONTENT_LEN + 4;
const CANCEL_BIT: u32 = 1 << 31;
/// Entries read at a time; and bytes written at a time.
const BLOCK: u64 = 128;
const WRITE_LEN: usize = 256 << 10;

/// What a checkpoint knows of a run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct RunName {
    pub id: u64,
    pub len: u64,
    pub last: TimerKey,
}

pub(super) struct Run {
    pub name: RunName,
    file: DiskFile,
    /// Where the last search ended. Firing asks for nearly the same place again and again.
    found: Mutex<Block>,
}

#[derive(Clone, Default)]
struct Block {
    start: u64,
    entries: Arc<[(TimerKey, Vote)]>,
}

fn encode(key: TimerKey, vote: Vote, place: u64) -> [u8; ENTRY_LEN] {
    let len = vote.len | if vote.is_cancel { CANCEL_BIT } else { 0 };
    let mut words =
        [key.due.0, key.offset.0, vote.topic.0.0, u64::from(len) << 32].map(u64::to_be_bytes);
    let check = xxh3_64_with_seed(&words.as_flattened()[..CONTENT_LEN], place) as u32;
    words[3][4..].copy_from_slice(&check.to_be_bytes());
    std::array::from_fn(|n| words[n / 8][n % 8])
}

fn decode(bytes: &[u8; ENTRY_LEN], place: u64) -> Option<(TimerKey, Vote)> {
    let word = |n: usize| u64::from_be_bytes(bytes.as_chunks().0[n]);
    let (len, check) = ((word(3) >> 32) as u32, word(3) as u32);
    let key = TimerKey { due: Timestamp(word(0)), offset: LogOffset(word(1)) };
    let topic = TopicId(LogOffset(word(2)));
    let vote = Vote { topic, len: len & !CANCEL_BIT, is_cancel: len & CANCEL_BIT != 0 };
    (check == xxh3_64_with_seed(&bytes[..CONTENT_LEN], place) as u32).then_some((key, vote))
}

impl Run {
    fn damaged<T>(&self) -> Result<T, FileError> {
        let cause = "it is damaged; stop the broker and remove it, and the next start rebuilds it";
        Err(io::Error::new(io::ErrorKind::InvalidData, cause)).doing("read", &self.file.path)
    }

    fn read(&self, start: u64, most: u64) -> Result<Block, FileError> {
        let mut bytes = vec![[0; ENTRY_LEN]; most.min(self.name.len - start) as usize];
        self.file.read_at(bytes.as_flattened_mut(), start * ENTRY_LEN as u64)?;
        let entries = bytes.iter().zip(start..).map(|(bytes, place)| decode(bytes, place));
        let entries = entries.collect::<Option<_>>().map_or_else(|| self.damaged(), Ok)?;
        Ok(Block { start, entries })
    }

    /// A block that holds the first entry past `after`, which must be before the run's last.
    fn search(&self, after: TimerKey) -> Result<Block, FileError> {
        let found = self.found.lock().clone();
        if let [(first, _), .., (last, _)] | [(first @ last, _)] = *found.entries
            && (found.start == 0 || first <= after)
            && after < last
        {
            return Ok(found);
        }
        let (mut low, mut high) = (0, self.name.len - 1);
        while high - low > BLOCK / 4 {
            let middle = low + (high - low) / 2;
            *if self.read(middle, 1)?.entries[0].0 <= after { &mut low } else { &mut high } =
                middle;
        }
        self.read(low, BLOCK).inspect(|block| *self.found.lock() = block.clone())
    }

    fn entries(&self, after: TimerKey) -> Result<impl Iterator<Item = Item>, FileError> {
        let mut block = self.search(after)?;
        let mut at = block.entries.partition_point(|(key, _)| *key <= after);
        Ok(std::iter::from_fn(move || {
            if at == block.entries.len() {
                let next = Some(block.start + at as u64).filter(|&next| next < self.name.len)?;
                match self.read(next, BLOCK) {
                    Ok(read) => (block, at) = (read, 0),
                    Err(error) => return Some(Err(error)),
                }
            }
            at += 1;
            Some(Ok(block.entries[at - 1]))
        }))
    }
}

/// The entries of each run that are past `after`.
pub(super) fn sources(runs: &[Arc<Run>], after: TimerKey) -> Result<Vec<Source<'_>>, FileError> {
    let unspent = runs.iter().filter(|run| run.name.last > after);
    unspent.map(|run| Ok(Box::new(run.entries(after)?) as Source<'_>)).collect()
}

/// The folder of the runs. A file in it that no checkpoint names counts for nothing.
#[derive(Clone)]
pub(crate) struct RunFiles {
    files: Files,
    folder: PathBuf,
    next_id: Arc<AtomicU64>,
}

impl RunFiles {
    pub fn new(files: Files, folder: PathBuf) -> Result<Self, FileError> {
        let next_id = disk::numbers_in(&folder)?.last().map_or(0, |last| last.saturating_add(1));
        Ok(Self { files, folder, next_id: Arc::new(next_id.into()) })
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
    }

    /// Opens the runs of a checkpoint, and checks both ends of each.
    pub(super) fn open(&self, mark: &TimersMark) -> Result<Vec<Arc<Run>>, FileError> {
        let open = |&name: &RunName| {
            let file = self.files.open(&disk::numbered(&self.folder, name.id))?;
            let run = Run { name, file, found: Mutex::default() };
            let is_whole = name.len > 0
                && run.file.len()? == name.len * ENTRY_LEN as u64
                && run.read(name.len - 1, 1)?.entries[0].0 == name.last;
            if is_whole { run.read(0, 1).map(|_| Arc::new(run)) } else { run.damaged() }
        };
        mark.runs.iter().map(open).collect()
    }

    pub fn verify(&self, mark: &TimersMark) -> Result<(), FileError> {
        // A new run must not take the name of a lost one, for which it could pass.
        let unnamed = mark.runs.iter().map(|run| run.id.saturating_add(1)).max();
        self.next_id.fetch_max(unnamed.unwrap_or(0), Ordering::Relaxed);
        self.open(mark).map(drop)
    }

    /// Writes a durable run, unless there are no entries.
    pub(super) fn write(
        &self,
        entries: impl Iterator<Item = Item>,
    ) -> Result<Option<Arc<Run>>, FileError> {
        let mut entries = entries.peekable();
        if entries.peek().is_none() {
            return Ok(None);
        }
        self.files.create_folder(&self.folder)?;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let file = self.files.open_or_create(&disk::numbered(&self.folder, id))?;
        let mut name = RunName { id, len: 0, last: TimerKey::default() };
        let mut fill = || {
            let mut bytes = Vec::with_capacity(WRITE_LEN);
            while let Some((key, vote)) = entries.next().transpose()? {
                bytes.extend(encode(key, vote, name.len));
                (name.len, name.last) = (name.len + 1, key);
                if bytes.len() == WRITE_LEN || entries.peek().is_none() {
                    file.write_at(&bytes, name.len * ENTRY_LEN as u64 - bytes.len() as u64)?;
                    bytes.clear();
                }
            }
            file.sync().and_then(|()| self.files.sync_folder(&self.folder))
        };
        fill().or_else(|error| disk::remove_file(&file.path).and(Err(error)))?;
        Ok(Some(Arc::new(Run { name, file, found: Mutex::default() })))
    }

    /// The same timers as `mark`, in a file of their own.
    pub fn copy(&self, mark: &TimersMark) -> Result<TimersMark, FileError> {
        let runs = self.open(mark)?;
        let copy = self.write(Merge::new(sources(&runs, mark.passed)?)?.votes())?;
        Ok(TimersMark { passed: mark.passed, runs: copy.iter().map(|run| run.name).collect() })
    }

    pub fn for_each(
        &self,
        mark: &TimersMark,
        mut visit: impl FnMut(Timer),
    ) -> Result<(), FileError> {
        let runs = self.open(mark)?;
        let mut votes = Merge::new(sources(&runs, mark.passed)?)?.votes();
        votes.try_for_each(|entry| {
            entry.map(|(key, vote)| vote.pending(key).into_iter().for_each(&mut visit))
        })
    }

    /// Removes every run that neither mark names.
    pub fn keep_only(&self, marks: [&TimersMark; 2]) -> Result<(), FileError> {
        self.remove(disk::numbers_in(&self.folder)?, &marks)
    }

    /// Removes the runs of `old` that none of `kept` names.
    pub fn discard(&self, old: &TimersMark, kept: &[&TimersMark]) -> Result<(), FileError> {
        self.remove(old.ids().collect(), kept)
    }

    fn remove(&self, ids: Vec<u64>, kept: &[&TimersMark]) -> Result<(), FileError> {
        let is_kept = |id| kept.iter().flat_map(|mark| &mark.runs).any(|run| run.id == id);
        let mut unwanted = ids.into_iter().filter(|&id| !is_kept(id));
        unwanted.try_for_each(|id| disk::remove_file(&disk::numbered(&self.folder, id)))
    }
}
