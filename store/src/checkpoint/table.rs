//! The checkpoint proper: one `redb` table from keys to rows, changed in atomic batches.
//!
//! `redb` verifies its checksums only when it opens a file, and gives a page a new one whenever it
//! changes. So damage that appears in between would pass, but for our own digest of all rows.

use std::{
    io,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
};

use redb::{BackendError, Database, ReadableDatabase, ReadableTable, TableDefinition};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::disk::{DiskFile, Doing, FileError, Files};

const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
/// The exclusive or of every row's [`hash`].
const DIGEST: TableDefinition<(), u64> = TableDefinition::new("digest");
const CACHE_BYTES: usize = 4 << 20;

pub(super) struct Table {
    files: Files,
    pub path: PathBuf,
    /// Closed after any error, because `redb` refuses all use of a handle that has seen one.
    database: Option<Database>,
    /// Opening a damaged file again could roll it back, and later batches would hide the gap.
    damage: Option<FileError>,
}

fn hash(key: &[u8], row: &[u8]) -> u64 {
    xxh3_64_with_seed(row, xxh3_64(key))
}

impl Table {
    pub fn new(files: Files, path: PathBuf) -> Self {
        Self { files, path, database: None, damage: None }
    }

    pub fn is_damaged(&self) -> bool {
        self.damage.is_some()
    }

    /// Visits every key and row. Damage anywhere in the file is an `InvalidData` error.
    pub fn read(&mut self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<(), FileError> {
        self.with("read", |database| {
            let transaction = database.begin_read()?;
            let mut digest = transaction.open_table(DIGEST)?.get(())?.map_or(0, |it| it.value());
            for pair in transaction.open_table(ROWS)?.iter()? {
                let (key, row) = pair?;
                digest ^= hash(key.value(), row.value());
                visit(key.value(), row.value());
            }
            if digest == 0 { Ok(()) } else { Err(corrupted("the rows do not match their digest")) }
        })
    }

    /// Sets or removes rows, durably and all at once.
    pub fn write(&mut self, rows: &[(Vec<u8>, Option<Vec<u8>>)]) -> Result<(), FileError> {
        self.with("write", |database| {
            let transaction = database.begin_write()?;
            let (mut table, mut digests) =
                (transaction.open_table(ROWS)?, transaction.open_table(DIGEST)?);
            let mut digest = digests.get(())?.map_or(0, |it| it.value());
            for (key, row) in rows {
                let old = match row {
                    Some(row) => table.insert(&key[..], &row[..])?,
                    None => table.remove(&key[..])?,
                };
                digest ^= old.map_or(0, |old| hash(key, old.value()));
                digest ^= row.as_ref().map_or(0, |row| hash(key, row));
            }
            digests.insert((), digest)?;
            drop((table, digests));
            Ok(transaction.commit()?)
        })
    }

    /// Has the next use open the file afresh. The caller must assume nothing of what it then holds.
    pub fn close(&mut self) {
        let database = self.database.take();
        // Closing writes to the file too, and what it could not do is found at the next open.
        panic::catch_unwind(AssertUnwindSafe(|| drop(database))).ok();
        self.damage = None;
    }

    /// Starts again from an empty table.
    pub fn clear(&mut self) -> Result<(), FileError> {
        self.close();
        self.files.replace(&self.path, |_| Ok(())).map(drop)
    }

    fn with(
        &mut self,
        action: &'static str,
        work: impl FnOnce(&Database) -> Result<(), redb::Error>,
    ) -> Result<(), FileError> {
        self.damage.clone().map_or(Ok(()), Err)?;
        let database = self.database.take();
        let run = || {
            let database = database.map_or_else(|| self.open(), Ok)?;
            work(&database).map(|()| database)
        };
        // `redb` trusts an open file, and may panic on a page that has rotted since.
        let done = panic::catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(corrupted("a page cannot be decoded")));
        let done = done.or_else(|error| match as_io(error).downcast::<FileError>() {
            // As it was, so that a failed sync is still known for one.
            Ok(ours) => Err(ours),
            Err(other) => Err(other).doing(action, &self.path),
        });
        let is_damage = |error: &&FileError| error.kind() == io::ErrorKind::InvalidData;
        self.damage = done.as_ref().err().filter(is_damage).cloned();
        done.map(|database| self.database = Some(database))
    }

    fn open(&self) -> Result<Database, redb::Error> {
        let file = self.files.open(&self.path).map_err(io::Error::other)?;
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        Ok(builder.create_with_backend(Backend(file))?)
    }
}

fn corrupted(cause: &str) -> redb::Error {
    redb::Error::Corrupted(cause.into())
}

fn as_io(error: redb::Error) -> io::Error {
    match error {
        redb::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error,
        other => io::Error::new(io::ErrorKind::InvalidData, other.to_string()),
    }
}

/// Routes `redb` through our [`Disk`](crate::Disk).
#[derive(Debug)]
struct Backend(DiskFile);

impl From<FileError> for BackendError {
    fn from(error: FileError) -> Self {
        io::Error::new(error.kind(), error).into()
    }
}

impl redb::StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.len()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write_at(data, offset)?)
    }
}
