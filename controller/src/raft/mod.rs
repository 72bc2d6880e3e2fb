//! How the nodes agree.
//!
//! Raft knows a node not by its name but by a number that is drawn with its store, and each message
//! names the number that it is for. So a node that has lost its disk is a stranger to the group: it
//! can neither vote twice nor stand in for the log that it once had.
//!
//! - `founding`: the first start, at which the nodes learn each other's numbers.
//! - `membership`: later changes, on an operator's order.
//! - `audience`: a leader that no broker reaches gives way.
//! - `link`, `inbound`: the two ends of the messages in `wire`.

mod audience;
mod founding;
mod inbound;
mod link;
mod membership;
mod wire;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use apogee_remoting::{Dialer, protocol::status, server::Refusal};
use audience::Audience;
pub use inbound::Inbound;
use link::Links;
use openraft::{
    Config, Instant, ServerState, SnapshotPolicy, async_runtime::WatchReceiver,
    raft::TransferLeaderRequest, type_config::alias,
};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{sleep, timeout},
};

use crate::{
    ControllerConfig, Failure, Node,
    store::{Command, Log, Machine, Outcome, State},
};

pub type NodeId = u64;
openraft::declare_raft_types!(pub Types: D = Command, R = Outcome, NodeId = NodeId, Node = Node);
pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, State>;

/// A follower stands by a silent leader for `LEASE`, and then for `MIN_PATIENCE` to `LEASE` more.
const LEASE: Duration = Duration::from_millis(800);
const MIN_PATIENCE: Duration = Duration::from_millis(500);
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(200);
const PROPOSAL_LIMIT: Duration = Duration::from_millis(2500);

pub struct Consensus {
    raft: openraft::Raft<Types, Machine>,
    pub state: watch::Receiver<State>,
    pub group: String,
    pub own: Node,
    pub audience: Audience,
    id: NodeId,
    /// As configured. Once the group is founded, its log says who is in it.
    peers: Vec<Node>,
    links: Links,
    /// The connection of the leader has closed.
    suspicion: Notify,
    changing_members: Mutex<()>,
}

fn settings() -> Config {
    Config {
        heartbeat_interval: HEARTBEAT_PERIOD.as_millis() as u64,
        election_timeout_min: MIN_PATIENCE.as_millis() as u64,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        // A leader sends entries before it has synced them, so it must not go on in its old term.
        enable_leader_restore: Some(false),
        // Otherwise a follower that was restored from a backup makes the leader panic.
        allow_log_reversion: Some(true),
        backoff: "50ms 100ms ...400ms".into(),
        install_snapshot_timeout: 60_000,
        max_payload_entries: 64,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(500),
        max_in_snapshot_log_to_keep: 100,
        ..Config::default()
    }
}

impl Consensus {
    pub async fn start(
        id: NodeId,
        own: Node,
        config: &ControllerConfig,
        dialer: Dialer,
        log: Log,
        machine: Machine,
    ) -> Result<Self, Failure> {
        let (group, peers) = (config.group.clone(), config.peers.clone());
        let (links, state) = (Links::new(&group, &peers, dialer), machine.watch());
        let raft = openraft::Raft::new(id, Arc::new(settings()), links.clone(), log, machine);
        let raft = raft.await.map_err(|error| Failure(error.to_string()))?;
        let (audience, suspicion, changing_members) = Default::default();
        Ok(Self {
            raft,
            state,
            group,
            own,
            audience,
            id,
            peers,
            links,
            suspicion,
            changing_members,
        })
    }

    /// Returns only when Raft has stopped for good.
    pub async fn run(&self) -> Failure {
        let work = async {
            self.join().await;
            self.replace_dead_leaders().await
        };
        tokio::select! {
            never = work => match never {},
            never = self.yield_if_unheard() => match never {},
            () = self.log_changes() => {}
        }
        self.raft
            .is_initialized()
            .await
            .map_or_else(|it| Failure(it.to_string()), |_| Failure::panic())
    }

