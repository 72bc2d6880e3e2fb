//! `clusterList`, `brokerStatus`, `getBrokerConfig` and `updateBrokerConfig`.

use apogee_common::Timestamp;

use super::{
    Error,
    flags::{Brokers, Interval, Setting, Switch},
    output::Output,
    text::{NONE, row},
};
use crate::operations::{Admin, BrokerConfig, BrokerReport, Partial, Scope};

#[derive(Debug, clap::Args)]
pub struct ClusterList {
    /// Only this cluster
    #[arg(short = 'c', long = "clusterName")]
    cluster: Option<String>,
    /// Show yesterday's and today's totals instead
    #[arg(short = 'm', long = "moreStats")]
    totals: bool,
    #[command(flatten)]
    interval: Interval,
}

impl ClusterList {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let print = async || {
            let Partial { value: brokers, failures } =
                admin.brokers(self.cluster.as_deref()).await?;
            out.show(&brokers, |out| match self.totals {
                true => out.table(&TOTALS, brokers.iter().map(totals)),
                false => out.table(&LOAD, brokers.iter().map(load)),
            })?;
            match failures.check() {
                Err(failure) if self.interval.seconds.is_some() => out.warn(failure),
                outcome => outcome?,
            }
            Ok(())
        };
        self.interval.repeat(print).await
    }
}

const LOAD: [&str; 12] = [
    "Cluster Name",
    "Broker Name",
    "BID",
    "Addr",
    "Version",
    "InTPS(LOAD)",
    "OutTPS(LOAD)",
    "Timer(Progress)",
    "PCWait(ms)",
    "Hour",
    "SPACE",
    "ACTIVATED",
];

fn load(broker: &BrokerReport) -> Vec<String> {
    let text = |key: &str| broker.figures.get(key).cloned();
    let queue = |pool: &str| {
        let size = text(&format!("{pool}ThreadPoolQueueSize"))?;
        Some(format!("{size},{}ms", text(&format!("{pool}ThreadPoolQueueHeadWaitTimeMills"))?))
    };
    let rate = |rate: Option<f64>, pools: &[&str]| {
        let queues: Vec<_> = pools.iter().filter_map(|pool| queue(pool)).collect();
        let load =
            if queues.is_empty() { String::new() } else { format!("({})", queues.join("|")) };
        Some(format!("{:.2}{load}", rate?))
    };
    // 4.x has the second spelling.
    let pulls = number(broker, "getTransferredTps").or(number(broker, "getTransferedTps"));
    let earliest = number(broker, "earliestMessageTimeStamp").filter(|millis| *millis > 0.0);
    let figures = [
        text("brokerVersionDesc"),
        rate(number(broker, "putTps"), &["send"]),
        rate(pulls, &["pull", "ack"]),
        timers(broker),
        text("pageCacheLockTimeMills"),
        earliest.map(|millis| format!("{:.2}", (Timestamp::now().0 as f64 - millis) / 3_600_000.0)),
        number(broker, "commitLogDiskRatio").map(|ratio| format!("{ratio:.4}")),
        text("brokerActive"),
    ];
    let mut row = row![broker.cluster, broker.name, broker.id, broker.address];
    row.extend(figures.map(|figure| figure.unwrap_or(NONE.into())));
    row
}

fn timers(broker: &BrokerReport) -> Option<String> {
    let figure = |name: &str| number(broker, &format!("timer{name}"));
    let (read, offset) = (figure("ReadBehind")?, figure("OffsetBehind")?);
    let (waiting, added, fired) =
        (figure("CongestNum")?, figure("EnqueueTps")?, figure("DequeueTps")?);
    Some(format!("{read}-{offset}({:.1}w, {added:.1}, {fired:.1})", waiting / 10_000.0))
}

const TOTALS: [&str; 6] =
    ["Cluster Name", "Broker Name", "InTotalYest", "OutTotalYest", "InTotalToday", "OutTotalToday"];

fn totals(broker: &BrokerReport) -> Vec<String> {
    let between = |way: &str, from: &str, to: &str| {
        let total = |when: &str| number(broker, &format!("msg{way}Total{when}"));
        total(to).zip(total(from)).map_or(NONE.into(), |(to, from)| (to - from).to_string())
    };
    row![
        broker.cluster,
        broker.name,
        between("Put", "YesterdayMorning", "TodayMorning"),
        between("Get", "YesterdayMorning", "TodayMorning"),
        between("Put", "TodayMorning", "TodayNow"),
        between("Get", "TodayMorning", "TodayNow"),
    ]
}

/// A rate comes as three numbers, of which the first is the most recent.
fn number(broker: &BrokerReport, key: &str) -> Option<f64> {
    broker.figures.get(key)?.split(' ').next()?.parse().ok()
}

#[derive(Debug, clap::Args)]
pub struct UpdateConfig {
    #[command(flatten)]
    brokers: Brokers,
    /// With -c, the slaves too
    #[arg(short = 'a', long = "updateAllBroker", default_value = "false")]
    slaves: Switch,
    #[command(flatten)]
    setting: Setting,
}

impl UpdateConfig {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let scope =
            if self.slaves.0 { self.brokers.scope_with_slaves() } else { self.brokers.scope() };
        let updated =
            admin.update_broker_config(&scope, &self.setting.key, &self.setting.value).await?;
        out.changed(updated, |at| format!("update broker config success, {at}"), None)
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("cluster", |arg| arg.help("Every broker of this cluster")))]
pub struct Status {
    #[command(flatten)]
    brokers: Brokers,
}

impl Status {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let scope = self.brokers.scope_with_slaves();
        out.report(admin.broker_stats(&scope).await?, |out, brokers| {
            brokers.iter().try_for_each(|(address, figures)| {
                let prefix = if matches!(scope, Scope::All(_)) {
                    format!("{address:<24} ")
                } else {
                    String::new()
                };
                out.lines(figures.iter().map(|(key, value)| format!("{prefix}{key:<32}: {value}")))
            })
        })
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("cluster", |arg| arg.help("Every broker of this cluster")))]
pub struct GetConfig {
    #[command(flatten)]
    brokers: Brokers,
}

impl GetConfig {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let scope = self.brokers.scope_with_slaves();
        out.report(admin.broker_configs(&scope).await?, |out, brokers| {
            brokers.iter().try_for_each(|BrokerConfig { address, master, config }| {
                let title = match master.as_deref().unwrap_or("NO_MASTER") {
                    _ if matches!(scope, Scope::Address(_)) => address.clone(),
                    master if master == address => format!("Master: {address}"),
                    master => format!("My Master: {master}=====Slave: {address}"),
                };
                out.config(&title, config)?;
                out.line("")
            })
        })
    }
}
