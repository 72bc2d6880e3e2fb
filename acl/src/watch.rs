//! A value that follows its files.
//!
//! They are read and compared, because events miss swapped symlinks and network file systems.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use crate::{FileError, audit, yaml::Source};

const PERIOD: Duration = Duration::from_millis(400);

type Reading = Result<Vec<Source>, FileError>;

pub struct Watched<T>(Arc<Shared<T>>);

struct Shared<T> {
    path: PathBuf,
    read: fn(&Path) -> Reading,
    parse: fn(&[Source]) -> Result<T, FileError>,
    value: RwLock<T>,
    /// Held while the files are read or written.
    readings: Mutex<Readings<Reading>>,
}

impl<T: Send + Sync + 'static> Watched<T> {
    pub fn start(
        path: &Path,
        read: fn(&Path) -> Reading,
        parse: fn(&[Source]) -> Result<T, FileError>,
    ) -> Result<Self, FileError> {
        let first = read(path)?;
        let (value, readings) = (parse(&first)?.into(), Readings::new(Ok(first)).into());
        let shared = Arc::new(Shared { path: path.into(), read, parse, value, readings });
        let weak = Arc::downgrade(&shared);
        let watch = move || {
            while weak.upgrade().map(|shared| shared.look()).is_some() {
                thread::sleep(PERIOD);
            }
        };
        let thread = thread::Builder::new().name("acl".into()).spawn(watch);
        thread.map(|_| Self(shared)).map_err(|error| FileError::new(path, error))
    }

    pub fn with<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.value.read())
    }

    /// Has `change` write the files as they now are, and puts its result in force at once.
    pub fn change<E: From<FileError>>(
        &self,
        change: impl FnOnce(&Path, &mut Vec<Source>) -> Result<T, E>,
    ) -> Result<(), E> {
        let Shared { path, read, value, readings, .. } = &*self.0;
        let mut readings = readings.lock();
        let mut sources = read(path)?;
        *value.write() = change(path, &mut sources)?;
        *readings = Readings::new(Ok(sources));
        Ok(())
    }

    pub fn sources(&self) -> Reading {
        (self.0.read)(&self.0.path)
    }
}

impl<T> Shared<T> {
    fn look(&self) {
        let mut readings = self.readings.lock();
        match readings.next((self.read)(&self.path)).map(|it| (self.parse)(&it?)) {
            Some(Ok(new)) => {
                *self.value.write() = new;
                tracing::info!(target: audit::TARGET, "changed access files are in force");
            }
            Some(Err(error)) => tracing::error!("{error}; the last valid files stay in force"),
            None => {}
        }
    }
}

/// Passes a change on once two readings agree, because half of a file may be valid too.
struct Readings<R> {
    settled: R,
    last: R,
}

impl<R: Clone + PartialEq> Readings<R> {
    fn new(first: R) -> Self {
        Self { settled: first.clone(), last: first }
    }

    fn next(&mut self, reading: R) -> Option<R> {
        let is_due = reading == self.last && reading != self.settled;
        self.last = reading;
        is_due.then(|| {
            self.settled = self.last.clone();
            self.last.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_read_twice_counts_and_only_once() {
        let mut readings = Readings::new("old");
        let seen = ["old", "", "ne", "new", "new", "new", "old", "new", "new"];
        assert_eq!(Vec::from_iter(seen.into_iter().filter_map(|it| readings.next(it))), ["new"]);
    }
}
