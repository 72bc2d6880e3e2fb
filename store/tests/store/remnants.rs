//! Held records that outlive their segments.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use apogee_common::LogOffset;
use apogee_store::{OpenError, ReadError, Store, Timer};
use parking_lot::Mutex;

use crate::rig::*;

const FIRST: &str = "remnants/00000000000000000000";
const SECOND: &str = "remnants/00000000000000004096";

/// Three segments that may expire: with four timers, with a half message, and with neither.
fn expiring(site: &Site) -> (Store, Ledger) {
    let store = site.open();
    let mut ledger = Ledger::begin(&store);
    for due in [10, 20, 30, 40] {
        ledger.schedule(&store, "orders", due, 300).unwrap();
    }
    ledger.fill_segment(&store);
    ledger.prepare(&store, "orders", 300).unwrap();
    ledger.fill_segment(&store);
    ledger.fill_segment(&store);
    store.checkpoint().unwrap();
    (store, ledger)
}

fn expired(site: &Site) -> (Store, Ledger) {
    let (store, ledger) = expiring(site);
    expire_all(&store);
    assert_eq!(site.segments()[0], 3 * SEGMENT);
    assert_eq!(site.names("remnants"), [FIRST, SECOND].map(PathBuf::from));
    (store, ledger)
}

/// Looking for remnants to shrink is rationed by time.
fn expire_until(store: &Store, is_done: impl Fn() -> bool) {
    store.checkpoint().unwrap();
    wait_until(|| {
        expire_all(store);
        is_done()
    });
}

/// The size of a remnant that has these in one block.
fn size_for(timers: &[Timer]) -> usize {
    timers.iter().map(|timer| timer.len as usize).sum::<usize>() + 16 + 8
}

