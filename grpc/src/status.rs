//! How calls end, as the `Status` that every reply has.

use std::fmt::Display;

use apogee_remoting::{
    client::{CallError, Response},
    header::HeaderError,
    json::BodyError,
    protocol::status,
};

use crate::proto::{Code, Outcome, Status};

impl Status {
    pub const OK: Self = Self { code: Code::Ok as i32, message: String::new() };

    pub fn new(code: Code, cause: impl Display) -> Self {
        Self { code: code.into(), message: cause.to_string() }
    }

    /// Of a reply whose entries each have one.
    pub fn of_all<'a>(mut all: impl Iterator<Item = &'a Self>) -> Self {
        match all.next() {
            None => Self::new(Code::BadRequest, "the request has no entries"),
            Some(first) if all.all(|it| it.code == first.code) => first.clone(),
            Some(_) => Self::new(Code::MultipleResults, "each entry has its own status"),
        }
    }

    /// Whether a broker could not be reached, or takes no requests just now.
    pub fn is_outage(&self) -> bool {
        matches!(self.code(), Code::HaNotAvailable | Code::ProxyTimeout)
    }
}

impl Outcome {
    pub const OK: Self = Self { status: Status::OK };
}

pub fn from_remoting(code: i32, remark: &str) -> Status {
    let code = match code {
        status::UNSUPPORTED => Code::NotImplemented,
        status::FLUSH_TIMEOUT => Code::MasterPersistenceTimeout,
        status::SLAVE_TIMEOUT => Code::SlavePersistenceTimeout,
        status::NO_SLAVE | status::UNAVAILABLE => Code::HaNotAvailable,
        status::NO_PERMISSION => Code::Forbidden,
        status::NO_TOPIC => Code::TopicNotFound,
        status::NO_GROUP => Code::ConsumerGroupNotFound,
        status::NOT_FOUND => Code::NotFound,
        status::BAD_FILTER => Code::IllegalFilterExpression,
        status::STALE_HANDLE => Code::InvalidReceiptHandle,
        status::FLOW_CONTROL => Code::TooManyRequests,
        status::ILLEGAL_MESSAGE | status::INVALID_PARAMETER | status::ILLEGAL_OPERATION => {
            Code::BadRequest
        }
        _ => Code::InternalServerError,
    };
    Status::new(code, remark)
}

pub fn checked(response: Response) -> Result<Response, Status> {
    match response.code {
        status::SUCCESS | status::POP_NOTHING_NEW => Ok(response),
        code => Err(from_remoting(code, &response.remark)),
    }
}

impl From<CallError> for Status {
    fn from(error: CallError) -> Self {
        let code = match error {
            CallError::Timeout(_) => Code::ProxyTimeout,
            CallError::TooLong(_) => Code::PayloadTooLarge,
            CallError::Connect(_) | CallError::Closed(_) => Code::HaNotAvailable,
        };
        Self::new(code, format_args!("in a call to a broker: {error}"))
    }
}

impl From<HeaderError> for Status {
    fn from(error: HeaderError) -> Self {
        Self::new(Code::InternalServerError, format_args!("in a broker's reply, {error}"))
    }
}

impl From<BodyError> for Status {
    fn from(error: BodyError) -> Self {
        Self::new(Code::InternalServerError, format_args!("in a broker's reply, {error}"))
    }
}

impl From<prost::DecodeError> for Status {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(Code::BadRequest, error)
    }
}
