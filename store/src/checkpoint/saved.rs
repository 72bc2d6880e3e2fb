//! The checkpoint on disk, and its second copy.
//!
//! Once a segment has gone, the checkpoint is the only record of what it said about topics and
//! progress. So before one goes, all rows are also written to a plain file with a checksum, which
//! shares neither code nor blocks with the table. Either of the two, plus the log, gives the state.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use apogee_common::LogOffset;

use super::{Mark, table::Table};
use crate::{
    OpenError,
    disk::{Doing, FileError, Files},
    state::{Changed, Key, Row},
};

/// Keys and rows, encoded.
type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

pub(crate) struct Saved {
    files: Files,
    table: Table,
    copy: PathBuf,
    /// Where the table stands.
    pub mark: Mark,
    /// Where the log starts according to the copy. No segment from there on may be removed.
    copy_log_start: LogOffset,
}

impl Saved {
    pub fn new(files: Files, table: PathBuf, copy: PathBuf) -> Self {
        let table = Table::new(files.clone(), table);
        Self { files, table, copy, mark: Mark::default(), copy_log_start: LogOffset(0) }
    }

    /// Reads the newest intact checkpoint, and mends the table from it. With neither, the
    /// state is empty at offset 0, which is right only if `log_is_whole`.
    pub fn load(&mut self, log_is_whole: bool) -> Result<Vec<Row>, OpenError> {
        self.table.close();
        let is_new = !self.table.path.exists() && log_is_whole;
        let table =
            intact(self.read_table().and_then(|pairs| decode(pairs, &self.table.path)), is_new)?;
        let copy = self.read_copy().and_then(|pairs| decode(pairs, &self.copy));
        let copy = intact(copy, !self.copy.exists() && log_is_whole)?;
        self.copy_log_start = copy.as_ref().map_or(LogOffset(0), |copy| copy.mark.log_start);
        let age =
            |it: &Option<Decoded>| it.as_ref().map(|it| (it.mark.position, it.mark.log_start));
        let from_copy = age(&copy) > age(&table);
        let Some(newest) = (if from_copy { copy } else { table }) else {
            if !log_is_whole {
                let (primary, copy) = (self.table.path.clone(), self.copy.clone());
                return Err(OpenError::NoCheckpoint { primary, copy });
            }
            self.rewrite(&Changed::new(), &Mark::default())?;
            return Ok(Vec::new());
        };
        if from_copy {
            tracing::warn!("restoring {} from {}", self.table.path.display(), self.copy.display());
            self.table.clear()?;
            let rows: Vec<_> =
                newest.pairs.into_iter().map(|(key, row)| (key, Some(row))).collect();
            self.table.write(&rows)?;
        }
        self.mark = newest.mark;
        Ok(newest.rows)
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
        Ok(())
    }

    /// Whether the table was found damaged while in use. Only [`rewrite`](Self::rewrite) mends it.
    pub fn is_damaged(&self) -> bool {
        self.table.is_damaged()
    }

    /// Replaces the table with `rows`, which must be all of them.
    pub fn rewrite(&mut self, rows: &Changed, mark: &Mark) -> Result<(), FileError> {
        self.table.clear()?;
        self.write(rows, mark)
    }

    /// Brings the copy up to the table, unless it needs no more of the log than the table does.
    pub fn update_copy(&mut self) -> Result<(), FileError> {
        if self.copy_log_start >= self.mark.log_start {
            return Ok(());
        }
        let pairs = self.read_table()?;
        let mut bytes = postcard::to_stdvec(&pairs).map_err(invalid).doing("encode", &self.copy)?;
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        self.files.replace(&self.copy, |file| file.write_at(&bytes, 0))?;
        self.copy_log_start = self.mark.log_start;
        Ok(())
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
    rows: Vec<Row>,
    pairs: Pairs,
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
        rows,
        pairs,
    })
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
