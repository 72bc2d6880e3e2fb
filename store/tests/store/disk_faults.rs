//! A disk that is full, slow or broken.

use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use apogee_common::LogOffset;
use apogee_store::{FlushMode, RealDisk, Store, Workers, WriteError};

use crate::rig::*;

/// Sends until one is refused, and returns the cause.
fn send_until_full(store: &Store, history: &mut History) -> String {
    match (0..100).find_map(|_| history.send(store, "orders", 0, 150).err()) {
        Some(WriteError::Full(cause)) => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_full_volume_refuses_only_sends_and_only_until_it_is_freed() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 4);
    site.disk.fill(100);
    let cause = send_until_full(&store, &mut history);
    assert!(cause.contains("commitlog/00000000000000004096"), "{cause}");
    assert!(!site.path("reserve").exists());
    assert_eq!(site.names("commitlog").len(), 1);

    for floor in 1..=4 {
        history.commit(&store, "orders", 0, floor).unwrap();
    }
    store.flush().unwrap();
    assert!(matches!(store.check_space(), Err(WriteError::Full(_))));
    assert!(matches!(store.checkpoint(), Err(WriteError::Full(_))));
    assert!(matches!(history.send(&store, "orders", 0, 1), Err(WriteError::Full(_))));
    let queue = queue(&store, "orders", 0);
    assert!(pull(&store, &queue, 0, apogee_store::Wait::ForDisk).unwrap().starts_with(b"k00001"));

    site.disk.fill(50);
    store.check_space().unwrap();
    assert!(site.path("reserve").exists());
    history.send_many(&store, 20);
    history.check(&store);
    store.close().unwrap();
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_store_starts_on_a_full_volume() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    site.disk.fill(100);
    send_until_full(&store, &mut history);
    drop(store);

    let store = site.open();
    store.open_epoch().unwrap();
    history.commit(&store, "orders", 0, 2).unwrap();
    assert!(matches!(history.send(&store, "orders", 0, 1), Err(WriteError::Full(_))));
    site.disk.fill(50);
    store.check_space().unwrap();
    history.send_many(&store, 20);
    history.check(&store);
}

#[test]
fn a_segment_that_was_extended_with_a_hole_gets_its_blocks_before_it_is_written() {
    const LEN: u64 = 1 << 20;
    let site = Site::with(|it| (it.layout.segment_len, it.disk) = (LEN, Arc::new(RealDisk)));
    let history = History::begin(&site.open());
    let segment = File::options().write(true).open(site.segment(LogOffset(0))).unwrap();
    [4096, LEN].into_iter().for_each(|len| segment.set_len(len).unwrap());
    history.check(&site.open());
    assert!(segment.metadata().unwrap().blocks() * 512 >= LEN);
}

#[test]
fn the_reserve_makes_room_to_set_a_torn_tail_aside() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let torn = history.send_many(&store, 4)[3].at;
    drop(store);
    site.flip_log(torn + 100, 1);
    let reserve = site.path("reserve");
    site.disk.before(move |op, path| {
        match op == Op::Write && path.parent().unwrap().ends_with("cut") && reserve.exists() {
            true => Err(std::io::ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    });
    history.cut(torn);
    history.check(&site.open());
    assert_eq!(site.names("cut").len(), 1);
}

#[test]
fn sends_are_refused_above_the_warning_ratio() {
    let site = Site::with(|options| options.retention.refuse_percent = 90);
    let store = site.open();
    let mut history = History::begin(&store);
    for (percent, accepted) in [(90, true), (91, false), (90, true)] {
        site.disk.fill(percent);
        store.check_space().unwrap();
        match history.send(&store, "orders", 0, 1) {
            Err(WriteError::Full(cause)) => assert!(!accepted && cause.starts_with("91 %")),
            result => assert!(accepted && result.is_ok()),
        }
        history.commit(&store, "orders", 0, 1).unwrap();
    }
    history.check(&store);
}

#[test]
fn a_stalled_disk_delays_acknowledgements_and_refuses_nothing() {
    let site = Site::with(|options| {
        options.flush = FlushMode::Sync;
        options.layout.segment_len = 1 << 20;
    });
    let store = Arc::new(site.open());
    let mut history = History::begin(&store);
    let [stalled, released] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let (stall, release) = (stalled.clone(), released.clone());
    site.disk.before(move |op, _| {
        if op == Op::SyncFile {
            stall.store(true, SeqCst);
            wait_until(|| release.load(SeqCst));
        }
        Ok(())
    });
    let _workers = Workers::start(&store).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| store.checkpoint().unwrap());
        wait_until(|| stalled.load(SeqCst));
        let sent = history.send_many(&store, 50);
        let mut replies: Vec<_> = sent.iter().map(|it| Box::pin(store.settled(it.end))).collect();
        assert!(!store.is_congested());
        history.check(&store);
        assert!(replies.iter_mut().all(|reply| ready(reply).is_none()));

        released.store(true, SeqCst);
        for reply in &mut replies {
            wait_until(|| ready(reply).map(Result::unwrap).is_some());
        }
    });
}

#[test]
fn after_a_failed_sync_nothing_more_is_written_or_acknowledged() {
    for part in ["commitlog", "consumequeue", "index", "checkpoint"] {
        let site = Site::with(|options| options.flush = FlushMode::Sync);
        let store = site.open();
        let mut history = History::begin(&store);
        let sent = history.send_many(&store, 4);
        store.index_some().unwrap();
        let mut reply = Box::pin(store.settled(sent[3].end));
        site.disk.fail(Op::SyncFile, part);
        let failure = store.checkpoint().unwrap_err();
        assert!(matches!(failure, WriteError::Failed(_)), "{failure}");
        assert!(failure.to_string().contains(part));
        assert_eq!(ready(&mut reply).unwrap().is_ok(), part != "commitlog");

        site.disk.mend();
        assert!(matches!(store.flush(), Err(WriteError::Failed(_))));
        assert!(matches!(store.checkpoint(), Err(WriteError::Failed(_))));
        assert!(matches!(history.send(&store, "orders", 0, 1), Err(WriteError::Failed(_))));
        assert!(matches!(history.commit(&store, "orders", 0, 1), Err(WriteError::Failed(_))));
        store.truncate(sent[1].end).unwrap_err();
        history.check(&store);
        drop(store);
        history.check(&site.open());
    }
}

#[test]
fn a_message_that_could_not_be_written_is_never_shown() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 3);
    site.disk.fail(Op::Write, "commitlog");
    assert!(matches!(history.send(&store, "orders", 0, 1), Err(WriteError::Failed(_))));
    site.disk.mend();
    assert!(matches!(store.close(), Err(WriteError::Failed(_))));
    history.check(&store);
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_checkpoint_that_could_not_be_written_is_tried_again_in_full() {
    for part in ["consumequeue", "index", "checkpoint"] {
        let site = Site::new();
        let store = site.open();
        let mut history = History::begin(&store);
        history.commit(&store, "orders", 1, 1).unwrap();
        history.send_many(&store, 20);
        site.disk.fail(Op::Write, part);
        let failure = store.index_some().and_then(|_| store.checkpoint()).unwrap_err();
        assert!(matches!(failure, WriteError::File(_)), "{failure}");

        history.send_many(&store, 3);
        site.disk.mend();
        assert!(store.checkpoint().unwrap());
        expire_all(&store);
        drop(store);
        history.check(&site.open());
    }
}
