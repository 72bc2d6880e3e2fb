//! Copying a log to another store: by its bytes, by a seed, and one record at a time.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
    },
};

use apogee_common::{
    LogOffset, QueueId, QueueOffset, Timestamp, TopicName,
    record::{Draft, Placement},
};
use apogee_store::{
    Change, FORMAT, FlushMode, Replicas, ReplicateError, Store, Wait, Wanted, WriteError,
};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::{owed::Workload, rig::*};

fn end(store: &Store) -> LogOffset {
    store.positions().appended
}

fn slave(site: &Site) -> Store {
    let store = site.open();
    store.stand_down();
    store
}

/// Copies what `to` lacks, in pieces of the lengths that `chunk` gives.
fn copy(from: &Store, to: &Store, mut chunk: impl FnMut() -> usize) -> Result<(), ReplicateError> {
    let (mut sent, mut partial) = (end(to), Vec::new());
    while sent < end(from) {
        let at = LogOffset(sent.0 - partial.len() as u64);
        sent = from.log_bytes(sent, chunk(), Wait::ForDisk, &mut partial).unwrap();
        partial.drain(..to.replicate(at, &partial)?);
    }
    assert_eq!((end(to), partial.len()), (end(from), 0));
    Ok(())
}

pub fn send_seed(from: &Store, to: &Store) -> Outcome {
    let log = apogee_store::Lineage {
        log_id: &from.log_id(),
        segment_len: from.segment_len(),
        inherited: None,
    };
    let (seed, mut incoming) = (from.seed()?, to.receive_seed(log, false)?);
    for (part, len) in seed.parts() {
        for at in (0..len).step_by(3000) {
            let mut bytes = vec![0; (len - at).min(3000) as usize];
            seed.read(part, at, &mut bytes)?;
            incoming.write(part, at, &bytes)?;
        }
    }
    Ok(incoming.finish()?)
}

#[test]
fn a_log_that_arrives_in_any_pieces_has_the_same_bytes_and_gives_the_same_state() {
    for seed in 0..2 {
        let flush = [FlushMode::Async, FlushMode::Sync][seed as usize % 2];
        let (home, away) = (Site::new(), Site::with(|options| options.flush = flush));
        let (mut workload, mut random) = (Workload::new(seed), Rng::with_seed(seed));
        let (mut master, mut replica) = (home.open(), slave(&away));
        for _ in 0..250 {
            workload.step(&master).unwrap();
            if end(&master) < end(&replica) {
                replica.truncate(end(&master)).unwrap();
            }
            // After a restart the log is read from its files, and not through the map.
            match random.u8(..20) {
                0 => master = (drop(master), home.open()).1,
                1 => replica = (drop(replica), slave(&away)).1,
                _ => {}
            }
            let limit = [2, 12, 300, 10_000][random.usize(..4)];
            copy(&master, &replica, || random.usize(1..limit)).unwrap();
        }
        workload.ledger.at(end(&master)).check(&replica);
        for base in (master.log_start().0..end(&master).0).step_by(SEGMENT as usize).map(LogOffset)
        {
            assert!(home.read(home.segment(base)) == away.read(away.segment(base)), "{base}");
        }
        replica.open_epoch().unwrap();
        workload.drain(&replica);
    }
}

#[test]
fn many_segments_can_arrive_at_once_or_again_but_not_with_a_gap_or_at_a_master() {
    let (home, away) = (Site::new(), Site::new());
    let (master, replica) = (home.open(), away.open());
    let mut history = History::begin(&master);
    let sent = history.send_many(&master, 50);
    let segments = home.segments().into_iter().map(|base| home.read(home.segment(LogOffset(base))));
    let log = &segments.flatten().collect::<Vec<_>>()[..end(&master).0 as usize];
    let offer = |at: LogOffset| replica.replicate(at, &log[at.0 as usize..]);

    assert!(matches!(offer(LogOffset(0)), Err(ReplicateError::Unexpected { .. })));
    replica.stand_down();
    assert!(matches!(offer(sent[0].at), Err(ReplicateError::Unexpected { .. })));
    replica.replicate(LogOffset(0), &log[..5000]).unwrap();
    assert_eq!(offer(LogOffset(0)).unwrap(), log.len());
    history.check(&replica);
    assert!(matches!(history.send(&replica, "orders", 0, 1), Err(WriteError::NotMaster)));
}

