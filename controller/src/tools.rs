//! What operators ask of a controller.

use std::{sync::Arc, time::Duration};

use apogee_common::config::syntax::Syntax;
use apogee_remoting::{
    protocol::{
        controller::{
            ControllerMetadata, ElectMaster, Elected, InSyncSet, InSyncSets, ReplicaState,
            RetireReplicas, SetControllerPeers,
        },
        roster::Roster,
        route::BrokerGroup,
        status,
    },
    server::Refusal,
};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    election::{Attendance, OrderError},
    groups::Groups,
    limits::{MAX_GROUPS, MAX_LISTED_REPLICAS},
    peers::Peers,
    store::Outcome,
};

/// RocketMQ's tool waits for 3 s, and a handover is given up after 2.5 s.
const ORDER_LIMIT: Duration = Duration::from_millis(2700);

impl Groups {
    pub fn metadata(&self) -> ControllerMetadata {
        let (leader, nodes) = (self.consensus.leader(), self.consensus.nodes());
        let (leader_id, leader_address) = leader.map(|it| (it.name, it.address)).unzip();
        ControllerMetadata {
            group: self.consensus.group.clone(),
            leader_id,
            leader_address,
            is_leader: self.consensus.leads(),
            peers: nodes.iter().map(|node| format!("{}:{};", node.name, node.address)).collect(),
        }
    }

    /// Unknown names are left out, as in RocketMQ.
    pub fn in_sync_sets(self: &Arc<Self>, names: Vec<String>) -> Result<InSyncSets, Refusal> {
        self.consensus.require_lead()?;
        if names.len() > MAX_GROUPS {
            return Err(invalid(format_args!("ask for up to {MAX_GROUPS} broker groups")));
        }
        let sets = names.into_iter().filter_map(|name| {
            let set =
                self.with(&name, |group, roster| Some(describe(&name, &group.attendance, roster?)));
            Some((name, set.ok()??))
        });
        Ok(InSyncSets { groups: sets.collect() })
    }

    pub async fn elect(
        self: Arc<Self>,
        request: ElectMaster,
    ) -> Result<(Elected, BrokerGroup), Refusal> {
        let ElectMaster { cluster, broker_name: name, broker_id, .. } = request;
        let id =
            u64::try_from(broker_id).map_err(|_| invalid("name the replica by its brokerId"))?;
        let switch = async {
            let mut epoch = 0;
            self.order(&name, &cluster, |attendance, old| {
                epoch = old.map_or(0, |old| old.epoch);
                attendance.designate(old, id, self.rules()).map_err(|error| match error {
                    OrderError::IsMaster(_) => Refusal::new(status::ALREADY_MASTER, error),
                    _ => Refusal::new(status::CANNOT_ELECT, error),
                })
            })
            .await?;
            let mut views = self.with(&name, |group, _| group.views())?;
            let view = views.wait_for(|it| it.roster.as_ref().is_some_and(|it| it.epoch > epoch));
            Ok::<_, Refusal>(view.await.ok().and_then(|view| view.roster.clone()))
        };
        let roster = timeout(ORDER_LIMIT, switch).await.unwrap_or(Ok(None))?;
        let failure = |cause| Refusal::new(status::CANNOT_ELECT, cause);
        let roster = roster.ok_or_else(|| {
            failure(format!("replica {id} has not taken over in time; see getSyncStateSet"))
        })?;
        let master = roster.master_replica().filter(|master| master.id == id);
        let master =
            master.ok_or_else(|| failure("another replica was elected meanwhile".into()))?;
        let elected = Elected {
            master_id: id,
            master_address: master.address.clone(),
            epoch: roster.epoch,
            in_sync_epoch: roster.in_sync_epoch,
        };
        let addresses = roster.replicas.into_values().map(|it| (it.id, it.address)).collect();
        Ok((elected, BrokerGroup { addresses, name, cluster: roster.cluster }))
    }

