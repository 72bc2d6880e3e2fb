//! Losing power, or just the process, at any point of a seeded workload.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
    },
};

use apogee_common::LogOffset;
use apogee_store::{FlushMode, Store};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::rig::*;

struct Workload {
    random: Rng,
    mode: FlushMode,
    history: History,
    /// What must survive: everything acknowledged under sync flush, or else flushed.
    promised: LogOffset,
}

impl Workload {
    fn new(seed: u64, mode: FlushMode) -> Self {
        println!("seed {seed}");
        let (history, promised) = Default::default();
        Self { random: Rng::with_seed(seed), mode, history, promised }
    }

    /// Does one thing, and returns the history that a crash in the middle may leave a part of.
    fn step(&mut self, store: &Store) -> (History, LogOffset, Outcome) {
        if self.random.u8(..40) == 0 {
            return self.truncate(store);
        }
        let (promised, outcome) = (self.promised, self.act(store));
        let last = self.history.ends().last().unwrap_or_default();
        if self.mode == FlushMode::Sync && store.is_settled(last) {
            self.promised = self.promised.max(last);
        }
        self.promised = self.promised.max(store.positions().flushed);
        (self.history.clone(), promised, outcome)
    }

    fn act(&mut self, store: &Store) -> Outcome {
        let (random, history) = (&mut self.random, &mut self.history);
        let (topic, queue) = (["orders", "audit"][random.usize(..2)], random.u32(..2));
        if store.topic(topic).is_none() {
            return Ok(history.create(store, topic, 2).map(drop)?);
        }
        match random.u8(..100) {
            0..55 => drop(history.send(store, topic, queue, random.usize(1..900))?),
            55..63 => drop(history.commit(store, topic, queue, random.u64(..50))?),
            63..64 => drop(history.delete(store, topic)?),
            64..72 => drop(store.index_some()?),
            72..78 => drop(store.checkpoint()?),
            78..81 => store.expire(far_future(), 4)?,
            81..85 => store.flush()?,
            _ if self.mode == FlushMode::Sync => store.flush()?,
            _ => {}
        }
        Ok(())
    }

    fn truncate(&mut self, store: &Store) -> (History, LogOffset, Outcome) {
        let (before, ends) = (self.history.clone(), self.history.ends().collect::<Vec<_>>());
        let Some(&to) = ends.iter().rev().nth(self.random.usize(..8)) else {
            return (before, self.promised, Ok(()));
        };
        match store.truncate(to) {
            Err(apogee_store::TruncateError::BeforeCheckpoint { .. }) => {
                (before, self.promised, Ok(()))
            }
            result => {
                self.promised = self.promised.min(to);
                if result.is_ok() {
                    self.history.cut(to);
                }
                (before, self.promised, result.map_err(Into::into))
            }
        }
    }
}

/// Asserts that the store holds a prefix of `history` that reaches `promised`.
fn check_prefix(store: &Store, history: &mut History, promised: LogOffset) {
    let end = store.positions().appended;
    assert!(end >= promised, "the log ends at {end}, but {promised} was promised");
    history.cut(end);
    history.check(store);
}

fn lose_power_throughout(seed: u64, mode: FlushMode) {
    let site = Site::with(|options| options.flush = mode);
    site.disk.track(&site.options.root);
    let images = Arc::new(Mutex::new(Vec::new()));
    let (disk, taken) = (Arc::downgrade(&site.disk), images.clone());
    let random = Mutex::new(Rng::with_seed(seed));
    site.disk.before(move |op, _| {
        let random = &mut *random.lock();
        if random.u8(..if op == Op::Write { 24 } else { 6 }) == 0 {
            taken.lock().push(disk.upgrade().unwrap().cut_power(random));
        }
        Ok(())
    });
    let (store, mut workload) = (site.open(), Workload::new(seed, mode));
    for _ in 0..150 {
        let (history, promised, outcome) = workload.step(&store);
        outcome.unwrap();
        for image in mem::take(&mut *images.lock()) {
            check_prefix(&site.restored(&image).open(), &mut history.clone(), promised);
        }
    }
    workload.history.check(&store);
}

#[test]
fn under_sync_flush_every_acknowledged_message_survives() {
    (0..3).for_each(|seed| lose_power_throughout(seed, FlushMode::Sync));
}

#[test]
fn under_async_flush_a_clean_prefix_survives() {
    (10..13).for_each(|seed| lose_power_throughout(seed, FlushMode::Async));
}

