//! The checkpoint on disk, and its second copy.
//!
//! Once a segment has gone, the checkpoint is the only record of what it said about topics and
//! progress. So before one goes, all rows are also written to a plain file with a checksum, which
//! shares neither code nor blocks with the table. Either of the two, plus the log, gives the state.
//! Each has timer files of its own where there is room, and is damaged if one of those is.

use std::{
    fs, io, mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use apogee_common::{LogOffset, QueueOffset};
use foldhash::HashMap;

use super::{Mark, Owed, table::Table};
use crate::{
    OpenError,
    disk::{Doing, FileError, Files},
    queue::QueueKey,
    state::{Changed, Key, Row},
    timers::{RunFiles, TimersMark},
};

/// Keys and rows, encoded.
type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

/// Where the log and each queue start.
#[derive(Default)]
pub(crate) struct Starts {
    pub log: LogOffset,
    pub queues: HashMap<QueueKey, QueueOffset>,
}

pub(crate) struct Saved {
    files: Files,
    table: Table,
    copy: PathBuf,
    /// Where the table stands.
    pub mark: Mark,
    /// The copy's. Nothing from there on may be removed.
    pub starts: Arc<Starts>,
    pub runs: RunFiles,
    timers: TimersMark,
    copy_timers: TimersMark,
    /// The segments that had a remnant when the table was written.
    pub remnants: Vec<LogOffset>,
    /// The copy has just come from another replica, so there is no table yet.
    pub is_seeded: bool,
}

impl Saved {
    pub fn new(files: Files, table: PathBuf, copy: PathBuf, runs: RunFiles) -> Self {
        let table = Table::new(files.clone(), table);
        let (mark, starts, timers, copy_timers, remnants, is_seeded) = Default::default();
        Self { files, table, copy, mark, starts, runs, timers, copy_timers, remnants, is_seeded }
    }

    /// Reads the newest intact checkpoint, and mends the table from it. With neither, the
    /// state is empty at offset 0, which is right only if `log_is_whole`.
    pub fn load(&mut self, log_is_whole: bool) -> Result<Vec<Row>, OpenError> {
        self.table.close();
        let is_seeded = mem::take(&mut self.is_seeded);
        let is_new = !self.table.path.exists() && (log_is_whole || is_seeded);
        let table = self.read_table();
        let whole = |it: Decoded| self.runs.verify(&it.timers).map(|()| it);
        let table = table.and_then(|pairs| decode(pairs, &self.table.path)).and_then(whole);
        let copy = self.read_copy().and_then(|pairs| decode(pairs, &self.copy)).and_then(whole);
        let errors = [&table, &copy].into_iter().filter_map(|read| read.as_ref().err());
        let lost_run = errors.map(|error| error.path.clone()).find(|path| self.runs.holds(path));
        let table = intact(table, is_new)?;
        let copy = intact(copy, !self.copy.exists() && log_is_whole)?;
        self.starts = copy.as_ref().map(Decoded::starts).unwrap_or_default();
        self.copy_timers = copy.as_ref().map(|copy| copy.timers.clone()).unwrap_or_default();
        let age =
            |it: &Option<Decoded>| it.as_ref().map(|it| (it.mark.position, it.mark.log_start));
        let from_copy = age(&copy) > age(&table);
        let Some(newest) = (if from_copy { copy } else { table }) else {
            if !log_is_whole {
                let (primary, copy) = (self.table.path.clone(), self.copy.clone());
                let no_checkpoint = OpenError::NoCheckpoint { primary, copy };
                return Err(lost_run.map_or(no_checkpoint, OpenError::Timers));
            }
            self.rewrite(&Changed::new(), &Mark::default())?;
            return Ok(self.keep_runs(TimersMark::default()).map(|()| Vec::new())?);
        };
        if from_copy {
            if !is_seeded {
                let (table, copy) = (self.table.path.display(), self.copy.display());
                tracing::warn!("restoring {table} from {copy}");
            }
            self.table.clear()?;
            let rows: Vec<_> =
                newest.pairs.into_iter().map(|(key, row)| (key, Some(row))).collect();
            self.table.write(&rows)?;
        }
        self.mark = newest.mark;
        let remnants = newest.rows.iter().find_map(remnants_in);
        self.remnants = remnants.unwrap_or_default();
        self.keep_runs(newest.timers)?;
        Ok(newest.rows)
    }

    /// What is wrong with each of the two that exists.
    pub fn verify(&mut self) -> Vec<FileError> {
        let table = self.table.path.exists().then(|| (self.read_table(), self.table.path.clone()));
        let copy = self.copy.exists().then(|| (self.read_copy(), self.copy.clone()));
        let verify = |(pairs, path): (Result<Pairs, FileError>, PathBuf)| {
            self.runs.verify(&decode(pairs?, &path)?.timers)
        };
        table.into_iter().chain(copy).filter_map(|it| verify(it).err()).collect()
    }

    pub fn write(&mut self, changed: &Changed, mark: &Mark) -> Result<(), FileError> {
        let encode = |(key, row): &(_, Option<Row>)| {
            Ok((postcard::to_stdvec(key)?, row.as_ref().map(postcard::to_stdvec).transpose()?))
        };
        let mark_row = (Key::Mark, Some(Row::Mark(mark.clone())));
        let rows: postcard::Result<Vec<_>> =
            changed.iter().chain([&mark_row]).map(encode).collect();
        let rows = rows.map_err(invalid).doing("encode", &self.table.path)?;
        self.table.write(&rows)?;
        self.mark = mark.clone();
        if let Some((_, row)) = changed.iter().find(|(key, _)| *key == Key::Remnants) {
            self.remnants = row.as_ref().and_then(remnants_in).unwrap_or_default();
        }
        let timers = timers_in(changed.iter().filter_map(|(_, row)| row.as_ref()));
        timers.map_or(Ok(()), |timers| self.keep_runs(timers))
    }

    fn keep_runs(&mut self, timers: TimersMark) -> Result<(), FileError> {
        self.timers = timers;
        self.runs.keep_only([&self.timers, &self.copy_timers])
    }

    pub fn owed(&mut self) -> Result<Owed, FileError> {
        Ok(Owed::new(decode(self.read_table()?, &self.table.path)?.rows, self.runs.clone()))
    }

    /// Whether the table was found damaged while in use. Only [`rewrite`](Self::rewrite) mends it.
    pub fn is_damaged(&self) -> bool {
        self.table.is_damaged()
    }

    /// Replaces the table with `rows`, which must be all of them.
    pub fn rewrite(&mut self, rows: &Changed, mark: &Mark) -> Result<(), FileError> {
        self.table.clear()?;
        (self.timers, self.remnants) = Default::default();
        self.write(rows, mark)
    }

    /// Brings the copy up to the table, unless it needs no more of the log than the table does,
    /// and none of its files.
    pub fn update_copy(&mut self) -> Result<(), FileError> {
        self.update_copy_if(self.starts.log < self.mark.log_start)
    }

    pub fn update_copy_if(&mut self, is_behind: bool) -> Result<(), FileError> {
        if !is_behind && !self.copy_timers.shares_a_run_with(&self.timers) {
            return Ok(());
        }
        let starts = decode(self.read_table()?, &self.table.path)?.starts();
        let timers = match self.runs.copy(&self.timers) {
            // Expiry waits for the copy, and is what makes room. The next call tries again.
            Err(error) if error.is_no_space() && is_behind => self.timers.clone(),
            Err(error) if error.is_no_space() => return Ok(()),
            copied => copied?,
        };
        if let Err(error) = self.write_copy(&timers) {
            // After a failed sync the new copy may be the one that counts.
            if !error.is_sync() {
                self.runs.discard(&timers, &[&self.timers])?;
            }
            return Err(error);
        }
        self.starts = starts;
        let old = mem::replace(&mut self.copy_timers, timers);
        self.runs.discard(&old, &[&self.timers, &self.copy_timers])
    }

    fn write_copy(&mut self, timers: &TimersMark) -> Result<(), FileError> {
        let bytes = self.flatten(Key::Timers, Row::Timers(timers.clone()))?;
        self.files.replace(&self.copy, |file| file.write_at(&bytes, 0)).map(drop)
    }

    /// A copy for another store, which has none of this one's index.
    pub fn export(&mut self) -> Result<Vec<u8>, FileError> {
        self.flatten(Key::Mark, Row::Mark(Mark { index: Default::default(), ..self.mark.clone() }))
    }

    /// The numbers of the table's timer files.
    pub fn timer_files(&self) -> impl Iterator<Item = u64> {
        self.timers.ids()
    }

    /// The table in the copy's format, with another value for one row.
    fn flatten(&mut self, key: Key, row: Row) -> Result<Vec<u8>, FileError> {
        let mut pairs = self.read_table()?;
        let mut encode = || {
            let key = postcard::to_stdvec(&key)?;
            if let Some((_, own)) = pairs.iter_mut().find(|(own, _)| *own == key) {
                *own = postcard::to_stdvec(&row)?;
            }
            postcard::to_stdvec(&pairs)
        };
        let mut bytes = encode().map_err(invalid).doing("encode", &self.copy)?;
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        Ok(bytes)
    }

    fn read_table(&mut self) -> Result<Pairs, FileError> {
        let mut pairs = Vec::new();
        self.table.read(|key, row| pairs.push((key.to_vec(), row.to_vec())))?;
        Ok(pairs)
    }

    fn read_copy(&self) -> Result<Pairs, FileError> {
        let bytes = fs::read(&self.copy).doing("read", &self.copy)?;
        let pairs = match bytes.split_last_chunk() {
            Some((content, crc)) if crc32fast::hash(content).to_be_bytes() == *crc => {
                postcard::from_bytes(content).map_err(invalid)
            }
            _ => Err(invalid("the checksum does not match")),
        };
        pairs.doing("read", &self.copy)
    }
}

struct Decoded {
    mark: Mark,
    timers: TimersMark,
    rows: Vec<Row>,
    pairs: Pairs,
}

impl Decoded {
    fn starts(&self) -> Arc<Starts> {
        let queues = self.rows.iter().filter_map(|row| match row {
            Row::Queue(key, edges) => Some((*key, edges.start.offset)),
            _ => None,
        });
        Arc::new(Starts { log: self.mark.log_start, queues: queues.collect() })
    }
}

fn decode(pairs: Pairs, path: &Path) -> Result<Decoded, FileError> {
    let rows: postcard::Result<Vec<Row>> =
        pairs.iter().map(|(_, row)| postcard::from_bytes(row)).collect();
    let rows = rows.map_err(invalid).doing("read", path)?;
    let mark = rows
        .iter()
        .find_map(|row| if let Row::Mark(mark) = row { Some(mark.clone()) } else { None });
    Ok(Decoded {
        mark: mark.ok_or_else(|| invalid("it has no position")).doing("read", path)?,
        timers: timers_in(rows.iter()).unwrap_or_default(),
        rows,
        pairs,
    })
}

fn timers_in<'a>(mut rows: impl Iterator<Item = &'a Row>) -> Option<TimersMark> {
    rows.find_map(|row| if let Row::Timers(timers) = row { Some(timers.clone()) } else { None })
}

fn remnants_in(row: &Row) -> Option<Vec<LogOffset>> {
    if let Row::Remnants(bases) = row { Some(bases.clone()) } else { None }
}

/// `None` for a file that is missing or damaged. Any other error may pass, so it stops the start.
fn intact<T>(read: Result<T, FileError>, expected_missing: bool) -> Result<Option<T>, FileError> {
    match read {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) =>
        {
            if !expected_missing {
                tracing::warn!("{error}; it will be rebuilt");
            }
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
