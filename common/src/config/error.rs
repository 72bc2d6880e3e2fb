//! What can be wrong with a configuration, and where.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use super::file::{MAX_ENTRIES, MAX_FILE_BYTES};

/// Where a setting was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// A config file, or one line of it, counted from 1.
    File { path: Arc<Path>, line: Option<usize> },
    /// A variable of the environment.
    Variable(String),
}

impl Place {
    pub fn file(path: &Path) -> Self {
        Self::File { path: path.into(), line: None }
    }

    pub(super) fn at_line(&self, line: Option<usize>) -> Self {
        match self {
            Self::File { path, .. } => Self::File { path: path.clone(), line },
            Self::Variable(_) => self.clone(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line } => {
                write!(f, "{}", path.to_string_lossy().replace(char::is_control, "\u{fffd}"))?;
                line.map_or(Ok(()), |line| write!(f, ":{line}"))
            }
            Self::Variable(name) => f.write_str(name),
        }
    }
}

/// A configuration that a program must not start with.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct ConfigError {
    /// Absent when the value came from neither a file nor a variable.
    pub place: Option<Place>,
    pub problem: Problem,
}

/// The cause of a [`ConfigError`]. Only values of declared keys are quoted: any other text in a
/// file may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot read the file: {0}")]
    Unreadable(io::Error),
    #[error("a config file may hold at most {} KiB and {MAX_ENTRIES} keys", MAX_FILE_BYTES / 1024)]
    TooLarge,
    #[error("the line is not valid UTF-8; save the file in that encoding")]
    NotUtf8,
    #[error("{0}")]
    Malformed(String),
    #[error("{0:?} is not a key that can be set")]
    UnknownKey(String),
    #[error("{key} cannot be {value:?}: expected {expected}")]
    BadValue { key: &'static str, value: String, expected: String },
    #[error("{key} is {value:?} here but {earlier:?} at {earlier_place}; keep one of the two")]
    Conflict { key: &'static str, value: String, earlier: String, earlier_place: Box<Place> },
    #[error("{key}={value} is refused: {reason}")]
    Unsupported { key: &'static str, value: String, reason: &'static str },
}

impl Problem {
    pub fn at(self, place: &Place) -> ConfigError {
        ConfigError { place: Some(place.clone()), problem: self }
    }
}
