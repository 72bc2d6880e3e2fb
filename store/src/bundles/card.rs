//! What a bundle holds, and where it is.
//!
//! A bundle has three sections: the records of each run in turn; their queue entries, in the same
//! order; and a table, sorted by log offset, of where each record starts.

use std::{fmt, fs, io, ops::Range, path::Path};

use apogee_common::{LogOffset, QueueOffset};
use serde::{Deserialize, Serialize};

use crate::{
    Entry,
    disk::{Doing, FileError, Files},
    queue::QueueKey,
};

pub(crate) const CARD: &str = "card";
pub(crate) const SPENT: &str = "spent";
/// A record's place in its segment (4), and in the bundle (4).
pub(super) const ROW_LEN: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BundleName {
    pub base: LogOffset,
    pub serial: u64,
}

impl BundleName {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (base, serial) = text.split_once('-')?;
        let name = Self { base: LogOffset(base.parse().ok()?), serial: serial.parse().ok()? };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for BundleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:020}-{:013}", self.base.0, self.serial)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Card {
    pub name: BundleName,
    /// Where the second and the third section start, and where that ends.
    pub entries_at: u64,
    pub table_at: u64,
    pub len: u64,
    /// Its key, once it is in the archive.
    pub object: Option<String>,
}

/// The messages that one queue has in one segment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub queue: QueueKey,
    pub offsets: Range<QueueOffset>,
    pub bytes: u64,
}

/// Where a run's records and entries are.
#[derive(Clone)]
pub(super) struct Place {
    pub records: Range<u64>,
    pub entries: Range<u64>,
}

impl Run {
    fn entries_len(&self) -> u64 {
        (self.offsets.end - self.offsets.start) * Entry::LEN as u64
    }
}

impl Card {
    /// Of a bundle whose table is still empty.
    pub(super) fn new(name: BundleName, runs: &[Run]) -> Self {
        let entries_at = runs.iter().map(|run| run.bytes).sum();
        let table_at = entries_at + runs.iter().map(Run::entries_len).sum::<u64>();
        Self { name, entries_at, table_at, len: table_at, object: None }
    }

    pub(super) fn places<'a>(&self, runs: &'a [Run]) -> impl Iterator<Item = Place> + use<'a> {
        runs.iter().scan(Place { records: 0..0, entries: 0..self.entries_at }, |last, run| {
            last.records = last.records.end..last.records.end + run.bytes;
            last.entries = last.entries.end..last.entries.end + run.entries_len();
            Some(last.clone())
        })
    }

    pub fn read(path: &Path) -> Result<(Self, Vec<Run>), FileError> {
        let bytes = fs::read(path).doing("read", path)?;
        let intact =
            bytes.split_last_chunk().filter(|(it, crc)| crc32fast::hash(it).to_be_bytes() == **crc);
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it is damaged");
        intact
            .and_then(|(it, _)| postcard::from_bytes(it).ok())
            .ok_or_else(damaged)
            .doing("read", path)
    }

    pub fn write(&self, runs: &[Run], files: &Files, path: &Path) -> Result<(), FileError> {
        let encoded = postcard::to_stdvec(&(self, runs)).map_err(io::Error::other);
        let mut bytes = encoded.doing("encode", path)?;
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        files.replace(path, |file| file.write_at(&bytes, 0)).map(drop)
    }
}