#[test]
fn whichever_byte_arrives_damaged_the_records_before_it_stay_and_the_rest_can_follow() {
    let home = Site::new();
    let master = home.open();
    let mut history = History::begin(&master);
    let victim = history.send_many(&master, 20).swap_remove(2);
    let away = Site::new();
    let (replica, mut log) = (slave(&away), home.read(home.segment(LogOffset(0))));
    for at in victim.at.0 as usize..victim.end.0 as usize {
        log[at] ^= 0x10;
        let error = replica.replicate(LogOffset(0), &log).unwrap_err();
        assert!(matches!(error, ReplicateError::Damaged { offset, .. } if offset == victim.at));
        assert_eq!(end(&replica), victim.at);
        log[at] ^= 0x10;
    }
    copy(&master, &replica, || 1000).unwrap();
    history.check(&replica);
}

#[test]
fn a_record_of_a_newer_format_stops_a_replica_until_it_is_upgraded() {
    let (home, mut away) = (Site::with(|options| options.known_format = FORMAT + 1), Site::new());
    let (master, replica) = (home.open(), slave(&away));
    let mut history = History::begin(&master);
    let (known, before) = (history.send_many(&master, 3)[2].end, history.clone());
    master.change(vec![Change::UseFormat(FORMAT + 1)]).unwrap();
    history.send_many(&master, 3);
    for _ in 0..2 {
        let error = copy(&master, &replica, || 4000).unwrap_err();
        assert!(matches!(error, ReplicateError::Unknown(offset) if offset == known));
        before.check(&replica);
    }
    drop(replica);

    away.options.known_format = FORMAT + 1;
    let replica = slave(&away);
    copy(&master, &replica, || 4000).unwrap();
    history.check(&replica);
    assert_eq!(replica.format(), FORMAT + 1);
}

#[test]
fn a_record_of_an_unknown_kind_is_never_skipped() {
    for topic in [TopicName::STATE, "apogee_sys_future"] {
        let site = Site::new();
        let (replica, store_host, mut log) = (slave(&site), site.options.host, Vec::new());
        let (log_offset, queue_offset, stored_at) = (LogOffset(0), QueueOffset(0), Timestamp(1));
        let place = Placement { log_offset, queue_offset, stored_at, store_host };
        Draft::new(topic, QueueId(0), &[1, 99], store_host).write(&place, &mut log);
        assert!(matches!(replica.replicate(log_offset, &log), Err(ReplicateError::Unknown(_))));
        assert_eq!(end(&replica), log_offset);
    }
}

#[test]
fn a_replica_with_a_full_disk_goes_on_when_there_is_room() {
    let (home, away) = (Site::new(), Site::new());
    let (master, replica) = (home.open(), slave(&away));
    let mut history = History::begin(&master);
    history.send_many(&master, 60);
    away.disk.fill(100);
    let error = copy(&master, &replica, || 1000).unwrap_err();
    assert!(matches!(error, ReplicateError::Write(WriteError::Full(_))), "{error}");
    away.disk.fill(0);
    replica.check_space().unwrap();
    copy(&master, &replica, || 1000).unwrap();
    history.check(&replica);
}

/// A master whose first segments have left only remnants, and a replica with other data.
struct Seeding {
    master: Store,
    workload: Workload,
    away: Site,
    old: History,
    _home: Site,
}

impl Seeding {
    fn new() -> Self {
        let (home, away, mut workload) = (Site::new(), Site::new(), Workload::new(1));
        let (master, replica) = (home.open(), away.open());
        (0..120).for_each(|_| workload.step(&master).unwrap());
        workload.ledger.cut(end(&master));
        assert!(master.log_start() > LogOffset(0) && !home.names("remnants").is_empty());
        assert!(!home.names("timers").is_empty() && !workload.ledger.book.halves.is_empty());

        let mut old = History::begin(&replica);
        old.send_many(&replica, 20);
        replica.index_some().unwrap();
        replica.close().unwrap();
        Self { master, workload, away, old, _home: home }
    }

    /// Asserts that the site has all of the old data or all of the new, and says if it is the new.
    fn check(&self, site: &Site) -> bool {
        let store = site.open();
        let is_new = store.log_id() == self.master.log_id();
        if is_new {
            self.workload.ledger.check(&store);
            let first = self.away.read(self.away.segment(LogOffset(0)));
            assert!(site.image().values().any(|it| *it == first), "the old log is not set aside");
        } else {
            self.old.check(&store);
        }
        is_new
    }
}

#[test]
fn a_seed_brings_all_that_is_owed_and_the_log_goes_on_from_it() {
    let Seeding { master, mut workload, _home, .. } = Seeding::new();
    let away = Site::with(|options| options.layout.segment_len = 2 * SEGMENT);
    send_seed(&master, &slave(&away)).unwrap();
    let replica = slave(&away);
    assert_eq!((replica.log_id(), replica.log_start()), (master.log_id(), master.log_start()));
    workload.ledger.check(&replica);
    assert!(!away.names("").iter().any(|name| name.to_str().unwrap().contains("aside")));

    workload.drain(&master);
    copy(&master, &replica, || 1000).unwrap();
    workload.ledger.check(&replica);
}

