//! A log file that is rotated by size.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another process is writing to {0}; give each its own logDir")]
    Locked(PathBuf),
    #[error("cannot write to {0}: {1}; set logDir to a folder that can be written")]
    Io(PathBuf, io::Error),
}

/// `name`, and the older `name.1`, `name.2` and so on.
pub struct RotatedFile {
    path: PathBuf,
    max_bytes: u64,
    count: u32,
    current: Mutex<File>,
}

impl RotatedFile {
    pub fn open(path: PathBuf, max_bytes: u64, count: u32) -> Result<Self, OpenError> {
        match open_locked(&path) {
            Ok(file) => Ok(Self { path, max_bytes, count, current: Mutex::new(file) }),
            Err(TryLockError::WouldBlock) => Err(OpenError::Locked(path)),
            Err(TryLockError::Error(error)) => Err(OpenError::Io(path, error)),
        }
    }

    fn append(&self, line: &[u8]) -> io::Result<()> {
        let mut current = self.current.lock();
        // Asking each time notices a file that someone has emptied or removed.
        let bytes = current.metadata()?.len();
        if !self.path.exists() {
            *current = open_locked(&self.path)?;
        } else if bytes > 0 && bytes + line.len() as u64 > self.max_bytes {
            self.shift()?;
            *current = open_locked(&self.path)?;
        }
        current.write_all(line)
    }

    /// Makes each file one older. The oldest goes, with any left from a larger count.
    fn shift(&self) -> io::Result<()> {
        let aged = |age: u32| match age {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(age.to_string()),
        };
        for surplus in (self.count..).map(aged).take_while(|path| path.exists()) {
            fs::remove_file(surplus)?;
        }
        for age in (1..self.count).rev() {
            match fs::rename(aged(age - 1), aged(age)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

fn open_locked(path: &Path) -> Result<File, TryLockError> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(TryLockError::Error)?;
    let file = File::options().append(true).create(true).mode(0o640).open(path);
    let file = file.map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(file)
}

/// Each write is one whole line. One that the file cannot take goes to standard error.
impl Write for &RotatedFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.append(line).or_else(|_| io::stderr().write_all(line))?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(mut file: &RotatedFile, numbers: std::ops::Range<u32>) {
        numbers.for_each(|number| file.write_all(format!("{number:04}\n").as_bytes()).unwrap());
    }

    fn listing(folder: &Path) -> Vec<String> {
        let show = |entry: fs::DirEntry| {
            let text = fs::read_to_string(entry.path()).unwrap().replace('\n', " ");
            format!("{}: {}", entry.file_name().display(), text.trim())
        };
        let mut files: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(show).collect();
        files.sort();
        files
    }

    #[test]
    fn the_newest_lines_are_kept_whole_within_the_bound_across_restarts() {
        let folder = tempfile::tempdir().unwrap();
        let open = |count| RotatedFile::open(folder.path().join("a.log"), 12, count).unwrap();
        write(&open(3), 0..7);
        write(&open(3), 7..9);
        assert_eq!(
            listing(folder.path()),
            ["a.log.1: 0006 0007", "a.log.2: 0004 0005", "a.log: 0008"]
        );
        write(&open(2), 9..11);
        assert_eq!(listing(folder.path()), ["a.log.1: 0008 0009", "a.log: 0010"]);
    }

    #[test]
    fn a_removed_folder_is_made_again() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("logs");
        let file = RotatedFile::open(folder.join("a.log"), 100, 2).unwrap();
        write(&file, 0..2);
        fs::remove_dir_all(&folder).unwrap();
        write(&file, 2..3);
        assert_eq!(listing(&folder), ["a.log: 0002"]);
    }
}
