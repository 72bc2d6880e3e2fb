//! Why a command failed.

use std::{io, path::PathBuf};

use crate::{bench, operations};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Operation(#[from] operations::Error),
    #[error(transparent)]
    Bench(#[from] bench::Error),
    #[error(transparent)]
    Dialer(#[from] apogee_client::DialerError),
    #[error("cannot print: {0}")]
    Print(#[from] io::Error),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    /// Of a command that the program has added.
    #[error(transparent)]
    Other(Box<dyn std::error::Error>),
    #[error("{0}")]
    Usage(&'static str),
    #[error("the consumer did not take the message")]
    NotConsumed,
    #[error("the cluster has problems")]
    Unwell,
    #[error("{0} is not safe to remove yet")]
    Owing(String),
}

impl Error {
    pub(super) fn file(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

impl From<apogee_client::Error> for Error {
    fn from(error: apogee_client::Error) -> Self {
        Self::Operation(error.into())
    }
}