    pub async fn retire(self: Arc<Self>, request: RetireReplicas) -> Result<(), Refusal> {
        let RetireReplicas { cluster, broker_name, ids, even_if_alive } = request;
        let ids = parse_ids(ids.as_deref().unwrap_or(""))?;
        let cluster = cluster.unwrap_or_default();
        let order = self.order(&broker_name, &cluster, |attendance, old| {
            let old =
                old.ok_or(Refusal::new(status::NO_BROKER_GROUP, "the group has no roster"))?;
            let new = attendance.retire(old, &ids, even_if_alive);
            new.map(Some).map_err(|error| Refusal::new(status::CANNOT_RETIRE, error))
        });
        let late = "a majority of the controller has not stored the change yet";
        timeout(ORDER_LIMIT, order).await.map_err(|_| Refusal::new(status::CANNOT_RETIRE, late))?
    }

    /// Stores the roster that `make` gives, if any, when no other is in flight.
    async fn order(
        self: &Arc<Self>,
        name: &str,
        cluster: &str,
        mut make: impl FnMut(&mut Attendance, Option<&Roster>) -> Result<Option<Roster>, Refusal>,
    ) -> Result<(), Refusal> {
        loop {
            self.consensus.require_lead()?;
            let turn = self.with(name, |group, _| group.turn.clone())?.lock_owned().await;
            self.consensus.require_lead()?;
            let (old, new) = self.with(name, |group, old| {
                if let Some(old) =
                    old.filter(|old| !cluster.is_empty() && !group.is_in(cluster, old))
                {
                    let cause = format_args!("{name} is in the cluster {}", old.cluster);
                    return Err(Refusal::new(status::NO_BROKER_GROUP, cause));
                }
                Ok((old.cloned(), make(&mut group.attendance, old.map(Arc::as_ref))?))
            })??;
            let Some(new) = new else { return Ok(()) };
            let outcome = self.propose(name, old, new, turn).await;
            if outcome.map_err(|it| Refusal::new(status::SYSTEM_ERROR, it))?? == Outcome::Done {
                return Ok(());
            }
        }
    }

    pub async fn set_peers(self: Arc<Self>, request: SetControllerPeers) -> Result<(), Refusal> {
        let peers = Peers.parse(&request.peers).map_err(|it| invalid(format!("expected {it}")))?;
        // It must not stop halfway because the tool has stopped waiting.
        let change = tokio::spawn(async move { self.consensus.set_peers(&peers).await });
        change.await.map_err(|error| Refusal::new(status::SYSTEM_ERROR, error))?
    }

    /// For this node alone.
    pub async fn update_config(
        self: Arc<Self>,
        entries: Vec<(String, String)>,
    ) -> Result<(), Refusal> {
        let change = spawn_blocking(move || self.config.change(&entries, |_| ()));
        Ok(change.await.map_err(|error| Refusal::new(status::SYSTEM_ERROR, error))??)
    }
}

fn describe(name: &str, attendance: &Attendance, roster: &Roster) -> InSyncSet {
    let master = roster.master_replica();
    let mut set = InSyncSet {
        master_id: master.map(|master| master.id),
        master_address: master.map(|master| master.address.clone()),
        epoch: roster.epoch,
        in_sync_epoch: roster.in_sync_epoch,
        ..InSyncSet::default()
    };
    let mut replicas: Vec<_> = roster.replicas.iter().collect();
    replicas.sort_by_key(|(_, replica)| replica.id);
    for (&key, replica) in replicas {
        let report = attendance.report_of(roster, key);
        // A member that has come back without all of its bytes is none.
        let is_member = || roster.in_sync.iter().any(|member| member.replica == key);
        let is_in_sync = report.map_or_else(is_member, |report| report.is_in_sync(roster));
        if is_in_sync { &mut set.in_sync } else { &mut set.behind }.push(ReplicaState {
            broker_name: name.into(),
            id: replica.id,
            address: replica.address.clone(),
            is_alive: report.is_some(),
        });
    }
    set
}

/// Only an empty text means all replicas, so that a slip such as `;` retires none.
fn parse_ids(text: &str) -> Result<Vec<u64>, Refusal> {
    let ids = text.split_terminator(';').take(MAX_LISTED_REPLICAS + 1);
    let ids: Option<Vec<_>> = ids.map(|id| id.trim().parse().ok()).collect();
    let ids = ids.filter(|ids| ids.len() <= MAX_LISTED_REPLICAS);
    ids.ok_or_else(|| {
        invalid(format!("expected up to {MAX_LISTED_REPLICAS} broker ids, joined by ;"))
    })
}

fn invalid(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(status::INVALID_PARAMETER, cause)
}
