//! A disk that fills, stalls, fails and loses power. It never syncs for real, which keeps tests quick.

use std::{
    fmt,
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use apogee_store::{Disk, RealDisk, Usage};
use parking_lot::Mutex;

use super::{Image, platter::Platter};

const VOLUME_LEN: u64 = 100 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Write,
    Allocate,
    SyncFile,
    SyncFolder,
}

type Hook = dyn Fn(Op, &Path) -> io::Result<()> + Send + Sync;

#[derive(Default)]
pub struct TestDisk {
    hook: Mutex<Option<Arc<Hook>>>,
    percent: Mutex<u8>,
    platter: Mutex<Option<Platter>>,
}

impl TestDisk {
    /// Runs `hook` before each operation, which it may delay or fail.
    pub fn before(&self, hook: impl Fn(Op, &Path) -> io::Result<()> + Send + Sync + 'static) {
        *self.hook.lock() = Some(Arc::new(hook));
    }

    /// Fails each `op` on a path that holds `part`.
    pub fn fail(&self, op: Op, part: &'static str) {
        self.before(move |now, path| match now == op && path.to_str().unwrap().contains(part) {
            true => Err(io::Error::other("the disk broke")),
            false => Ok(()),
        });
    }

    /// Has each write to a path that holds `part` find the disk full.
    pub fn refuse_room(&self, part: &'static str) {
        self.before(move |op, path| {
            match op == Op::Write && path.to_str().unwrap().contains(part) {
                true => Err(io::ErrorKind::StorageFull.into()),
                false => Ok(()),
            }
        });
    }

    pub fn mend(&self) {
        *self.hook.lock() = None;
    }

    /// Sets the usage. At 100 no file can grow.
    pub fn fill(&self, percent: u8) {
        *self.percent.lock() = percent;
    }

    /// Starts to keep track of what is synced under `root`. What is there now counts as synced.
    pub fn track(&self, root: &Path) {
        *self.platter.lock() = Some(Platter::new(root));
    }

    /// What a loss of power would leave now. Each unsynced sector or name survives if `lucky` says so.
    pub fn after_power_loss(&self, mut lucky: impl FnMut() -> bool) -> Image {
        self.platter.lock().as_ref().unwrap().image(&mut lucky)
    }

    /// Drops all that is unsynced, or a random part of it.
    pub fn cut_power(&self, random: &mut fastrand::Rng) -> Image {
        let luck = [0, 0, 50, 90][random.usize(..4)];
        self.after_power_loss(|| random.u8(..100) < luck)
    }

    fn begin(&self, op: Op, path: &Path) -> io::Result<()> {
        let hook = self.hook.lock().clone();
        hook.map_or(Ok(()), |hook| hook(op, path))
    }

    fn grow(&self, file: &File, len: u64) -> io::Result<()> {
        let is_full = *self.percent.lock() == 100 && len > file.metadata()?.size();
        if is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn record(&self, synced: impl FnOnce(&mut Platter)) -> io::Result<()> {
        self.platter.lock().as_mut().map(synced);
        Ok(())
    }
}

fn path_of(file: &File) -> PathBuf {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap()
}

impl Disk for TestDisk {
    fn write_at(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.begin(Op::Write, &path_of(file))?;
        self.grow(file, offset + bytes.len() as u64)?;
        RealDisk.write_at(file, bytes, offset)
    }

    fn allocate(&self, file: &File, len: u64) -> io::Result<()> {
        self.begin(Op::Allocate, &path_of(file))?;
        self.grow(file, len)?;
        file.set_len(len)
    }

    fn sync_file(&self, file: &File) -> io::Result<()> {
        self.begin(Op::SyncFile, &path_of(file))?;
        self.record(|platter| platter.sync_file(file))
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.begin(Op::SyncFolder, path)?;
        self.record(|platter| platter.sync_folder(path))
    }

    fn sync_volume(&self, path: &Path) -> io::Result<()> {
        self.begin(Op::SyncFolder, path)?;
        // The store may count on no more than this, since its folders can be on separate volumes.
        self.record(|platter| platter.sync_tree(path))
    }

    fn usage(&self, _: &Path) -> io::Result<Usage> {
        let used = VOLUME_LEN / 100 * u64::from(*self.percent.lock());
        Ok(Usage { used, available: VOLUME_LEN - used })
    }
}

impl fmt::Debug for TestDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TestDisk")
    }
}
