//! Apogee's vocabulary: names, positions, settings, the record layout and config files.
//! Nothing here opens a socket or starts a task.

pub mod durable;
mod histogram;
mod message_id;
mod name;
mod position;
pub mod properties;
pub mod record;
mod settings;
pub mod sql;

pub use histogram::Histogram;
pub use message_id::{MessageId, MessageIdError};
pub use name::{
    ClusterName, GroupName, NameError, NamespaceName, TenantName, TopicName, namespace_of,
    split_mark,
};
pub use position::{LogOffset, QueueId, QueueOffset, Timestamp};
pub use settings::{GroupSettings, Permission, TopicSettings};

pub mod config;