/// A killed process leaves work that the next one sees but that is not on the disk yet.
#[test]
fn kills_and_losses_of_power_may_follow_each_other() {
    for seed in 20..26 {
        let mode = [FlushMode::Sync, FlushMode::Async][seed as usize % 2];
        let mut site = Site::with(|options| options.flush = mode);
        site.disk.track(&site.options.root);
        let mut workload = Workload::new(seed, mode);
        for _ in 0..16 {
            let syncs_left = AtomicI32::new(workload.random.i32(0..40));
            let dead = Arc::new(AtomicBool::new(false));
            let dying = dead.clone();
            site.disk.before(move |op, _| {
                dying.fetch_or(op != Op::Write && syncs_left.fetch_sub(1, SeqCst) <= 0, SeqCst);
                if dying.load(SeqCst) { Err(io::Error::other("killed")) } else { Ok(()) }
            });
            match site.try_open() {
                Ok(store) if !dead.load(SeqCst) => {
                    workload.history.cut(store.positions().appended);
                    assert!(store.positions().appended >= workload.promised);
                    while workload.step(&store).2.is_ok() {}
                }
                _ => {}
            }
            assert!(dead.load(SeqCst), "the store failed by itself");
            if workload.random.u8(..3) == 0 {
                site = site.restored(&site.disk.cut_power(&mut workload.random));
                site.disk.track(&site.options.root);
            }
            let survivor = site.restored(&site.disk.after_power_loss(|| false));
            check_prefix(&survivor.open(), &mut workload.history.clone(), workload.promised);
        }
    }
}

#[test]
fn a_segment_whose_name_a_killed_process_did_not_sync_is_kept() {
    let site = Site::new();
    site.disk.track(&site.options.root);
    site.disk.fail(Op::SyncFolder, "commitlog");
    site.refusal();
    site.disk.mend();

    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 3);
    store.flush().unwrap();
    history.check(&site.restored(&site.disk.after_power_loss(|| false)).open());
}

#[test]
fn a_cut_that_a_killed_process_did_not_sync_is_not_undone() {
    let site = Site::new();
    site.disk.track(&site.options.root);
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = history.send_many(&store, 6);
    store.flush().unwrap();
    site.disk.fail(Op::SyncFile, "commitlog");
    store.truncate(sent[2].end).unwrap_err();
    site.disk.mend();
    drop(store);

    history.cut(sent[2].end);
    history.check(&site.open());
    history.check(&site.restored(&site.disk.after_power_loss(|| false)).open());
}

#[test]
fn records_written_through_the_map_are_flushed_too() {
    let site = Site::with(|options| options.layout.segment_len = 256 << 10);
    site.disk.track(&site.options.root);
    let store = site.open();
    let mut history = History::begin(&store);
    for n in 0..60 {
        history.send(&store, "orders", n % 2, 10_000).unwrap();
        if n == 40 {
            store.flush().unwrap();
        }
    }
    let (flushed, mut random) = (store.positions().flushed, Rng::with_seed(1));
    for _ in 0..4 {
        let survivor = site.restored(&site.disk.cut_power(&mut random));
        check_prefix(&survivor.open(), &mut history.clone(), flushed);
    }
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_checkpoint_over_many_queue_files_makes_them_all_durable() {
    let site = Site::with(|options| options.layout.segment_len = 64 << 10);
    site.disk.track(&site.options.root);
    let (store, mut history) = (site.open(), History::default());
    history.create(&store, "wide", 70).unwrap();
    (0..70).for_each(|queue| drop(history.send(&store, "wide", queue, 10).unwrap()));
    store.checkpoint().unwrap();

    let image = site.disk.after_power_loss(|| false);
    let queue_files = image.iter().filter(|(name, _)| name.starts_with("consumequeue"));
    assert_eq!(queue_files.map(|(_, bytes)| bytes.len()).collect::<Vec<_>>(), [36; 70]);
    history.check(&site.restored(&image).open());
}

/// Recovery rebuilds a file whose ends are lost, which hides a missing sync from the other tests.
#[test]
fn a_checkpoint_makes_the_queue_and_index_files_durable() {
    let site = Site::new();
    site.disk.track(&site.options.root);
    let store = site.open();
    let mut history = History::begin(&store);
    for _ in 0..3 {
        history.send_many(&store, 13);
        assert!(store.index_some().unwrap() && store.checkpoint().unwrap());
        let image = site.disk.after_power_loss(|| false);
        for name in [site.names("consumequeue"), site.names("index")].concat() {
            assert_eq!(image.get(&name), Some(&site.read(&name)), "{}", name.display());
        }
    }
    assert_eq!([site.names("consumequeue").len(), site.names("index").len()], [6, 3]);
}
