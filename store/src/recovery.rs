//! Recovery and truncation, which are one act: load the checkpoint, apply the log after it, and
//! cut whatever follows.

use std::{collections::BTreeSet, ops::Range, path::Path, sync::Arc};

use apogee_common::{
    LogOffset, QueueOffset,
    record::{Record, sys_flag},
};
use foldhash::HashMap;

use crate::{
    Confirmation, Entry, OpenError, Queue, ReadError, Store, TruncateError, Writer,
    bundles::Bundles,
    checkpoint::{Mark, Saved},
    disk::FileError,
    flush::FlushNote,
    log::{Found, Log, Pace, Tail},
    queue::{Arrival, Edge, QueueFiles, QueueKey},
    replica::Mender,
    state::{Applier, State, UnknownRecord},
    timers::RunFiles,
};

/// Keeps memory flat however much log is applied.
const SPILL_ENTRIES: usize = 1 << 17;
pub(crate) const SPILL_TIMERS: usize = 1 << 20;
/// Of the damaged queue files, in the log.
const MAX_NAMED: usize = 10;

pub(crate) struct Recovery<'a> {
    pub log: &'a Log,
    pub queue_files: &'a QueueFiles,
    pub bundles: &'a Bundles,
    pub note: &'a FlushNote,
    /// Where cut bytes are kept.
    pub aside: &'a Path,
    /// How far the log is known to be confirmed, apart from what the checkpoint says.
    pub confirmed: LogOffset,
    pub mender: &'a Mender,
    pub known_format: u32,
}

impl Recovery<'_> {
    /// Returns the state at the end of the log, and the writer that continues from there.
    pub fn run(&self, saved: &mut Saved) -> Result<(State, Writer), OpenError> {
        let segments = self.log.segments()?;
        let is_whole = segments.first().is_none_or(|first| first.0 == 0);
        let rows = saved.load(is_whole && self.log.inherited.is_none())?;
        let state = State::from_rows(rows, &saved.runs)?;
        let mark = &saved.mark;
        if state.format() > self.known_format {
            return Err(OpenError::Format {
                path: self.log.path(mark.position),
                found: state.format(),
            });
        }
        let end = segments.last().map_or(LogOffset(0), |&last| last + 1);
        self.log.check_segments(mark.log_start..end.max(mark.position).max(self.note.read()))?;
        self.log.set_start(mark.log_start);
        self.queue_files.reset();
        let mut topics: BTreeSet<_> = state.topics().iter().map(|topic| topic.id).collect();

        let mut applier = Applier::resume(mark.position, mark.clock, self.known_format);
        self.rebuild_damaged_queues(&state, &mut applier, mark)?;
        let end = self.replay(&state, &mut applier, mark.position, &saved.runs)?;
        if end < self.note.read() {
            tracing::error!(
                "the log is damaged at {end}, though it was flushed to {}",
                self.note.read()
            );
        }
        self.cut(end)?;

        topics.extend(state.topics().iter().map(|topic| topic.id));
        self.queue_files.remove_topics(|topic| topics.contains(&topic))?;
        Ok((state, Writer::new(Tail::open(self.log, end)?, applier)))
    }

    fn cut(&self, at: LogOffset) -> Result<(), FileError> {
        self.note.lower(at)?;
        self.log.cut(at, self.aside)
    }

    /// [`Log::scan`], with damaged records repaired where a replica has them.
    fn scan<E: From<FileError>>(
        &self,
        state: &State,
        range: Range<LogOffset>,
        durable: LogOffset,
        mut visit: impl FnMut(Found<'_>) -> Result<(), E>,
    ) -> Result<LogOffset, E> {
        self.log.scan(range, durable, |found| {
            let Found::Damage(mut at, mut bytes) = found else { return visit(found) };
            let mend = |at| self.mender.mend(self.log, &state.epochs.read(), at);
            while let Some(copy) = (!at.is_empty()).then(|| mend(at.start)).flatten()
                && let Ok(record) = Record::parse(&copy)
            {
                visit(Found::Record(&record))?;
                (at.start, bytes) = (self.log.past_filler(record.end())?, &[]);
            }
            if at.is_empty() { Ok(()) } else { visit(Found::Damage(at, bytes)) }
        })
    }

    fn replay(
        &self,
        state: &State,
        applier: &mut Applier,
        from: LogOffset,
        runs: &RunFiles,
    ) -> Result<LogOffset, OpenError> {
        self.scan(state, from..LogOffset(u64::MAX), self.note.read(), |found| {
            match found {
                Found::Record(record) => {
                    applier.record(state, self.queue_files, record).map_err(|UnknownRecord| {
                        let offset = record.log_offset;
                        OpenError::UnknownRecord { segment: self.log.path(offset), offset }
                    })?;
                }
                Found::Damage(at, bytes) => applier.damage(state, self.queue_files, at, bytes),
            }
            if state.timers.fresh_len() >= SPILL_TIMERS {
                state.timers.write_frozen(runs, &mut state.timers.freeze())?;
            }
            Ok(self.spill_if_many(from)?)
        })
    }

    /// Writes again, from the bundles and the log, the files of each queue that do not match the checkpoint.
    fn rebuild_damaged_queues(
        &self,
        state: &State,
        applier: &mut Applier,
        mark: &Mark,
    ) -> Result<(), FileError> {
        let mut damaged: HashMap<QueueKey, (Arc<Queue>, Range<Edge>)> = HashMap::default();
        for queue in state.queues() {
            match self.queue_files.verify(&queue) {
                Err(ReadError::File(error)) => return Err(error),
                Err(ReadError::Derived(path)) => {
                    // The first start of an inherited or seeded store has none of them.
                    if damaged.len() < MAX_NAMED && self.queue_files.has_any()? {
                        tracing::warn!("{} is missing or damaged; rebuilding it", path.display());
                    }
                    let edges = queue.edges();
                    queue.restore(edges.start..edges.start);
                    damaged.insert(queue.key, (queue, edges));
                }
                _ => {}
            }
        }
        if damaged.is_empty() {
            return Ok(());
        }
        let is_wanted = |key, run: &Range<_>| {
            damaged.get(&key).is_some_and(|(_, edges)| edges.start.offset < run.end)
        };
        self.bundles.entries(mark.log_start, is_wanted, |key, offset, entry| {
            let Entry { log_offset, len, tag_hash, stored_at, .. } = entry;
            let message = Arrival { offset, log_offset, len, tag_hash, stored_at };
            let (queue, edges) = &damaged[&key];
            if offset >= edges.start.offset {
                applier.retained_message(self.queue_files, queue, message);
            }
            self.spill_if_many(mark.position)
        })?;
        let mut pace = Pace::new("building the queues", mark.log_start..mark.position);
        let reached = self.scan(state, mark.log_start..mark.position, mark.position, |found| {
            match found {
                Found::Record(record) => {
                    pace.reach(record.log_offset);
                    let topic = state
                        .topic(record.topic)
                        .filter(|topic| topic.id.reaches(record.log_offset));
                    let key = topic.map(|topic| QueueKey { topic: topic.id, id: record.queue });
                    // A queue that was trimmed starts after its first record in the log. In an
                    // inherited log, a deleted topic of the same name may have come further.
                    if let Some((queue, edges)) = key.and_then(|key| damaged.get(&key))
                        && (edges.start.offset..edges.end.offset).contains(&record.queue_offset)
                        && record.sys_flag & sys_flag::PREPARED == 0
                    {
                        applier.stored_message(self.queue_files, queue, record);
                    }
                }
                Found::Damage(at, _) => applier.damage(state, self.queue_files, at, &[]),
            }
            self.spill_if_many(mark.position)
        })?;
        if reached < mark.position {
            applier.damage(state, self.queue_files, reached..mark.position, &[]);
        }
        for (queue, edges) in
            damaged.values().filter(|(queue, edges)| queue.edges().end.offset < edges.end.offset)
        {
            applier.lost(self.queue_files, queue, QueueOffset(edges.end.offset.0 - 1));
        }
        Ok(())
    }

    fn spill_if_many(&self, checkpoint: LogOffset) -> Result<(), FileError> {
        let is_many =
            self.queue_files.unspilled_entries() >= SPILL_ENTRIES.max(self.queue_files.batch_len());
        if is_many { self.queue_files.spill_all(self.confirmed.max(checkpoint)) } else { Ok(()) }
    }
}

