//! Who a replica is to its controller, across restarts.

use apogee_remoting::protocol::roster::{Member, Stamp};
use serde::{Deserialize, Serialize};

/// A replica that restarts more often than this without rejoining counts as having lost bytes.
const MAX_RUNS: usize = 16;

/// It must be on disk before a run says anything to anyone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub member: Member,
    /// The earlier runs of which nothing acknowledged was lost.
    pub heir_of: Vec<u64>,
    /// Whether all that this run acknowledges is on disk: it syncs first, or has stopped cleanly.
    pub is_durable: bool,
    /// The broker id that the controller gave, or 0.
    pub id: u64,
    pub known: Option<Stamp>,
}

impl Identity {
    /// The identity of a run that starts. `random` must be new.
    pub fn next(last: Option<Self>, random: u64, is_durable: bool) -> Self {
        let Some(mut last) = last else {
            let member = Member { replica: random, run: random };
            return Self { member, heir_of: Vec::new(), is_durable, id: 0, known: None };
        };
        last.heir_of.insert(0, last.member.run);
        last.heir_of.truncate(if last.is_durable { MAX_RUNS } else { 0 });
        Self { member: Member { run: random, ..last.member }, is_durable, ..last }
    }
}
