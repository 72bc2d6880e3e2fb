//! Taking back the end of the log while the store is in use, and the epochs that say where.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use apogee_common::{LogOffset, QueueOffset};
use apogee_store::{Confirmation, FlushMode, Positions, TruncateError, Wait, Workers, WriteError};

use crate::rig::*;

#[test]
fn the_state_after_truncation_is_the_state_at_that_record() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let checkpoint = history.send_many(&store, 10)[9].end;
    history.check(&store);
    store.checkpoint().unwrap();
    history.commit(&store, "orders", 0, 3).unwrap();
    history.send_many(&store, 8);
    history.create(&store, "audit", 1).unwrap();
    history.send(&store, "audit", 0, 3000).unwrap();
    history.delete(&store, "orders").unwrap();
    history.create(&store, "orders", 2).unwrap();
    history.send_many(&store, 4);
    store.flush().unwrap();

    let ends: Vec<_> = history.ends().filter(|&end| end >= checkpoint).collect();
    for &to in ends.iter().rev() {
        store.truncate(to).unwrap();
        history.cut(to);
        assert_eq!(store.positions(), Positions { appended: to, flushed: to, confirmed: to });
        history.check(&store);
    }
    history.send_many(&store, 40);
    history.check(&store);
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_point_before_the_checkpoint_or_inside_a_record_is_refused() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let early = history.send_many(&store, 2);
    store.checkpoint().unwrap();
    let late = history.send_many(&store, 2);
    let refusal = store.truncate(early[0].end).unwrap_err();
    assert!(
        matches!(refusal, TruncateError::BeforeCheckpoint { checkpoint, .. } if checkpoint == early[1].end)
    );
    for to in [late[0].at + 1, late[1].end + 1, LogOffset(u64::MAX)] {
        assert!(matches!(store.truncate(to), Err(TruncateError::NotABoundary(_))));
    }
    history.send_many(&store, 1);
    history.check(&store);
}

#[test]
fn those_who_wait_for_cut_records_are_told() {
    let site = Site::with(|options| {
        (options.confirmation, options.flush) = (Confirmation::External, FlushMode::Sync)
    });
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = history.send_many(&store, 2);
    let [mut kept, mut cut] = [0, 1].map(|n| Box::pin(store.settled(sent[n].end)));
    let old = queue(&store, "orders", 1);
    let mut arrivals = [0, 1].map(|n| Box::pin(store.arrival(&old, QueueOffset(n))));
    assert_eq!(arrivals.each_mut().map(ready), [None; 2]);

    store.truncate(sent[0].end).unwrap();
    assert_eq!(arrivals.each_mut().map(ready), [Some(()); 2]);
    assert!(ready(&mut kept).is_none());
    // Another record now ends where the cut one did.
    history.cut(sent[0].end);
    store.confirm(history.send_many(&store, 1)[0].end);
    store.flush().unwrap();
    assert!(matches!(ready(&mut cut), Some(Err(WriteError::Unconfirmed))));
    ready(&mut kept).unwrap().unwrap();
    history.check(&store);
}

#[test]
fn every_cut_is_set_aside_in_a_file_of_its_own() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let mut records = Vec::new();
    for _ in 0..5 {
        let at = history.send_many(&store, 1)[0].at;
        records.push(store.message_at(at).unwrap().unwrap());
        store.truncate(at).unwrap();
    }
    assert_eq!(site.names("cut").iter().map(|name| site.read(name)).collect::<Vec<_>>(), records);
}

#[test]
fn positions_follow_a_truncation_that_meets_unflushed_damage() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = history.send_many(&store, 6);
    site.flip_log(sent[2].at + 100, 1);
    store.truncate(sent[4].end).unwrap();
    assert_eq!(store.positions().appended, sent[2].at);
    history.cut(sent[2].at);
    history.send_many(&store, 1);
    history.check(&store);
}

#[test]
fn readers_and_workers_go_on_during_truncations() {
    let site = Site::with(|options| options.confirmation = Confirmation::External);
    let store = Arc::new(site.open());
    let mut history = History::begin(&store);
    let confirmed = history.send_many(&store, 6);
    store.confirm(confirmed[5].end);
    let (workers, done) = (Workers::start(&store).unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                store.index_some().unwrap();
                let read = pull(&store, &queue(&store, "orders", 0), 2, Wait::ForDisk);
                assert_eq!(read.unwrap(), confirmed[4].body);
                assert_eq!(span(&store, "orders", 0), 0..3);
            }
        });
        let writer = scope.spawn(|| {
            for _ in 0..20 {
                history.send_many(&store, 40);
                store.truncate(confirmed[5].end).unwrap();
                history.cut(confirmed[5].end);
            }
        });
        let result = writer.join();
        done.store(true, SeqCst);
        result.unwrap();
    });
    drop(workers);
    drop(store);
    let store = site.open();
    store.confirm(confirmed[5].end);
    history.check(&store);
}

#[test]
fn each_start_as_master_opens_a_durable_epoch() {
    let mut site = Site::new();
    let mut expected = Vec::new();
    for number in 1..=3 {
        site.disk.track(&site.options.root);
        let store = site.open();
        assert_eq!(store.epochs(), expected);
        let start = store.positions().appended;
        store.open_epoch().unwrap();
        let epoch = *store.epochs().last().unwrap();
        assert_eq!((epoch.number, epoch.start), (number, start));
        assert!(expected.iter().all(|old: &apogee_store::Epoch| old.id != epoch.id));
        expected.push(epoch);
        if number == 2 {
            store.checkpoint().unwrap();
        }
        let image = site.disk.after_power_loss(|| false);
        drop(store);
        site = site.restored(&image);
    }
    assert_eq!(site.open().epochs(), expected);
}

#[test]
fn a_cut_epoch_gives_up_its_number_but_not_its_id() {
    let site = Site::new();
    let store = site.open();
    store.open_epoch().unwrap();
    store.open_epoch().unwrap();
    let old = store.epochs();
    store.truncate(old[1].start).unwrap();
    assert_eq!(store.epochs(), old[..1]);
    store.open_epoch().unwrap();
    let new = store.epochs()[1];
    assert_eq!((new.number, new.start), (2, old[1].start));
    assert_ne!(new.id, old[1].id);
}
