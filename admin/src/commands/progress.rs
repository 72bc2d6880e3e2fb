//! `consumerProgress`.

use std::{collections::BTreeSet, io};

use apogee_common::{GroupName, Timestamp, TopicName};
use apogee_remoting::protocol::members::ConsumeType;

use super::{
    Error,
    flags::Switch,
    groups::print_conflicts_and_locks,
    output::{NONE, Output, age, local_time, row, version_name},
};
use crate::operations::{self, Admin, GroupReport};

#[derive(Debug, clap::Args)]
pub struct Progress {
    /// Show this group queue by queue, instead of one line for each group
    #[arg(short = 'g', long = "groupName")]
    group: Option<GroupName>,
    /// Only this topic
    #[arg(short = 't', long = "topicName")]
    topic: Option<TopicName>,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Only false is supported
    #[arg(short = 's', long = "showClientIP", default_value = "false")]
    client_ip: Switch,
}

impl Progress {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        if self.client_ip.0 {
            return Err(Error::Usage(
                "-s true is not supported; consumerConnection lists the members",
            ));
        }
        let Some(group) = &self.group else { return self.all_groups(admin, out).await };
        let report =
            admin.group_report(group, self.topic.as_ref(), self.cluster.as_deref()).await?;
        print_queues(&report.value, out)?;
        print_oldest(admin, &report.value, out).await?;
        print_conflicts_and_locks(&report.value.consumers, out)?;
        Ok(report.failures.check()?)
    }

    async fn all_groups(&self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let groups = admin.groups(self.cluster.as_deref()).await?;
        let (mut rows, mut outcome) = (Vec::new(), groups.failures.check());
        for group in groups.value {
            let mut report = match admin.group_report(&group, None, self.cluster.as_deref()).await {
                // It lives in another cluster, or has never consumed.
                Err(operations::Error::NoQueue(_) | operations::Error::NoGroup(_)) => continue,
                report => report?,
            };
            report
                .value
                .queues
                .retain(|queue, _| self.topic.as_ref().is_none_or(|topic| *topic == queue.topic));
            if self.topic.is_none() || !report.value.queues.is_empty() {
                rows.push(summary(&group, &report.value));
            }
            outcome = outcome.and(report.failures.check());
        }
        out.table(&["Group", "Count", "Version", "Type", "Model", "TPS", "Diff Total"], rows)?;
        Ok(outcome?)
    }
}

fn summary(group: &GroupName, report: &GroupReport) -> Vec<String> {
    let members = report.consumers.values().flat_map(|view| &view.connections);
    let count = members.clone().map(|member| &member.client_id).collect::<BTreeSet<_>>().len();
    let oldest = members.map(|member| member.version).min().map_or("OFFLINE".into(), version_name);
    let view = report.consumers.values().next();
    let kind = view.map_or("", |view| match view.consume_type {
        ConsumeType::Pull => "PULL",
        ConsumeType::Push => "PUSH",
        ConsumeType::Pop => "POP",
    });
    let model = view.map_or("", |view| view.model.name());
    row![group, count, oldest, kind, model, report.pulls_per_second.round(), report.lag()]
}

fn print_queues(report: &GroupReport, out: &mut Output<'_>) -> io::Result<()> {
    let titles = [
        "Topic",
        "Broker Name",
        "QID",
        "Broker Offset",
        "Consumer Offset",
        "Diff",
        "Inflight",
        "LastTime",
    ];
    let rows = report.queues.iter().map(|(queue, progress)| {
        row![
            queue.topic,
            queue.broker_name,
            queue.queue,
            progress.max_offset,
            progress.floor(),
            operations::lag(progress),
            operations::in_flight(progress),
            local_time(progress.last_consumed_millis),
        ]
    });
    out.table(&titles, rows)?;
    out.line("")?;
    out.line(format_args!("Consume TPS: {:.2}", report.pulls_per_second))?;
    out.line(format_args!("Consume Diff Total: {}", report.lag()))?;
    out.line(format_args!("Consume Inflight Total: {}", report.in_flight()))
}

async fn print_oldest(admin: &Admin, report: &GroupReport, out: &mut Output<'_>) -> io::Result<()> {
    let rows = admin.oldest_unfinished(report).await.into_iter().map(|(queue, oldest)| {
        let message = match oldest {
            Ok(oldest) => {
                let keys = oldest.keys.as_deref().unwrap_or(NONE);
                row![oldest.offset, oldest.id, age(Timestamp::now() - oldest.stored_at), keys]
            }
            // A topic may well be unreadable, and the figures above still stand.
            Err(error) => row![NONE, NONE, NONE, format_args!("(unreadable: {error})")],
        };
        [row![queue.topic, queue.broker_name, queue.queue], message].concat()
    });
    let titles = ["Topic", "Broker Name", "QID", "Offset", "MsgId", "Age", "Keys"];
    out.section("Oldest unfinished message of each queue:", &titles, rows)
}
