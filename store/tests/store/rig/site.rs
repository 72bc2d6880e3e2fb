//! A temporary folder for a store with small files, and ways to inspect and damage them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use apogee_common::LogOffset;
use apogee_store::{OpenError, Options, Store};
use tempfile::TempDir;

use super::{Image, TestDisk};

pub const SEGMENT: u64 = 4096;

pub struct Site {
    pub options: Options,
    pub disk: Arc<TestDisk>,
    _folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("store");
        fs::create_dir(&root).unwrap();
        let disk = Arc::new(TestDisk::default());
        let mut options = Options::new(root);
        options.layout.segment_len = SEGMENT;
        options.layout.queue_file_len = 8 * 20;
        options.keys_per_index_file = 16;
        options.disk = disk.clone();
        Self { options, disk, _folder: folder }
    }

    pub fn with(change: impl FnOnce(&mut Options)) -> Self {
        let mut site = Self::new();
        change(&mut site.options);
        site
    }

    /// Another site with these options, whose folder holds `image`.
    pub fn restored(&self, image: &Image) -> Self {
        let site = Self::with(|options| {
            let (root, disk) = (options.root.clone(), options.disk.clone());
            *options = Options { root, disk, ..self.options.clone() };
        });
        for (name, bytes) in image {
            site.write(name, bytes);
        }
        site
    }

    #[track_caller]
    pub fn open(&self) -> Store {
        self.try_open().unwrap()
    }

    pub fn try_open(&self) -> Result<Store, OpenError> {
        Store::open(self.options.clone())
    }

    #[track_caller]
    pub fn refusal(&self) -> OpenError {
        self.try_open().err().expect("the store opened")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.options.root.join(name)
    }

    pub fn segment(&self, offset: LogOffset) -> PathBuf {
        let base = offset.0 - offset.0 % self.options.layout.segment_len;
        self.path(format!("commitlog/{base:020}"))
    }

    /// The first offsets of the segments on disk.
    pub fn segments(&self) -> Vec<u64> {
        let names = self.names("commitlog");
        names.iter().filter_map(|name| name.file_name()?.to_str()?.parse().ok()).collect()
    }

    /// The files in or below a folder, from the root and in order.
    pub fn names(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.path(&folder)).into_iter().flatten() {
            let name = folder.as_ref().join(entry.unwrap().file_name());
            match self.path(&name).is_dir() {
                true => names.extend(self.names(name)),
                false => names.push(name),
            }
        }
        names.sort();
        names
    }

    pub fn image(&self) -> Image {
        let read = |name: PathBuf| (name.clone(), self.read(name));
        self.names("").into_iter().map(read).collect::<BTreeMap<_, _>>()
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn remove(&self, name: impl AsRef<Path>) {
        let path = self.path(name);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    /// Inverts the bits of `mask` in one byte. A second call undoes it.
    pub fn flip(&self, name: impl AsRef<Path>, at: u64, mask: u8) {
        let file = File::options().read(true).write(true).open(self.path(name)).unwrap();
        let mut byte = [0];
        file.read_exact_at(&mut byte, at).unwrap();
        file.write_all_at(&[byte[0] ^ mask], at).unwrap();
    }

    pub fn flip_log(&self, offset: LogOffset, mask: u8) {
        self.flip(self.segment(offset), offset.0 % self.options.layout.segment_len, mask);
    }
}

type Harm = fn(&Site, &Path);

pub const HARMS: [(&str, Harm); 5] = [
    ("deleting", |site, name| site.remove(name)),
    ("emptying", |site, name| site.write(name, &[])),
    ("zeroing", |site, name| site.write(name, &vec![0; site.read(name).len()])),
    ("halving", |site, name| {
        let bytes = site.read(name);
        site.write(name, &bytes[..bytes.len() / 2])
    }),
    ("clipping", |site, name| {
        let bytes = site.read(name);
        site.write(name, &bytes[..bytes.len() - 2])
    }),
];
