//! What a disk has been made to keep, by the least that POSIX promises: syncing a file keeps its
//! bytes but not its name, and syncing a folder keeps its names but not their bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

const SECTOR: usize = 512;

/// Files by their path from the root.
pub type Image = BTreeMap<PathBuf, Vec<u8>>;

/// Held open, so that a removed file can come back and its inode is not given to another.
type Listing = BTreeMap<OsString, Arc<File>>;

pub struct Platter {
    root: PathBuf,
    files: BTreeMap<u64, (File, Vec<u8>)>,
    folders: BTreeMap<u64, (File, Listing)>,
}

impl Platter {
    pub fn new(root: &Path) -> Self {
        let mut platter =
            Self { root: root.into(), files: BTreeMap::new(), folders: BTreeMap::new() };
        platter.sync_tree(root);
        platter
    }

    /// Reads the file rather than following its writes, because some go through a map.
    pub fn sync_file(&mut self, file: &File) {
        self.files.insert(inode(file), (file.try_clone().unwrap(), contents(file)));
    }

    pub fn sync_folder(&mut self, path: &Path) {
        let folder = File::open(path).unwrap();
        self.folders.insert(inode(&folder), (folder, list(path)));
    }

    pub fn sync_tree(&mut self, path: &Path) {
        self.sync_folder(path);
        for (name, file) in list(path) {
            if is_folder(&file) { self.sync_tree(&path.join(name)) } else { self.sync_file(&file) }
        }
    }

    pub fn image(&self, lucky: &mut dyn FnMut() -> bool) -> Image {
        let mut image = Image::new();
        self.add_folder(&File::open(&self.root).unwrap(), Path::new(""), lucky, &mut image);
        image
    }

    fn add_folder(
        &self,
        folder: &File,
        path: &Path,
        lucky: &mut dyn FnMut() -> bool,
        image: &mut Image,
    ) {
        let synced = self.folders.get(&inode(folder)).map(|(_, names)| names.clone());
        let (synced, current) = (synced.unwrap_or_default(), list(&self.root.join(path)));
        for name in synced.keys().chain(current.keys()).collect::<BTreeSet<_>>() {
            match (if lucky() { &current } else { &synced }).get(name) {
                Some(file) if is_folder(file) => {
                    self.add_folder(file, &path.join(name), lucky, image)
                }
                Some(file) => drop(image.insert(path.join(name), self.surviving(file, lucky))),
                None => {}
            }
        }
    }

    fn surviving(&self, file: &File, lucky: &mut dyn FnMut() -> bool) -> Vec<u8> {
        let synced = self.files.get(&inode(file)).map(|(_, bytes)| bytes.clone());
        let (mut bytes, current) = (synced.unwrap_or_default(), contents(file));
        if lucky() {
            bytes.resize(current.len(), 0);
        }
        for (old, new) in bytes.chunks_mut(SECTOR).zip(current.chunks(SECTOR)) {
            let len = old.len().min(new.len());
            if old[..len] != new[..len] && lucky() {
                old[..len].copy_from_slice(&new[..len]);
            }
        }
        bytes
    }
}

fn inode(file: &File) -> u64 {
    file.metadata().unwrap().ino()
}

fn is_folder(file: &File) -> bool {
    file.metadata().unwrap().is_dir()
}

fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

fn list(path: &Path) -> Listing {
    let entries = fs::read_dir(path).into_iter().flatten().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), Arc::new(File::open(entry.path()).unwrap()))).collect()
}
