//! The checkpoint proper: one `redb` table from keys to rows, changed in atomic batches.

use std::{io, path::PathBuf};

use redb::{BackendError, Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::disk::{DiskFile, Doing, FileError, Files};

const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
const CACHE_BYTES: usize = 4 << 20;

pub(super) struct Table {
    files: Files,
    pub path: PathBuf,
    /// Closed after any error, because `redb` refuses all use of a handle that has seen one.
    database: Option<Database>,
}

impl Table {
    pub fn new(files: Files, path: PathBuf) -> Self {
        Self { files, path, database: None }
    }

    /// Visits every key and row. Damage anywhere in the file is an `InvalidData` error.
    pub fn read(&mut self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<(), FileError> {
        self.with("read", |database| {
            for pair in database.begin_read()?.open_table(ROWS)?.iter()? {
                let (key, row) = pair?;
                visit(key.value(), row.value());
            }
            Ok(())
        })
    }

    /// Sets or removes rows, durably and all at once.
    pub fn write(&mut self, rows: &[(Vec<u8>, Option<Vec<u8>>)]) -> Result<(), FileError> {
        self.with("write", |database| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(ROWS)?;
            for (key, row) in rows {
                match row {
                    Some(row) => drop(table.insert(&key[..], &row[..])?),
                    None => drop(table.remove(&key[..])?),
                }
            }
            drop(table);
            Ok(transaction.commit()?)
        })
    }

    /// Starts again from an empty table.
    pub fn clear(&mut self) -> Result<(), FileError> {
        self.database = None;
        self.files.replace(&self.path, |_| Ok(())).map(drop)
    }

    fn with(
        &mut self,
        action: &'static str,
        work: impl FnOnce(&Database) -> Result<(), redb::Error>,
    ) -> Result<(), FileError> {
        let database = match self.database.take() {
            Some(database) => Ok(database),
            None => Database::builder()
                .set_cache_size(CACHE_BYTES)
                .set_check_integrity_on_open(true)
                .create_with_backend(Backend(self.files.open(&self.path)?))
                .map_err(redb::Error::from),
        };
        let done = database.and_then(|database| work(&database).map(|()| database));
        self.database = Some(done.map_err(as_io).doing(action, &self.path)?);
        Ok(())
    }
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
        io::Error::new(error.kind(), error.cause).into()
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
