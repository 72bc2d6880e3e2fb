//! Why a directory is not adopted. In each case nothing in it was changed.

use std::{
    io,
    path::{Path, PathBuf},
};

use apogee_store::{FileError, OpenError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("RocketMQ's data cannot be adopted, and was left untouched: {0}")]
    Unsupported(String),
    #[error("another process, probably RocketMQ, holds {0}; stop it first")]
    InUse(PathBuf),
    #[error("{path} cannot be read, so nothing was adopted: {cause}")]
    Unreadable { path: PathBuf, cause: String },
    #[error(transparent)]
    Store(#[from] OpenError),
}

impl Error {
    pub(crate) fn unreadable(path: &Path, cause: impl ToString) -> Self {
        Self::Unreadable { path: path.into(), cause: cause.to_string().chars().take(500).collect() }
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::Store(error.into())
    }
}

/// `None` if there is no such file.
pub(crate) fn found<T>(path: &Path, outcome: io::Result<T>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).map_err(|error| Error::unreadable(path, error)),
    }
}
