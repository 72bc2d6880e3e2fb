//! The broker groups at a glance: roles, in-sync sets, disks and load.

use std::collections::BTreeMap;

use apogee_common::Timestamp;
use apogee_remoting::protocol::{
    controller::{ElectMaster, Elected, InSyncSet},
    route::{BrokerGroup, MASTER_ID},
};
use futures_util::future::join_all;
use serde::Serialize;

use super::{Admin, Error, Failures, Partial, brokers::listed};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupOverview {
    pub cluster: String,
    pub broker_name: String,
    /// Only in controller mode.
    pub epoch: Option<u32>,
    pub replicas: Vec<ReplicaOverview>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaOverview {
    pub address: String,
    /// The controller's, if there is one.
    pub id: u64,
    pub is_master: bool,
    pub is_up: bool,
    pub in_sync: Option<bool>,
    pub behind_bytes: Option<u64>,
    pub figures: Option<Vitals>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vitals {
    pub version: String,
    pub started_at: Timestamp,
    pub log_bytes: u64,
    pub disk_percent: f64,
    #[serde(flatten)]
    pub load: Load,
    #[serde(skip)]
    log_end: u64,
}

/// Of the last seconds. There are no times while nothing is sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub sends_per_second: f64,
    pub deliveries_per_second: f64,
    pub send_p50_millis: Option<f64>,
    pub send_p99_millis: Option<f64>,
}

impl Load {
    /// Rates add up, and the times are those of the slowest broker.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let slower = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
        parts.into_iter().reduce(|a, b| Self {
            sends_per_second: a.sends_per_second + b.sends_per_second,
            deliveries_per_second: a.deliveries_per_second + b.deliveries_per_second,
            send_p50_millis: slower(a.send_p50_millis, b.send_p50_millis),
            send_p99_millis: slower(a.send_p99_millis, b.send_p99_millis),
        })
    }
}

impl Vitals {
    pub fn new(figures: &BTreeMap<String, String>) -> Self {
        let first = |keys: &[&str]| {
            let text = keys.iter().find_map(|key| figures.get(*key))?;
            text.split(' ').next()?.parse::<f64>().ok().filter(|it| it.is_finite())
        };
        let number = |key| first(&[key]).unwrap_or(0.0);
        let log_end = number("commitLogMaxOffset") as u64;
        Self {
            version: figures.get("brokerVersionDesc").cloned().unwrap_or_default(),
            started_at: Timestamp(number("bootTimestamp") as u64),
            log_bytes: log_end.saturating_sub(number("commitLogMinOffset") as u64),
            disk_percent: (number("commitLogDiskRatio") * 100.0).round(),
            load: Load {
                sends_per_second: number("putTps"),
                deliveries_per_second: first(&["getTransferredTps", "getTransferedTps"])
                    .unwrap_or(0.0),
                send_p50_millis: first(&["putLatency50Now"]).filter(|it| *it > 0.0),
                send_p99_millis: first(&["putLatency99Now", "putLatency99"]).filter(|it| *it > 0.0),
            },
            log_end,
        }
    }
}

impl Admin {
    pub async fn overview(&self) -> Result<Partial<Vec<GroupOverview>>, Error> {
        let mut groups = self.brokers_in(None).await?;
        groups.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        let mut failures = Failures::default();
        let all = join_all(groups.iter().map(|group| self.overview_of(group))).await;
        let value = all.into_iter().map(|it| failures.take(it)).collect();
        Ok(Partial { value, failures })
    }

