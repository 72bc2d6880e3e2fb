//! `explainMessage`.

use std::io;

use apogee_common::TopicName;
use apogee_remoting::protocol::story::{Fate, Recipient, Stage, State};

use super::{
    Error,
    output::Output,
    text::{Text, row, time},
};
use crate::operations::{Admin, Explanation};

#[derive(Debug, clap::Args)]
pub struct Explain {
    /// The topic that it was sent to
    #[arg(short, long)]
    topic: TopicName,
    /// Its offset id, or the id that its producer gave it
    #[arg(short = 'i', long = "msgId")]
    id: String,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
}

impl Explain {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        out.report(admin.explain(&self.topic, &self.id, self.cluster.as_deref()).await?, print)
    }
}

fn print(
    out: &mut Text<'_>,
    Explanation { message, broker_name, is_limited, story }: &Explanation,
) -> io::Result<()> {
    let mut step = |name: &str, text: String| out.line(format_args!("{name:<11} {text}"));
    step("Message", format!("{}, offset id {}", message.msg_id, message.offset_msg_id))?;
    let disk = if story.is_flushed == Some(false) { ", not yet flushed" } else { "" };
    step("Stored", format!("{} on {broker_name}{disk}", time(story.stored_at)))?;
    if story.is_transactional {
        let verdict = match story.stage {
            Stage::Undecided => "undecided, so no group gets it yet",
            Stage::RolledBack => "rolled back, so no group gets it",
            _ => "committed",
        };
        step("Transaction", verdict.into())?;
    }
    if let Some(due) = story.due_at {
        let outlook = match story.stage {
            Stage::Scheduled => "; no group gets it before",
            Stage::Cancelled => ", but recalled, so no group gets it",
            _ => "",
        };
        step("Due", format!("{}{outlook}", time(due)))?;
    }
    if let Some(at) = story.queued_at {
        step(
            "Queued",
            format!(
                "{} in queue {} at offset {}",
                time(at),
                message.queue_id,
                message.queue_offset
            ),
        )?;
    }
    for (kind, all) in [("the slave", &story.replicas), ("the cluster", &story.remotes)] {
        for Recipient { name, has_it } in all {
            step(
                "Replicated",
                format!("{}to {kind} {name}", if *has_it { "" } else { "not yet " }),
            )?;
        }
    }
    story.duplicates.iter().try_for_each(|id| step("Also sent", format!("as {id}")))?;
    if *is_limited {
        step(
            "Limited",
            "RocketMQ does not tell of retries or dead letters, so those count as consumed".into(),
        )?;
    }
    match story.stage {
        Stage::Queued if story.groups.is_empty() => {
            out.lines(["", "No group consumes this topic."])
        }
        Stage::Queued => {
            out.line("")?;
            out.table(&["Group", "State", "Retries", "Detail"], story.groups.iter().map(line))
        }
        _ => Ok(()),
    }
}

fn line(Fate { group, state, retries, holder, at, filter, is_online }: &Fate) -> Vec<String> {
    let at = |words: &str| at.map(|at| format!("{words} {}", time(at)));
    let (name, detail) = match state {
        State::Waiting => ("waiting", None),
        State::Filtered => ("filtered out", filter.as_ref().map(|it| format!("by {it}"))),
        State::InFlight => ("in flight", at("it has it or has failed it; hidden until")),
        State::Consumed => {
            ("consumed", (!is_online).then(|| "unless its filter passed over it".into()))
        }
        State::Retried => ("retried", at("due again")),
        State::Dead => ("dead", at("since")),
        State::Expired => {
            ("expired", Some("by ttl or the backlog quota, unless it was consumed first".into()))
        }
        State::Unknown => ("unknown", Some("the broker does not tell".into())),
    };
    let holder = holder.as_ref().map(|it| format!("given to {it}"));
    let details = [holder, detail, (!is_online).then(|| "no member is connected".into())];
    row![group, name, retries, Vec::from_iter(details.into_iter().flatten()).join("; ")]
}
