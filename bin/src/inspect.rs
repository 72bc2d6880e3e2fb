//! `mqadmin inspectStore`, the one command that reads a broker's files instead of asking it.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use apogee_admin::{
    commands::{Error, Output},
    operations::Progress,
};
use apogee_adoption::{Folder, Report};
use apogee_common::{
    LogOffset, QueueId, QueueOffset, Timestamp, TopicName,
    properties::{KEYS, UNIQUE_KEY},
    record::Record,
};
use apogee_store::{Inventory, Layout, LogReader, Store, changes_of, held_for};
use serde::Serialize;

type Cause = Box<dyn std::error::Error>;

#[derive(clap::Args)]
pub struct InspectStore {
    /// A broker's storePathRootDir, RocketMQ's or Apogee's
    #[arg(value_name = "DIR")]
    root: PathBuf,
    /// RocketMQ's storePathCommitLog, if it has one
    #[arg(long = "commitLog", value_name = "DIR")]
    log: Option<PathBuf>,
    /// Also print a line for each record
    #[arg(long)]
    dump: bool,
    /// Only the records from this log offset on
    #[arg(long, value_name = "OFFSET", default_value_t = 0, requires = "dump")]
    from: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    log_offset: LogOffset,
    size: usize,
    stored_at: Timestamp,
    topic: &'a str,
    queue_id: QueueId,
    queue_offset: QueueOffset,
    held_for: Option<&'a str>,
    msg_id: Option<String>,
    keys: Option<String>,
    changes: Vec<String>,
}

#[derive(Serialize)]
struct Summary {
    writer: &'static str,
    #[serde(flatten)]
    report: Report,
}

impl InspectStore {
    pub fn run(self, out: &mut Output<'_>) -> Result<(), Error> {
        let (tell, mut printed, mut told) = (out.watcher(), Ok(()), None);
        let watch = |record: &Record<'_>, range: &Range<LogOffset>| {
            let done = (record.log_offset - range.start) >> 20;
            if told.replace(done) != Some(done) {
                tell(Progress { unit: "MiB", done, total: (range.end - range.start) >> 20 });
            }
            if self.dump && record.log_offset.0 >= self.from && printed.is_ok() {
                printed = dump(record, out);
            }
        };
        let summary =
            if Store::is_at(&self.root) { ours(&self.root, watch) } else { self.theirs(watch) };
        printed?;
        let summary = summary.map_err(Error::Other)?;
        print(&summary, out)?;
        match summary.report.inventory.faults.is_empty() {
            true => Ok(()),
            false => Err(Error::Other("the store is damaged".into())),
        }
    }

    fn theirs(&self, watch: impl FnMut(&Record<'_>, &Range<LogOffset>)) -> Result<Summary, Cause> {
        let mut layout = Layout::default();
        layout.log = self.log.as_ref().map(std::path::absolute).transpose()?.unwrap_or(layout.log);
        let folder = Folder::new(&self.root, &layout);
        if !folder.is_rocketmqs() {
            return Err(format!("{} is no broker's storePathRootDir", self.root.display()).into());
        }
        let is_running = matches!(folder.lock(), Err(apogee_adoption::Error::InUse(_)));
        let (_, mut report) = apogee_adoption::survey(&folder, &[], watch)?;
        report.notes.extend(
            is_running.then(|| "RocketMQ is running here, so the figures may not agree".into()),
        );
        Ok(Summary { writer: "RocketMQ", report })
    }
}

fn ours(
    root: &Path,
    mut watch: impl FnMut(&Record<'_>, &Range<LogOffset>),
) -> Result<Summary, Cause> {
    let (scratch, range) = (tempfile::tempdir()?, LogReader::of_store(root)?.range);
    let inventory = apogee_store::inspect(root, scratch.path(), |record| watch(record, &range))?;
    Ok(Summary { writer: "Apogee", report: Report { inventory, ..Report::default() } })
}

fn dump(record: &Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
    let text = |key| record.properties.get(key).map(|it| String::from_utf8_lossy(it).into_owned());
    let line = Line {
        log_offset: record.log_offset,
        size: record.bytes.len(),
        stored_at: record.stored_at,
        topic: record.topic,
        queue_id: record.queue,
        queue_offset: record.queue_offset,
        held_for: held_for(record),
        msg_id: text(UNIQUE_KEY),
        keys: text(KEYS),
        changes: changes_of(record).iter().map(|change| format!("{change:?}")).collect(),
    };
    out.show(&line, |out| {
        let place = match (line.topic, line.held_for) {
            (TopicName::STATE, _) => "state".into(),
            (_, Some(real)) => format!("held for {real}"),
            (topic, None) => {
                format!("{topic} queue {} offset {}", line.queue_id, line.queue_offset)
            }
        };
        let names = line.msg_id.iter().chain(&line.keys).chain(&line.changes).map(String::as_str);
        let rest = Vec::from_iter([&*place].into_iter().chain(names)).join("; ");
        out.line(format_args!(
            "{:>12} {:>8} B at {}: {rest}",
            line.log_offset.0, line.size, line.stored_at
        ))
    })
}

fn print(summary: &Summary, out: &mut Output<'_>) -> Result<(), Error> {
    let Report { inventory: it @ Inventory { faults, .. }, modes, notes } = &summary.report;
    let is_theirs = summary.writer == "RocketMQ";
    out.show(summary, |out| {
        out.line(match is_theirs {
            true => "This is RocketMQ's data, and mqbroker can adopt it. These carry over:",
            false => "This is Apogee's data. It holds:",
        })?;
        let counts = [
            ("Topics", it.topics),
            ("Messages in queues", it.messages),
            ("Groups", it.groups),
            ("Committed offsets", it.offsets),
            ("Pending delayed messages", it.timers),
            ("Open transactions", it.transactions),
            ("Popped and not acked", it.unacked),
        ];
        let counts = counts.into_iter().chain(is_theirs.then_some(("Consume modes", *modes)));
        out.lines(counts.map(|(name, count)| format!("  {name:<25} {count}")))?;
        out.line(format_args!(
            "The log has {} intact records, from offset {} to {}.",
            it.records, it.log_start, it.log_end
        ))?;
        out.lines(notes.iter().map(|note| format!("NOTE: {note}")))?;
        out.lines(faults.iter().map(|fault| format!("DAMAGE: {fault}")))
    })
}
