//! The facts that the log holds besides messages.

use std::ops::Range;

use apogee_common::{GroupName, GroupSettings, QueueId, QueueOffset, TopicName, TopicSettings};
use serde::{Deserialize, Serialize};

/// A record on [`TopicName::STATE`] holds a list of these, in `postcard`'s encoding.
///
/// That encoding is positional. So variants are only ever added, at the end, and never altered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A master starts writing here.
    OpenEpoch {
        id: u64,
    },
    SetTopic(TopicName, TopicSettings),
    /// Takes the topic's messages with it, and all progress on them.
    DeleteTopic(TopicName),
    SetGroup(GroupName, GroupSettings),
    DeleteGroup {
        group: GroupName,
        forget_progress: bool,
    },
    /// What a group did on a queue. It changes nothing if the queue is gone.
    Consume {
        group: GroupName,
        topic: TopicName,
        queue: QueueId,
        step: Step,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Moves the floor, either way.
    Commit(QueueOffset),
    Ack(Range<QueueOffset>),
    /// Gives the queue to a client, by its id.
    Lock(String),
    Unlock,
}
