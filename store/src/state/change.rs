//! The facts that the log holds besides messages.

use std::{ops::Range, sync::Arc};

use apogee_common::{
    GroupName, GroupSettings, LogOffset, QueueId, QueueOffset, Timestamp, TopicName, TopicSettings,
};
use serde::{Deserialize, Serialize};

use super::{Lease, Mode, Origin, Tie, TieKey, TopicId, UnknownRecord};
use crate::{Timer, TimerKey};

/// A record on [`TopicName::STATE`] holds a list of these, in `postcard`'s encoding. A held
/// message or a copy carries one.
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
    SetMode(GroupName, TopicName, Mode),
    /// Makes a timer of the held message that carries it. See [`Appender::due`](crate::Appender::due).
    Schedule {
        topic: TopicId,
        due: Timestamp,
    },
    /// Ends every timer up to this one.
    PassTimers(TimerKey),
    /// The timer must be pending.
    CancelTimer(Timer),
    /// Sets a timer for a message whose earlier one ends in the same record.
    RenewTimer(Timer),
    /// Opens a transaction for the held message that carries it.
    Prepare {
        topic: TopicId,
        producer_group: Arc<str>,
        immunity_millis: Option<u64>,
    },
    /// A producer was asked about this transaction.
    Checked(LogOffset),
    /// Ends a transaction: a commit if the copy carries it, or else a rollback.
    Settle(LogOffset),
    /// [`OpenEpoch`](Self::OpenEpoch), with the number that a controller gave.
    OpenElectedEpoch {
        id: u64,
        number: u32,
    },
    /// All replicas know this format. Only from here on may its kinds of record be written.
    UseFormat(u32),
    /// A stream has come this far into a queue. A copy from another cluster carries its own.
    Arrive {
        topic: TopicId,
        queue: QueueId,
        origin: Origin,
    },
    /// Changes nothing. A delivered timer that other clusters know carries it.
    Fire(Origin),
    /// The topic must exist.
    Tie(TopicId, Tie),
    Untie(TopicId, TieKey),
}

impl Change {
    pub(crate) fn encode(changes: &[Self], out: &mut Vec<u8>) {
        // Only a map or list of unknown length could fail, and a change has none.
        postcard::to_io(changes, out).expect("changes can be encoded");
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Vec<Self>, UnknownRecord> {
        postcard::from_bytes(bytes).map_err(|_| UnknownRecord)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Moves the floor, either way.
    Commit(QueueOffset),
    Ack(Range<QueueOffset>),
    /// Gives the queue to a client, by its id.
    Lock(String),
    Unlock,
    /// Hands out messages by POP, or changes their lease.
    Lend(Range<QueueOffset>, Lease),
    /// Sets the floor, and forgets all acks and leases.
    Reset(QueueOffset),
    /// Sets [`Cursor::is_moved`](super::Cursor::is_moved).
    Moved(bool),
    /// Acks all before this offset, for a policy, in a way that no commit undoes.
    Skip(QueueOffset),
    /// Leaves nothing of the group on the queue.
    Forget,
    /// Acks, but leaves the floor to a consumer whose next commit would else look like going back.
    Pass(Range<QueueOffset>),
}
