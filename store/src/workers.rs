//! The store's threads. They are apart so that none waits for another's work: the flusher syncs
//! the log, the indexer empties memory into files, the keeper takes checkpoints, the reaper expires
//! segments, and the archiver tends what is left of them.

use std::{
    fmt::Display,
    io,
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use apogee_common::LogOffset;
use parking_lot::{Condvar, Mutex};

use crate::{FlushMode, Store, WriteError, append::MAX_FRESH_TIMERS};

/// How much new log wakes each thread ahead of its period.
const FLUSH_BYTES: u64 = 32 << 20;
const INDEX_BYTES: u64 = 1 << 20;
const CHECKPOINT_BYTES: u64 = 128 << 20;

const INDEX_PERIOD: Duration = Duration::from_millis(500);
const KEEPER_PERIOD: Duration = Duration::from_secs(1);
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(5);
/// A checkpoint writes to the file of each busy queue. For each so many, it waits once more as long.
const QUEUES_PER_CHECKPOINT: usize = 8 << 10;

#[derive(Default)]
struct Bell {
    state: Mutex<Call>,
    rung: Condvar,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Call {
    #[default]
    None,
    Work,
    Stop,
}

impl Bell {
    fn ring(&self, call: Call) {
        let mut state = self.state.lock();
        *state = call.max(*state);
        drop(state);
        self.rung.notify_one();
    }

    /// Waits for a ring or for `period`, and returns false when it is time to stop.
    fn wait(&self, period: Duration) -> bool {
        let mut state = self.state.lock();
        self.rung.wait_while_for(&mut state, |state| *state == Call::None, period);
        std::mem::take(&mut *state) != Call::Stop
    }
}

#[derive(Default)]
pub(crate) struct Bells {
    flusher: Bell,
    indexer: Bell,
    keeper: Bell,
    reaper: Bell,
    archiver: Bell,
}

impl Bells {
    #[inline]
    pub fn appended(&self, range: Range<LogOffset>, mode: FlushMode) {
        let crosses = |step| range.start.0 / step != range.end.0 / step;
        if mode == FlushMode::Sync || crosses(FLUSH_BYTES) {
            self.flusher.ring(Call::Work);
        }
        if crosses(INDEX_BYTES) {
            self.indexer.ring(Call::Work);
        }
        if crosses(CHECKPOINT_BYTES) {
            self.keeper.ring(Call::Work);
        }
    }
}

/// Runs a store's background work until dropped.
pub struct Workers {
    store: Arc<Store>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(store: &Arc<Store>) -> io::Result<Self> {
        let mut workers = Self { store: store.clone(), threads: Vec::new() };
        for (name, run) in [
            ("flusher", flusher as fn(&Store)),
            ("indexer", indexer),
            ("keeper", keeper),
            ("reaper", reaper),
            ("archiver", archiver),
        ] {
            let store = store.clone();
            workers
                .threads
                .push(thread::Builder::new().name(name.into()).spawn(move || run(&store))?);
        }
        Ok(workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let Bells { flusher, indexer, keeper, reaper, archiver } = &self.store.bells;
        [flusher, indexer, keeper, reaper, archiver]
            .into_iter()
            .for_each(|bell| bell.ring(Call::Stop));
        self.store.bundles.home.iter().for_each(|home| home.archive.close());
        // A thread's panic has been printed already.
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn flusher(store: &Store) {
    let mut errors = Errors::default();
    while store.bells.flusher.wait(store.flush_every) {
        errors.report("flush", store.flush());
    }
}

fn indexer(store: &Store) {
    let mut errors = Errors::default();
    while store.bells.indexer.wait(INDEX_PERIOD) {
        let caught_up = errors.report("index", store.index_some());
        if caught_up == Some(false) {
            store.bells.indexer.ring(Call::Work);
        }
    }
}

fn keeper(store: &Store) {
    let mut errors = [(); 2].map(|()| Errors::default());
    let mut checkpointed = (Instant::now(), LogOffset(0));
    let check_every = store.retention.lock().check_every;
    while store.bells.keeper.wait(KEEPER_PERIOD.min(check_every)) {
        errors[0].report("check the disk", store.check_space());
        let appended = store.marks.appended.get();
        store.log.cool(LogOffset(appended.0.saturating_sub(store.hot_bytes)));
        let rolled = store.log.base(appended) > checkpointed.1;
        let stretch = match store.state.timers.fresh_len() < MAX_FRESH_TIMERS / 4 {
            true => 1 + (store.queue_files.spread() / QUEUES_PER_CHECKPOINT) as u32,
            false => 1,
        };
        if rolled
            || appended - checkpointed.1 >= CHECKPOINT_BYTES / 2 * u64::from(stretch)
            || checkpointed.0.elapsed() >= CHECKPOINT_PERIOD * stretch
        {
            errors[1].report("take a checkpoint", store.checkpoint());
            checkpointed = (Instant::now(), appended);
        }
    }
}

fn reaper(store: &Store) {
    let (mut errors, check_every) = (Errors::default(), store.retention.lock().check_every);
    while store.bells.reaper.wait(check_every) {
        let (hour, start) = (jiff::ZonedDateTime::now().hour() as u8, store.log.start());
        errors.report("expire segments", store.expire(SystemTime::now(), hour));
        // A round may have left some for the next.
        if store.log.start() > start && store.has_removed_expired() {
            [&store.bells.reaper, &store.bells.archiver].iter().for_each(|it| it.ring(Call::Work));
        }
    }
}

fn archiver(store: &Store) {
    let mut errors = [(); 2].map(|()| Errors::default());
    let check_every = store.retention.lock().check_every;
    while store.bells.archiver.wait(check_every) {
        errors[0].report("remove spent remnants", store.review_bundles());
        if errors[1].report("keep the archive", store.archive_some()) == Some(true) {
            store.bells.archiver.ring(Call::Work);
        }
    }
}

impl Store {
    /// Until then the disk is no emptier, and forcible cleaning would go on.
    fn has_removed_expired(&self) -> bool {
        self.log.segments().is_ok_and(|all| all.first() == Some(&self.log.start()))
    }

    /// One round of the indexer's work. Returns whether there is no more.
    pub fn index_some(&self) -> Result<bool, WriteError> {
        let round = || {
            if self.queue_files.unspilled_entries() >= self.queue_files.batch_len() {
                self.queue_files.spill(self.marks.confirmed.get())?;
            }
            if self.space.shortage().is_none() {
                self.allocate_ahead()?;
            }
            self.index.step(&self.log, || self.marks.appended.get())
        };
        self.marks.healthy().and_then(|()| round().map_err(|error| self.trouble(error)))
    }
}

/// Logs an error once, not at every retry.
#[derive(Default)]
struct Errors(Option<String>);

impl Errors {
    fn report<T>(&mut self, doing: &str, result: Result<T, impl Display>) -> Option<T> {
        let error = result.as_ref().err().map(ToString::to_string);
        if let Some(error) = error.as_ref().filter(|_| error != self.0) {
            tracing::error!("cannot {doing}: {error}");
        }
        self.0 = error;
        result.ok()
    }
}
