//! What nodes send each other. Bodies are `openraft`'s types as JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::NodeId;

pub const SNAPSHOT_PART_LEN: usize = 256 << 10;
pub const MAX_SNAPSHOT_LEN: usize = 512 << 20;

apogee_remoting::header! {
    /// The header of 7211 to 7216.
    pub struct Envelope {
        group: String = "group",
        /// Only 7211 is for whoever listens.
        to: Option<u64> = "to",
        /// Where a part of a snapshot begins. The whole is the leader's vote and the state.
        offset: u64 = "offset" or 0,
        is_last: bool = "isLast" or true,
    }
}

impl Envelope {
    pub fn new(group: &str, to: Option<NodeId>) -> Self {
        Self { group: group.into(), to, offset: 0, is_last: true }
    }
}

/// The reply to 7211.
#[derive(Debug, Serialize, Deserialize)]
pub struct Introduction {
    pub id: NodeId,
    pub name: String,
    /// The names in its `controllerDLegerPeers`.
    pub peers: BTreeSet<String>,
    /// It has voted, or has a log.
    pub has_state: bool,
    /// The voters and learners that its log names.
    pub members: BTreeSet<NodeId>,
    /// Brokers have been reporting to it for a while.
    #[serde(default)]
    pub hears_brokers: bool,
}
