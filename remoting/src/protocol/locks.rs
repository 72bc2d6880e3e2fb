//! The queue locks of ordered consumers.

use apogee_common::GroupName;
use serde::{Deserialize, Serialize};

use super::{MessageQueue, lenient};

/// 41, answered with [`Locked`]; 42.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockQueues {
    #[serde(rename = "consumerGroup")]
    pub group: GroupName,
    #[serde(rename = "clientId")]
    pub client_id: String,
    #[serde(rename = "mqSet", default, deserialize_with = "lenient::or_default")]
    pub queues: Vec<MessageQueue>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locked {
    #[serde(rename = "lockOKMQSet")]
    pub queues: Vec<MessageQueue>,
}
