//! Reading a log or a whole store that no broker is using, without changing it.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use apogee_common::{LogOffset, QueueOffset, Timestamp, record::Record};
use serde::Serialize;

use crate::{
    Disk, Entry, FORMAT, Found, OpenError, ReadError, RealDisk, RecordSource, TimerKey, Wait,
    bundles::{CARD, Card},
    checkpoint::Saved,
    disk::{self, Doing, FileError, Files},
    flush::FlushNote,
    log::Log,
    manifest::{self, CHECKPOINT_COPY, FLUSH_NOTE, MANIFEST, Manifest, REMNANTS, TIMERS},
    queue::QueueFiles,
    remnants::Remnants,
    state::{Applier, State},
    timers::RunFiles,
};

const PAGE: usize = 4096;
/// Of the faults that are listed.
const MAX_FAULTS: usize = 100;

#[derive(Debug)]
struct ReadOnly;

impl Disk for ReadOnly {
    fn is_writable(&self) -> bool {
        false
    }
}

/// What a store holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub log_start: LogOffset,
    pub log_end: LogOffset,
    pub records: u64,
    pub topics: u64,
    /// In queues.
    pub messages: u64,
    pub groups: u64,
    /// The queues on which a group has a place, for each group.
    pub offsets: u64,
    pub timers: u64,
    pub transactions: u64,
    /// Popped, and not acked.
    pub unacked: u64,
    /// What is damaged.
    pub faults: Vec<String>,
}

impl Inventory {
    pub fn fault(&mut self, fault: impl ToString) {
        match self.faults.len() {
            ..MAX_FAULTS => self.faults.push(fault.to_string()),
            MAX_FAULTS => self.faults.push("there are more".into()),
            _ => {}
        }
    }
}

pub struct LogReader {
    log: Log,
    /// From the first segment to the end of the last.
    pub range: Range<LogOffset>,
    /// Before this, what is no record is damage and not the end.
    pub durable: LogOffset,
}

impl LogReader {
    /// Its segments say how large they are.
    pub fn of_rocketmq(
        folder: &Path,
        usual_len: u64,
        durable: LogOffset,
    ) -> Result<Self, OpenError> {
        let first = disk::numbers_in(folder)?.first().map(|&base| disk::numbered(folder, base));
        let len = first.map(|path| path.metadata().doing("inspect", &path)).transpose()?;
        let len = len.map(|it| it.len()).filter(|&len| len > 0).unwrap_or(usual_len);
        let log =
            Log::new(Files(Arc::new(ReadOnly)), folder.into(), len, Some(LogOffset(u64::MAX)));
        let mut bases = Vec::from_iter(disk::numbers_in(folder)?.into_iter().map(LogOffset));
        // The newest may have yet to get its size.
        while bases
            .pop_if(|base| disk::numbered(folder, base.0).metadata().is_ok_and(|it| it.len() == 0))
            .is_some()
        {}
        Self::over(log, &bases, durable)
    }

    pub fn of_store(root: &Path) -> Result<Self, OpenError> {
        let log = read_manifest(root)?.log(&Files(Arc::new(ReadOnly)), root);
        let (bases, durable) =
            (log.segments()?, FlushNote::peek(&Files(Arc::new(ReadOnly)), &root.join(FLUSH_NOTE)));
        let durable = durable.max(log.inherited.unwrap_or_default());
        Self::over(log, &bases, durable)
    }

    fn over(log: Log, bases: &[LogOffset], durable: LogOffset) -> Result<Self, OpenError> {
        let ends = bases.first().zip(bases.last());
        let range = ends.map(|(&first, &last)| first..last + log.segment_len()).unwrap_or_default();
        log.check_segments(range.clone())?;
        Ok(Self { log, range, durable })
    }

    pub fn segment_len(&self) -> u64 {
        self.log.segment_len()
    }

