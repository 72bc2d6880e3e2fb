//! Timers, open transactions and leases against a plain model, under a seeded mix of everything.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicI32, Ordering::SeqCst},
    },
};

use apogee_common::LogOffset;
use apogee_store::{Store, TruncateError};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::rig::*;

pub struct Workload {
    random: Rng,
    pub ledger: Ledger,
    now: u64,
    /// What was flushed, and so must survive.
    promised: LogOffset,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let (ledger, now, promised) = Default::default();
        Self { random: Rng::with_seed(seed), ledger, now, promised }
    }

    /// Leaves in the ledger what a truncation cut, since a crash in the middle may not.
    pub fn step(&mut self, store: &Store) -> Outcome {
        self.ledger.cut(store.positions().appended);
        self.promised = self.promised.max(store.positions().flushed);
        let topic = ["orders", "orders", "audit"][self.random.usize(..3)];
        if let Some(lacking) = ["orders", topic].into_iter().find(|it| store.topic(it).is_none()) {
            return self.ledger.create(store, lacking);
        }
        match self.random.u8(..100) {
            0..45 => self.use_timers(store, topic)?,
            45..60 => self.use_transactions(store, topic)?,
            60..75 => self.use_leases(store)?,
            75..76 if topic == "audit" => self.ledger.delete(store, topic)?,
            75..87 => drop(store.checkpoint()?),
            87..93 => store.expire(far_future(), 4)?,
            93..97 => store.flush()?,
            _ => self.truncate(store)?,
        }
        Ok(())
    }

    fn use_timers(&mut self, store: &Store, topic: &'static str) -> Outcome {
        let Self { random, ledger, now, .. } = self;
        // Few distinct times, so that timers tie and a renewed one meets its own old key.
        let due = *now / 8 * 8 + 8 * random.u64(..4) * [1, 1, 20][random.usize(..3)];
        match (random.u8(..10), random.choice(ledger.book.timers.keys().copied())) {
            (0, Some(key)) => ledger.cancel(store, key),
            (1 | 2, Some(key)) => ledger.renew(store, key, due).map(drop),
            (3 | 4, _) => {
                *now += random.u64(..12);
                ledger.fire(store, *now, random.usize(1..6))
            }
            _ => ledger.schedule(store, topic, due, random.usize(1..700)).map(drop),
        }
    }

    fn use_transactions(&mut self, store: &Store, topic: &'static str) -> Outcome {
        let Self { random, ledger, .. } = self;
        match (random.u8(..8), random.choice(ledger.book.halves.keys().copied())) {
            (0 | 1, Some(half)) => ledger.ask(store, half).map(drop),
            (2..5, Some(half)) => ledger.settle(store, half, random.bool()),
            _ => ledger.prepare(store, topic, random.usize(1..700)).map(drop),
        }
    }

    fn use_leases(&mut self, store: &Store) -> Outcome {
        let Self { random, ledger, .. } = self;
        let start = random.u64(..LEASED);
        let range = start..LEASED.min(start + random.u64(1..5));
        match random.u8(..16) {
            0 => ledger.reset(store, start),
            1 | 2 => ledger.set_moved(store, random.bool()),
            3..9 => ledger.ack(store, range),
            _ => ledger.lend(store, range, random.u64(..9)),
        }
    }

    fn truncate(&mut self, store: &Store) -> Outcome {
        let Some(to) = self.ledger.ends().nth_back(self.random.usize(..6)) else { return Ok(()) };
        match store.truncate(to) {
            Err(TruncateError::BeforeCheckpoint { .. }) => Ok(()),
            result => {
                self.promised = self.promised.min(to);
                Ok(result?)
            }
        }
    }

    /// Asserts that the store stands at the end of some record, and has kept its promise.
    #[track_caller]
    fn check(&self, store: &Store) {
        let (end, promised) = (store.positions().appended, self.promised);
        assert!(end >= promised, "the log ends at {end}, but {promised} was promised");
        self.ledger.at(end).check(store);
    }

    /// Fires all that is left, which the model allows only once and in order.
    pub fn drain(&mut self, store: &Store) {
        self.ledger.cut(store.positions().appended);
        while !self.ledger.book.timers.is_empty() {
            self.ledger.fire(store, 1 << 40, 16).unwrap();
        }
        self.ledger.check(store);
    }
}

