//! What the store does by itself.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use apogee_store::{FlushMode, Workers, WriteError};

use crate::rig::*;

fn eager() -> Site {
    Site::with(|options| {
        options.flush_every = Duration::from_millis(2);
        options.retention.check_every = Duration::from_millis(2);
    })
}

#[test]
fn workers_flush_index_and_expire() {
    let mut site = eager();
    (site.options.retention.keep_for, site.options.retention.hours) =
        (Duration::ZERO, (0..24).collect());
    let store = Arc::new(site.open());
    let workers = Workers::start(&store).unwrap();
    let mut history = History::begin(&store);
    let end = history.send_many(&store, 50)[49].end;
    wait_until(|| store.positions().flushed == end);
    wait_until(|| site.segments()[0] == 3 * SEGMENT && !site.names("index").is_empty());
    drop((workers, store));
    history.check(&site.open());
}

#[test]
fn sends_resume_by_themselves_once_there_is_room() {
    let site = eager();
    let store = Arc::new(site.open());
    let _workers = Workers::start(&store).unwrap();
    let mut history = History::begin(&store);
    site.disk.fill(100);
    wait_until(|| matches!(history.send(&store, "orders", 0, 150), Err(WriteError::Full(_))));
    site.disk.fill(10);
    for _ in 0..20 {
        wait_until(|| history.send(&store, "orders", 0, 150).is_ok());
    }
    history.check(&store);
}

#[test]
fn concurrent_senders_get_distinct_places_and_durable_replies() {
    let mut site = eager();
    site.options.flush = FlushMode::Sync;
    let store = Arc::new(site.open());
    History::begin(&store);
    let workers = Workers::start(&store).unwrap();
    let sender = || {
        let sent = History::default().send_many(&store, 40);
        let end = sent[39].end;
        let mut reply = Box::pin(store.settled(end));
        wait_until(|| ready(&mut reply).map(Result::unwrap).is_some());
        assert!(store.positions().flushed >= end);
        sent
    };
    let sent =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(sender)).map(|it| it.join().unwrap()));
    drop((workers, store));

    let store = site.open();
    assert_eq!([0, 1].map(|id| span(&store, "orders", id)), [0..80, 0..80]);
    for sent in sent.iter().flatten() {
        let queue = queue(&store, "orders", sent.queue);
        let entry = store.entry(&queue, apogee_common::QueueOffset(sent.offset)).unwrap().unwrap();
        assert_eq!(entry.log_offset, sent.at);
        assert_eq!(body(&store.message_at(sent.at).unwrap().unwrap()), sent.body);
    }
}

#[test]
fn one_sync_serves_all_that_waited_and_an_idle_store_writes_nothing() {
    let site = Site::new();
    let store = site.open();
    History::begin(&store).send_many(&store, 8);
    let [syncs, all] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let counters = (syncs.clone(), all.clone());
    site.disk.before(move |op, _| {
        counters.0.fetch_add((op == Op::SyncFile).into(), SeqCst);
        counters.1.fetch_add(1, SeqCst);
        Ok(())
    });
    store.flush().unwrap();
    assert_eq!(syncs.load(SeqCst), 1);

    let round = || {
        store.flush().unwrap();
        store.index_some().unwrap();
        store.check_space().unwrap();
        store.checkpoint().unwrap();
        expire_all(&store);
        all.swap(0, SeqCst)
    };
    assert!(round() > 0);
    assert_eq!(round(), 0);
}