    /// Visits the verified records and the damage among them, and returns where the log ends.
    pub fn scan<E: From<FileError>>(
        &self,
        visit: impl FnMut(Found<'_>) -> Result<(), E>,
    ) -> Result<LogOffset, E> {
        self.log.scan(self.range.clone(), self.durable, visit)
    }

    /// In words.
    pub fn damage(&self, at: &Range<LogOffset>) -> String {
        format!(
            "{} bytes at log offset {} in {} are damaged",
            at.end - at.start,
            at.start,
            self.log.path(at.start).display()
        )
    }
}

fn read_manifest(root: &Path) -> Result<Manifest, OpenError> {
    let missing =
        || OpenError::Manifest { path: root.join(MANIFEST), cause: "it is missing".into() };
    Manifest::read(root)?.ok_or_else(missing)
}

/// Verifies one of our stores, apart from its key index and the insides of bundles. `scratch` is an
/// empty folder, and `watch` is shown each record.
pub fn inspect(
    root: &Path,
    scratch: &Path,
    mut watch: impl FnMut(&Record<'_>),
) -> Result<Inventory, OpenError> {
    let (_lock, manifest) = (manifest::lock(root)?, read_manifest(root)?);
    let (files, layout) = (Files(Arc::new(ReadOnly)), manifest.layout.under(root));
    let (reader, mut found) = (LogReader::of_store(root)?, Inventory::default());
    let mut saved = stand_in(root, &layout.checkpoint, scratch)?;
    saved.verify().into_iter().for_each(|error| found.fault(error));
    let rows = saved.load(reader.range.start == LogOffset(0) && manifest.inherited.is_none())?;
    let (state, mark) = (State::from_rows(rows, &saved.runs)?, &saved.mark);
    reader.log.check_segments(mark.log_start..mark.position)?;
    let queue_files = layout.queue_files(&files);
    verify_queues(&state, &queue_files, &mut found)?;
    let remnants = Remnants::open(files.clone(), root.join(REMNANTS), &reader.log)?;
    remnants.check(&saved.remnants, mark.log_start, &state)?;

    let mut applier = Applier::resume(mark.position, mark.clock, FORMAT);
    found.log_start = mark.log_start;
    found.log_end = reader.log.scan(
        mark.log_start..reader.range.end,
        reader.durable.max(mark.position),
        |seen| {
            match seen {
                Found::Damage(at, _) => found.fault(reader.damage(&at)),
                Found::Record(record) => {
                    found.records += 1;
                    watch(record);
                    if record.log_offset >= mark.position {
                        let (segment, offset) =
                            (reader.log.path(record.log_offset), record.log_offset);
                        let applied = applier.record(&state, &queue_files, record);
                        applied.map_err(|_| OpenError::UnknownRecord { segment, offset })?;
                    }
                }
            }
            Ok::<_, OpenError>(())
        },
    )?;
    if found.log_end < reader.durable.max(mark.position) {
        found.fault(reader.damage(&(found.log_end..reader.durable.max(mark.position))));
    }
    count(&state, &mut found);
    for held in state.transactions.lock().keys().filter(|&&at| at < mark.log_start) {
        remnants.read(*held, None, &mut Vec::new()).unwrap_or_else(|it| found.fault(it));
    }
    let (mut after, topics) =
        (Some(TimerKey::default()), BTreeSet::from_iter(state.topics().iter().map(|it| it.id)));
    while let Some(key) = after {
        let page = state.timers.page(key, Timestamp(u64::MAX), PAGE)?;
        for timer in page.timers.iter().filter(|it| topics.contains(&it.topic)) {
            found.timers += 1;
            if timer.key.offset < mark.log_start {
                remnants
                    .read(timer.key.offset, None, &mut Vec::new())
                    .unwrap_or_else(|it| found.fault(it));
            }
        }
        after = page.last;
    }
    for name in disk::names_in(&root.join(REMNANTS))? {
        let path = root.join(REMNANTS).join(name);
        if path.extension().is_some_and(|it| it == CARD)
            && let Err(error) = Card::read(&path)
        {
            found.fault(error);
        }
    }
    Ok(found)
}

/// Loading a checkpoint repairs it and removes what it does not need, so that is done to a copy.
fn stand_in(root: &Path, table: &Path, scratch: &Path) -> Result<Saved, FileError> {
    let copy = |from: &Path, name| {
        let to: PathBuf = scratch.join(name);
        disk::found(fs::copy(from, &to).doing("read", from)).map(|_| to)
    };
    let (table, second) =
        (copy(table, "checkpoint")?, copy(&root.join(CHECKPOINT_COPY), CHECKPOINT_COPY)?);
    let timers = scratch.join(TIMERS);
    fs::create_dir(&timers).doing("create", &timers)?;
    for id in disk::numbers_in(&root.join(TIMERS))? {
        let run = disk::numbered(&root.join(TIMERS), id);
        let run = std::path::absolute(&run).doing("resolve", &run)?;
        symlink(&run, disk::numbered(&timers, id)).doing("link", &run)?;
    }
    let runs = RunFiles::new(Files(Arc::new(ReadOnly)), timers)?;
    Ok(Saved::new(Files(Arc::new(RealDisk)), table, second, runs))
}

/// A store that has yet to build any has none to verify.
fn verify_queues(
    state: &State,
    files: &QueueFiles,
    found: &mut Inventory,
) -> Result<(), FileError> {
    let (mut entries, has_any) = (Vec::<Entry>::new(), files.has_any()?);
    for queue in state.queues().iter().filter(|_| has_any) {
        let Range { start, end } = queue.edges();
        let read = (start.offset.0..end.offset.0).step_by(PAGE).try_for_each(|from| {
            entries.clear();
            let page = QueueOffset(from)..end.offset.min(QueueOffset(from + PAGE as u64));
            files.read(queue.key, page, Wait::ForDisk, &mut entries)
        });
        match read {
            Err(ReadError::File(error)) => return Err(error),
            read => read.unwrap_or_else(|error| found.fault(error)),
        }
    }
    Ok(())
}

fn count(state: &State, found: &mut Inventory) {
    for topic in state.topics().iter().filter(|topic| !topic.name.is_system()) {
        found.topics += 1;
        for queue in topic.queues() {
            found.messages += queue.edges().end.offset - queue.edges().start.offset;
            for (_, cursor) in queue.cursors.lock().iter().filter(|(group, _)| !group.is_system()) {
                let leases = cursor.leases.iter().flat_map(|leases| leases.by_offset());
                found.unacked += leases.map(|(range, _)| range.end - range.start).sum::<u64>();
                found.offsets += u64::from(cursor.progress.is_some());
            }
        }
    }
    found.groups = state.groups.read().len() as u64;
    found.transactions = state.transactions.lock().len() as u64;
}
