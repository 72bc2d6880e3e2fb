//! `haStatus` and `getBrokerEpoch`.

use std::io;

use apogee_remoting::protocol::replication::{BrokerEpochs, EpochSpan, HaStatus, LinkStatus};

use super::{
    Error,
    flags::{BrokerNames, Brokers, Interval},
    output::Output,
    text::{Text, or_null, row, time},
};
use crate::operations::{Admin, Scope};

#[derive(Debug, clap::Args)]
#[command(mut_group("Brokers", |either| either.multiple(true)))]
pub struct Status {
    #[command(flatten)]
    brokers: Brokers,
    #[command(flatten)]
    interval: Interval,
}

impl Status {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let scope = self.brokers.scope();
        let print = async || {
            let mut asked = admin.ha_status(&scope).await?;
            let named = asked.value.len();
            // A slave that does not follow is in no master's table.
            if let Scope::Masters(cluster) = &scope {
                let slaves = admin.ha_status(&Scope::Slaves(cluster.clone())).await?;
                asked.value.0.extend(asked.failures.take(slaves).0);
            }
            out.report(asked, |out, all| {
                let (named, slaves) = all.split_at(named);
                named.iter().try_for_each(|(address, status)| match status.is_master {
                    true => print_master(address, status, out),
                    false => print_slave(&status.link, out),
                })?;
                let rows =
                    slaves.iter().filter_map(|(at, it)| Some(row![at, it.link.trouble.as_ref()?]));
                out.section("Slaves that do not follow:", &["SlaveAddr", "Trouble"], rows)
            })
        };
        self.interval.repeat(print).await
    }
}

fn print_master(address: &str, status: &HaStatus, out: &mut Text<'_>) -> io::Result<()> {
    out.fields(&[
        ("MasterAddr", &address),
        ("MasterCommitLogMaxOffset", &status.log_end),
        ("SlaveNum", &status.slaves.len()),
        ("InSyncSlaveNum", &status.slaves_in_sync),
    ])?;
    let rows = status.slaves.iter().map(|slave| {
        let state = if slave.is_in_sync { "OK" } else { "Fall Behind" };
        row![slave.address, slave.held, slave.lag, speed(slave.bytes_per_second), state, slave.sent]
    });
    out.table(&["SlaveAddr", "SlaveAckOffset", "Diff", SPEED, "Status", "TransferFromWhere"], rows)
}

fn print_slave(link: &LinkStatus, out: &mut Text<'_>) -> io::Result<()> {
    out.fields(&[
        ("MasterAddr", &or_null(link.master.as_ref())),
        ("CommitLogMaxOffset", &link.log_end),
        (SPEED, &speed(link.bytes_per_second)),
        ("LastReadTime", &time(link.read_at)),
        ("LastWriteTime", &time(link.written_at)),
        ("MasterFlushOffset", &link.confirmed),
    ])?;
    link.trouble.iter().try_for_each(|trouble| out.tabbed(row!["#Trouble", trouble]))
}

const SPEED: &str = "TransferSpeed(KB/s)";

fn speed(bytes_per_second: u64) -> String {
    format!("{:.2}", bytes_per_second as f64 / 1024.0)
}

#[derive(Debug, clap::Args)]
pub struct Epochs {
    #[command(flatten)]
    brokers: BrokerNames,
    #[command(flatten)]
    interval: Interval,
}

impl Epochs {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let BrokerNames { name, cluster } = self.brokers;
        let scope = name.map_or(Scope::All(cluster.unwrap_or_default()), Scope::Named);
        let print = async || {
            out.report(admin.epochs(&scope).await?, |out, all| {
                all.iter().try_for_each(|(at, history)| print_epochs(at, history, out))
            })
        };
        self.interval.repeat(print).await
    }
}

fn print_epochs(address: &str, history: &BrokerEpochs, out: &mut Text<'_>) -> io::Result<()> {
    out.fields(&[
        ("clusterName", &history.cluster),
        ("brokerName", &history.broker_name),
        ("brokerAddr", &address),
        ("brokerId", &history.broker_id),
    ])?;
    history.epochs.iter().try_for_each(|EpochSpan { epoch, start, end }| {
        out.line(format_args!(
            "#Epoch: EpochEntry{{epoch={epoch}, startOffset={start}, endOffset={end}}}"
        ))
    })?;
    // Last, so that RocketMQ's lines keep their places.
    history.replica_id.iter().try_for_each(|id| out.fields(&[("brokerControllerId", id)]))
}
