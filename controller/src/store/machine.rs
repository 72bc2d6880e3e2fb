//! What the nodes agree on. It holds no rules, so nodes of different releases apply a log alike.

use std::{collections::BTreeMap, fmt, io, sync::Arc};

use apogee_remoting::protocol::{
    catalog::{Edition, PutCatalog},
    roster::{Roster, Stamp},
};
use futures_util::{Stream, TryStreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias::{SnapshotMetaOf, StoredMembershipOf},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::disk::{Change, Disk};
use crate::raft::{Entry, LogId, Snapshot, Types};

/// A node that meets a kind that it does not know refuses the entry, and never skips it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Has no effect unless the stored roster's stamp is still `replaces`.
    PutRoster {
        broker_name: String,
        replaces: Option<Stamp>,
        roster: Arc<Roster>,
    },
    PutCatalog(Arc<PutCatalog>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Outdated,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PutRoster { broker_name, roster, .. } => {
                write!(f, "roster {} of {broker_name:?}", roster.stamp.version)
            }
            Self::PutCatalog(put) => write!(f, "catalog {}", put.stamp.version),
        }
    }
}

/// Also the content of a snapshot, of which no part may be dropped unread.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct State {
    pub applied: Option<LogId>,
    pub membership: StoredMembershipOf<Types>,
    /// By broker name.
    pub rosters: BTreeMap<String, Arc<Roster>>,
    #[serde(skip_serializing_if = "is_untouched")]
    pub catalog: Arc<Edition>,
}

fn is_untouched(catalog: &Edition) -> bool {
    catalog.stamp.is_none()
}

impl State {
    fn apply(&mut self, entry: Entry) -> Outcome {
        self.applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                self.membership = StoredMembershipOf::<Types>::new(self.applied, membership);
            }
            EntryPayload::Normal(Command::PutRoster { broker_name, replaces, roster }) => {
                if self.rosters.get(&broker_name).map(|old| old.stamp) != replaces {
                    return Outcome::Outdated;
                }
                self.rosters.insert(broker_name, roster);
            }
            EntryPayload::Normal(Command::PutCatalog(put)) => {
                if self.catalog.stamp != put.replaces {
                    return Outcome::Outdated;
                }
                put.apply(Arc::make_mut(&mut self.catalog));
            }
        }
        Outcome::Done
    }

    pub fn into_snapshot(self) -> Snapshot {
        let (last_log_id, last_membership) = (self.applied, self.membership.clone());
        Snapshot { meta: SnapshotMetaOf::<Types> { last_log_id, last_membership }, snapshot: self }
    }
}

#[derive(Clone)]
pub struct Machine {
    disk: Disk,
    state: watch::Sender<State>,
    /// The last that was handed to the disk.
    snapshot: Arc<Mutex<Option<State>>>,
}

impl Machine {
    pub(super) fn new(disk: Disk, snapshot: Option<State>) -> Self {
        let state = watch::Sender::new(snapshot.clone().unwrap_or_default());
        Self { disk, state, snapshot: Arc::new(snapshot.into()) }
    }

    pub fn watch(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// The state must be the present one, so that a snapshot never replaces a newer one.
    async fn keep(&self, state: State) -> io::Result<()> {
        *self.snapshot.lock() = Some(state.clone());
        self.disk.write(Change::Snapshot(state)).await
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = State;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let state = self.state.borrow().clone();
        self.keep(state.clone()).await?;
        Ok(state.into_snapshot())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = State;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let state = self.state.borrow();
        Ok((state.applied, state.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut outcome = Outcome::Done;
            self.state.send_modify(|state| outcome = state.apply(entry));
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        state: State,
    ) -> io::Result<()> {
        self.state.send_replace(state.clone());
        self.keep(state).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.snapshot.lock().clone().map(State::into_snapshot))
    }
}
