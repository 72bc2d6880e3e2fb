//! The database. One thread writes all changes, in order, so a slow sync delays no heartbeat.

use std::{
    io, iter,
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
};

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

use super::{State, StoreError, folder::Folder, log::Kept};
use crate::raft::{Entry, LogId, NodeId, Vote};

/// Values are JSON, so that their types can gain fields.
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const FACTS: TableDefinition<&str, &[u8]> = TableDefinition::new("facts");
const CACHE_BYTES: usize = 4 << 20;

pub enum Change {
    Id(NodeId),
    Vote(Vote),
    Committed(Option<LogId>),
    Append(Vec<Entry>),
    /// Removes the entries from this index on.
    Truncate(u64),
    /// Removes the entries up to and including this one.
    Purge(LogId),
    Snapshot(State),
}

pub struct Contents {
    pub id: NodeId,
    pub log: Kept,
    pub snapshot: Option<State>,
}

type Job = (Change, Box<dyn FnOnce(io::Result<()>) + Send>);

/// The queue is bounded by what Raft has in flight. `None` ends the thread.
#[derive(Clone)]
pub struct Disk(mpsc::Sender<Option<Job>>);

/// Dropping it finishes the queued writes, closes the database and frees the folder.
pub struct Closer(Disk, Option<thread::JoinHandle<()>>);

impl Disk {
    /// Calls `done` once the change and all earlier ones are synced.
    pub fn submit(&self, change: Change, done: impl FnOnce(io::Result<()>) + Send + 'static) {
        _ = self.0.send(Some((change, Box::new(done))));
    }

    pub async fn write(&self, change: Change) -> io::Result<()> {
        let (done, outcome) = oneshot::channel();
        self.submit(change, |outcome| _ = done.send(outcome));
        outcome.await.map_err(|_| io::Error::other("the store is closed"))?
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        _ = self.0.0.send(None);
        _ = self.1.take().map(thread::JoinHandle::join);
    }
}

pub fn open(folder: Folder) -> Result<(Disk, Contents, Closer), StoreError> {
    let path = folder.database();
    let (database, contents) = guarded(|| load(&folder)).map_err(|error| match error {
        redb::Error::Io(source) if !is_damage(&source) => StoreError::at(&path)(source),
        other => StoreError::Damaged { path: path.clone(), cause: other.to_string() },
    })?;
    if folder.is_new {
        folder.finish()?;
    }
    let (jobs, queue) = mpsc::channel();
    let log = tracing::dispatcher::get_default(Clone::clone);
    let thread = thread::Builder::new().name("controller-disk".into()).spawn(move || {
        let _log = tracing::dispatcher::set_default(&log);
        write_all(database, &folder, &queue);
    });
    let thread = thread.map_err(StoreError::at(&path))?;
    Ok((Disk(jobs.clone()), contents, Closer(Disk(jobs), Some(thread))))
}

fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | NotFound | UnexpectedEof)
}

/// `redb` may panic on a page that has rotted.
fn guarded<T>(work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, redb::Error> {
    let done = panic::catch_unwind(AssertUnwindSafe(work));
    done.unwrap_or_else(|_| Err(corrupted("a page cannot be decoded")))
}

fn corrupted(cause: impl ToString) -> redb::Error {
    redb::Error::Corrupted(cause.to_string())
}

fn load(folder: &Folder) -> Result<(Database, Contents), redb::Error> {
    let (mut builder, path) = (Database::builder(), folder.database());
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    let database = if folder.is_new { builder.create(path) } else { builder.open(path) }?;
    if folder.is_new {
        // It must fit a header field.
        commit(&database, &[Change::Id(fastrand::u64(1..1 << 63))])?;
    }
    let read = database.begin_read()?;
    let facts = read.open_table(FACTS)?;
    let mut log = Kept {
        vote: fact(&facts, "vote")?,
        committed: fact(&facts, "committed")?.flatten(),
        purged: fact(&facts, "purged")?,
        ..Kept::default()
    };
    for row in read.open_table(LOG)?.iter()? {
        let (index, entry) = row?;
        log.entries
            .insert(index.value(), serde_json::from_slice(entry.value()).map_err(corrupted)?);
    }
    let id = fact(&facts, "id")?.ok_or_else(|| corrupted("the node's id is missing"))?;
    Ok((database, Contents { id, log, snapshot: fact(&facts, "snapshot")? }))
}

fn fact<T: DeserializeOwned>(
    facts: &impl ReadableTable<&'static str, &'static [u8]>,
    key: &str,
) -> Result<Option<T>, redb::Error> {
    facts.get(key)?.map(|row| serde_json::from_slice(row.value()).map_err(corrupted)).transpose()
}

fn write_all(database: Database, folder: &Folder, queue: &mpsc::Receiver<Option<Job>>) {
    // After a failed write nothing is written, since a later entry would leave a hole.
    let (mut outcome, mut is_closed) = (Ok(()), false);
    while !is_closed && let Ok(Some(first)) = queue.recv() {
        let more = queue.try_iter().inspect(|job| is_closed = job.is_none()).map_while(|job| job);
        let (changes, waiters): (Vec<_>, Vec<_>) = iter::once(first).chain(more).unzip();
        outcome = outcome.and_then(|()| {
            guarded(|| commit(&database, &changes))
                .map_err(|error| format!("cannot write {:?}: {error}", folder.database()))
        });
        waiters.into_iter().for_each(|done| done(outcome.clone().map_err(io::Error::other)));
    }
}

fn commit(database: &Database, changes: &[Change]) -> Result<(), redb::Error> {
    let mut write = database.begin_write()?;
    // Otherwise damage to the last commit looks like a crash during it, and a vote is forgotten.
    write.set_two_phase_commit(true);
    changes.iter().try_for_each(|change| apply(&write, change))?;
    Ok(write.commit()?)
}

fn apply(write: &WriteTransaction, change: &Change) -> Result<(), redb::Error> {
    let mut log = write.open_table(LOG)?;
    let (key, value) = match change {
        Change::Id(id) => ("id", encode(id)?),
        Change::Vote(vote) => ("vote", encode(vote)?),
        Change::Committed(id) => ("committed", encode(id)?),
        Change::Snapshot(state) => ("snapshot", encode(state)?),
        Change::Purge(last) => {
            log.retain_in(..=last.index, |_, _| false)?;
            ("purged", encode(last)?)
        }
        Change::Truncate(first) => return Ok(log.retain_in(*first.., |_, _| false)?),
        Change::Append(entries) => {
            for entry in entries {
                log.insert(entry.log_id.index, encode(entry)?.as_slice())?;
            }
            return Ok(());
        }
    };
    write.open_table(FACTS)?.insert(key, value.as_slice())?;
    Ok(())
}

fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(value)?)
}
