//! Starting from a log that RocketMQ wrote.
//!
//! Its state becomes our first checkpoint, and nothing is appended, so a slave can do this too. The
//! manifest is written last: until then all of ours is a draft, which the next try discards.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    ops::Range,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use apogee_common::{LogOffset, QueueId, Timestamp, TopicName, TopicSettings};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Change, Edge, FORMAT, Layout, OpenError, Options, RecordSource, Store, Timer, TopicId,
    Transaction,
    checkpoint::{Mark, Saved},
    disk::{self, Doing, FileError, Files},
    flush::FlushNote,
    log::Log,
    manifest::{self, CHECKPOINT_COPY, FLUSH_NOTE, MANIFEST, Manifest, TIMERS},
    recovery::SPILL_TIMERS,
    state::{Applier, Row, State},
    timers::RunFiles,
};

/// The folder for those of our files whose usual names RocketMQ has taken.
const OWN: &str = "apogee";
/// In that folder, until the manifest is written.
const DRAFT: &str = "draft";

/// The part of a log that RocketMQ wrote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inherited {
    pub end: LogOffset,
    /// Its last record, by which the log of a former master is recognised.
    pub last: LogOffset,
    pub digest: u32,
}

impl Inherited {
    pub fn digest_of(record: &[u8]) -> u32 {
        xxh3_64(record) as u32
    }
}

/// All that a RocketMQ store holds, in our terms.
#[derive(Default)]
pub struct Estate {
    pub segment_len: u64,
    pub log_start: LogOffset,
    pub inherited: Inherited,
    /// The latest store time.
    pub clock: Timestamp,
    pub topics: BTreeMap<TopicName, InheritedTopic>,
    /// Groups, their modes and their progress.
    pub changes: Vec<Change>,
    pub timers: Vec<Timer>,
    pub transactions: BTreeMap<LogOffset, Transaction>,
}

pub struct InheritedTopic {
    pub settings: TopicSettings,
    /// Those that have ever had a message.
    pub queues: BTreeMap<QueueId, Range<Edge>>,
}

/// The sole right to make a store of a folder that is none yet.
pub struct Heir {
    files: Files,
    root: PathBuf,
    layout: Layout,
    _lock: File,
}

impl Layout {
    pub(crate) fn beside_rocketmq(&self) -> Self {
        let Self { queues, index, checkpoint, abort, .. } = Self::default().under(OWN.as_ref());
        Self { queues, index, checkpoint, abort, ..self.clone() }
    }
}

impl Store {
    pub fn is_at(root: &Path) -> bool {
        root.join(MANIFEST).exists()
    }

    pub fn inherited(&self) -> Option<Inherited> {
        self.manifest.lock().inherited
    }

    /// Whether another inherited log is a beginning of this one. May block.
    pub fn continues(&self, other: Inherited) -> bool {
        let mut record = Vec::new();
        self.log.inherited >= Some(other.end)
            && self.log.holds(other.last)
            && self.log.read(other.last, None, &mut record).is_ok()
            && Inherited::digest_of(&record) == other.digest
    }
}

impl Heir {
    /// It writes nothing.
    pub fn claim(options: &Options) -> Result<Self, OpenError> {
        let root = path::absolute(&options.root).doing("resolve", &options.root)?;
        let (_lock, layout) =
            (manifest::lock(&root)?, options.layout.relative_to(&root).beside_rocketmq());
        let own = root.join(OWN);
        // Then the manifest was lost, and RocketMQ's files are out of date.
        if Store::is_at(&root) || manifest::holds_data(&own) && !own.join(DRAFT).exists() {
            return Err(OpenError::Foreign { found: own, manifest: root.join(MANIFEST) });
        }
        Ok(Self { files: Files(Arc::clone(&options.disk)), root, layout, _lock })
    }

    /// The store's first opening builds the queues and the index.
    pub fn inherit(self, estate: Estate) -> Result<(), OpenError> {
        let Self { files, root, .. } = &self;
        let layout = Layout { segment_len: estate.segment_len, ..self.layout.clone() };
        layout.under(root).check(root).map_err(OpenError::Layout)?;
        let (manifest, draft) =
            (Manifest::new(layout, Some(estate.inherited)), root.join(OWN).join(DRAFT));
        files.create_folder(&root.join(OWN))?;
        files.replace(&draft, |_| Ok(()))?;
        let layout = manifest.layout.under(root);
        let _locks = layout.claim_folders(files, root)?;
        settle(&manifest.log(files, root), estate.log_start..estate.inherited.end)?;

        let timers = root.join(TIMERS);
        disk::found(fs::remove_dir_all(&timers).doing("remove", &timers))?;
        let runs = RunFiles::new(files.clone(), timers)?;
        let mut saved =
            Saved::new(files.clone(), layout.checkpoint, root.join(CHECKPOINT_COPY), runs);
        let (position, log_start, clock) = (estate.inherited.end, estate.log_start, estate.clock);
        let (state, mut applier) = estate.into_state(&saved.runs)?;
        let mut rows = applier.freeze(&state, position);
        for (_, row) in &mut rows {
            if let Some(Row::Timers(mark)) = row {
                state.timers.write_frozen(&saved.runs, mark)?;
            }
        }
        saved.rewrite(&rows, &Mark { position, log_start, clock, ..Mark::default() })?;
        saved.update_copy_if(true)?;
        FlushNote::open(files, &root.join(FLUSH_NOTE))?;
        manifest.write(files, root)?;
        Ok(disk::remove_file(&draft)?)
    }
}

/// A killed RocketMQ may have left pages unsynced, and a segment that it had yet to give its size.
fn settle(log: &Log, records: Range<LogOffset>) -> Result<(), FileError> {
    for path in
        log.segments()?.into_iter().filter(|&base| base >= records.end).map(|it| log.path(it))
    {
        if path.metadata().doing("inspect", &path)?.len() == 0 {
            disk::remove_file(&path)?;
        }
    }
    log.sync(records.start, records.end)
}

impl Estate {
    fn into_state(self, runs: &RunFiles) -> Result<(State, Applier), FileError> {
        let (state, end) = (State::default(), self.inherited.end);
        let mut applier = Applier::resume(end, self.clock, FORMAT);
        for (name, InheritedTopic { settings, queues }) in self.topics {
            // A topic keeps the queues that its settings no longer count.
            let count =
                queues.last_key_value().map_or(0, |(id, _)| id.0 + 1).max(settings.queues());
            let wide = TopicSettings { read_queues: count, ..settings.clone() };
            let (TopicId(id), set) =
                (TopicId::inherited(&name), |it| Change::SetTopic(name.clone(), it));
            applier.changes(&state, [wide, settings].map(set), id..id, self.clock);
            for queue in state.topic(&name).iter().flat_map(|topic| topic.queues()) {
                queue.restore(queues.get(&queue.id()).cloned().unwrap_or_default());
            }
        }
        applier.changes(&state, self.changes, end..end, self.clock);
        for timers in self.timers.chunks(SPILL_TIMERS) {
            timers.iter().for_each(|&timer| state.timers.set(timer, false));
            state.timers.write_frozen(runs, &mut state.timers.freeze())?;
        }
        *state.transactions.lock() = self.transactions;
        applier.touch_all(&state);
        Ok((state, applier))
    }
}
