//! What callers of the store can meet.

use std::path::PathBuf;

use apogee_common::{LogOffset, record::RecordError};

use crate::disk::FileError;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("another broker is using {0}; give each its own storePathRootDir and paths")]
    Locked(PathBuf),
    #[error(
        "{found} exists but {manifest} does not, so this is not Apogee's data \
         and was left untouched; choose an empty folder, or restore that file"
    )]
    Foreign { found: PathBuf, manifest: PathBuf },
    #[error("cannot create a store with these settings: {0}")]
    Layout(String),
    #[error("{path} is damaged ({cause}); restore it from a backup or a replica")]
    Manifest { path: PathBuf, cause: String },
    #[error(
        "{path} says format {found}, but this version reads format {}; use a newer one",
        crate::FORMAT
    )]
    Format { path: PathBuf, found: u32 },
    #[error(
        "segment {path} should have {expected} bytes but {}; restore it, or extend it with zeros \
         to go on without its lost records",
        found.map_or("is missing".into(), |len| format!("has {len}"))
    )]
    Segment { path: PathBuf, expected: u64, found: Option<u64> },
    #[error(
        "both {primary} and {copy} are missing or damaged, and the start of the log has expired or \
         is RocketMQ's, so topics and progress cannot be rebuilt; restore one of them"
    )]
    NoCheckpoint { primary: PathBuf, copy: PathBuf },
    #[error(
        "{0} is missing or damaged, the other checkpoint cannot stand in, and the start of the log \
         has expired, so the pending timers cannot be rebuilt; restore it"
    )]
    Timers(PathBuf),
    #[error(
        "{0} is missing or damaged, and holds delayed or half messages; restore it, or put a file \
         named {0}.lost in its place to go on without them"
    )]
    Remnant(PathBuf),
    #[error(
        "{path} is missing or damaged, and a topic retains messages that it stands for; restore \
         it, or create the file {marker} to go on without them"
    )]
    Bundle { path: PathBuf, marker: PathBuf },
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the record at offset {offset} of {segment} was written by a newer version; use that")]
    UnknownRecord { segment: PathBuf, offset: LogOffset },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum WriteError {
    #[error("the disk is full: {0}")]
    Full(String),
    #[error("the disk is too far behind the messages already accepted")]
    Overloaded,
    #[error("{len} bytes do not fit into a record or segment; the limit is {limit}")]
    TooLarge { len: usize, limit: usize },
    #[error("the queue does not exist")]
    NoQueue,
    #[error("this broker is not the master")]
    NotMaster,
    #[error("this broker ceased to be the master before the record was confirmed")]
    Unconfirmed,
    #[error(transparent)]
    File(FileError),
    #[error("the store has stopped writing: {0}")]
    Failed(FileError),
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("the record at log offset {offset} in segment {segment} is damaged: {cause}")]
pub struct Damage {
    pub segment: PathBuf,
    pub offset: LogOffset,
    pub cause: RecordError,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum ReadError {
    /// Only with [`Wait::Never`](crate::Wait::Never): ask again on a thread that may block.
    #[error("the read must wait for the disk")]
    WouldBlock,
    #[error("the messages have expired")]
    Expired,
    #[error(transparent)]
    Record(#[from] Damage),
    #[error("{0} is damaged; stop the broker and remove it, and the next start rebuilds it")]
    Derived(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Debug, thiserror::Error)]
pub enum TruncateError {
    #[error("offset {to} is before the checkpoint at {checkpoint}")]
    BeforeCheckpoint { to: LogOffset, checkpoint: LogOffset },
    #[error("offset {0} is not the end of a record")]
    NotABoundary(LogOffset),
    #[error(transparent)]
    Recovery(#[from] OpenError),
}

#[derive(Debug, thiserror::Error)]
pub enum ReplicateError {
    #[error("bytes for offset {at} came, but this log ends at {end} or is being written")]
    Unexpected { at: LogOffset, end: LogOffset },
    #[error("the record for offset {offset} came damaged: {cause}")]
    Damaged { offset: LogOffset, cause: RecordError },
    #[error("the record at offset {0} was written by a newer version; upgrade this broker")]
    Unknown(LogOffset),
    #[error(transparent)]
    Write(#[from] WriteError),
}
