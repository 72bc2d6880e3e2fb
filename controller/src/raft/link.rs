//! Calls to other nodes, on one connection to each.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use apogee_remoting::{
    Dialer,
    client::{CallError, Connection},
    json,
    protocol::{code, status},
};
use openraft::{
    RaftNetworkFactory, RaftNetworkV2,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::RPCOption,
    raft::{
        AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::{
    NodeId, Snapshot, Types, Vote,
    wire::{Envelope, Introduction, SNAPSHOT_PART_LEN},
};
use crate::{Node, store::State};

/// A connection that brings no answer for so long is replaced: after a partition, TCP alone may
/// take minutes to try again.
const SILENCE_LIMIT: Duration = Duration::from_secs(1);
const CALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("it refuses: {0}")]
    Refused(String),
    #[error("its answer cannot be read")]
    Malformed,
}

#[derive(Clone)]
pub struct Links {
    group: Arc<str>,
    dialer: Dialer,
    configured: Arc<[Node]>,
    links: Arc<Mutex<HashMap<NodeId, Link>>>,
}

#[derive(Clone)]
pub struct Link {
    group: Arc<str>,
    dialer: Dialer,
    to: NodeId,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    node: Node,
    /// Tried in turn with the node's address in the log, so that a group that moves finds itself.
    configured: Option<String>,
    attempts: usize,
    connection: Option<Arc<Connection>>,
    unanswered_since: Option<Instant>,
    /// The kind of failure that was last logged: whether it was a refusal.
    failing: Option<bool>,
}

impl Links {
    pub fn new(group: &str, configured: &[Node], dialer: Dialer) -> Self {
        Self { group: group.into(), dialer, configured: configured.into(), links: Arc::default() }
    }

    /// The link to a node, which from now on is looked for at this address.
    pub fn to(&self, id: NodeId, node: &Node) -> Link {
        let new = || Link {
            group: self.group.clone(),
            dialer: self.dialer.clone(),
            to: id,
            line: Arc::default(),
        };
        let link = self.links.lock().entry(id).or_insert_with(new).clone();
        let configured = self.configured.iter().find(|it| it.name == node.name);
        let mut line = link.line.lock();
        (line.node, line.configured) = (node.clone(), configured.map(|it| it.address.clone()));
        drop(line);
        link
    }

    /// Asks who listens at a node's address.
    pub async fn introduce(&self, node: &Node) -> Result<Introduction, LinkError> {
        let connection = self.dialer.open(&node.address, SILENCE_LIMIT).await?;
        let envelope = Envelope::new(&self.group, None);
        let it: Introduction =
            exchange(&connection, code::RAFT_INTRODUCE, &envelope, &[], SILENCE_LIMIT).await?;
        if it.name != node.name {
            return Err(LinkError::Refused(format!("its id is {:.64?}", it.name)));
        }
        Ok(it)
    }

    /// Whether the node's host answers, and the node does not.
    pub async fn has_ended(&self, id: NodeId, node: &Node) -> bool {
        match self.introduce(node).await {
            Ok(other) => other.id != id,
            Err(LinkError::Call(CallError::Connect(error))) => {
                error.kind() != io::ErrorKind::TimedOut
            }
            Err(error) => !matches!(error, LinkError::Call(CallError::Timeout(_))),
        }
    }
}

async fn exchange<T: DeserializeOwned>(
    connection: &Connection,
    code: i32,
    envelope: &Envelope,
    body: &[u8],
    limit: Duration,
) -> Result<T, LinkError> {
    let response = connection.call(code, envelope, body, limit).await?;
    if response.code != status::SUCCESS {
        let remark = response.remark.chars().filter(|it| !it.is_control());
        return Err(LinkError::Refused(remark.take(500).collect()));
    }
    serde_json::from_slice(&response.body).map_err(|_| LinkError::Malformed)
}

impl Line {
    /// The connection to use, or else the address to open one to.
    fn begin(&mut self) -> Result<Arc<Connection>, String> {
        // Raft drops its calls before they time out, so silence is noticed by the next one.
        if self.unanswered_since.take_if(|since| since.elapsed() > SILENCE_LIMIT).is_some() {
            self.fail(&CallError::Timeout(SILENCE_LIMIT).into());
        }
        self.unanswered_since.get_or_insert_with(Instant::now);
        self.connection.clone().filter(|it| !it.is_closed()).ok_or_else(|| {
            let other = self.configured.as_ref().filter(|_| self.attempts % 2 == 1);
            other.unwrap_or(&self.node.address).clone()
        })
    }

    fn succeed(&mut self) {
        self.unanswered_since = None;
        if self.failing.take().is_some() {
            tracing::info!(node = self.node.name, "a node of the controller answers again");
        }
    }

    fn fail(&mut self, error: &LinkError) {
        (self.connection, self.unanswered_since) = (None, None);
        self.attempts += 1;
        let kind = Some(matches!(error, LinkError::Refused(_)));
        if kind > self.failing {
            self.failing = kind;
            let Node { name, address } = &self.node;
            tracing::warn!(node = name, address, "a node of the controller is out: {error}");
        }
    }
}

impl Link {
    async fn call<T: DeserializeOwned>(
        &self,
        code: i32,
        request: &impl Serialize,
    ) -> Result<T, Unreachable<Types>> {
        let envelope = Envelope::new(&self.group, Some(self.to));
        self.send(code, &envelope, &json::to_standard_vec(request)).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        code: i32,
        envelope: &Envelope,
        body: &[u8],
    ) -> Result<T, Unreachable<Types>> {
        let call =
            async { exchange(&*self.connect().await?, code, envelope, body, CALL_LIMIT).await };
        let outcome = call.await;
        match &outcome {
            Ok(_) => self.line.lock().succeed(),
            Err(error) => self.line.lock().fail(error),
        }
        outcome.map_err(|error| Unreachable::new(&error))
    }

    async fn connect(&self) -> Result<Arc<Connection>, CallError> {
        let address = match self.line.lock().begin() {
            Ok(connection) => return Ok(connection),
            Err(address) => address,
        };
        let connection = Arc::new(self.dialer.open(address, SILENCE_LIMIT).await?);
        let mut line = self.line.lock();
        line.connection.take_if(|it| it.is_closed());
        Ok(line.connection.get_or_insert(connection).clone())
    }
}

impl RaftNetworkFactory<Types> for Links {
    type Network = Link;

    async fn new_client(&mut self, id: NodeId, node: &Node) -> Link {
        self.to(id, node)
    }
}

type Answer<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = State;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answer<AppendEntriesResponse<Types>> {
        Ok(self.call(code::RAFT_APPEND, &request).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        Ok(self.call(code::RAFT_VOTE, &request).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        Ok(self.call(code::RAFT_PRE_VOTE, &request).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answer<TransferLeaderResponse<Types>> {
        Ok(self.call(code::RAFT_TRANSFER, &request).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let whole = json::to_standard_vec(&(vote, snapshot.snapshot));
        let send = async {
            let mut envelope = Envelope::new(&self.group, Some(self.to));
            let mut rest = whole.as_slice();
            while let Some((part, later)) = rest.split_at_checked(SNAPSHOT_PART_LEN) {
                envelope.is_last = false;
                self.send::<()>(code::RAFT_SNAPSHOT, &envelope, part).await?;
                (envelope.offset, rest) = (envelope.offset + part.len() as u64, later);
            }
            envelope.is_last = true;
            self.send(code::RAFT_SNAPSHOT, &envelope, rest).await
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = send => Ok(response?),
        }
    }
}
