//! What happens when the volume fills: sends stop, and a reserve is released so that checkpoints
//! and expiry, which make room, can still be written.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;

use super::{FileError, Files, remove_file};

pub(crate) struct Space {
    files: Files,
    reserve: PathBuf,
    reserve_len: u64,
    /// Whether `shortage` is set, for the hot path.
    short: AtomicBool,
    shortage: Mutex<Option<String>>,
}

impl Space {
    pub fn new(files: Files, reserve: PathBuf, reserve_len: u64) -> Self {
        Self { files, reserve, reserve_len, short: false.into(), shortage: None.into() }
    }

    /// Why sends are refused, if they are.
    #[inline]
    pub fn shortage(&self) -> Option<String> {
        self.short.load(Ordering::Relaxed).then(|| self.shortage.lock().clone())?
    }

    pub fn set_shortage(&self, cause: Option<String>) {
        let mut shortage = self.shortage.lock();
        match (&*shortage, &cause) {
            (None, Some(cause)) => {
                tracing::error!("the disk is full, so sends are refused: {cause}")
            }
            (Some(_), None) => tracing::info!("the disk has room again, so sends are accepted"),
            _ => {}
        }
        self.short.store(cause.is_some(), Ordering::Relaxed);
        *shortage = cause;
    }

    /// Takes note of a write that found no space, and gives up the reserve.
    pub fn exhausted(&self, error: &FileError) {
        self.set_shortage(Some(error.to_string()));
        if let Err(error) = remove_file(&self.reserve) {
            tracing::error!("{error}");
        }
    }

    /// Puts the reserve in place, and returns false if it would take most of what is left.
    pub fn hold_reserve(&self) -> Result<bool, FileError> {
        if self.reserve.metadata().is_ok_and(|file| file.len() == self.reserve_len) {
            return Ok(true);
        }
        let folder = self.reserve.parent().unwrap_or(&self.reserve);
        if self.files.usage(folder)?.available < 2 * self.reserve_len {
            return Ok(false);
        }
        self.files.allocate(&self.reserve, self.reserve_len).map(|_| true)
    }
}
