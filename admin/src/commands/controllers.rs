//! The commands that go to the controller.

use std::io;

use apogee_remoting::protocol::controller::{ElectMaster, InSyncSet, ReplicaState, RetireReplicas};
use serde_json::json;

use super::{
    Error,
    flags::{self, BrokerNames, Interval, Setting},
    output::Output,
    text::{Text, or_null, row},
};
use crate::operations::{Admin, Controllers};

#[derive(Debug, clap::Args)]
pub struct Nodes {
    /// Nodes of the controller, as host:port joined by ';'
    #[arg(short = 'a', long = "controllerAddress", value_name = "ADDRS", value_parser = addresses)]
    addresses: Addresses,
}

/// An alias, because to clap a plain `Vec` is a flag that is repeated.
type Addresses = Vec<String>;

fn addresses(list: &str) -> Result<Addresses, &'static str> {
    let addresses = flags::addresses(list);
    if addresses.is_empty() { Err("expected host:port, joined by ';'") } else { Ok(addresses) }
}

impl Nodes {
    fn of<'a>(&'a self, admin: &'a Admin) -> Controllers<'a> {
        admin.controllers(&self.addresses)
    }

    pub(super) async fn metadata(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let metadata = self.of(admin).metadata().await?;
        out.show(&metadata, |out| {
            out.fields(&[
                ("ControllerGroup", &metadata.group),
                ("ControllerLeaderId", &or_null(metadata.leader_id.as_ref())),
                ("ControllerLeaderAddress", &or_null(metadata.leader_address.as_ref())),
            ])?;
            metadata
                .peers
                .split_terminator(';')
                .try_for_each(|peer| out.tabbed(row!["#Peer:", peer]))
        })
    }

    pub(super) async fn config(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(self.of(admin).configs().await, |out, nodes| {
            nodes.iter().try_for_each(|(address, config)| out.config(address, config))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct UpdateConfig {
    #[command(flatten)]
    nodes: Nodes,
    #[command(flatten)]
    setting: Setting,
}

impl UpdateConfig {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let updated =
            self.nodes.of(admin).update_config(&self.setting.key, &self.setting.value).await;
        out.report(updated, |out, updated| self.setting.print("controller", updated, out))
    }
}

#[derive(Debug, clap::Args)]
pub struct ShowInSync {
    #[command(flatten)]
    nodes: Nodes,
    #[command(flatten)]
    brokers: BrokerNames,
    #[command(flatten)]
    interval: Interval,
}

impl ShowInSync {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let print = async || {
            let names = match &self.brokers.name {
                Some(name) => vec![name.clone()],
                None => admin.broker_names(self.brokers.cluster.as_deref().unwrap_or("")).await?,
            };
            let sets = self.nodes.of(admin).in_sync_sets(names).await?;
            out.show(&sets, |out| sets.iter().try_for_each(|(name, set)| print_set(name, set, out)))
        };
        self.interval.repeat(print).await
    }
}

fn print_set(name: &str, set: &InSyncSet, out: &mut Text<'_>) -> io::Result<()> {
    out.fields(&[
        ("brokerName", &name),
        ("MasterBrokerId", &or_null(set.master_id)),
        ("MasterAddr", &or_null(set.master_address.as_ref())),
        ("MasterEpoch", &set.epoch),
        ("SyncStateSetEpoch", &set.in_sync_epoch),
        ("SyncStateSetNums", &set.in_sync.len()),
    ])?;
    for (label, replicas) in [("InSyncReplica:", &set.in_sync), ("NotInSyncReplica:", &set.behind)]
    {
        for ReplicaState { broker_name, id, address, is_alive } in replicas {
            let replica = format!(
                "ReplicaIdentity{{brokerName='{broker_name}', brokerId={id}, \
                 brokerAddress='{address}', alive={is_alive}}}"
            );
            out.line("")?;
            out.tabbed(row![label, replica])?;
        }
    }
    Ok(())
}

#[derive(Debug, clap::Args)]
pub struct Elect {
    #[command(flatten)]
    nodes: Nodes,
    /// The cluster
    #[arg(short = 'c', long = "clusterName")]
    cluster: String,
    /// The name that the replicas share; -bn for short
    #[arg(long = "brokerName")]
    broker_name: String,
    /// The new master, by the id that getSyncStateSet shows
    #[arg(short = 'b', long = "brokerId", value_parser = clap::value_parser!(i64).range(0..))]
    id: i64,
}

impl Elect {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { nodes, cluster, broker_name, id } = self;
        let request = ElectMaster { cluster, broker_name, broker_id: id, is_designated: true };
        let (elected, replicas) = nodes.of(admin).elect_master(&request).await?;
        out.show(&json!({ "elected": elected, "replicas": replicas }), |out| {
            out.fields(&[
                ("ClusterName", &request.cluster),
                ("BrokerName", &request.broker_name),
                ("BrokerMasterAddr", &elected.master_address),
                ("MasterEpoch", &elected.epoch),
                ("SyncStateSetEpoch", &elected.in_sync_epoch),
            ])?;
            replicas.iter().try_for_each(|(id, at)| out.tabbed(row!["", "#Broker", id, at]))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Retire {
    #[command(flatten)]
    nodes: Nodes,
    /// The cluster
    #[arg(short = 'c', long = "clusterName", required_unless_present = "even_if_alive")]
    cluster: Option<String>,
    /// The name that the replicas share; -bn for short
    #[arg(long = "brokerName")]
    broker_name: String,
    /// Only the replicas with these ids, joined by ';'
    #[arg(short = 'b', long = "brokerControllerIdsToClean", value_delimiter = ';')]
    ids: Vec<u64>,
    /// Even if they are running
    #[arg(short = 'l', long = "cleanLivingBroker")]
    even_if_alive: bool,
}

impl Retire {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { nodes, cluster, broker_name, ids, even_if_alive } = self;
        let ids: Vec<_> = ids.iter().map(u64::to_string).collect();
        let ids = (!ids.is_empty()).then(|| ids.join(";"));
        let request = RetireReplicas { cluster, broker_name, ids, even_if_alive };
        nodes.of(admin).retire(&request).await?;
        let name = request.broker_name;
        out.show(&json!({ "brokerName": name }), |out| {
            out.line(format_args!("clear broker {name} metadata from controller success!"))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct SetPeers {
    #[command(flatten)]
    nodes: Nodes,
    /// All the nodes that it is to have, as id-host:port joined by ';'
    #[arg(short, long)]
    peers: String,
}

impl SetPeers {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.nodes.of(admin).set_peers(&self.peers).await?;
        out.show(&json!({ "peers": self.peers }), |out| {
            out.line(format_args!("update controller peers success, {}", self.peers))
        })
    }
}
