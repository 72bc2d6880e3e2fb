//! What can go wrong between a program and a cluster.

use apogee_common::{TopicName, record::RecordError};
use apogee_remoting::{client::CallError, header::HeaderError, json::BodyError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{address}: {failure}")]
    Server { address: String, failure: Failure },
    #[error("no name server is known; give one with -n or NAMESRV_ADDR")]
    NoNameServer,
    #[error("the topic {0} has no writable queue that fits")]
    NoWritableQueue(TopicName),
    #[error("a message's tag, keys and properties may not hold the bytes 0x01 and 0x02")]
    Separator,
}

/// Why one call to one server failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("{remark} (code {code})")]
    Refused { code: i32, remark: String },
    #[error("in the reply, {0}")]
    Header(#[from] HeaderError),
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error("the reply holds a damaged message: {0}")]
    Record(#[from] RecordError),
}

impl Error {
    /// The code that the server refused with, if it did.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Server { failure: Failure::Refused { code, .. }, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the server gave no answer at all.
    pub fn is_unanswered(&self) -> bool {
        matches!(self, Self::Server { failure: Failure::Call(_), .. })
    }
}
