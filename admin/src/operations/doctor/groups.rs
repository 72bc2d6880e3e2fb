//! Consumer groups whose members disagree, or that do not get on.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use apogee_common::{GroupName, Timestamp};
use apogee_remoting::protocol::{MessageQueue, members::MessageModel};

use super::{
    Findings,
    Severity::{Problem, Warning},
    Thresholds,
};
use crate::operations::{Admin, GroupReport, Oldest, Partial};

impl Admin {
    pub(super) async fn examine_groups(
        &self,
        cluster: Option<&str>,
        thresholds: Thresholds,
        findings: &mut Findings,
    ) {
        let Some(Partial { value: reports, failures }) =
            findings.note(self.group_reports(cluster).await)
        else {
            return;
        };
        findings.note(failures.check());
        let mut suspects = Vec::new();
        for (group, report) in &reports {
            conflicts(group, report, findings);
            // They keep their offsets to themselves.
            if report.consumers.values().any(|view| view.model == MessageModel::Broadcasting) {
                continue;
            }
            let mut oldest = self.oldest_unfinished(report).await;
            oldest.retain(|_, it| age_of(it).is_some_and(|age| age >= thresholds.stuck_after));
            if oldest.is_empty() {
                continue;
            }
            if report.consumers.is_empty() {
                let what = format!(
                    "the group {group} has no member, and {} messages wait for it",
                    report.lag
                );
                let advice = "Start its consumers before the messages expire. If it is no longer needed, delete it";
                let mut remedy = findings.add(Warning, "idle-group", what, advice);
                for cluster in BTreeSet::from_iter(report.brokers.iter().map(|it| &it.cluster)) {
                    remedy =
                        remedy.mqadmin("deleteSubGroup -c {} -g {} -r true", &[cluster, group]);
                }
            } else {
                suspects.push((group, report, oldest));
            }
        }
        // A group that works through a backlog has old messages too, but it moves.
        if !suspects.is_empty() {
            tokio::time::sleep(thresholds.watch).await;
        }
        for (group, before, mut oldest) in suspects {
            let Some(now) = findings.note(self.group_report(group, None, cluster).await) else {
                continue;
            };
            let floor = |report: &GroupReport, queue: &MessageQueue| {
                report.queues.get(queue).map(|it| it.floor())
            };
            oldest.retain(|queue, _| floor(before, queue) == floor(&now.value, queue));
            stuck(group, &oldest, findings);
        }
    }
}

fn age_of(oldest: &Oldest) -> Option<Duration> {
    oldest.read().map(|(_, stored_at)| Duration::from_millis(Timestamp::now() - stored_at))
}

fn conflicts(group: &GroupName, report: &GroupReport, findings: &mut Findings) {
    let conflicts = report.consumers.values().flat_map(|view| &view.conflicts);
    let topics = Vec::from_iter(BTreeSet::from_iter(conflicts.map(|conflict| &*conflict.topic)));
    if !topics.is_empty() {
        let what = format!(
            "the members of the group {group} subscribe differently to {}",
            topics.join(", ")
        );
        let advice = "Messages are skipped or left waiting. See who differs, and give those a group of their own";
        findings
            .add(Problem, "group-conflict", what, advice)
            .mqadmin("consumerConnection -g {}", &[group]);
    }
}

/// One finding for the group, with the oldest of the messages that hold it back.
fn stuck(group: &GroupName, oldest: &BTreeMap<MessageQueue, Oldest>, findings: &mut Findings) {
    let Some((queue, first @ Oldest::Read { offset, msg_id, .. })) =
        oldest.iter().max_by_key(|(_, it)| age_of(it))
    else {
        return;
    };
    let MessageQueue { topic, broker_name, queue: id } = queue;
    let what = format!(
        "the group {group} is stuck on {} of its queues; the oldest message is {msg_id}, {} s old, at offset \
         {offset} of {topic} queue {id} on {broker_name}",
        oldest.len(),
        age_of(first).unwrap_or_default().as_secs(),
    );
    let advice = "See what its members are doing. To give that message up, move the group past it";
    // Resetting the offset would deliver again what has been acked beyond it.
    findings
        .add(Problem, "stuck-group", what, advice)
        .mqadmin("consumerStatus -g {} -s", &[group])
        .mqadmin(
            "skipMessages -g {} -t {} -b {} -q {} -o {}",
            &[group, topic, broker_name, id, offset],
        );
}
