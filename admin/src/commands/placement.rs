//! `drainBroker`, `balanceMasters` and `placementLog`.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use apogee_remoting::protocol::placement::Debts;
use serde_json::json;
use tokio::time::Instant;

use super::{
    Error,
    output::Output,
    text::{age, row, time},
};
use crate::operations::{Admin, Switch};

/// How often a drain says what is left.
const REPORT_GAP: Duration = Duration::from_secs(10);
const MAX_NAMED: usize = 5;

#[derive(Debug, clap::Args)]
pub struct Drain {
    #[arg(short = 'b', long = "brokerName")]
    name: String,
    /// Have it take sends again
    #[arg(long, conflicts_with_all = ["force", "no_wait"])]
    cancel: bool,
    /// Even if a topic is ordered, or is on no other broker group
    #[arg(long)]
    force: bool,
    /// Show what is owed once, and fail unless that is nothing
    #[arg(long = "noWait")]
    no_wait: bool,
}

impl Drain {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let name = &self.name;
        if self.cancel {
            admin.cancel_drain(name).await?;
            let cancelled = json!({ "brokerName": name, "draining": false });
            return out.show(&cancelled, |out| out.line(format_args!("{name} takes sends again")));
        }
        admin.start_drain(name, self.force).await?;
        let debts = if self.no_wait {
            admin.debts(name).await?
        } else {
            let mut shown_at = None::<Instant>;
            let waiting = admin.await_drain(name, |reading| {
                if shown_at.is_some_and(|at| at.elapsed() < REPORT_GAP) {
                    return Ok(());
                }
                shown_at = Some(Instant::now());
                reading.map_err(|error| out.warn(error)).map_or(Ok(()), |it| self.show(it, out))
            });
            waiting.await?
        };
        if debts.are_paid() && !debts.unclaimed.is_empty() {
            let topics = largest(&debts.unclaimed);
            out.warn(format_args!(
                "no group has progress on these messages, which go with it: {topics}"
            ));
        }
        for group in debts.broadcast.iter().filter(|_| debts.are_paid()).take(MAX_NAMED) {
            out.warn(format_args!("group {group} keeps its own offsets, and was not waited for"));
        }
        self.show(&debts, out)?;
        if debts.are_paid() { Ok(()) } else { Err(Error::Owing(self.name)) }
    }

    fn show(&self, debts: &Debts, out: &mut Output<'_>) -> Result<(), Error> {
        let (name, is_safe) = (&self.name, debts.are_paid());
        let mut owed = json!(debts);
        owed.as_object_mut().and_then(|fields| fields.remove("topics"));
        let value = json!({ "brokerName": name, "draining": true, "safe": is_safe, "owed": owed });
        out.show(&value, |out| match is_safe {
            true => out.line(format_args!("{name} owes nothing, and is safe to remove")),
            false => out.line(format_args!("{name} is draining: {}", items(debts).join("; "))),
        })
    }
}

fn items(debts: &Debts) -> Vec<String> {
    let count = |what, count| (count > 0).then(|| format!("{what} {count}"));
    let inbound =
        debts.inbound.first().map(|topic| format!("another cluster copies {topic} to it"));
    let items = [
        debts.grace_millis.filter(|it| *it > 0).map(|it| format!("takes sends for {}", age(it))),
        shares("backlog", &debts.backlog),
        count("timers", debts.timers),
        count("transactions", debts.transactions),
        shares("dead letters", &debts.dead_letters),
        shares("not yet copied", &debts.uncopied),
        inbound,
        count("bytes of log to confirm", debts.unconfirmed_bytes),
    ];
    items.into_iter().flatten().collect()
}

fn shares(what: &str, counts: &BTreeMap<impl Display, u64>) -> Option<String> {
    let total = counts.values().fold(0, |sum: u64, count| sum.saturating_add(*count));
    (total > 0).then(|| format!("{what} {total} ({})", largest(counts)))
}

fn largest(counts: &BTreeMap<impl Display, u64>) -> String {
    let mut all = Vec::from_iter(counts);
    all.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let more = (all.len() > MAX_NAMED).then(|| format!("{} more", all.len() - MAX_NAMED));
    let named = all.iter().take(MAX_NAMED).map(|(name, count)| format!("{name} {count}"));
    Vec::from_iter(named.chain(more)).join(", ")
}

#[derive(Debug, clap::Args)]
pub struct Balance {
    /// Switch only the masters of this cluster
    #[arg(short, long = "clusterName")]
    cluster: Option<String>,
    /// Show the switches, and make none
    #[arg(long = "dryRun")]
    dry_run: bool,
}

impl Balance {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let plan = admin.plan_switches(self.cluster.as_deref()).await?;
        // A group that does not answer would make its host look idle.
        plan.failures.check()?;
        let verb = if self.dry_run { "would move" } else { "moved" };
        for Switch { broker_name, from, to, broker_id } in &plan.value {
            if !self.dry_run {
                admin.switch_master(broker_name, broker_id.cast_signed()).await?;
            }
            out.aside(format_args!("{verb} the master of {broker_name} from {from} to {to}"))?;
        }
        let done =
            plan.value.is_empty().then_some("no switch would spread the masters more evenly");
        out.show(&json!({ "switches": plan.value, "dryRun": self.dry_run }), |out| out.lines(done))
    }
}

#[derive(Debug, clap::Args)]
pub struct Log {
    /// Only about this topic
    #[arg(short, long)]
    topic: Option<String>,
}

impl Log {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut all = admin.placements().await?;
        all.value.retain(|it| self.topic.as_deref().is_none_or(|topic| topic == &*it.topic));
        out.report(all, |out, all| {
            let rows = all.iter().map(|it| {
                let done = if it.like.is_some() { "spread" } else { "left" };
                row![time(it.at), it.topic, it.broker_name, done, it.reason]
            });
            out.table(&["Time", "Topic", "Broker Name", "Decision", "Reason"], rows)
        })
    }
}
