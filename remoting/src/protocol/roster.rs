//! What brokers and controllers tell each other, which is ours alone.
//!
//! There is one exchange. A broker sends its whole [`Report`] to every controller, again and again,
//! and each answers with its [`View`]. Both state facts and not events, so either may be lost,
//! repeated or late.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::LogOffset;
use serde::{Deserialize, Serialize};

/// One run of one replica. A member of the in-sync set is a run, because a restart may lose bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Member {
    /// Drawn when the data directory is first used.
    pub replica: u64,
    /// Drawn at each start.
    pub run: u64,
}

/// Names one state of a [`Roster`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    /// Drawn with the first version, so that a controller that began anew is told apart.
    pub origin: u64,
    pub version: u64,
}

/// How far a log has come. Of two logs of one group, the greater lacks nothing that was confirmed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tip {
    pub epoch: u32,
    pub end: LogOffset,
}

/// What the controllers have agreed about one broker group.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roster {
    pub stamp: Stamp,
    pub cluster: String,
    /// Rises with each election.
    pub epoch: u32,
    /// It stays when it has gone, until another is elected.
    pub master: Option<Member>,
    /// The master is among them.
    pub in_sync: BTreeSet<Member>,
    /// Counts the changes of `in_sync`, for operators.
    pub in_sync_epoch: u32,
    /// By [`Member::replica`].
    pub replicas: BTreeMap<u64, Replica>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    /// Its broker id while it is not the master. 0 in a report until it has been given one.
    pub id: u64,
    pub address: String,
    pub ha_address: String,
    /// The newest format that it can apply.
    pub format: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Fit,
    /// Its log takes no writes.
    Stuck,
    /// A master that was asked to hand over has nothing left in flight.
    Yielding,
    /// It is stopping.
    Leaving,
}

/// The in-sync set that a master asks for. It counts only for the roster of this version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wish {
    pub version: u64,
    pub members: BTreeSet<Member>,
}

/// The body of 7201, answered with [`View`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    pub broker_name: String,
    pub member: Member,
    /// Its earlier runs, of which it has lost nothing that it acknowledged.
    pub heir_of: Vec<u64>,
    pub replica: Replica,
    pub tip: Tip,
    /// The newest roster that it has ever seen.
    pub known: Option<Stamp>,
    pub condition: Condition,
    pub wish: Option<Wish>,
    /// The lowest is elected first.
    pub priority: i32,
    /// It is never elected.
    pub is_learner: bool,
    /// It may be elected though it is not in sync.
    pub allows_unclean: bool,
    /// How long a silence means that it has gone.
    pub timeout_millis: u64,
    /// The answer waits up to this long for a view whose [`View::tag`] is not `seen`.
    pub wait_millis: u64,
    pub seen: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// Differs between two views of one controller that differ.
    pub tag: u64,
    /// Agreed, though perhaps not the newest.
    pub roster: Option<Roster>,
    /// From the leader only.
    pub advice: Option<Advice>,
}

/// What the leader thinks of a roster. It makes things quick, and nothing is safe only through it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    /// The members of the in-sync set that have gone or are leaving.
    pub absent: BTreeSet<Member>,
    /// An operator wants another master.
    pub hand_over: bool,
}

impl Roster {
    pub fn set_in_sync(&mut self, members: BTreeSet<Member>) {
        self.in_sync_epoch += u32::from(members != self.in_sync);
        self.in_sync = members;
    }

    pub fn master_replica(&self) -> Option<&Replica> {
        self.replicas.get(&self.master?.replica)
    }
}

impl Report {
    /// Whether it holds all that a member of the in-sync set acknowledged.
    pub fn is_in_sync(&self, roster: &Roster) -> bool {
        let mut runs = self.heir_of.iter().copied().chain([self.member.run]);
        runs.any(|run| roster.in_sync.contains(&Member { run, ..self.member }))
    }

    /// Whether the roster is of the line that it has followed so far.
    pub fn accepts(&self, roster: &Roster) -> bool {
        self.known.is_none_or(|known| known.origin == roster.stamp.origin)
    }
}
