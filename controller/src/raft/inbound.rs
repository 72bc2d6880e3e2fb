//! Answers the messages of other nodes.

use std::{fmt::Display, mem, sync::Arc};

use apogee_remoting::{
    frame::Frame,
    json,
    protocol::{code, status},
    server::Refusal,
};
use futures_util::{FutureExt, future::BoxFuture};
use openraft::{
    EntryPayload, LogIdOptionExt,
    raft::{AppendEntriesRequest, VoteRequest},
};
use serde::Serialize;

use super::{
    Consensus, LogId, NodeId, Types, Vote,
    wire::{Envelope, Introduction, MAX_SNAPSHOT_LEN},
};
use crate::store::State;

/// Terms and indexes stay so far from overflow that Raft may add to them.
const MAX_COUNT: u64 = 1 << 62;

/// Resolves to the body of a reply.
type Answer = BoxFuture<'static, Result<Vec<u8>, Refusal>>;

/// Raft's side of one connection.
pub struct Inbound {
    consensus: Arc<Consensus>,
    /// The last node that spoke on it as the leader.
    leader: Option<NodeId>,
    snapshot: Vec<u8>,
}

impl Drop for Inbound {
    fn drop(&mut self) {
        if self.leader.is_some() && self.leader == self.consensus.followed().map(|(id, _)| id) {
            self.consensus.suspicion.notify_one();
        }
    }
}

impl Inbound {
    pub fn new(consensus: Arc<Consensus>) -> Self {
        Self { consensus, leader: None, snapshot: Vec::new() }
    }

    pub fn answer(&mut self, frame: &Frame<'_>) -> Result<Answer, Refusal> {
        let (code, envelope) = (frame.head().code, frame.header()?);
        self.admit(code, &envelope)?;
        let (consensus, raft) = (self.consensus.clone(), self.consensus.raft.clone());
        Ok(match code {
            code::RAFT_INTRODUCE => reply(async move { consensus.introduction().await }),
            code::RAFT_APPEND => {
                let request: AppendEntriesRequest<Types> = json::from_slice(frame.body)?;
                require(self.is_of_leader(request.vote) && is_in_order(&request))?;
                self.leader = Some(request.vote.leader_id.node_id);
                reply(async move { raft.append_entries(request).await })
            }
            code::RAFT_VOTE | code::RAFT_PRE_VOTE => {
                let request: VoteRequest<Types> = json::from_slice(frame.body)?;
                require(self.is_of_other(request.vote) && !request.vote.committed)?;
                match code {
                    code::RAFT_VOTE => reply(async move { raft.vote(request).await }),
                    _ => reply(async move { raft.pre_vote(request).await }),
                }
            }
            code::RAFT_TRANSFER => {
                let request = json::from_slice(frame.body)?;
                reply(async move { raft.handle_transfer_leader(request).await })
            }
            code::RAFT_SNAPSHOT => self.take_part(&envelope, frame.body)?,
            _ => return Err(Refusal::unsupported(code)),
        })
    }

    fn admit(&self, code: i32, envelope: &Envelope) -> Result<(), Refusal> {
        let Consensus { group, own, id, .. } = &*self.consensus;
        let cause = if envelope.group != *group {
            format!("its controllerDLegerGroup is {group}")
        } else if code != code::RAFT_INTRODUCE && envelope.to != Some(*id) {
            format!(
                "{} runs there with another store than the one that the group knows; \
                 if that was lost, run mqadmin updateControllerPeers",
                own.name
            )
        } else {
            return Ok(());
        };
        Err(Refusal::new(status::NO_PERMISSION, cause))
    }

    fn is_of_other(&self, vote: Vote) -> bool {
        vote.leader_id.node_id != self.consensus.id && vote.leader_id.term < MAX_COUNT
    }

    fn is_of_leader(&self, vote: Vote) -> bool {
        self.is_of_other(vote) && vote.committed
    }

    fn take_part(&mut self, envelope: &Envelope, part: &[u8]) -> Result<Answer, Refusal> {
        let mut whole = mem::take(&mut self.snapshot);
        if envelope.offset == 0 {
            whole.clear();
        }
        require(
            envelope.offset == whole.len() as u64 && whole.len() + part.len() <= MAX_SNAPSHOT_LEN,
        )?;
        whole.extend_from_slice(part);
        if !envelope.is_last {
            self.snapshot = whole;
            return Ok(async { Ok(json::to_standard_vec(&())) }.boxed());
        }
        let (vote, state): (Vote, State) = json::from_slice(&whole)?;
        let is_whole = state.applied.is_some_and(|id| is_within(id, vote))
            && *state.membership.log_id() <= state.applied;
        require(self.is_of_leader(vote) && is_whole)?;
        let raft = self.consensus.raft.clone();
        Ok(reply(async move { raft.install_full_snapshot(vote, state.into_snapshot()).await }))
    }
}

impl Consensus {
    async fn introduction(&self) -> Result<Introduction, openraft::errors::Fatal<Types>> {
        Ok(Introduction {
            id: self.id,
            name: self.own.name.clone(),
            peers: self.peers.iter().map(|node| node.name.clone()).collect(),
            has_state: self.raft.is_initialized().await?,
            members: self.membership().nodes().map(|(&id, _)| id).collect(),
            hears_brokers: self.audience.is_steady(),
        })
    }
}

fn is_within(id: LogId, vote: Vote) -> bool {
    id.index < MAX_COUNT && id.leader_id <= vote.leader_id
}

/// `openraft` takes this for granted.
fn is_in_order(request: &AppendEntriesRequest<Types>) -> bool {
    let mut last = request.prev_log_id;
    last.is_none_or(|id| is_within(id, request.vote))
        && request.entries.iter().all(|entry| {
            let (id, before) = (entry.log_id, last.replace(entry.log_id));
            let has_voters = match &entry.payload {
                EntryPayload::Membership(it) => {
                    it.voter_ids().next().is_some()
                        && it.voter_ids().all(|id| it.get_node(&id).is_some())
                }
                _ => true,
            };
            id.index == before.next_index()
                && last > before
                && is_within(id, request.vote)
                && has_voters
        })
}

fn require(is_sound: bool) -> Result<(), Refusal> {
    let refusal = || Refusal::new(status::INVALID_PARAMETER, "the Raft message is inconsistent");
    is_sound.then_some(()).ok_or_else(refusal)
}

fn reply<T: Serialize, E: Display>(
    outcome: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Answer {
    let refusal = |error| Refusal::new(status::SYSTEM_ERROR, error);
    outcome.map(move |it| it.map(|body| json::to_standard_vec(&body)).map_err(refusal)).boxed()
}
