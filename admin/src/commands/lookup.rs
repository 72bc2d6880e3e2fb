//! `queryMsgById`, `queryMsgByKey` and `queryMsgByUniqueKey`.

use std::io;

use apogee_client::Stored;
use apogee_common::{MessageId, Timestamp, TopicName, properties};

use super::{
    Error, flags,
    messages::{body_text, properties_text},
    output::{Output, local_time, row},
};
use crate::operations::{Admin, KeyQuery, Partial};

/// A message is stored again with each retry, under the same unique key.
const MAX_COPIES: u16 = 32;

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
}

impl ById {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        for id in self.ids {
            match (id.parse::<MessageId>(), &self.topic) {
                (Ok(offset_id), topic) => {
                    let cluster = self.cluster.as_deref();
                    let found = admin.find_by_id(offset_id, topic.as_ref(), cluster).await?;
                    print(&found.ok_or(Error::NoMessage(id))?, out)?;
                }
                (Err(_), Some(topic)) => {
                    let (topic, cluster) = (topic.clone(), self.cluster.clone());
                    ByUniqueKey { id, topic, cluster, all: false }.run(admin, out).await?;
                }
                (Err(_), None) => {
                    return Err(Error::Usage(
                        "that is no offset id; to find a producer's id, give -t",
                    ));
                }
            }
        }
        Ok(())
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
    #[arg(short = 'a', long = "showAll")]
    all: bool,
}

impl ByUniqueKey {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let query = KeyQuery {
            topic: self.topic,
            cluster: self.cluster,
            key: self.id,
            unique: true,
            from_time: None,
            to_time: None,
            max_messages: MAX_COPIES,
        };
        let found = admin.find_by_key(&query).await?;
        let shown = if self.all { found.value.len() } else { 1 };
        found.value.iter().take(shown).try_for_each(|message| print(message, out))?;
        conclude(found, query)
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
    /// The earliest store time: milliseconds, or yyyy-MM-dd#HH:mm:ss:SSS
    #[arg(short = 'b', long = "beginTimestamp", value_parser = flags::time)]
    begin: Option<Timestamp>,
    /// The latest store time
    #[arg(short = 'e', long = "endTimestamp", value_parser = flags::time)]
    end: Option<Timestamp>,
    /// List at most so many
    #[arg(short = 'm', long = "maxNum", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// Only this cluster
    #[arg(short, long)]
    cluster: Option<String>,
}

impl ByKey {
    pub(super) async fn run(self, admin: &Admin, out: &mut Output<'_>) -> Result<(), Error> {
        let query = KeyQuery {
            topic: self.topic,
            cluster: self.cluster,
            key: self.key,
            unique: false,
            from_time: self.begin,
            to_time: self.end,
            max_messages: self.count,
        };
        let found = admin.find_by_key(&query).await?;
        let rows =
            found.value.iter().map(|m| row![m.id(), m.record().queue, m.record().queue_offset]);
        out.table(&["Message ID", "QID", "Offset"], rows)?;
        conclude(found, query)
    }
}

/// "Not found" is said only if every broker answered.
fn conclude(found: Partial<Vec<Stored>>, query: KeyQuery) -> Result<(), Error> {
    found.failures.check()?;
    if found.value.is_empty() { Err(Error::NoMessage(query.key)) } else { Ok(()) }
}

fn print(message: &Stored, out: &mut Output<'_>) -> io::Result<()> {
    let record = message.record();
    let bracketed = |key| format!("[{}]", message.property(key).unwrap_or_default());
    let fields = [
        ("OffsetID:", record.id().to_string()),
        ("Topic:", record.topic.into()),
        ("Tags:", bracketed(properties::TAGS)),
        ("Keys:", bracketed(properties::KEYS)),
        ("Queue ID:", record.queue.to_string()),
        ("Queue Offset:", record.queue_offset.to_string()),
        ("CommitLog Offset:", record.log_offset.to_string()),
        ("Reconsume Times:", record.reconsume_times.to_string()),
        ("Born Timestamp:", local_time(record.born_at.0.cast_signed())),
        ("Store Timestamp:", local_time(record.stored_at.0.cast_signed())),
        ("Born Host:", record.born_host.to_string()),
        ("Store Host:", record.store_host.to_string()),
        ("System Flag:", record.sys_flag.to_string()),
        ("Properties:", properties_text(message)),
        ("Message Body:", body_text(message)),
    ];
    fields.iter().try_for_each(|(label, value)| out.line(format_args!("{label:<20} {value}")))?;
    out.line("")
}