impl Store {
    /// Takes back everything from `to` on, while the store is in use. What is cut is set aside,
    /// and those who wait for it to settle get an error. One who has appended but does not wait
    /// yet can tell only by the [`tenure`](Self::tenure), so a master must first stand down.
    pub fn truncate(&self, to: LogOffset) -> Result<(), TruncateError> {
        let mut checkpoints = self.checkpoints.lock();
        let note = self.flush_note.lock();
        let mut writer = self.writer.lock();
        self.marks.healthy().map_err(OpenError::from)?;
        let (mark, appended) = (checkpoints.saved.mark.clone(), self.marks.appended.get());
        if to < mark.position {
            return Err(TruncateError::BeforeCheckpoint { to, checkpoint: mark.position });
        }
        let reached =
            self.log.scan(mark.position..to.min(appended), appended, |_| Ok::<_, OpenError>(()))?;
        if reached != to {
            return Err(TruncateError::NotABoundary(to));
        }

        let recovery = Recovery {
            log: &self.log,
            queue_files: &self.queue_files,
            bundles: &self.bundles,
            note: &note,
            aside: &self.aside,
            confirmed: self.marks.confirmed.get(),
            mender: &self.mender,
            known_format: self.known_format,
        };
        checkpoints.frozen = None;
        self.confirm(LogOffset(0));
        let recovered = self.index.restore(&mark.index, || {
            self.marks.each().into_iter().for_each(|position| position.rewind(to));
            recovery.cut(to)?;
            recovery.run(&mut checkpoints.saved)
        });
        let is_master = writer.is_master;
        let state;
        (state, *writer) = recovered.map_err(OpenError::from).flatten().inspect_err(|error| {
            // The old writer no longer matches the log.
            let cause = Arc::new(std::io::Error::other(error.to_string()));
            self.marks.fail(FileError { action: "truncate", path: self.log.path(to), cause });
        })?;
        writer.is_master = is_master;
        // Recovery stops short of `to` if it meets damage that was never flushed.
        self.marks.each().into_iter().for_each(|position| position.rewind(writer.tail.end()));
        self.state.replace(state);
        Ok(())
    }

    /// Sets the positions of a store that has just recovered from `checkpoint`.
    pub(crate) fn resume(&self, checkpoint: LogOffset) {
        let end = self.writer.lock().tail.end();
        self.marks.appended.advance(end);
        self.marks.flushed.advance(checkpoint);
        self.marks.confirmed.advance(match self.confirmation {
            Confirmation::OnAppend => end,
            Confirmation::External => checkpoint,
        });
    }
}