    async fn overview_of(&self, group: &BrokerGroup) -> Partial<GroupOverview> {
        let mut failures = Failures::default();
        let stats =
            join_all(group.addresses.values().map(|at| self.client.broker(at).stats())).await;
        let replicas = group.addresses.iter().zip(stats).map(|((&id, address), stats)| {
            let figures = failures.note(stats).as_ref().map(Vitals::new);
            let (address, is_master, is_up) = (address.clone(), id == MASTER_ID, figures.is_some());
            ReplicaOverview { address, id, is_master, is_up, figures, ..Default::default() }
        });
        let mut replicas: Vec<_> = replicas.collect();
        let log_end = |it: &ReplicaOverview| it.figures.as_ref().map(|it| it.log_end);
        let end = replicas.iter().find(|it| it.is_master).and_then(log_end);
        for slave in replicas.iter_mut().filter(|it| !it.is_master) {
            slave.behind_bytes = end.zip(log_end(slave)).map(|(end, own)| end.saturating_sub(own));
        }
        let mut epoch = None;
        if let Some(up) = replicas.iter().find(|it| it.is_up).map(|it| it.address.clone()) {
            match failures.note(self.in_sync_set(&group.name, &up).await) {
                Some(Some(set)) => epoch = Some(mark_elected(&mut replicas, set)),
                Some(None) => self.mark_fixed(group, &mut replicas).await,
                None => {}
            }
        }
        let (cluster, broker_name) = (group.cluster.clone(), group.name.clone());
        Partial { value: GroupOverview { cluster, broker_name, epoch, replicas }, failures }
    }

    /// A master knows its slaves by their HA addresses. RocketMQ 4 does not tell.
    async fn mark_fixed(&self, group: &BrokerGroup, replicas: &mut [ReplicaOverview]) {
        let Ok(master) = self.master(group) else { return };
        let Ok(status) = master.ha_status().await else { return };
        for slave in replicas.iter_mut().filter(|it| !it.is_master && it.is_up) {
            let own = self.client.broker(&slave.address).ha_address().await.ok();
            let is_in = |own| status.slaves.iter().any(|it| it.address == own && it.is_in_sync);
            slave.in_sync = own.map(is_in);
        }
    }

    /// The controller that elects the master of this broker's group. None with fixed roles.
    async fn electors(&self, broker: &str) -> Result<Vec<String>, Error> {
        let config = self.client.broker(broker).config().await?;
        let is_elected = listed(&config, "enableControllerMode").eq(["true"]);
        Ok(listed(&config, "controllerAddr").filter(|_| is_elected).map(Into::into).collect())
    }

    async fn in_sync_set(&self, name: &str, broker: &str) -> Result<Option<InSyncSet>, Error> {
        let nodes = self.electors(broker).await?;
        if nodes.is_empty() {
            return Ok(None);
        }
        Ok(self.controllers(&nodes).in_sync_sets(vec![name.into()]).await?.remove(name))
    }

    /// Finds the group's controller, and has it elect the replica with this id.
    pub async fn switch_master(&self, name: &str, id: i64) -> Result<Elected, Error> {
        let group = self.broker_named(name).await?;
        let nodes = self.electors(self.readable(&group)?.address()).await?;
        if nodes.is_empty() {
            return Err(Error::FixedRoles(group.name));
        }
        let (cluster, broker_name) = (group.cluster, group.name);
        let request = ElectMaster { cluster, broker_name, broker_id: id, is_designated: true };
        Ok(self.controllers(&nodes).elect_master(&request).await?.0)
    }
}

/// Also adds the replicas that only the controller remembers. Returns the epoch.
fn mark_elected(replicas: &mut Vec<ReplicaOverview>, set: InSyncSet) -> u32 {
    let members = set.in_sync.into_iter().map(|it| (it, true));
    for (known, in_sync) in members.chain(set.behind.into_iter().map(|it| (it, false))) {
        let listed = replicas.iter().position(|it| it.address == known.address);
        let own = listed.map(|at| replicas.remove(at)).unwrap_or_default();
        let (address, id, in_sync) = (known.address, known.id, Some(in_sync));
        replicas.push(ReplicaOverview { address, id, in_sync, ..own });
    }
    replicas.sort_by_key(|it| it.id);
    set.epoch
}
