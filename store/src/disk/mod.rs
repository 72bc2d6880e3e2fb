//! Files. Whatever decides durability or uses up space passes through [`Disk`], which tests replace.

mod cache;
mod space;

use std::{
    ffi::OsString,
    fmt::Debug,
    fs::{self, File},
    io::{self, IoSliceMut},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use cache::FileCache;
use rustix::{fs::FallocateFlags, io::ReadWriteFlags};
pub(crate) use space::Space;

/// The operations that a test may fail, stall or record. The defaults are the real ones.
pub trait Disk: Debug + Send + Sync {
    fn is_writable(&self) -> bool {
        true
    }

    fn write_at(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    /// Gives a file its blocks, so that writing it later cannot run out of space.
    fn allocate(&self, file: &File, len: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, len)?)
    }

    fn sync_file(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    /// Makes the names in a folder durable.
    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    /// Syncs everything on the volume that holds `path`.
    fn sync_volume(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::syncfs(File::open(path)?)?)
    }

    fn usage(&self, path: &Path) -> io::Result<Usage> {
        let volume = rustix::fs::statvfs(path)?;
        Ok(Usage {
            used: volume.f_blocks.saturating_sub(volume.f_bfree) * volume.f_frsize,
            available: volume.f_bavail * volume.f_frsize,
        })
    }
}

#[derive(Debug)]
pub struct RealDisk;

impl Disk for RealDisk {}

/// Bytes on a volume.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub used: u64,
    pub available: u64,
}

impl Usage {
    /// As `df` shows it.
    pub fn percent(self) -> u8 {
        (u128::from(self.used) * 100).div_ceil(u128::from(self.used + self.available).max(1)) as u8
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: Arc<io::Error>,
}

impl FileError {
    const SYNC: &str = "sync";

    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }

    pub(crate) fn is_no_space(&self) -> bool {
        matches!(self.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    }

    /// After a failed sync the kernel has dropped the pages, so a retry would only seem to work.
    pub(crate) fn is_sync(&self) -> bool {
        self.action == Self::SYNC
    }
}

pub(crate) trait Doing<T> {
    /// Adds to an I/O error what was being done, and to which file.
    fn doing(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError { action, path: path.into(), cause: Arc::new(cause.into()) })
    }
}

/// Whether a read may wait for the disk. One on a reactor thread may not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Never,
    ForDisk,
}

/// An open file that names itself in errors.
#[derive(Debug)]
pub(crate) struct DiskFile {
    pub file: File,
    pub path: PathBuf,
    disk: Arc<dyn Disk>,
}

impl DiskFile {
    pub fn len(&self) -> Result<u64, FileError> {
        Ok(self.file.metadata().doing("inspect", &self.path)?.len())
    }

    pub fn set_len(&self, len: u64) -> Result<(), FileError> {
        self.file.set_len(len).doing("resize", &self.path)
    }

    pub fn make_private(&self) -> Result<(), FileError> {
        self.file.set_permissions(fs::Permissions::from_mode(0o600)).doing("protect", &self.path)
    }

    /// Gives blocks to a file that was copied or extended without them. Writing a hole through a
    /// map would end in SIGBUS on a full disk.
    pub fn fill_holes(&self) -> Result<(), FileError> {
        let file = self.file.metadata().doing("inspect", &self.path)?;
        if file.blocks() * 512 >= file.len() {
            return Ok(());
        }
        self.disk.allocate(&self.file, file.len()).doing("allocate", &self.path)
    }

    pub fn read_at(&self, into: &mut [u8], offset: u64) -> Result<(), FileError> {
        self.file.read_exact_at(into, offset).doing("read", &self.path)
    }

    /// Reads only if the page cache has all of it, and returns whether it had.
    pub fn read_cached_at(&self, into: &mut [u8], offset: u64) -> bool {
        let (len, into) = (into.len(), &mut [IoSliceMut::new(into)]);
        rustix::io::preadv2(&self.file, into, offset, ReadWriteFlags::NOWAIT) == Ok(len)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), FileError> {
        self.disk.write_at(&self.file, bytes, offset).doing("write", &self.path)
    }