#[test]
fn a_loss_of_power_at_any_step_of_a_seed_leaves_the_old_data_or_the_new() {
    let seeding = Seeding::new();
    let (site, images) =
        (seeding.away.restored(&seeding.away.image()), Arc::new(Mutex::new(vec![])));
    let replica = slave(&site);
    site.disk.track(&site.options.root);
    let (disk, taken) = (Arc::downgrade(&site.disk), images.clone());
    site.disk.before(move |op, _| {
        let disk = disk.upgrade().unwrap();
        if op != Op::Write {
            taken.lock().extend([false, true].map(|lucky| disk.after_power_loss(|| lucky)));
        }
        Ok(())
    });
    send_seed(&seeding.master, &replica).unwrap();
    let received = images.lock().len();
    drop(replica);
    assert!(seeding.check(&site));

    let images = mem::take(&mut *images.lock());
    for (n, image) in images.iter().enumerate().filter(|&(n, it)| !images[..n].contains(it)) {
        assert!(seeding.check(&site.restored(image)) || n < received, "image {n}");
    }
}

#[test]
fn an_installation_that_is_killed_again_and_again_is_completed() {
    let seeding = Seeding::new();
    let site = seeding.away.restored(&seeding.away.image());
    send_seed(&seeding.master, &slave(&site)).unwrap();
    for syncs in 0.. {
        let left = AtomicI32::new(syncs);
        site.disk.before(move |op, _| {
            let is_dead = left.fetch_sub(i32::from(op != Op::Write), SeqCst) <= 0;
            if is_dead { Err(io::Error::other("killed")) } else { Ok(()) }
        });
        if site.try_open().is_ok() {
            break;
        }
        assert!(seeding.check(&site.restored(&site.image())), "after {syncs} syncs");
    }
    site.disk.mend();
    assert!(seeding.check(&site));
}

/// Another store, which may answer with damaged bytes.
struct Peer {
    store: Store,
    garbles: AtomicBool,
}

impl Replicas for Peer {
    fn fetch(&self, wanted: &Wanted) -> Option<Vec<u8>> {
        let mut record = self.store.copy_of(wanted)?;
        record[100] ^= u8::from(self.garbles.load(SeqCst));
        Some(record)
    }
}

#[test]
fn damage_is_mended_by_a_read_and_by_recovery_but_only_with_an_intact_copy() {
    let home = Site::new();
    let master = home.open();
    master.open_epoch().unwrap();
    let mut history = History::begin(&master);
    let sent = history.send_many(&master, 30);
    let peer = Arc::new(Peer { store: master, garbles: true.into() });
    let away = Site::with(|options| options.replicas = Some(peer.clone()));
    let replica = slave(&away);
    copy(&peer.store, &replica, || 1000).unwrap();
    replica.flush().unwrap();
    let (whole, first) = (away.image(), home.read(home.segment(LogOffset(0))));

    away.flip_log(sent[3].at + 100, 1);
    assert_eq!(history.damage(&replica), [sent[3].at]);
    peer.garbles.store(false, SeqCst);
    history.check(&replica);
    assert!(away.read(away.segment(LogOffset(0))) == first);

    // Neighbours, also with the end of a segment between them.
    let last = sent.iter().rposition(|it| it.at.0 < SEGMENT).unwrap();
    for victims in [&[3, 4][..], &[last], &[last, last + 1]] {
        let site = away.restored(&whole);
        victims.iter().for_each(|&n| site.flip_log(sent[n].at + 2, 1));
        let store = site.open();
        for &n in victims {
            let at = sent[n].at;
            assert!(site.read(site.segment(at)) == home.read(home.segment(at)), "{victims:?}");
        }
        history.check(&store);
    }

    // The last record passes for a torn end, and is copied again.
    let site = away.restored(&whole);
    site.flip_log(sent[29].at + 2, 1);
    let store = slave(&site);
    assert!(store.has_lost_records());
    copy(&peer.store, &store, || 1000).unwrap();
    history.check(&store);
}

#[test]
fn a_record_of_another_branch_is_not_handed_out() {
    let site = Site::new();
    let store = site.open();
    store.open_epoch().unwrap();
    let sent = History::begin(&store).send_many(&store, 1).remove(0);
    let wanted = Wanted { epoch_id: store.epochs()[0].id, offset: sent.at };
    assert_eq!(store.copy_of(&wanted).map(|it| body(&it)), Some(sent.body));
    assert_eq!(store.copy_of(&Wanted { epoch_id: !wanted.epoch_id, ..wanted }), None);
    assert_eq!(store.copy_of(&Wanted { offset: sent.at + 1, ..wanted }), None);
    assert_eq!(store.copy_of(&Wanted { offset: sent.end, ..wanted }), None);
}
