//! `queryMsgById`, `queryMsgByKey`, `queryMsgByUniqueKey` and `queryMsgByOffset`.

use apogee_client::Stored;
use apogee_common::{GroupName, QueueId, QueueOffset, TopicName};
use apogee_remoting::protocol::{
    MessageQueue,
    running::{Consumed, Verdict},
};
use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;

use super::{
    Error,
    flags::{self, Period, Switch},
    message::print_fields,
    output::Output,
    sending::send_result,
    text::{or_null, row},
};
use crate::operations::{Admin, Failures, KeyQuery, MessageView, Partial, Track};

#[derive(Debug, clap::Args)]
struct Member {
    /// With -d, hand the message to a member of this group instead of printing it
    #[arg(short = 'g', long = "consumerGroup", requires = "client_id")]
    group: Option<GroupName>,
    /// That member's client id
    #[arg(short = 'd', long = "clientId", requires = "group")]
    client_id: Option<String>,
}

impl Member {
    fn named(&self) -> Option<(&GroupName, &str)> {
        self.group.as_ref().zip(self.client_id.as_deref())
    }
}

#[derive(Debug, clap::Args)]
pub struct ById {
    /// Offset ids, joined by ','. With -t, also the ids that producers gave
    #[arg(short = 'i', long = "msgId", value_delimiter = ',', required = true)]
    ids: Vec<String>,
    /// The topic
    #[arg(short, long)]
    topic: Option<TopicName>,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    #[command(flatten)]
    member: Member,
    /// Whether to send the message to its topic again instead of printing it
    #[arg(short = 's', long = "sendMessage", default_value = "false", conflicts_with = "group")]
    resend: Switch,
    // It goes only into the client id of RocketMQ's tool.
    #[arg(short = 'u', long = "unitName", hide = true)]
    _unit: Option<String>,
    /// The charset of the body
    #[arg(short = 'f', long = "bodyFormat", default_value = "UTF-8", value_parser = flags::charset)]
    charset: &'static Encoding,
}

impl ById {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let mut failures = Failures::default();
        for id in self.ids.iter().map(|id| id.trim()) {
            let found = admin.find(id, self.topic.as_ref(), self.cluster.as_deref()).await;
            let Some(message) = failures.note(found).map(|found| failures.take(found)) else {
                continue;
            };
            if let Some(member) = self.member.named() {
                hand_over(admin, &message, member, out).await?;
            } else if self.resend.0 {
                out.report(admin.resend(&message).await?, |out, sent| {
                    out.lines([
                        format!("prepare resend msg. originalMsgId={id}"),
                        send_result(sent),
                    ])
                })?;
            } else {
                show(admin, &message, self.charset, out).await?;
            }
        }
        Ok(failures.check()?)
    }
}

#[derive(Debug, clap::Args)]
pub struct ByUniqueKey {
    /// The id that the producer gave the message
    #[arg(short = 'i', long = "msgId")]
    id: String,
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
    /// Print every copy, up to 32, instead of the first
    #[arg(short = 'a', long = "showAll", conflicts_with = "group")]
    all: bool,
    #[command(flatten)]
    member: Member,
}

impl ByUniqueKey {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let Partial { value: copies, failures } =
            admin.find_copies(&self.id, &self.topic, self.cluster.as_deref()).await?;
        for message in copies.iter().take(if self.all { usize::MAX } else { 1 }) {
            match self.member.named() {
                Some(member) => hand_over(admin, message, member, out).await?,
                None => show(admin, message, UTF_8, out).await?,
            }
        }
        Ok(failures.check()?)
    }
}

#[derive(Debug, clap::Args)]
pub struct ByOffset {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The broker's name
    #[arg(short = 'b', long = "brokerName")]
    broker_name: String,
    /// The queue
    #[arg(short = 'i', long = "queueId")]
    queue: u32,
    /// The offset in it
    #[arg(short, long, value_parser = clap::value_parser!(u64).range(..=i64::MAX.unsigned_abs()))]
    offset: u64,
    /// The charset of the body
    #[arg(short = 'f', long = "bodyFormat", default_value = "UTF-8", value_parser = flags::charset)]
    charset: &'static Encoding,
}

impl ByOffset {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let queue = MessageQueue {
            topic: self.topic,
            broker_name: self.broker_name,
            queue: QueueId(self.queue),
        };
        show(
            admin,
            &admin.find_in_queue(&queue, QueueOffset(self.offset)).await?,
            self.charset,
            out,
        )
        .await
    }
}

#[derive(Debug, clap::Args)]
pub struct ByKey {
    /// The topic
    #[arg(short, long)]
    topic: TopicName,
    /// The key
    #[arg(short = 'k', long = "msgKey")]
    key: String,
    #[command(flatten)]
    period: Period,
    /// List at most so many
    #[arg(short = 'm', long = "maxNum", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
}

impl ByKey {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        self.period.check()?;
        let query = KeyQuery {
            topic: self.topic,
            cluster: self.cluster,
            key: self.key,
            unique: false,
            from_time: self.period.begin,
            to_time: self.period.end,
            max_messages: self.count,
        };
        let found = admin.find_by_key(&query).await?;
        let views =
            found.map(|all| Vec::from_iter(all.iter().map(|it| MessageView::new(it, None, None))));
        out.report(views, |out, views| {
            let rows = views.iter().map(|it| row![it.msg_id, it.queue_id, it.queue_offset]);
            out.table(&["Message ID", "QID", "Offset"], rows)
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tracked {
    #[serde(flatten)]
    message: MessageView,
    tracks: Vec<Track>,
    /// An offset id finds a message without any name server, but not its groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    tracks_error: Option<String>,
}

async fn show(
    admin: &Admin,
    message: &Stored,
    charset: &'static Encoding,
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let tracks = admin.tracks(message).await;
    let tracked = Tracked {
        message: MessageView::new(message, None, Some(charset)),
        tracks_error: tracks.as_ref().err().map(ToString::to_string),
        tracks: tracks.unwrap_or_default(),
    };
    out.show(&tracked, |out| {
        print_fields(&tracked.message, out)?;
        out.line("")?;
        match &tracked.tracks_error {
            Some(error) => out.line(format_args!("WARN: its consumers are unknown: {error}"))?,
            None => out.lines(tracked.tracks.is_empty().then_some("WARN: No Consumer"))?,
        }
        out.lines(tracked.tracks.iter().map(|Track { consumer_group, track_type, error }| {
            let error = or_null(error.as_ref());
            format!("MessageTrack [consumerGroup={consumer_group}, trackType={track_type}, exceptionDesc={error}]")
        }))?;
        out.line("")
    })
}

async fn hand_over(
    admin: &Admin,
    message: &Stored,
    (group, client_id): (&GroupName, &str),
    out: &mut Output<'_>,
) -> Result<(), Error> {
    let consumed = admin.hand_over(message, group, client_id).await?;
    let Consumed { order, auto_commit, verdict, remark, spent_millis } = &consumed;
    out.show(&consumed, |out| {
        out.line(format_args!(
            "ConsumeMessageDirectlyResult [order={order}, autoCommit={auto_commit}, \
             consumeResult={}, remark={}, spentTimeMills={spent_millis}]",
            verdict.name(),
            or_null(remark.as_ref()),
        ))
    })?;
    if matches!(verdict, Verdict::Success | Verdict::Commit) {
        Ok(())
    } else {
        Err(Error::NotConsumed)
    }
}