    pub fn sync(&self) -> Result<(), FileError> {
        self.disk.sync_file(&self.file).doing(FileError::SYNC, &self.path)
    }
}

/// A [`Disk`], with the ways in which the store uses files.
#[derive(Debug, Clone)]
pub(crate) struct Files(pub Arc<dyn Disk>);

impl Files {
    pub fn open(&self, path: &Path) -> Result<DiskFile, FileError> {
        self.open_with(path, false)
    }

    pub fn open_or_create(&self, path: &Path) -> Result<DiskFile, FileError> {
        self.open_with(path, true)
    }

    fn open_with(&self, path: &Path, create: bool) -> Result<DiskFile, FileError> {
        let file = File::options()
            .read(true)
            .write(self.0.is_writable())
            .create(create)
            .truncate(false)
            .open(path);
        Ok(DiskFile { file: file.doing("open", path)?, path: path.into(), disk: self.0.clone() })
    }

    /// Makes `path` a file that `fill` has written, durably and all at once.
    pub fn replace(
        &self,
        path: &Path,
        fill: impl FnOnce(&DiskFile) -> Result<(), FileError>,
    ) -> Result<DiskFile, FileError> {
        self.replace_with(path, fill)
    }

    /// The same where `fill` may fail in other ways.
    pub fn replace_with<E: From<FileError>>(
        &self,
        path: &Path,
        fill: impl FnOnce(&DiskFile) -> Result<(), E>,
    ) -> Result<DiskFile, E> {
        let mut draft = path.as_os_str().to_owned();
        draft.push(".tmp");
        let file = self.open_or_create(draft.as_ref())?;
        let filled = file.set_len(0).map_err(E::from).and_then(|()| fill(&file));
        let filled = filled.and_then(|()| Ok(file.sync()?));
        if let Err(error) = filled {
            remove_file(&file.path)?;
            return Err(error);
        }
        fs::rename(&file.path, path).doing("create", path)?;
        self.sync_parent(path)?;
        Ok(DiskFile { path: path.into(), ..file })
    }

    /// Creates a file of `len` zeros that has its blocks.
    pub fn allocate(&self, path: &Path, len: u64) -> Result<DiskFile, FileError> {
        self.replace(path, |draft| self.0.allocate(&draft.file, len).doing("allocate", path))
    }

    /// Creates a folder and its parents, durably.
    pub fn create_folder(&self, path: &Path) -> Result<(), FileError> {
        let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(path).doing("create", path)?;
        missing.into_iter().try_for_each(|folder| self.sync_parent(folder))
    }

    pub fn sync_parent(&self, path: &Path) -> Result<(), FileError> {
        path.parent().map_or(Ok(()), |parent| self.sync_folder(parent))
    }

    pub fn sync_folder(&self, path: &Path) -> Result<(), FileError> {
        self.0.sync_folder(path).doing(FileError::SYNC, path)
    }

    pub fn sync_volume(&self, path: &Path) -> Result<(), FileError> {
        self.0.sync_volume(path).doing(FileError::SYNC, path)
    }

    pub fn usage(&self, path: &Path) -> Result<Usage, FileError> {
        self.0.usage(path).doing("measure the volume of", path)
    }
}

/// `None` where the file is not there.
pub(crate) fn found<T>(result: Result<T, FileError>) -> Result<Option<T>, FileError> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn remove_file(path: &Path) -> Result<(), FileError> {
    found(fs::remove_file(path).doing("remove", path)).map(drop)
}

/// A file or folder that is named by a number, as RocketMQ names its segments.
pub(crate) fn numbered(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:020}"))
}

/// The numbers that [`numbered`] entries of a folder stand for, in order.
pub(crate) fn numbers_in(folder: &Path) -> Result<Vec<u64>, FileError> {
    let number = |name: &OsString| name.to_str().filter(|name| name.len() == 20)?.parse().ok();
    Ok(names_in(folder)?.iter().filter_map(number).collect())
}

/// In order. A folder that is not there is empty.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<OsString>, FileError> {
    let entries = found(fs::read_dir(folder).doing("list", folder))?.into_iter().flatten();
    let names: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.file_name())).collect();
    let mut names = names.doing("list", folder)?;
    names.sort_unstable();
    Ok(names)
}
