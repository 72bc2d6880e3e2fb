//! `updateRemoteCluster`, `remoteClusterList`, `deleteRemoteCluster` and `replicationStatus`. None
//! prints a secret.

use std::{env, io};

use apogee_catalog::{Remote, Secret};
use apogee_common::{ClusterName, TopicName};
use apogee_remoting::protocol::links::LinkFigures;
use serde::Serialize;
use serde_json::json;

use super::{
    Error,
    catalog::read,
    output::Output,
    tenants::{Names, joined},
    text::{NONE, Text, row, time},
};
use crate::operations::{Admin, LinkReport, QueueReport, RemoteChange};

#[derive(Serialize)]
struct Named<'a> {
    cluster: &'a ClusterName,
    #[serde(flatten)]
    remote: &'a Remote,
}

#[derive(Debug, clap::Args)]
pub struct UpdateRemote {
    /// Its brokerClusterName
    #[arg(short, long)]
    cluster: ClusterName,
    /// Its name servers, as host:port joined by ';'
    #[arg(long, value_name = "ADDRS")]
    namesrv: Option<String>,
    /// An account there that manages the topics. With '', none
    #[arg(long = "accessKey")]
    access_key: Option<String>,
    /// That account's secret [default with --accessKey: the variable REMOTE_SECRET_KEY]
    #[arg(long = "secretKey", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| Ok::<_, String>(Secret(text.into())))]
    secret_key: Option<Secret>,
    /// Whether to call it in TLS
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    tls: Option<bool>,
    /// Who signs its servers' certificates: a PEM file on each broker here
    #[arg(long = "trustCertPath", value_name = "FILE")]
    trust_cert_path: Option<String>,
    /// Its broker groups that will never come back, joined by commas. Queues that wait for one move on
    #[arg(long = "goneBrokers", value_name = "NAMES")]
    gone_brokers: Option<Names>,
}

impl UpdateRemote {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Self { cluster, namesrv, access_key, secret_key, tls, trust_cert_path, gone_brokers } =
            self;
        // Left in a shell, the variable must not replace the secret of every remote that is changed.
        let exported = || {
            access_key.as_ref().filter(|it| !it.is_empty()).and(env::var("REMOTE_SECRET_KEY").ok())
        };
        let secret_key = secret_key.or_else(|| exported().map(Secret));
        let gone_brokers = gone_brokers.map(|it| it.0);
        let change =
            RemoteChange { namesrv, access_key, secret_key, tls, trust_cert_path, gone_brokers };
        let remote = admin.update_remote(&cluster, &change).await?;
        out.show(&Named { cluster: &cluster, remote: &remote }, |out| {
            out.line(format_args!("update remote cluster [{cluster}] success."))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct ListRemotes {}

impl ListRemotes {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let remotes = read(admin, out).await?.catalog.remotes;
        let rows = remotes.iter().map(|(name, it)| {
            row![
                name,
                it.namesrv,
                joined(&it.access_key),
                it.tls,
                joined(&it.trust_cert_path),
                joined(&it.gone_brokers)
            ]
        });
        let all = Vec::from_iter(remotes.iter().map(|(cluster, remote)| Named { cluster, remote }));
        out.show(&all, |out| {
            out.table(
                &["Cluster", "Name Servers", "Access Key", "TLS", "Trusts", "Gone Brokers"],
                rows,
            )
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct DeleteRemote {
    #[arg(short, long)]
    cluster: ClusterName,
}

impl DeleteRemote {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        admin.delete_remote(&self.cluster).await?;
        out.show(&json!({ "cluster": self.cluster }), |out| {
            out.line(format_args!("delete remote cluster [{}] success.", self.cluster))
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Status {
    /// Only this topic
    #[arg(short, long)]
    topic: Option<TopicName>,
    /// Also show each queue, and where it is copied to
    #[arg(long = "perQueue")]
    per_queue: bool,
}

const FIGURES: [&str; 10] = [
    "connected",
    "connectedSince",
    "replicationBacklog",
    "replicationDelayInSeconds",
    "position",
    "msgRateIn",
    "msgRateOut",
    "msgThroughputIn",
    "msgThroughputOut",
    "msgRateExpired",
];

fn figures(it: &LinkFigures) -> Vec<String> {
    let (since, delay) =
        (it.connected_since.map_or(NONE.into(), time), it.replication_delay_in_seconds);
    let rates = [
        it.msg_rate_in,
        it.msg_rate_out,
        it.msg_throughput_in,
        it.msg_throughput_out,
        it.msg_rate_expired,
    ];
    let first =
        row![it.connected, since, it.replication_backlog, format!("{delay:.3}"), it.position];
    first.into_iter().chain(rates.map(|rate| format!("{rate:.2}"))).collect()
}

fn show(link: &LinkReport, out: &mut Text<'_>) -> io::Result<()> {
    let way = match (link.outbound, link.inbound) {
        (true, true) => "to and from",
        (true, false) => "to",
        (false, _) => "from",
    };
    out.line(format_args!("{} {way} {}", link.topic, link.remote))?;
    let error =
        link.last_error.as_ref().map_or(NONE.into(), |it| format!("{} {}", time(it.at), it.cause));
    let fields = FIGURES.into_iter().zip(figures(&link.figures)).chain([("lastError", error)]);
    out.lines(fields.map(|(name, value)| format!("  {name:<26} {value}")))?;
    let rows = link.queues.iter().map(|QueueReport { broker_name, status }| {
        let target = status
            .target
            .as_ref()
            .map_or(NONE.into(), |(broker, queue)| format!("{broker}:{queue}"));
        [row![broker_name, status.queue, target], figures(&status.figures)].concat()
    });
    if link.queues.is_empty() {
        Ok(())
    } else {
        out.table(&[&["Broker Name", "QID", "Target"], &FIGURES[..]].concat(), rows)
    }
}

impl Status {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut links = admin.links(self.topic.as_ref()).await?;
        links.value.iter_mut().filter(|_| !self.per_queue).for_each(|link| link.queues.clear());
        out.report(links, |out, links| {
            links.iter().try_for_each(|link| show(link, out))?;
            out.line(format_args!("Links: {}", links.len()))
        })
    }
}
