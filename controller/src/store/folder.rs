//! A node's folder, `controller-<id>`. RocketMQ's samples give all nodes of a host one root.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::StoreError;

pub const FORMAT: u32 = 1;

const MANIFEST: &str = "manifest.json";
/// The manifest until the database is whole, so that a creation that was cut short is known.
const DRAFT: &str = "manifest.new";
const MAX_MANIFEST_LEN: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    #[serde(default)]
    group: String,
    #[serde(default)]
    name: String,
}

pub struct Folder {
    path: PathBuf,
    /// Holds the lock.
    handle: File,
    pub is_new: bool,
}

impl Folder {
    pub fn open(root: &Path, group: &str, name: &str) -> Result<Self, StoreError> {
        fs::create_dir_all(root).map_err(StoreError::at(root))?;
        // The folders of its two kinds, DLedger and jRaft.
        let is_theirs = |name: &&String| name.starts_with("dledger-") || *name == "raft_meta";
        if let Some(theirs) = list(root)?.iter().find(is_theirs) {
            return Err(StoreError::RocketMq(root.join(theirs)));
        }
        let path = root.join(format!("controller-{name}"));
        let handle = fs::create_dir_all(&path).and_then(|()| File::open(&path));
        let handle = handle.map_err(StoreError::at(&path))?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked(path.clone()),
            TryLockError::Error(error) => StoreError::at(&path)(error),
        })?;
        let files = list(&path)?;
        let has = |name: &str| files.iter().any(|file| file == name);
        let folder = Self { is_new: !has(MANIFEST), path, handle };
        let wanted = Manifest { format: FORMAT, group: group.into(), name: name.into() };
        if has(MANIFEST) {
            folder.check(&wanted)?;
        } else if has(DRAFT) || files.iter().all(|file| file == "lost+found") {
            folder.begin(root, &wanted).map_err(StoreError::at(&folder.path))?;
        } else {
            return Err(StoreError::Foreign(folder.path));
        }
        Ok(folder)
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("raft.redb")
    }

    /// Marks a new folder as whole.
    pub fn finish(&self) -> Result<(), StoreError> {
        let renamed = fs::rename(self.path.join(DRAFT), self.path.join(MANIFEST));
        renamed.and_then(|()| self.handle.sync_all()).map_err(StoreError::at(&self.path))
    }

    fn begin(&self, root: &Path, manifest: &Manifest) -> io::Result<()> {
        let draft = File::create(self.path.join(DRAFT))?;
        serde_json::to_writer(&draft, manifest)?;
        draft.sync_all()?;
        // The catalog may hold the secrets of remote clusters.
        File::create(self.database())?.set_permissions(fs::Permissions::from_mode(0o600))?;
        self.handle.sync_all()?;
        File::open(root)?.sync_all()
    }

    fn check(&self, wanted: &Manifest) -> Result<(), StoreError> {
        let (path, mut text) = (self.path.join(MANIFEST), Vec::new());
        let read =
            File::open(&path).and_then(|it| it.take(MAX_MANIFEST_LEN).read_to_end(&mut text));
        read.map_err(StoreError::at(&path))?;
        match serde_json::from_slice(&text) {
            Err(error) => Err(StoreError::Damaged { path, cause: error.to_string() }),
            Ok(Manifest { format, .. }) if format != FORMAT => {
                Err(StoreError::Format { path, found: format })
            }
            Ok(Manifest { group, name, .. }) if group != wanted.group || name != wanted.name => {
                Err(StoreError::OtherNode { path, group, name })
            }
            Ok(_) => Ok(()),
        }
    }
}

fn list(folder: &Path) -> Result<Vec<String>, StoreError> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder).and_then(|all| all.map(name).collect()).map_err(StoreError::at(folder))
}
