//! Where each queue starts and ends.
//!
//! The log cannot tell alone: it keeps the messages of deleted topics, and has none of a queue whose
//! messages have all expired. RocketMQ's queue files cannot either: after a crash they lag behind it.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use apogee_common::{LogOffset, QueueId, QueueOffset, Timestamp, TopicSettings, record::Record};
use apogee_store::Edge;
use foldhash::HashMap;

use crate::{Error, config::Config, folder::list};

const ENTRY_LEN: u64 = 20;
/// The size in the entries that pad a queue's first file.
const FILLER: u32 = i32::MAX as u32;
/// Only a body has a checksum, so a larger step is taken for a damaged header.
const MAX_GAP: u64 = 1 << 20;

#[derive(Default)]
pub struct Queue {
    pub edges: Range<Edge>,
    /// Where its files have its first message that is still in the log.
    first: Option<LogOffset>,
    has_begun: bool,
    /// Messages between others that the log lacks.
    pub lost: u64,
}

impl Queue {
    /// Whether its files point at messages, and the log has none of them there.
    pub fn is_astray(&self) -> bool {
        self.first.is_some() && !self.has_begun
    }
}

#[derive(Default)]
pub struct Queues {
    pub topics: HashMap<String, BTreeMap<QueueId, Queue>>,
    /// The end of the last record that any of the files has.
    pub dispatched: LogOffset,
    doubtful_from: Option<Timestamp>,
    /// The records of topics that exist, which no queue has.
    pub passed_over: u64,
}

impl Queues {
    pub fn read(
        folder: &Path,
        log_start: LogOffset,
        doubtful_from: Option<Timestamp>,
    ) -> Result<Self, Error> {
        let mut all = Self { doubtful_from, ..Self::default() };
        for (topic, path) in list(folder)? {
            if topic.starts_with("%LMQ%") {
                return Err(Error::Unsupported(format!("{topic} is an LMQ topic")));
            }
            for (id, path) in
                list(&path)?.into_iter().filter_map(|(id, path)| Some((id.parse().ok()?, path)))
            {
                let numbered = list(&path)?
                    .into_iter()
                    .filter_map(|(name, path)| Some((name.parse().ok()?, path)));
                let queue = all.read_queue(&Vec::from_iter(numbered), log_start);
                let queue = queue.map_err(|error| Error::unreadable(&path, error))?;
                all.topics.entry(topic.clone()).or_default().insert(QueueId(id), queue);
            }
        }
        Ok(all)
    }

    /// Each file is named by the place of its first entry, in bytes.
    fn read_queue(&mut self, files: &[(u64, PathBuf)], log_start: LogOffset) -> io::Result<Queue> {
        let (mut first, mut end) = (None, 0);
        for (base, path) in files {
            let file = File::open(path)?;
            let written =
                count_while(&file, file.metadata()?.len() / ENTRY_LEN, |(_, len)| len != 0)?;
            let expired = count_while(&file, written, |(at, len)| len == FILLER || at < log_start)?;
            if first.is_none() && expired < written {
                first = Some((base / ENTRY_LEN + expired, entry(&file, expired)?.0));
            }
            if written > 0 {
                let (at, len) = entry(&file, written - 1)?;
                self.dispatched = self.dispatched.max(at + u64::from(len % FILLER));
                end = base / ENTRY_LEN + written;
            }
        }
        let edge = Edge { offset: QueueOffset(first.map_or(end, |it| it.0)), bytes_before: 0 };
        Ok(Queue { edges: edge..edge, first: first.map(|it| it.1), ..Queue::default() })
    }

    /// Takes note of a record, unless its topic has been deleted since.
    pub fn add(&mut self, record: &Record<'_>, config: &Config) -> Result<(), Error> {
        let exists = || config.topics.contains_key(record.topic);
        let known = self.topics.get(record.topic).and_then(|queues| queues.get(&record.queue));
        // A crash can lose a queue's entries, but not its folder while later entries survive.
        let is_new = (record.log_offset >= self.dispatched
            && (self.doubtful_from.is_some() || exists()))
            || (known.is_some() && self.doubtful_from.is_some_and(|it| it <= record.stored_at));
        if !known.and_then(|it| it.first).map_or(is_new, |first| first <= record.log_offset) {
            self.passed_over += u64::from(exists());
            return Ok(());
        }
        if known.is_none() {
            self.topics
                .entry(record.topic.into())
                .or_default()
                .insert(record.queue, Queue::default());
        }
        let Some(queue) =
            self.topics.get_mut(record.topic).and_then(|it| it.get_mut(&record.queue))
        else {
            return Ok(());
        };
        let (Range { start, end }, offset) = (&mut queue.edges, record.queue_offset);
        if !std::mem::replace(&mut queue.has_begun, true) && queue.first.is_none() {
            (start.offset, end.offset) = (offset, offset);
        }
        if offset - end.offset > MAX_GAP || record.queue.0 >= TopicSettings::MAX_QUEUES {
            let (at, topic, id) = (record.log_offset, record.topic, record.queue);
            return Err(Error::Unsupported(format!(
                "the record at log offset {at} claims offset {offset} of {topic} queue {id}, which ends at {}",
                end.offset
            )));
        }
        queue.lost += offset - end.offset;
        start.offset = start.offset.min(offset);
        *end =
            Edge { offset: offset + 1, bytes_before: end.bytes_before + record.bytes.len() as u64 };
        Ok(())
    }
}

/// A log offset and a size.
fn entry(file: &File, index: u64) -> io::Result<(LogOffset, u32)> {
    let mut bytes = [0; 16];
    file.read_exact_at(&mut bytes[..12], index * ENTRY_LEN)?;
    let both = u128::from_be_bytes(bytes);
    Ok((LogOffset((both >> 64) as u64), (both >> 32) as u32))
}

/// How many of the first `len` entries pass a test that no later one passes once one has failed.
fn count_while(
    file: &File,
    len: u64,
    passes: impl Fn((LogOffset, u32)) -> bool,
) -> io::Result<u64> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if passes(entry(file, middle)?) { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}
