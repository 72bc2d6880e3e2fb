//! A RocketMQ broker's directory.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use apogee_common::Timestamp;
use apogee_store::{Layout, Store};
use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
};

use crate::{Error, error::found};

/// RocketMQ's `checkpoint` is no more exact than this.
const CHECKPOINT_SLACK_MILLIS: u64 = 3000;

pub struct Folder {
    pub(crate) root: PathBuf,
    pub(crate) layout: Layout,
}

/// The one that a running RocketMQ holds.
pub struct Lock {
    _file: File,
}

impl Folder {
    pub fn new(root: &Path, layout: &Layout) -> Self {
        Self { root: root.into(), layout: layout.under(root) }
    }

    /// Whether RocketMQ has run here, and Apogee has not.
    pub fn is_rocketmqs(&self) -> bool {
        let marks = ["lock", "config", "dledger_store"];
        !Store::is_at(&self.root) && marks.iter().any(|name| self.root.join(name).exists())
    }

    /// `None` if RocketMQ has never locked it.
    pub fn lock(&self) -> Result<Option<Lock>, Error> {
        let path = self.root.join("lock");
        // Java locks with fcntl, and a shared lock needs no right to write.
        let Some(file) = found(&path, File::open(&path))? else { return Ok(None) };
        match fcntl_lock(&file, FlockOperation::NonBlockingLockShared) {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(Errno::AGAIN | Errno::ACCESS) => Err(Error::InUse(path)),
            Err(error) => Err(Error::unreadable(&path, error)),
        }
    }

    /// Refuses the kinds of store that their files give away.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let refuse = |what: &str, path: &Path| {
            Err(Error::Unsupported(format!("{what} ({})", path.display())))
        };
        if self.layout.log.to_string_lossy().contains(',') {
            return refuse("its log is spread over several folders", &self.layout.log);
        }
        for (name, path) in list(&self.root)? {
            if name.starts_with("dledger") && !list(&path)?.is_empty() {
                return refuse("it is a DLedger store", &path);
            }
        }
        // RocketMQ 5.5 makes such a database even if it is told to keep nothing there.
        let mut folders = vec![(self.root.clone(), 0)];
        while let Some((folder, depth)) = folders.pop() {
            let has_data = |(name, path): &(String, PathBuf)| {
                (name.ends_with(".sst") || name.ends_with(".log"))
                    && path.metadata().is_ok_and(|it| it.len() > 0)
            };
            if folder.join("IDENTITY").is_file() && list(&folder)?.iter().any(has_data) {
                return refuse("it keeps data in RocksDB", &folder);
            }
            if depth < 3 && folder != self.layout.queues {
                folders.extend(list(&folder)?.into_iter().map(|(_, path)| (path, depth + 1)));
            }
        }
        Ok(())
    }

    /// If RocketMQ did not stop cleanly, the store time from which its queue files may lack entries.
    pub(crate) fn doubtful_from(&self) -> Result<Option<Timestamp>, Error> {
        let Layout { checkpoint, abort, .. } = &self.layout;
        let times = found(checkpoint, fs::read(checkpoint))?.unwrap_or_default();
        let queues = times.as_chunks().0.get(1).map_or(0, |it| u64::from_be_bytes(*it));
        Ok(abort.exists().then_some(Timestamp(queues.saturating_sub(CHECKPOINT_SLACK_MILLIS))))
    }
}

/// The names and paths in a folder, in order. A file has none.
pub(crate) fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let mut all = Vec::new();
    // The root of a volume has a folder that only root may read.
    if folder.is_dir() && !folder.ends_with("lost+found") {
        for entry in fs::read_dir(folder).map_err(|error| Error::unreadable(folder, error))? {
            let entry = entry.map_err(|error| Error::unreadable(folder, error))?;
            all.push((entry.file_name().to_string_lossy().into_owned(), entry.path()));
        }
    }
    all.sort();
    Ok(all)
}
