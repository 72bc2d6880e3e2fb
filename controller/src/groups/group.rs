//! What one node knows of one broker group, apart from its roster.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use apogee_remoting::{
    protocol::{
        roster::{Advice, Report, Roster, View},
        status,
    },
    server::{PeerId, Refusal},
};
use tokio::sync::{Mutex, watch};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{election::Attendance, limits::MAX_LISTED_REPLICAS};

/// A leader may be behind a broker for a moment, and two processes may overlap for one.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub struct Group {
    pub attendance: Attendance,
    pub turn: Arc<Mutex<()>>,
    /// How many this node has made since it started.
    pub elections: u64,
    view: watch::Sender<Arc<View>>,
    behind: Complaint,
    disowned: Complaint,
    duplicate: Complaint,
    masterless: Complaint,
}

/// A fault that is logged once it has lasted, and not again until it has been over for a while.
#[derive(Default)]
struct Complaint {
    /// Since it was first and last seen.
    ages: Option<(Duration, Duration)>,
    is_logged: bool,
}

impl Complaint {
    /// Notes that the fault is there, and returns whether to log it now.
    fn raise(&mut self) -> bool {
        let first = self.ages.map_or(Duration::ZERO, |(first, _)| first);
        self.ages = Some((first, Duration::ZERO));
        let is_due = first >= SETTLING_TIME && !self.is_logged;
        self.is_logged |= is_due;
        is_due
    }

    fn tick(&mut self, elapsed: Duration) {
        self.ages = self.ages.map(|(first, last)| (first + elapsed, last + elapsed));
        if self.ages.is_some_and(|(_, last)| last > 5 * SETTLING_TIME) {
            *self = Self::default();
        }
    }
}

impl Group {
    pub(super) fn new(attendance: Attendance) -> Self {
        let (turn, behind, disowned, duplicate, masterless) = Default::default();
        let view = watch::Sender::new(view(None, None));
        Self { attendance, turn, elections: 0, view, behind, disowned, duplicate, masterless }
    }

    pub fn views(&self) -> watch::Receiver<Arc<View>> {
        self.view.subscribe()
    }

    /// Whether the group is of this cluster. Its replicas may have been given another name.
    pub fn is_in(&self, cluster: &str, roster: &Roster) -> bool {
        let mut running =
            roster.replicas.keys().filter_map(|&it| self.attendance.report_of(roster, it));
        roster.cluster == cluster || running.any(|report| report.cluster == cluster)
    }

    pub(super) fn hear(
        &mut self,
        connection: PeerId,
        report: Report,
        roster: Option<&Roster>,
    ) -> Result<(), Refusal> {
        if let Some(roster) = roster {
            self.admit(&report, roster)?;
            self.check_identity(&report, roster);
        }
        let heard = self.attendance.hear(connection.0, report);
        heard.map_err(|error| Refusal::new(status::SYSTEM_ERROR, error))
    }

    fn admit(&self, report: &Report, roster: &Roster) -> Result<(), Refusal> {
        let Report { broker_name, cluster, member, .. } = report;
        let cause = if roster.replicas.is_empty() || roster.replicas.contains_key(&member.replica) {
            return Ok(());
        } else if !self.is_in(cluster, roster) {
            let other = &roster.cluster;
            format!("the name {broker_name} is taken by a broker group of the cluster {other}")
        } else if roster.replicas.len() >= MAX_LISTED_REPLICAS {
            format!("{broker_name} has too many replicas; retire some with cleanBrokerMetadata")
        } else {
            return Ok(());
        };
        Err(Refusal::new(status::SYSTEM_ERROR, cause))
    }

    fn check_identity(&mut self, report: &Report, roster: &Roster) {
        let (broker_name, address) = (&report.broker_name, &report.replica.address);
        if !report.accepts(roster) {
            if self.disowned.raise() {
                tracing::warn!(
                    broker_name,
                    address,
                    "a replica follows the roster of another controller, so it is left out; \
                     if this one began anew, stop the replicas that started empty, and name the \
                     master with mqadmin electMaster"
                );
            }
        } else if let Some(other) = self.attendance.report_of(roster, report.member.replica)
            && other.replica.address != *address
            && self.duplicate.raise()
        {
            tracing::warn!(
                broker_name,
                believed = other.replica.address,
                ignored = address,
                "two brokers claim to be one replica, as after copying a data directory; \
                 start the second with an empty one"
            );
        }
    }

    pub(super) fn check_standing(
        &mut self,
        broker_name: &str,
        roster: Option<&Roster>,
        leads: bool,
    ) {
        if leads && self.attendance.knows_better(roster) && self.behind.raise() {
            tracing::error!(
                broker_name,
                "brokers have seen a newer roster than this controller has, so it elects nobody; \
                 bring back its data, or name the master with mqadmin electMaster"
            );
        } else if let Some(ids) =
            roster.filter(|_| leads).and_then(|it| self.attendance.awaited(it))
            && !ids.is_empty()
            && self.masterless.raise()
        {
            tracing::error!(
                broker_name,
                "there is no master, because only the replicas {ids:?} may have all that was \
                 acknowledged; start them, or give that up with mqadmin cleanBrokerMetadata"
            );
        }
    }

    pub(super) fn publish(&self, roster: Option<&Roster>, leads: bool) {
        let advise = || roster.map(|it| self.attendance.advice(it)).unwrap_or_default();
        let advice = leads.then(advise);
        self.view.send_if_modified(|shown| {
            let is_new = shown.roster.as_ref() != roster || shown.advice != advice;
            if is_new {
                *shown = view(roster.cloned(), advice);
            }
            is_new
        });
    }

    pub(super) fn tick(&mut self, elapsed: Duration) {
        self.attendance.tick(elapsed);
        for complaint in
            [&mut self.behind, &mut self.disowned, &mut self.duplicate, &mut self.masterless]
        {
            complaint.tick(elapsed);
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.attendance.is_empty() || Arc::strong_count(&self.turn) > 1 || !self.view.is_closed()
    }
}

fn view(roster: Option<Roster>, advice: Option<Advice>) -> Arc<View> {
    let mut hasher = Xxh3Default::new();
    (&roster, &advice).hash(&mut hasher);
    Arc::new(View { tag: hasher.finish(), roster, advice })
}
