//! Changes which nodes the controller consists of. An order that was cut short can be given again.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    time::Duration,
};

use apogee_remoting::{protocol::status, server::Refusal};
use futures_util::future::join_all;
use openraft::{ChangeMembers, RaftMetrics};
use tokio::time::timeout;

use super::{Consensus, LogId, NodeId, Types};
use crate::Node;

const STEP_LIMIT: Duration = Duration::from_secs(10);

impl Consensus {
    pub async fn set_peers(&self, peers: &[Node]) -> Result<(), Refusal> {
        self.require_lead()?;
        let turn = self.changing_members.try_lock();
        let _turn = turn.map_err(|_| refusal("another change of the nodes is under way"))?;
        let wanted = self.identify(peers).await?;
        let (members, voters) = (self.membership(), self.voters());
        let is_settled = members.membership().get_joint_config().len() == 1;
        if is_settled && wanted == voters && members.nodes().count() == voters.len() {
            return Ok(());
        }

        // Newcomers get the log first and a vote later, so that a majority never waits for them.
        let known = members.nodes().map(|(&id, _)| id);
        let stale = known.filter(|id| !voters.contains_key(id) && !wanted.contains_key(id));
        let steps = vec![
            ChangeMembers::RemoveNodes(stale.collect()),
            ChangeMembers::SetNodes(wanted.clone()),
        ];
        for (&id, node) in wanted.iter().filter(|(id, _)| **id != self.id) {
            self.links.to(id, node);
        }
        let added = self.change(ChangeMembers::Batch(steps)).await?;
        for (id, node) in wanted.iter().filter(|(id, _)| !voters.contains_key(id)) {
            let has_log = |metrics: &RaftMetrics<Types>| {
                metrics.replication.as_ref().and_then(|it| *it.get(id)?) >= Some(added)
            };
            let caught_up = self.raft.wait(Some(STEP_LIMIT)).metrics(has_log, "learner").await;
            caught_up.map_err(|_| refusal(format_args!("{node} has not caught up; try again")))?;
        }
        let voters: BTreeSet<_> = wanted.into_keys().collect();
        self.change(ChangeMembers::ReplaceAllVoters(voters)).await.map(drop)
    }

    /// Finds out which stores run under these names. A voter that stays as it is may be down.
    async fn identify(&self, peers: &[Node]) -> Result<BTreeMap<NodeId, Node>, Refusal> {
        let answers = join_all(peers.iter().map(|node| self.links.introduce(node))).await;
        let running = answers.iter().flatten().count();
        let (members, voters, mut wanted) = (self.membership(), self.voters(), BTreeMap::new());
        for (node, answer) in peers.iter().zip(answers) {
            let id = match answer {
                Ok(it) if it.has_state && members.get_node(&it.id).is_none() => {
                    return Err(refusal(format_args!(
                        "{node} holds the state of another group, or was removed from this one; \
                         start it with an empty store and with all nodes in controllerDLegerPeers"
                    )));
                }
                Ok(it) => it.id,
                Err(error) => {
                    let known = voters.iter().find(|(_, it)| *it == node);
                    *known.ok_or_else(|| refusal(format_args!("cannot add {node}: {error}")))?.0
                }
            };
            wanted.insert(id, node.clone());
        }
        if running * 2 <= peers.len() {
            return Err(refusal("a majority of the named nodes must be running"));
        }
        Ok(wanted)
    }

    async fn change(&self, change: ChangeMembers<NodeId, Node>) -> Result<LogId, Refusal> {
        match timeout(STEP_LIMIT, self.raft.change_membership(change, false)).await {
            Ok(Ok(written)) => Ok(written.log_id),
            Ok(Err(error)) if error.forward_to_leader().is_some() => Err(self.not_leader()),
            Ok(Err(error)) => Err(refusal(error)),
            Err(_) => Err(refusal("a majority has not stored the change yet; try again")),
        }
    }
}

fn refusal(cause: impl Display) -> Refusal {
    Refusal::new(status::SYSTEM_ERROR, cause)
}