    /// Whether it is the leader, has applied all that earlier leaders committed, and has been heard
    /// by a majority of late.
    pub fn leads(&self) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let is_alone = metrics.membership_config.voter_ids().eq([self.id]);
        metrics.state == ServerState::Leader
            && self.state.borrow().applied.is_some_and(|it| it.leader_id == metrics.vote.leader_id)
            && (is_alone || metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < 2 * LEASE))
    }

    pub fn leader(&self) -> Option<Node> {
        if self.leads() {
            return Some(self.own.clone());
        }
        self.followed().map(|(_, node)| node)
    }

    /// The other node that this one takes for the leader.
    fn followed(&self) -> Option<(NodeId, Node)> {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        let id = metrics.current_leader.filter(|&id| id != self.id)?;
        Some((id, metrics.membership_config.get_node(&id)?.clone()))
    }

    /// The voters by name, or the configured nodes while this one has not joined.
    pub fn nodes(&self) -> Vec<Node> {
        let own = |(id, node)| if id == self.id { self.own.clone() } else { node };
        let mut nodes: Vec<_> = self.voters().into_iter().map(own).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        // While a store is replaced, both the old and the new one vote.
        nodes.dedup();
        if nodes.is_empty() { self.peers.clone() } else { nodes }
    }

    fn membership(&self) -> Arc<alias::StoredMembershipOf<Types>> {
        self.raft.server_metrics().borrow_watched().membership_config.clone()
    }

    fn voters(&self) -> BTreeMap<NodeId, Node> {
        let members = self.membership();
        members.voter_ids().filter_map(|id| Some((id, members.get_node(&id)?.clone()))).collect()
    }

    pub fn require_lead(&self) -> Result<(), Refusal> {
        if self.leads() { Ok(()) } else { Err(self.not_leader()) }
    }

    fn not_leader(&self) -> Refusal {
        let name = &self.own.name;
        let cause = match self.followed() {
            Some((_, leader)) => format!("{name} is not the controller's leader; {leader} is"),
            None if self.voters().is_empty() => {
                format!("{name} has not joined its group yet; its log says what it waits for")
            }
            None => format!("{name} knows of no leader; a majority of the nodes must be running"),
        };
        Refusal::new(status::NOT_LEADER, cause)
    }

    /// After a refusal the command may still take effect.
    pub async fn propose(&self, command: Command) -> Result<Outcome, Refusal> {
        let written = timeout(PROPOSAL_LIMIT, self.raft.client_write(command)).await;
        written.ok().and_then(Result::ok).map(|it| it.data).ok_or_else(|| self.not_leader())
    }

    /// Spares the wait for a leader whose process has ended. Each follower that sees it gone drops
    /// its lease, and the pre-vote lets an election begin only if a majority has.
    async fn replace_dead_leaders(&self) -> Infallible {
        loop {
            self.suspicion.notified().await;
            let vote = self.raft.server_metrics().borrow_watched().vote;
            let Some((id, leader)) = self.followed() else { continue };
            if !self.links.has_ended(id, &leader).await {
                continue;
            }
            // A transfer to another node does nothing but end the lease.
            _ = self.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, id, None)).await;
            for _ in 0..3 {
                sleep(Duration::from_millis(fastrand::u64(20..100))).await;
                if self.raft.server_metrics().borrow_watched().vote == vote {
                    _ = self.raft.trigger().elect(true).await;
                }
            }
        }
    }

    /// Returns when Raft has stopped.
    async fn log_changes(&self) {
        let mut metrics = self.raft.server_metrics();
        let (mut leader, mut nodes) = (None, BTreeMap::new());
        loop {
            let now = metrics.borrow_watched().clone();
            let voters = self.voters();
            if voters != nodes {
                self.log_members(&voters);
                nodes = voters;
            }
            if let Some(node) = now.current_leader.and_then(|id| nodes.get(&id))
                && leader.replace(now.vote) != Some(now.vote)
            {
                let term = now.vote.leader_id.term;
                tracing::info!(node = node.name, term, "the controller has a leader");
            }
            if metrics.changed().await.is_err() {
                return;
            }
        }
    }

    fn log_members(&self, voters: &BTreeMap<NodeId, Node>) {
        let nodes = self.nodes();
        let peers = nodes.iter().map(Node::to_string).collect::<Vec<_>>().join(";");
        if nodes.len() == self.peers.len() && nodes.iter().all(|it| self.peers.contains(it)) {
            tracing::info!(peers, votes = voters.contains_key(&self.id), "the controller's nodes");
        } else {
            tracing::warn!(
                peers,
                "the controller's nodes are not those of controllerDLegerPeers; \
                 correct the key, or change them with mqadmin updateControllerPeers"
            );
        }
    }
}
