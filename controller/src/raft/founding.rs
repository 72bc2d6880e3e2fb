//! What an empty node does: found the group, or wait to be taken in.
//!
//! Only the node with the first name founds, and only when every configured node says that it is
//! empty too. A majority would not do: a node that has lost its disk and one that never started
//! could then found a second group while the third, which holds the rosters, is cut off.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::{Consensus, NodeId};
use crate::Node;

/// Nodes that are started together need not complain of each other.
const QUIET_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, thiserror::Error)]
enum Wait {
    #[error("its leader has yet to call")]
    NotCalled,
    #[error("a group is founded only when all of its nodes run, and {0} does not answer: {1}")]
    Absent(Node, String),
    #[error("{0} has other ids in its controllerDLegerPeers; give all nodes the same list")]
    OtherList(Node),
    #[error(
        "the group exists ({0} holds its state) and this node's store is empty, so it has no vote; \
         have it taken in with mqadmin updateControllerPeers, naming all nodes. If a majority has \
         lost its store, empty the others too"
    )]
    Stranger(Node),
}

impl Consensus {
    /// Returns once this node is part of a group.
    pub(super) async fn join(&self) {
        let (started, mut logged) = (Instant::now(), None);
        while self.raft.is_initialized().await == Ok(false) {
            match self.founders().await {
                Ok(founders) => {
                    // It fails only if a leader came first or Raft has stopped.
                    _ = self.raft.initialize(founders).await;
                    return;
                }
                Err(wait) => {
                    let millis = if matches!(wait, Wait::Stranger(_)) { 1000 } else { 100 };
                    if started.elapsed() >= QUIET_TIME && logged.as_ref() != Some(&wait) {
                        tracing::warn!("this node of the controller waits: {wait}");
                        logged = Some(wait);
                    }
                    sleep(Duration::from_millis(millis)).await;
                }
            }
        }
        if self.voters().keys().eq([&self.id]) {
            _ = self.raft.trigger().elect(false).await;
        }
    }

    async fn founders(&self) -> Result<BTreeMap<NodeId, Node>, Wait> {
        let others = self.peers.iter().filter(|node| **node != self.own);
        let ask = async |node| (node, self.links.introduce(node).await);
        let answers = join_all(others.map(ask)).await;
        let mut heard = answers.iter().filter_map(|(node, it)| Some((*node, it.as_ref().ok()?)));
        if heard.clone().any(|(_, it)| it.members.contains(&self.id)) {
            return Err(Wait::NotCalled);
        }
        if let Some((node, _)) = heard.find(|(_, it)| it.has_state) {
            return Err(Wait::Stranger(node.clone()));
        }
        let names: BTreeSet<_> = self.peers.iter().map(|node| node.name.clone()).collect();
        let mut founders = BTreeMap::from([(self.id, self.own.clone())]);
        for (node, answer) in answers {
            let it = answer.map_err(|error| Wait::Absent(node.clone(), error.to_string()))?;
            if it.peers != names {
                return Err(Wait::OtherList(node.clone()));
            }
            founders.insert(it.id, node.clone());
        }
        if names.first() == Some(&self.own.name) { Ok(founders) } else { Err(Wait::NotCalled) }
    }
}