#[test]
fn nothing_is_lost_or_repeated_across_checkpoints_expiry_cuts_and_restarts() {
    for seed in 0..4 {
        let (site, mut workload) = (Site::new(), Workload::new(seed));
        let mut store = site.open();
        for _ in 0..400 {
            workload.step(&store).unwrap();
            if workload.random.u8(..25) == 0 {
                drop(store);
                if workload.random.u8(..3) == 0 {
                    site.remove("checkpoint");
                }
                store = site.open();
            }
            workload.check(&store);
        }
        assert!(!site.names("remnants").is_empty() && !site.names("timers").is_empty());
        workload.drain(&store);
    }
}

#[test]
fn power_may_be_lost_at_any_point() {
    for seed in 10..13 {
        let site = Site::new();
        site.disk.track(&site.options.root);
        let images = Arc::new(Mutex::new(Vec::new()));
        let (disk, taken) = (Arc::downgrade(&site.disk), images.clone());
        let random = Mutex::new(Rng::with_seed(seed));
        site.disk.before(move |op, _| {
            let random = &mut *random.lock();
            if random.u8(..if op == Op::Write { 32 } else { 6 }) == 0 {
                taken.lock().push(disk.upgrade().unwrap().cut_power(random));
            }
            Ok(())
        });
        let (store, mut workload) = (site.open(), Workload::new(seed));
        for _ in 0..160 {
            workload.step(&store).unwrap();
            for image in mem::take(&mut *images.lock()) {
                workload.check(&site.restored(&image).open());
            }
        }
        assert!(!site.names("remnants").is_empty());
    }
}

#[test]
fn kills_and_losses_of_power_may_follow_each_other() {
    for seed in 20..24 {
        let (mut site, mut workload) = (Site::new(), Workload::new(seed));
        site.disk.track(&site.options.root);
        for _ in 0..16 {
            let syncs_left = Arc::new(AtomicI32::new(workload.random.i32(0..50)));
            let left = syncs_left.clone();
            site.disk.before(move |op, _| {
                left.fetch_sub((op != Op::Write).into(), SeqCst);
                if left.load(SeqCst) < 0 { Err(io::Error::other("killed")) } else { Ok(()) }
            });
            if let Ok(store) = site.try_open() {
                workload.check(&store);
                while workload.step(&store).is_ok() {}
            }
            assert!(syncs_left.load(SeqCst) < 0, "the store failed by itself");
            if workload.random.u8(..3) == 0 {
                site = site.restored(&site.disk.cut_power(&mut workload.random));
                site.disk.track(&site.options.root);
            }
            workload.check(&site.restored(&site.disk.after_power_loss(|| false)).open());
        }
        site.disk.mend();
        workload.drain(&site.open());
    }
}

#[test]
fn any_write_outside_the_log_may_find_the_disk_full() {
    for seed in 30..33 {
        let (site, mut workload) = (Site::new(), Workload::new(seed));
        let (store, random) = (site.open(), Mutex::new(Rng::with_seed(seed)));
        site.disk.before(move |op, path| {
            let is_in = |part: &str| path.to_str().unwrap().contains(part);
            let odds = if ["timers", "remnants", "copy"].into_iter().any(is_in) { 3 } else { 40 };
            let may_fail =
                op == Op::Write && !["commitlog", "cut", "flushed"].into_iter().any(is_in);
            match may_fail && random.lock().u8(..odds) == 0 {
                true => Err(io::ErrorKind::StorageFull.into()),
                false => Ok(()),
            }
        });
        let mut failures = 0;
        for _ in 0..300 {
            if let Err(error) = workload.step(&store) {
                // A truncation that fails stops the store.
                if error.is::<TruncateError>() {
                    break;
                }
                assert!(error.to_string().contains("the disk is full"), "{error}");
                failures += 1;
                workload.check(&site.restored(&site.image()).open());
                store.check_space().unwrap();
            }
            workload.check(&store);
        }
        assert!(failures > 0);
        site.disk.mend();
        drop(store);
        workload.drain(&site.open());
    }
}
