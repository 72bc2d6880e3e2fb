//! The store as a whole: opening, closing and looking things up.

use std::{
    fs::File,
    net::SocketAddr,
    path::{self, PathBuf},
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use apogee_common::{
    GroupName, GroupSettings, Histogram, LogOffset, MessageId, Permission, TopicName, TopicSettings,
};
use parking_lot::Mutex;

use crate::{
    Appender, Change, Confirmation, Epoch, FlushMode, Mode, OpenError, Options, Positions,
    Retention, Topic, Transaction, Usage, WriteError, Writer,
    bundles::{Bundles, Home},
    checkpoint::{Checkpoints, Saved},
    disk::{self, DiskFile, Doing, FileError, Files, Space},
    flush::FlushNote,
    index::KeyIndex,
    log::Log,
    manifest::{self, ASIDE, CHECKPOINT_COPY, FLUSH_NOTE, Manifest, REMNANTS, RESERVE, TIMERS},
    positions::Watermarks,
    queue::QueueFiles,
    recovery::Recovery,
    remnants::Remnants,
    replica::{self, Mender},
    state::State,
    timers::RunFiles,
    workers::Bells,
};

const MAX_RESERVE: u64 = 32 << 20;

/// One broker's data. Nothing happens in the background until [`Workers`](crate::Workers) run.
pub struct Store {
    // Whoever needs several of these three takes them in this order.
    pub(crate) checkpoints: Mutex<Checkpoints>,
    pub(crate) flush_note: Mutex<FlushNote>,
    pub(crate) writer: Mutex<Writer>,

    pub(crate) log: Log,
    pub(crate) marks: Arc<Watermarks>,
    pub(crate) state: State,
    pub(crate) queue_files: QueueFiles,
    pub(crate) index: KeyIndex,
    pub(crate) remnants: Remnants,
    pub(crate) bundles: Bundles,
    pub(crate) space: Space,
    pub(crate) bells: Bells,
    pub(crate) mender: Mender,
    pub(crate) confirm_limit: AtomicU64,
    pub(crate) tenure: AtomicU64,
    pub(crate) manifest: Mutex<Manifest>,
    pub(crate) flush_times: Mutex<Histogram>,

    pub(crate) host: SocketAddr,
    pub(crate) flush_mode: FlushMode,
    pub(crate) flush_every: Duration,
    pub(crate) confirmation: Confirmation,
    pub(crate) retention: Mutex<Retention>,
    pub(crate) hot_bytes: u64,
    pub(crate) aside: PathBuf,
    pub(crate) known_format: u32,
    pub(crate) files: Files,
    pub(crate) root: PathBuf,
    has_lost_records: bool,
    log_folder: PathBuf,
    abort: PathBuf,
    /// Last, so that they are released after every file is closed.
    _locks: Vec<File>,
}

impl Store {
    /// Opens the store at `options.root`, creating it if there is none, and recovers it.
    pub fn open(options: Options) -> Result<Self, OpenError> {
        let files = Files(options.disk);
        let root = path::absolute(&options.root).doing("resolve", &options.root)?;
        files.create_folder(&root)?;
        let lock = manifest::lock(&root)?;
        let mut manifest = Manifest::open(&files, &root, &options.layout)?;
        let mut locks = manifest.layout.under(&root).claim_folders(&files, &root)?;
        locks.push(lock);
        let is_replaced = replica::install(&files, &root, &manifest.layout.under(&root))?;
        if is_replaced {
            manifest = Manifest::open(&files, &root, &options.layout)?;
        }
        let layout = manifest.layout.under(&root);
        if layout.abort.exists() {
            tracing::warn!("the last run did not stop cleanly; recovering");
        }

        let log = manifest.log(&files, &root);
        let queue_files = layout.queue_files(&files);
        let index = KeyIndex::new(files.clone(), layout.index, options.keys_per_index_file);
        let space =
            Space::new(files.clone(), root.join(RESERVE), layout.segment_len.min(MAX_RESERVE));
        let (note, aside) = (FlushNote::open(&files, &root.join(FLUSH_NOTE))?, root.join(ASIDE));
        let remnants = Remnants::open(files.clone(), root.join(REMNANTS), &log)?;
        let home = options.archive.map(|it| Home::open(it, &files, &root)).transpose()?;
        let bundles = Bundles::open(
            files.clone(),
            root.join(REMNANTS),
            &log,
            home,
            options.bundle_cache_len,
        )?;
        let runs = RunFiles::new(files.clone(), root.join(TIMERS))?;
        let mut saved =
            Saved::new(files.clone(), layout.checkpoint, root.join(CHECKPOINT_COPY), runs);
        saved.is_seeded = is_replaced;

        let confirmed = match options.confirmation {
            Confirmation::OnAppend => LogOffset(u64::MAX),
            Confirmation::External => LogOffset(0),
        };
        let (mender, was_flushed) = (Mender(options.replicas), note.read());
        let recovery = Recovery {
            log: &log,
            queue_files: &queue_files,
            bundles: &bundles,
            note: &note,
            aside: &aside,
            confirmed,
            mender: &mender,
            known_format: options.known_format,
        };
        let (state, writer) = match recovery.run(&mut saved) {
            Err(OpenError::File(error)) if error.is_no_space() => {
                space.exhausted(&error);
                recovery.run(&mut saved)?
            }
            other => other?,
        };
        remnants.check(&saved.remnants, log.start(), &state)?;
        index.restore(&saved.mark.index, || ())?;
        files.open_or_create(&layout.abort)?;
        // Expiry tries again, so a full disk need not stop the start.
        match saved.update_copy() {
            Err(error) if error.is_no_space() => space.exhausted(&error),
            other => other?,
        }

        let checkpoint = saved.mark.position;
        let store = Self {
            has_lost_records: is_replaced || writer.tail.end() < was_flushed,
            checkpoints: Mutex::new(Checkpoints { saved, frozen: None }),
            flush_note: Mutex::new(note),
            writer: Mutex::new(writer),
            log,
            marks: Arc::default(),
            state,
            queue_files,
            index,
            remnants,
            bundles,
            space,
            bells: Bells::default(),
            mender,
            confirm_limit: 0.into(),
            tenure: 0.into(),
            manifest: manifest.into(),
            flush_times: Mutex::default(),
            known_format: options.known_format,
            root,
            host: options.host,
            flush_mode: options.flush,
            flush_every: options.flush_every,
            confirmation: options.confirmation,
            retention: options.retention.into(),
            hot_bytes: options.hot_bytes,
            aside,
            files,
            log_folder: layout.log,
            abort: layout.abort,
            _locks: locks,
        };
        store.resume(checkpoint);
        store.check_bundles()?;
        match store.check_space() {
            // Consumers can still drain a full disk.
            Ok(()) | Err(WriteError::Full(_)) => Ok(store),
            Err(error) => Err(error.into()),
        }
    }

    /// Starts this broker's stretch of the log, durably. A master does so before it writes.
    pub fn open_epoch(&self) -> Result<(), WriteError> {
        self.begin_with(Change::OpenEpoch { id: manifest::random_id() })
    }

    /// The same for a master that a controller has elected.
    pub fn open_elected_epoch(&self, number: u32) -> Result<(), WriteError> {
        // An earlier try may have failed only in its flush.
        let is_open = self.epochs().last().is_some_and(|epoch| epoch.number == number);
        if is_open && self.writer.lock().is_master {
            return self.flush();
        }
        self.begin_with(Change::OpenElectedEpoch { id: manifest::random_id(), number })
    }

    fn begin_with(&self, epoch: Change) -> Result<(), WriteError> {
        self.append_as(true, |log| log.changes(vec![epoch]))?
            .0
            .inspect_err(|_| self.stand_down())?;
        self.flush()
    }

    /// Puts everything on disk, so that the next start has nothing to apply.
    pub fn close(&self) -> Result<(), WriteError> {
        self.flush()?;
        self.checkpoint()?;
        disk::remove_file(&self.abort).map_err(WriteError::File)
    }

    /// Sorts a failed file operation by what it means for later writes.
    pub(crate) fn trouble(&self, error: FileError) -> WriteError {
        if error.is_sync() {
            self.marks.fail(error)
        } else if error.is_no_space() {
            self.space.exhausted(&error);
            WriteError::Full(error.to_string())
        } else {
            WriteError::File(error)
        }
    }

    #[inline]
    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.state.topic(name).filter(|topic| !topic.name.is_system())
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        let topics = self.state.topics.read();
        topics.values().filter(|topic| !topic.name.is_system()).cloned().collect()
    }

    /// The hidden topic that holds a topic's delayed messages, once it has been copied anywhere.
    pub fn journal(&self, topic: &TopicName) -> Option<Arc<Topic>> {
        self.state.journal(topic)
    }

    /// Gives a topic its journal, unless it has one or is gone.
    pub fn open_journal(&self, topic: &TopicName) -> Result<(), WriteError> {
        let create = |log: &mut Appender<'_>| {
            let topic = self.topic(topic).filter(|_| self.journal(topic).is_none());
            log.changes(Vec::from_iter(topic.and_then(|topic| {
                let settings = TopicSettings::new(topic.queues.len() as u32, Permission::READ);
                Some(Change::SetTopic(topic.name.journal().ok()?, settings))
            })))
        };
        self.journal(topic).map_or_else(|| self.append(create)?.0, |_| Ok(()))
    }

    #[inline]
    pub fn group(&self, name: &str) -> Option<Arc<GroupSettings>> {
        self.state.groups.read().get(name).cloned()
    }

    pub fn groups(&self) -> Vec<(GroupName, Arc<GroupSettings>)> {
        self.state.groups.read().iter().map(|(name, group)| (name.clone(), group.clone())).collect()
    }

    pub fn mode(&self, group: &GroupName, topic: &TopicName) -> Option<Mode> {
        self.state.modes.read().get(&(group.clone(), topic.clone())).copied()
    }

    /// The open transaction whose half message is at `half`.
    #[inline]
    pub fn transaction(&self, half: LogOffset) -> Option<Transaction> {
        self.state.transactions.lock().get(&half).cloned()
    }

    pub fn open_transactions(&self) -> usize {
        self.state.transactions.lock().len()
    }

    /// All open transactions, oldest first. They are copied a few at a time, since sends wait meanwhile.
    pub fn transactions(&self) -> impl Iterator<Item = (LogOffset, Transaction)> {
        let page = |from: LogOffset| {
            let open = self.state.transactions.lock();
            open.range(from..).take(1024).map(|(&half, it)| (half, it.clone())).collect::<Vec<_>>()
        };
        let next = move |last: &Vec<(LogOffset, _)>| Some(page(last.last()?.0 + 1));
        std::iter::successors(Some(page(LogOffset(0))), next).flatten()
    }

    pub fn epochs(&self) -> Vec<Epoch> {
        self.state.epochs.read().clone()
    }

    /// The offset id of a record written by this broker.
    pub fn id_of(&self, offset: LogOffset) -> MessageId {
        MessageId { broker: self.host, offset }
    }

    pub fn log_id(&self) -> String {
        self.manifest.lock().log_id.clone()
    }

    pub fn segment_len(&self) -> u64 {
        self.log.segment_len()
    }

    /// The format whose kinds of record may be written. See [`Change::UseFormat`].
    pub fn format(&self) -> u32 {
        self.state.format()
    }

    pub fn known_format(&self) -> u32 {
        self.known_format
    }

    /// Whether recovery found less of the log than had been flushed.
    pub fn has_lost_records(&self) -> bool {
        self.has_lost_records
    }

    /// An error once the store has stopped writing.
    pub fn health(&self) -> Result<(), WriteError> {
        self.marks.healthy()
    }

    /// Waits until a topic has changed since the last call. It is for one caller.
    pub async fn topics_changed(&self) {
        self.state.topics_changed.notified().await;
    }

    /// Durably replaces a small file of the owner's, under the root. It may hold a secret. May block.
    pub fn keep(&self, name: &str, bytes: &[u8]) -> Result<(), FileError> {
        let fill = |file: &DiskFile| file.make_private().and_then(|()| file.write_at(bytes, 0));
        self.files.replace(&self.root.join(name), fill).map(drop)
    }

    /// The first offset that has not expired.
    pub fn log_start(&self) -> LogOffset {
        self.log.start()
    }

    pub fn positions(&self) -> Positions {
        // Appended last, so that it is never behind the others.
        let (flushed, confirmed) = (self.marks.flushed.get(), self.marks.confirmed.get());
        Positions { appended: self.marks.appended.get(), flushed, confirmed }
    }

    /// Whether `offset` is near enough to the end of the log to be expected in memory.
    pub fn is_recent(&self, offset: LogOffset) -> bool {
        self.marks.appended.get() - offset <= self.hot_bytes
    }

    /// Of the volume that holds the log.
    pub fn disk_usage(&self) -> Result<Usage, FileError> {
        self.files.usage(&self.log_folder)
    }
}
