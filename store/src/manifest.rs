//! `apogee.toml`: what makes a folder ours, with its format, its log's id and its layout.

use std::{
    fs::{self, File, TryLockError},
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    FORMAT, Inherited, Layout, OpenError,
    disk::{self, Doing, FileError, Files},
    log::Log,
    queue::QueueFiles,
};

pub(crate) const MANIFEST: &str = "apogee.toml";
pub(crate) const ARCHIVE_ID: &str = "archive.id";
pub(crate) const ASIDE: &str = "cut";
pub(crate) const CHECKPOINT_COPY: &str = "checkpoint.copy";
pub(crate) const FLUSH_NOTE: &str = "flushed";
pub(crate) const REMNANTS: &str = "remnants";
pub(crate) const RESERVE: &str = "reserve";
pub(crate) const TIMERS: &str = "timers";
/// RocketMQ's entry size, by which `mappedFileSizeConsumeQueue` is turned into a count.
const ROCKETMQ_ENTRY_LEN: u64 = 20;
const SEGMENT_LENS: std::ops::RangeInclusive<u64> = 4096..=i32::MAX as u64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    format: u32,
    /// Tells this log, and its replicas, from every other.
    pub log_id: String,
    pub layout: Layout,
    pub inherited: Option<Inherited>,
}

/// A number that no other process or call will draw.
pub(crate) fn random_id() -> u64 {
    RandomState::new().hash_one(())
}

/// Locks the folder itself, so that a refused broker touches nothing in it.
pub(crate) fn lock(root: &Path) -> Result<File, OpenError> {
    let folder = File::open(root).doing("open", root)?;
    match folder.try_lock() {
        Ok(()) => Ok(folder),
        Err(TryLockError::WouldBlock) => Err(OpenError::Locked(root.into())),
        Err(TryLockError::Error(error)) => Ok(Err(error).doing("lock", root)?),
    }
}

impl Manifest {
    /// Reads the manifest, or writes one for `wanted` if there is no data yet.
    pub fn open(files: &Files, root: &Path, wanted: &Layout) -> Result<Self, OpenError> {
        let path = root.join(MANIFEST);
        let wanted = wanted.relative_to(root);
        if let Some(manifest) = Self::read(root)? {
            // An adopted folder keeps its derived files apart from RocketMQ's.
            let is_adopted = manifest.layout == manifest.layout.beside_rocketmq();
            manifest.warn_of_differences(&if is_adopted {
                wanted.beside_rocketmq()
            } else {
                wanted
            });
            return Ok(manifest);
        }
        wanted.under(root).check(root).map_err(OpenError::Layout)?;
        for layout in [&wanted, &Layout::default()].map(|layout| layout.under(root)) {
            let ours = layout.all_paths(root);
            let rocketmq = ["config", "lock", "dledger_store"].map(|name| root.join(name));
            if let Some(found) = ours.into_iter().chain(rocketmq).find(|path| holds_data(path)) {
                return Err(OpenError::Foreign { found, manifest: path });
            }
        }
        let manifest = Self::new(wanted, None);
        manifest.write(files, root)?;
        Ok(manifest)
    }

    pub fn new(layout: Layout, inherited: Option<Inherited>) -> Self {
        Self { format: FORMAT, log_id: format!("{:016x}", random_id()), layout, inherited }
    }

    pub fn read(root: &Path) -> Result<Option<Self>, OpenError> {
        let path = root.join(MANIFEST);
        let bytes = disk::found(fs::read(&path).doing("read", &path))?;
        bytes.map(|bytes| Self::parse(&bytes, &path, root)).transpose()
    }

    pub fn log(&self, files: &Files, root: &Path) -> Log {
        let (folder, inherited) = (root.join(&self.layout.log), self.inherited.map(|it| it.end));
        Log::new(files.clone(), folder, self.layout.segment_len, inherited)
    }

    pub fn write(&self, files: &Files, folder: &Path) -> Result<(), FileError> {
        let path = folder.join(MANIFEST);
        let text = toml::to_string(self).map_err(std::io::Error::other).doing("write", &path)?;
        let text = format!("# Describes the data in this folder. Do not edit.\n{text}");
        files.replace(&path, |file| file.write_at(text.as_bytes(), 0)).map(drop)
    }