#[track_caller]
fn assert_damaged(store: &Store, timer: Timer, path: &Path) {
    match held_record(store, timer) {
        Err(ReadError::Record(damage)) => {
            assert_eq!((&*damage.segment, damage.offset), (path, timer.key.offset));
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_remnant_holds_what_is_owed_shrinks_and_goes() {
    let site = Site::new();
    let (store, mut ledger) = expired(&site);
    let timers = pending(&store, 9);
    assert_eq!(site.read(FIRST).len(), size_for(&timers));
    drop(store);
    let store = site.open();
    ledger.check(&store);
    assert!(store.held_at(timers[1].key.offset).unwrap().is_some());
    assert_eq!(store.held_at(timers[1].key.offset + 1).unwrap(), None);

    ledger.fire(&store, 10, 9).unwrap();
    ledger.cancel(&store, timers[2].key).unwrap();
    ledger.renew(&store, timers[1].key, 99).unwrap();
    expire_until(&store, || site.read(FIRST).len() == size_for(&[timers[1], timers[3]]));
    ledger.check(&store);

    ledger.fire(&store, 99, 9).unwrap();
    expire_until(&store, || site.names("remnants") == [Path::new(SECOND)]);
    ledger.settle(&store, *ledger.book.halves.keys().next().unwrap(), true).unwrap();
    expire_until(&store, || site.names("remnants").is_empty());
    drop(store);
    // Both checkpoints still list a remnant, which is rightly gone.
    ledger.check(&site.open());
    site.remove("checkpoint");
    ledger.check(&site.open());
}

#[test]
fn what_ended_after_the_checkpoint_is_kept_since_a_cut_may_bring_it_back() {
    let site = Site::new();
    let (store, mut ledger) = expired(&site);
    let end = store.positions().appended;
    drop(store);
    let store = site.open();
    ledger.fire(&store, 99, 9).unwrap();
    expire_all(&store);
    store.truncate(end).unwrap();
    ledger.cut(end);
    ledger.check(&store);
}

#[test]
fn nothing_is_kept_for_a_deleted_topic() {
    let site = Site::new();
    let (store, mut ledger) = expired(&site);
    ledger.delete(&store, "orders").unwrap();
    ledger.create(&store, "orders").unwrap();
    expire_until(&store, || site.names("remnants").is_empty());
    drop(store);
    ledger.check(&site.open());
}

#[test]
fn records_of_any_size_are_found_among_many_blocks() {
    let site = Site::with(|options| options.layout.segment_len = 2 << 20);
    let (store, mut random) = (site.open(), fastrand::Rng::with_seed(1));
    let mut ledger = Ledger::begin(&store);
    while store.positions().appended.0 < 2 << 20 {
        let most = [200, 9000, 200_000][random.usize(..3)];
        let len = random.usize(..most);
        ledger.schedule(&store, "orders", random.u64(1..99), len).unwrap();
    }
    store.checkpoint().unwrap();
    expire_all(&store);
    assert!(site.segments()[0] > 0 && site.read(FIRST).len() > 1 << 20);
    ledger.check(&store);
    drop(store);
    ledger.check(&site.open());
}

#[test]
fn power_may_be_lost_at_every_step_of_making_shrinking_and_removing() {
    let site = Site::new();
    let (store, mut ledger) = expiring(&site);
    site.disk.track(&site.options.root);
    let images = Arc::new(Mutex::new(Vec::new()));
    let (disk, taken) = (Arc::downgrade(&site.disk), images.clone());
    site.disk.before(move |op, _| {
        let (disk, taken) = (disk.upgrade().unwrap(), &mut *taken.lock());
        let mut random = fastrand::Rng::with_seed(taken.len() as u64);
        if op != Op::Write {
            taken.extend([false, true].map(|lucky| disk.after_power_loss(|| lucky)));
            taken.push(disk.after_power_loss(|| random.bool()));
        }
        Ok(())
    });
    expire_all(&store);
    ledger.fire(&store, 30, 9).unwrap();
    ledger.settle(&store, *ledger.book.halves.keys().next().unwrap(), false).unwrap();
    let last = pending(&store, 9);
    expire_until(&store, || site.read(FIRST).len() == size_for(&last));
    assert_eq!(site.names("remnants"), [Path::new(FIRST)]);
    for image in images.lock().iter() {
        let site = site.restored(image);
        let store = site.open();
        let book = ledger.at(store.positions().appended);
        book.check(&store);
        expire_all(&store);
        assert!(site.segments()[0] >= 3 * SEGMENT);
        book.check(&store);
    }
}

#[test]
fn a_lost_remnant_is_named_in_a_refusal() {
    let original = Site::new();
    let (_, ledger) = expired(&original);
    let image = original.image();
    for name in [FIRST, SECOND].map(Path::new) {
        for (doing, harm) in HARMS {
            println!("{doing} {}", name.display());
            let site = original.restored(&image);
            harm(&site, name);
            assert!(matches!(site.refusal(), OpenError::Remnant(path) if path == site.path(name)));
            site.remove("checkpoint");
            assert!(matches!(site.refusal(), OpenError::Remnant(path) if path == site.path(name)));
            site.write(name, &image[name]);
            ledger.check(&site.open());
        }
    }
    original.remove("remnants");
    assert!(matches!(original.refusal(), OpenError::Remnant(_)));
}

#[test]
fn an_operator_may_go_on_without_a_remnant_and_bring_it_back_later() {
    let site = Site::new();
    let (_, ledger) = expired(&site);
    let (path, marker) = (site.path(FIRST), site.path(FIRST).with_extension("lost"));
    fs::rename(&path, &marker).unwrap();
    let store = site.open();
    let timers = pending(&store, 9);
    assert_eq!(timers.len(), 4);
    assert!(matches!(held_record(&store, timers[0]), Err(ReadError::Expired)));
    expire_all(&store);
    store.close().unwrap();
    drop(store);
    fs::rename(&marker, &path).unwrap();
    ledger.check(&site.open());
}

#[test]
fn a_flipped_bit_is_named_and_costs_only_its_own_record() {
    let site = Site::new();
    let (store, _) = expired(&site);
    let (timers, mut start) = (pending(&store, 9), 0);
    for &hit in &timers {
        for at in (0..40).chain([200, hit.len - 1]).map(|at| u64::from(start + at)) {
            site.flip(FIRST, at, 1 << (at % 8));
            assert_damaged(&store, hit, &site.path(FIRST));
            assert!(
                timers.iter().all(|&it| it == hit || held_record(&store, it).is_ok()),
                "byte {at}"
            );
            site.flip(FIRST, at, 1 << (at % 8));
        }
        start += hit.len;
    }
}

#[test]
fn a_damaged_record_stays_damaged_through_expiry_and_shrinking() {
    let site = Site::new();
    let (store, mut ledger) = expiring(&site);
    let timers = pending(&store, 9);
    site.flip_log(timers[2].key.offset + 200, 1);
    expire_all(&store);
    assert_damaged(&store, timers[2], &site.path(FIRST));
    assert!([0, 1, 3].iter().all(|&n| held_record(&store, timers[n]).is_ok()));

    ledger.fire(&store, 20, 9).unwrap();
    ledger.cancel(&store, timers[3].key).unwrap();
    expire_until(&store, || site.read(FIRST).len() == size_for(&[]));
    drop(store);
    let store = site.open();
    assert_damaged(&store, timers[2], &site.path(FIRST));
    ledger.cancel(&store, timers[2].key).unwrap();
    expire_until(&store, || !site.path(FIRST).exists());
}

#[test]
fn on_a_full_disk_segments_go_as_far_as_their_remnants_were_written() {
    let site = Site::new();
    let (store, ledger) = expiring(&site);
    for (name, start) in [(FIRST, 0), (SECOND, SEGMENT)] {
        site.disk.refuse_room(name);
        let refusal = store.expire(far_future(), 4).unwrap_err().to_string();
        assert!(refusal.contains("the disk is full") && refusal.contains(name), "{refusal}");
        assert_eq!((store.log_start(), site.segments()[0]), (LogOffset(start), start));
        assert_eq!(site.names("remnants").len() as u64, start / SEGMENT);
        assert!(!site.path("reserve").exists());
        ledger.check(&store);
        ledger.check(&site.restored(&site.image()).open());
    }
    site.disk.mend();
    expire_all(&store);
    assert_eq!(site.segments()[0], 3 * SEGMENT);
    ledger.check(&store);
}

#[test]
fn a_remnant_that_finds_no_room_to_shrink_holds_up_no_segment() {
    let site = Site::new();
    let (store, mut ledger) = expired(&site);
    ledger.fire(&store, 30, 9).unwrap();
    ledger.settle(&store, *ledger.book.halves.keys().next().unwrap(), false).unwrap();
    ledger.fill_segment(&store);
    store.checkpoint().unwrap();
    site.disk.refuse_room("remnants");
    store.expire(far_future(), 4).unwrap_err();
    assert_eq!(site.segments()[0], 4 * SEGMENT);
    assert_eq!(site.names("remnants"), [Path::new(FIRST)]);
    ledger.check(&store);
}
