//! What a node must not forget: who it is, its vote, its log and its latest snapshot.
//!
//! All of it is read at start and then kept in memory, so the disk only takes writes.
//!
//! - `folder`: the lock and the format.
//! - `disk`: the database, and the thread that writes it.
//! - `log`, `machine`: the two halves that `openraft` asks for.

mod disk;
mod folder;
mod log;
mod machine;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use log::Log;
pub use machine::{Command, Machine, Outcome, State};

use crate::raft::NodeId;

const START_EMPTY: &str = "move the folder away, start the node empty, and have the group take \
                           it in with mqadmin updateControllerPeers";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {path:?}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("{0:?} is in use by another controller")]
    Locked(PathBuf),
    #[error(
        "{0:?} belongs to RocketMQ's controller, whose data cannot be read; \
         give controllerStorePath another folder"
    )]
    RocketMq(PathBuf),
    #[error(
        "{0:?} holds files but no controller's manifest; give controllerStorePath another folder"
    )]
    Foreign(PathBuf),
    #[error("{path:?} has format {found}, but this release knows only {}", folder::FORMAT)]
    Format { path: PathBuf, found: u32 },
    #[error(
        "{path:?} belongs to node {name:?} of group {group:?}; \
         check controllerDLegerGroup, controllerDLegerSelfId and controllerStorePath"
    )]
    OtherNode { path: PathBuf, group: String, name: String },
    #[error("{path:?} is damaged ({cause}); {START_EMPTY}")]
    Damaged { path: PathBuf, cause: String },
}

impl StoreError {
    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Io { path: path.into(), source }
    }
}

pub struct Store {
    pub id: NodeId,
    pub log: Log,
    pub machine: Machine,
    pub closer: disk::Closer,
}

pub fn open(root: &Path, group: &str, name: &str) -> Result<Store, StoreError> {
    let folder = folder::Folder::open(root, group, name)?;
    let (disk, contents, closer) = disk::open(folder)?;
    let machine = Machine::new(disk.clone(), contents.snapshot);
    Ok(Store { id: contents.id, log: Log::new(disk, contents.log), machine, closer })
}
