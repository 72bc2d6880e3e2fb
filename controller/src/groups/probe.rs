//! A controller's metrics. The names without a prefix are RocketMQ's.

use std::sync::Weak;

use apogee_monitor::{Health, Probe, Sheet};

use super::Groups;

pub struct GroupsProbe(pub Weak<Groups>);

impl Probe for GroupsProbe {
    fn health(&self) -> Health {
        match self.0.upgrade().map(|groups| groups.consensus.leader()) {
            None => Health::Failed("the controller has stopped"),
            Some(None) => Health::Unready("the controller knows no leader"),
            Some(Some(_)) => Health::Ready,
        }
    }

    fn measure(&self, sheet: &mut Sheet) {
        let Some(groups) = self.0.upgrade() else { return };
        let (consensus, config) = (&groups.consensus, &groups.config.configured);
        let Ok(own) = config.own() else { return };
        sheet.label_all(&[
            ("address", &own.address),
            ("group", &config.group),
            ("peer_id", &own.name),
        ]);
        let role: u8 =
            if consensus.leads() { 3 } else { 1 + u8::from(consensus.leader().is_some()) };
        sheet.gauge("role", "1 without a leader, 2 for a follower, 3 for the leader", &[], role);
        let rosters = consensus.state.borrow().rosters.clone();
        for (name, roster) in &rosters {
            let seen = groups.table.lock().groups.get(name).map(|group| {
                let reports = roster.replicas.keys();
                let reports = reports.filter_map(|&key| group.attendance.report_of(roster, key));
                let has_master = reports.clone().any(|it| Some(it.member) == roster.master);
                (reports.count() as u64, has_master, group.elections)
            });
            let (alive, has_master, elections) = seen.unwrap_or_default();
            let labels = [("cluster", &*roster.cluster), ("broker_set", name)];
            let in_sync = roster.in_sync.len() as u64;
            sheet.gauge("active_broker_num", "Replicas that report", &labels, alive);
            sheet.gauge(
                "apogee_controller_has_master",
                "Whether the master reports",
                &labels,
                has_master,
            );
            sheet.gauge("apogee_controller_in_sync_replicas", "With the master", &labels, in_sync);
            sheet.gauge(
                "apogee_controller_epoch",
                "Grows with each election",
                &labels,
                roster.epoch,
            );
            let labels = [labels[0], labels[1], ("election_result", "new_master_elected")];
            sheet.counter("election_total", "Elections that this node made", &labels, elections);
        }
    }
}
