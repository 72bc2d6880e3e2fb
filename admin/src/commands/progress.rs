//! `consumerProgress`.

use std::io;

use apogee_common::{GroupName, Timestamp, TopicName};
use apogee_remoting::protocol::members::ConsumeType;

use super::{
    Error,
    clients::print_conflicts_and_locks,
    flags::Switch,
    output::Output,
    text::{NONE, Text, age, local_time, row, version_name},
};
use crate::operations::{self, Admin, GroupProgress, GroupSummary, Oldest};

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
    /// With -g, whether to ask the members which of them pulls each queue
    #[arg(short = 's', long = "showClientIP", default_value = "false")]
    client_ip: Switch,
}

impl Progress {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let (topic, cluster, with_owners) =
            (self.topic.as_ref(), self.cluster.as_deref(), self.client_ip.0);
        let Some(group) = &self.group else {
            let titles = ["Group", "Count", "Version", "Type", "Model", "TPS", "Diff Total"];
            let groups = admin.group_summaries(topic, cluster).await?;
            return out
                .report(groups, |out, groups| out.table(&titles, groups.iter().map(summary)));
        };
        out.report(
            admin.group_progress(group, topic, cluster, with_owners).await?,
            |out, progress| {
                print_queues(progress, with_owners, out)?;
                print_oldest(progress, out)?;
                print_conflicts_and_locks(&progress.report.consumers, out)
            },
        )
    }
}

fn summary(it: &GroupSummary) -> Vec<String> {
    let version = it.version.map_or("OFFLINE".into(), version_name);
    let kind = it.consume_type.map_or("", |kind| match kind {
        ConsumeType::Pull => "PULL",
        ConsumeType::Push => "PUSH",
        ConsumeType::Pop => "POP",
    });
    let model = it.message_model.map_or("", |model| model.name());
    row![it.group, it.members, version, kind, model, it.pulls_per_second.round(), it.lag]
}

fn print_queues(progress: &GroupProgress, with_owners: bool, out: &mut Text<'_>) -> io::Result<()> {
    let GroupProgress { report, owners, .. } = progress;
    let mut titles = vec!["Topic", "Broker Name", "QID", "Broker Offset", "Consumer Offset"];
    titles.extend(with_owners.then_some("Client IP"));
    titles.extend(["Diff", "Inflight", "LastTime"]);
    let rows = report.queues.iter().map(|(queue, it)| {
        // A client id starts with its host's address.
        let owner = owners.get(queue).and_then(|owner| owner.client_id.split('@').next());
        let mut row = row![queue.topic, queue.broker_name, queue.queue, it.max_offset, it.floor()];
        row.extend(with_owners.then(|| owner.unwrap_or(NONE).into()));
        row.extend(row![
            operations::lag(it),
            operations::in_flight(it),
            local_time(it.last_consumed_millis)
        ]);
        row
    });
    out.table(&titles, rows)?;
    out.line("")?;
    out.line(format_args!("Consume TPS: {:.2}", report.pulls_per_second))?;
    out.line(format_args!("Consume Diff Total: {}", report.lag))?;
    out.line(format_args!("Consume Inflight Total: {}", report.in_flight))?;
    let lost = [("Expired", report.expired), ("Evicted", report.evicted)].into_iter();
    out.lines(lost.filter(|it| it.1 > 0).map(|(how, count)| format!("{how} Total: {count}")))
}

fn print_oldest(progress: &GroupProgress, out: &mut Text<'_>) -> io::Result<()> {
    let rows = progress.oldest.iter().map(|(queue, oldest)| {
        let message = match oldest {
            Oldest::Read { offset, msg_id, keys, stored_at } => {
                row![
                    offset,
                    msg_id,
                    age(Timestamp::now() - *stored_at),
                    keys.as_deref().unwrap_or(NONE)
                ]
            }
            Oldest::Unreadable { error } => {
                row![NONE, NONE, NONE, format_args!("(unreadable: {error})")]
            }
        };
        [row![queue.topic, queue.broker_name, queue.queue], message].concat()
    });
    let titles = ["Topic", "Broker Name", "QID", "Offset", "MsgId", "Age", "Keys"];
    out.section("Oldest unfinished message of each queue:", &titles, rows)
}
