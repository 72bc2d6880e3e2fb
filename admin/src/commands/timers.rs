//! `timers`.

use apogee_common::{Timestamp, TopicName};
use apogee_remoting::{
    header::Value,
    protocol::timers::{ListTimers, RecallHandle},
};
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::{
    Error,
    flags::{self, Limit},
    output::Output,
    text::{age, or_none, row, time},
};
use crate::operations::{self, Admin, TimerChange};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("which"))]
#[command(group = clap::ArgGroup::new("change").requires("which").conflicts_with("limit"))]
pub struct Timers {
    /// The topic
    #[arg(short, long, required_unless_present = "handle")]
    topic: Option<TopicName>,
    /// Only the message with this id or offset id, or those with this key
    #[arg(short, long = "msgId", group = "which", value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// The message to cancel or reschedule, by the recall handle that its send returned
    #[arg(long, group = "which", requires = "change", value_parser = recall_handle)]
    handle: Option<RecallHandle>,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Never deliver them
    #[arg(long, group = "change")]
    cancel: bool,
    /// Deliver them at this time: yyyy-MM-dd#HH:mm:ss:SSS, milliseconds, or from now as in +90s
    #[arg(long, group = "change", value_name = "WHEN", value_parser = flags::when)]
    reschedule: Option<Timestamp>,
    #[command(flatten)]
    limit: Limit,
}

fn recall_handle(text: &str) -> Result<RecallHandle, String> {
    RecallHandle::parse(text.as_bytes()).ok_or(format!("expected {}", RecallHandle::EXPECTED))
}

impl Timers {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let cancel = self.cancel.then_some(TimerChange::Cancel);
        let change = self.reschedule.map(TimerChange::Reschedule).or(cancel);
        let cluster = self.cluster.as_deref();
        match (change, self.topic, self.id, self.handle) {
            (None, Some(topic), id, None) => {
                list(admin, ListTimers { topic, id, limit: self.limit.rows }, cluster, out).await
            }
            (Some(change), Some(topic), Some(id), None) => {
                let changed = admin.change_timers(&topic, &id, cluster, change).await?;
                show_changed(change, &changed.value, out)?;
                Ok(changed.failures.check()?)
            }
            (Some(change), topic, None, Some(handle)) => {
                if topic.is_some_and(|topic| topic != handle.topic) {
                    return Err(Error::Usage("the handle is of another topic than that of -t"));
                }
                let handle = admin.change_timer(&handle, cluster, change).await?;
                show_changed(change, &[handle], out)
            }
            _ => Err(Error::Usage("--cancel and --reschedule go with -t and -i, or with --handle")),
        }
    }
}

async fn list(
    admin: &Admin,
    request: ListTimers,
    cluster: Option<&str>,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let found = admin.timers(&request, cluster).await?;
    let now = Timestamp::now();
    let titles = ["QID", "MsgId", "OffsetID", "Due", "Due In", "Keys"];
    out.show(&found.value, |out| {
        out.listing("Pending messages", &titles, &found.value, |timer| {
            row![
                timer.queue,
                or_none(&timer.handle.unique_key),
                timer.id,
                time(timer.handle.due),
                age(timer.handle.due - now),
                or_none(&timer.keys),
            ]
        })
    })?;
    found.failures.check()?;
    request
        .id
        .filter(|_| found.value.total == 0)
        .map_or(Ok(()), |id| Err(operations::Error::NoMessage(id).into()))
}

fn show_changed(
    change: TimerChange,
    handles: &[RecallHandle],
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let (done, titles): (_, &[_]) = match change {
        TimerChange::Cancel => ("Cancelled", &["Broker Name", "MsgId", "Was Due"]),
        TimerChange::Reschedule(_) => {
            ("Rescheduled", &["Broker Name", "MsgId", "Due", "Recall Handle"])
        }
    };
    let rows = handles.iter().map(|handle| {
        let due = time(handle.due);
        let mut row = row![handle.broker_name, or_none(&handle.unique_key), due];
        row.extend((change != TimerChange::Cancel).then(|| handle.to_string()));
        row
    });
    let changed = handles.iter().map(|it| json!({ "handle": it, "recallHandle": it.to_string() }));
    out.show(&Vec::from_iter(changed), |out| {
        if !handles.is_empty() {
            out.table(titles, rows)?;
            out.line("")?;
        }
        out.line(format_args!("{done}: {}", handles.len()))
    })
}
