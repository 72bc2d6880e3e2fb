//! Each broker by itself: its replication, its disk and the kernel's limits on it.

use apogee_remoting::protocol::{
    replication::HaStatus, resources::Resources, route::BrokerGroup, status,
};
use futures_util::future::join_all;

use super::{
    Findings,
    Severity::{Problem, Warning},
};
use crate::operations::Admin;

/// Each client is a descriptor, or two.
const ENOUGH_FILES: u64 = 65_536;
/// What servers ask for, for when all clients reconnect at once.
const ENOUGH_BACKLOG: u64 = 4096;
/// A slave that is in sync may still be this far behind without a word.
const TOLERATED_LAG: i64 = 64 << 20;
const OS_SH: &str = "sudo sh \"$ROCKETMQ_HOME/bin/os.sh\"";

impl Admin {
    pub(super) async fn examine_hosts(&self, brokers: &[BrokerGroup], findings: &mut Findings) {
        let all =
            brokers.iter().flat_map(|group| group.addresses.values().map(move |at| (group, at)));
        let answers = join_all(all.clone().map(async |(_, address)| {
            let broker = self.client.broker(address);
            (broker.ha_status().await, broker.resources().await)
        }));
        for ((group, address), (replication, resources)) in all.zip(answers.await) {
            let host =
                Host { name: &group.name, label: format!("{} at {address}", group.name), address };
            if let Some(status) = host.answer("its replication", replication, findings) {
                host.replication(&status, findings);
            }
            if let Some(resources) = host.answer("its disk and limits", resources, findings) {
                host.replicas(&resources, findings);
                host.policies(&resources, findings);
                host.disk(&resources, findings);
                host.limits(&resources, findings);
            }
        }
    }
}

struct Host<'a> {
    name: &'a str,
    label: String,
    address: &'a str,
}

impl Host<'_> {
    fn answer<T>(
        &self,
        subject: &str,
        outcome: Result<T, apogee_client::Error>,
        findings: &mut Findings,
    ) -> Option<T> {
        if outcome.as_ref().is_err_and(|error| error.code() == Some(status::UNSUPPORTED)) {
            let what = format!("{} does not report {subject}", self.label);
            findings
                .add(Warning, "unexamined", what, "Read its figures")
                .mqadmin("brokerStatus -b {}", &[&self.address]);
            return None;
        }
        findings.note(outcome)
    }

    fn replication(&self, status: &HaStatus, findings: &mut Findings) {
        let Self { label, address, .. } = self;
        if !status.is_master && (status.link.trouble.is_some() || !status.link.is_connected) {
            let cause = status.link.trouble.as_deref().unwrap_or("it has no connection");
            let what = format!("the slave {label} does not follow its master: {cause}");
            let advice = "Remove the cause, and watch it connect";
            findings
                .add(Problem, "slave-apart", what, advice)
                .mqadmin("haStatus -b {} -i 1", &[address]);
        }
        for slave in status.slaves.iter().filter(|it| !it.is_in_sync || it.lag > TOLERATED_LAG) {
            let (severity, state) =
                if slave.is_in_sync { (Warning, "") } else { (Problem, ", and not in sync") };
            let what = format!(
                "the slave {} of {label} is {} bytes behind{state}",
                slave.address, slave.lag
            );
            let advice = "Watch whether it gains. If not, see to its disk and network, or take sends off this \
                          broker until it has caught up; addWritePerm brings them back";
            findings
                .add(severity, "slave-lag", what, advice)
                .mqadmin("haStatus -b {} -i 1", &[address])
                .mqadmin("wipeWritePerm -b {}", &[&self.name]);
        }
    }

    fn replicas(&self, resources: &Resources, findings: &mut Findings) {
        if let Some(trouble) = &resources.replica_trouble {
            let what = format!("{} acknowledges no sends: {trouble}", self.label);
            findings
                .add(Problem, "too-few-replicas", what, "Start its slaves, or see why they lag")
                .mqadmin("haStatus -b {}", &[&self.address]);
        }
    }

    fn policies(&self, resources: &Resources, findings: &mut Findings) {
        if let Some(trouble) = &resources.catalog_trouble {
            let what = format!("{} does not follow the catalog: {trouble}", self.label);
            let advice = "See to the controller. Till then the broker goes by its last copy, and \
                          without one it lets nothing expire";
            findings.add(Warning, "catalog", what, advice);
        }
        if let Some(trouble) = &resources.archive_trouble {
            let what = format!("{} cannot use its archive: {trouble}", self.label);
            let advice = "See to the archive. Till then old messages cannot be read, and newer ones \
                          stay on the disk";
            findings.add(Problem, "archive", what, advice);
        }
    }

    fn disk(&self, resources: &Resources, findings: &mut Findings) {
        let Self { label, address, .. } = self;
        let Resources {
            disk_percent: used,
            hurry_percent,
            refuse_percent,
            retention_hours: hours,
            ..
        } = *resources;
        if let Some(trouble) = &resources.store_trouble {
            let what = format!("{label} has stopped writing: {trouble}");
            findings.add(
                Problem,
                "store-failed",
                what,
                "Mend or replace the disk, and restart the broker",
            );
        }
        let (severity, state) = if used > refuse_percent {
            (Problem, "so it refuses sends".into())
        } else if used > hurry_percent {
            (Warning, format!("and it will refuse sends above {refuse_percent} %"))
        } else {
            return;
        };
        let what = format!("the disk of {label} is {used} % full, {state}");
        let advice = format!(
            "Enlarge the volume, or keep messages for less than {hours} h. That deletes older ones, consumed or not"
        );
        findings
            .add(severity, "disk", what, &advice)
            .mqadmin(
                "updateBrokerConfig -b {} -k fileReservedTime -v {}",
                &[address, &(hours / 2).max(1).min(hours)],
            )
            .mqadmin("deleteExpiredCommitLog -b {}", &[address]);
    }

    fn limits(&self, resources: &Resources, findings: &mut Findings) {
        let label = &self.label;
        let Resources { open_files, max_open_files, segments, max_mappings, max_backlog, .. } =
            *resources;
        if let Some((open, limit)) = open_files.zip(max_open_files) {
            let is_near = open > limit - limit / 10;
            if is_near || limit < ENOUGH_FILES {
                let what = format!("{label} may open {limit} files, and has {open} open");
                let advice =
                    "On its host, raise the limit (LimitNOFILE in a systemd unit) and restart it";
                findings
                    .add(if is_near { Problem } else { Warning }, "open-files", what, advice)
                    .shell(OS_SH.into());
            }
        }
        if let Some(limit) = max_mappings.filter(|limit| segments > limit / 2) {
            let what = format!("{label} has {segments} segments, and vm.max_map_count is {limit}");
            let command = format!("sudo sysctl -w vm.max_map_count={}", segments.saturating_mul(4));
            findings.add(Warning, "mappings", what, "Raise it on its host").shell(command);
        }
        if let Some(limit) = max_backlog.filter(|limit| *limit < ENOUGH_BACKLOG) {
            let what = format!(
                "{label} has net.core.somaxconn at {limit}, so clients that connect at once must retry"
            );
            findings
                .add(Warning, "backlog", what, "Raise it on its host, and restart the broker")
                .shell(OS_SH.into());
        }
    }
}
