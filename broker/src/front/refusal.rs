//! The one place where errors become reply codes.

use std::fmt::Display;

use apogee_acl::{Denial, EditError};
use apogee_common::{NameError, config::ConfigError};
use apogee_ha::Shortfall;
use apogee_remoting::{header::HeaderError, json::BodyError, protocol::status, server::Refusal};
use apogee_store::{ExpireError, FileError, ReadError, WriteError};

use crate::{
    catalog::{ChangeError, FollowError},
    groups::GroupError,
    links::LinkError,
    members::SubscriptionError,
    pop::{AckError, PopError, assign::UnknownStrategy},
    produce::SendError,
    pull::{FilterError, PullError},
    retries::RetryError,
    timers::{TimerError, delay::DelayError},
    topics::TopicError,
    transactions::TransactionError,
};

/// A [`Refusal`] that this crate's errors, and the store's, convert into.
#[derive(Debug, Clone)]
pub struct Refused(pub Refusal);

impl Refused {
    pub fn new(code: i32, cause: impl Display) -> Self {
        Self(Refusal::new(code, cause))
    }
}

/// For each error type, the code of each of its patterns. `@via` hands a wrapped error on.
macro_rules! codes {
    ($($type:ty { $(@via $wrapper:path;)* $($pattern:pat => $code:ident,)* })*) => {$(
        impl From<$type> for Refused {
            fn from(error: $type) -> Self {
                match error {
                    $($wrapper(inner) => inner.into(),)*
                    $($pattern => Self::new(status::$code, error),)*
                }
            }
        }
    )*};
}

codes! {
    Denial { _ => NO_PERMISSION, }
    apogee_acl::FileError { _ => SYSTEM_ERROR, }
    EditError {
        EditError::File(_) => SYSTEM_ERROR,
        _ => INVALID_PARAMETER,
    }
    NameError { _ => INVALID_PARAMETER, }
    ConfigError { _ => INVALID_PARAMETER, }
    FilterError { _ => BAD_FILTER, }
    FileError { _ => SYSTEM_ERROR, }
    ExpireError { _ => SYSTEM_ERROR, }
    ReadError { _ => SYSTEM_ERROR, }
    WriteError {
        WriteError::TooLarge { .. } => ILLEGAL_MESSAGE,
        WriteError::NoQueue => NO_TOPIC,
        _ => UNAVAILABLE,
    }
    Shortfall { _ => UNAVAILABLE, }
    TopicError {
        @via TopicError::Name;
        @via TopicError::Write;
        TopicError::Missing(_) | TopicError::NoNamespace(_) => NO_TOPIC,
        TopicError::NotAllowed(..) | TopicError::TooMany(..) => NO_PERMISSION,
        TopicError::Uncounted => UNAVAILABLE,
        TopicError::NoQueue { .. } => INVALID_PARAMETER,
        TopicError::Reserved(_) | TopicError::Forbidden { .. } | TopicError::BrokerForbids(_) => NO_PERMISSION,
    }
    GroupError { _ => NO_GROUP, }
    ChangeError {
        ChangeError::Denied(_) | ChangeError::Taken(_) => NO_PERMISSION,
        ChangeError::Outdated => OUTDATED,
        ChangeError::Follow(FollowError::NoController) => UNSUPPORTED,
        ChangeError::Follow(_) => UNAVAILABLE,
        _ => INVALID_PARAMETER,
    }
    SendError {
        @via SendError::Topic;
        @via SendError::Delay;
        @via SendError::Read;
        SendError::TooLarge { .. } | SendError::Batch(_) | SendError::Half(_) => ILLEGAL_MESSAGE,
        SendError::NoTransactions => NO_PERMISSION,
        SendError::Misfit(_) | SendError::Inflate(_) => ILLEGAL_MESSAGE,
        SendError::TooManyTransactions(_) | SendError::WouldBlock => UNAVAILABLE,
        SendError::OverQuota { .. } | SendError::OverRate(_) => UNAVAILABLE,
    }
    DelayError { _ => ILLEGAL_MESSAGE, }
    TimerError {
        @via TimerError::Delay;
        @via TimerError::File;
        @via TimerError::Read;
        @via TimerError::Write;
        TimerError::NotPending => ILLEGAL_OPERATION,
    }
    TransactionError {
        @via TransactionError::Read;
        @via TransactionError::Write;
        TransactionError::NotOpen(_) | TransactionError::OtherBroker(_) => NOT_FOUND,
        TransactionError::OtherGroup | TransactionError::Decided(_) => ILLEGAL_OPERATION,
    }
    RetryError {
        @via RetryError::Name;
        @via RetryError::Group;
        @via RetryError::Topic;
        @via RetryError::Read;
        @via RetryError::Write;
        RetryError::NoMessage(_) => SYSTEM_ERROR,
        RetryError::SharedTopic(_) => ILLEGAL_OPERATION,
    }
    PopError {
        @via PopError::Pull;
        @via PopError::Topic;
        @via PopError::Read;
        @via PopError::Write;
    }
    AckError {
        @via AckError::Topic;
        @via AckError::Write;
        AckError::Stale => STALE_HANDLE,
    }
    LinkError {
        @via LinkError::Topic;
        @via LinkError::Group;
        @via LinkError::Send;
        @via LinkError::Timer;
        @via LinkError::Write;
        LinkError::Misdirected(_) | LinkError::Wire(_) => INVALID_PARAMETER,
        LinkError::OutOfOrder => OUTDATED,
        LinkError::Closed => NO_PERMISSION,
        LinkError::Outbound(..) | LinkError::Inbound(..) => ILLEGAL_OPERATION,
        LinkError::Fault(_) => UNAVAILABLE,
    }
    UnknownStrategy { _ => UNSUPPORTED, }
    PullError {
        @via PullError::Topic;
        @via PullError::Group;
        PullError::Disabled(_) | PullError::NoBroadcast(_) => NO_PERMISSION,
    }
    SubscriptionError {
        @via SubscriptionError::Filter;
        SubscriptionError::Missing => NO_SUBSCRIPTION,
        SubscriptionError::Stale => STALE_SUBSCRIPTION,
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<HeaderError> for Refused {
    fn from(error: HeaderError) -> Self {
        Self(error.into())
    }
}

impl From<BodyError> for Refused {
    fn from(error: BodyError) -> Self {
        Self(error.into())
    }
}