    /// For a copy of another log, in the same folders.
    pub fn of_another_log(
        &self,
        log_id: &str,
        segment_len: u64,
        inherited: Option<Inherited>,
    ) -> Self {
        let layout = Layout { segment_len, ..self.layout.clone() };
        Self { format: self.format, log_id: log_id.into(), layout, inherited }
    }

    fn parse(bytes: &[u8], path: &Path, root: &Path) -> Result<Self, OpenError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |cause: &str| OpenError::Manifest { path: path.into(), cause: cause.into() };
        let Version { format } =
            toml::from_slice(bytes).map_err(|error| damaged(error.message()))?;
        if format != FORMAT {
            return Err(OpenError::Format { path: path.into(), found: format });
        }
        let manifest: Self = toml::from_slice(bytes).map_err(|error| damaged(error.message()))?;
        manifest.layout.under(root).check(root).map_err(|cause| damaged(&cause))?;
        Ok(manifest)
    }

    fn warn_of_differences(&self, wanted: &Layout) {
        let keys = |layout| toml::Table::try_from(layout).unwrap_or_default();
        for ((key, own), (_, wanted)) in keys(&self.layout).into_iter().zip(keys(wanted)) {
            if own != wanted {
                tracing::warn!("{key} is set to {wanted}, but this store keeps its own, {own}");
            }
        }
    }
}

pub(crate) fn holds_data(path: &Path) -> bool {
    match fs::read_dir(path) {
        // The root of a volume has this even when empty.
        Ok(mut entries) => {
            entries.any(|entry| !entry.is_ok_and(|it| it.file_name() == "lost+found"))
        }
        Err(_) => path.exists(),
    }
}

impl Layout {
    pub fn under(&self, root: &Path) -> Self {
        self.map_paths(|path| root.join(path))
    }

    /// Paths under the root are kept relative, so that the folder can be moved or copied.
    pub(crate) fn relative_to(&self, root: &Path) -> Self {
        self.map_paths(|path| path.strip_prefix(root).unwrap_or(path).into())
    }

    /// Paths must be absolute.
    pub(crate) fn queue_files(&self, files: &Files) -> QueueFiles {
        let entries_per_file = self.queue_file_len.div_ceil(ROCKETMQ_ENTRY_LEN).max(1);
        QueueFiles::new(files.clone(), self.queues.clone(), entries_per_file)
    }

    /// Creates the folders, and locks those that another root could name too. Paths must be absolute.
    pub(crate) fn claim_folders(&self, files: &Files, root: &Path) -> Result<Vec<File>, OpenError> {
        let folders = [&*self.log, &self.queues, &self.index];
        let parents = [self.checkpoint.parent(), self.abort.parent()].into_iter().flatten();
        folders.into_iter().chain(parents).try_for_each(|folder| files.create_folder(folder))?;
        let locks = folders.into_iter().filter(|&folder| folder != root).map(lock);
        let locks = locks.collect::<Result<_, _>>()?;
        // A killed process may have left names here that are not on the disk yet.
        files.sync_folder(root)?;
        Ok(locks)
    }

    /// Everything that a store keeps, apart from the manifest.
    pub(crate) fn all_paths(&self, root: &Path) -> Vec<PathBuf> {
        let chosen = [&self.log, &self.queues, &self.index, &self.checkpoint, &self.abort];
        let fixed = [ASIDE, CHECKPOINT_COPY, FLUSH_NOTE, REMNANTS, RESERVE, TIMERS]
            .map(|name| root.join(name));
        chosen.into_iter().cloned().chain(fixed).collect()
    }

    /// Each part removes what it does not know from its place, so no two may share one.
    pub(crate) fn check(&self, root: &Path) -> Result<(), String> {
        if !SEGMENT_LENS.contains(&self.segment_len) {
            let (min, max, len) = (SEGMENT_LENS.start(), SEGMENT_LENS.end(), self.segment_len);
            return Err(format!("mappedFileSizeCommitLog is {len}, outside {min} to {max}"));
        }
        let mut paths = self.all_paths(root);
        paths.push(root.join(MANIFEST));
        paths.sort();
        match paths.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("{} is named for two purposes", pair[0].display())),
            None => Ok(()),
        }
    }

    fn map_paths(&self, map: impl Fn(&Path) -> PathBuf) -> Self {
        Self {
            log: map(&self.log),
            queues: map(&self.queues),
            index: map(&self.index),
            checkpoint: map(&self.checkpoint),
            abort: map(&self.abort),
            ..*self
        }
    }
}
