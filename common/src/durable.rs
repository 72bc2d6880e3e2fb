//! Replacing a small file.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{self, Path},
};

use tempfile::NamedTempFile;

/// After a crash the file has either its old bytes or the new ones. It stays behind any symlink and
/// keeps its permissions; a new one is for its owner alone.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let missing_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    let mut changed = folder.ancestors().take(missing_folders + 1);
    changed.try_for_each(|folder| File::open(folder)?.sync_all())
}
