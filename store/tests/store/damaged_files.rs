//! Losing or damaging one file at a time.

use std::path::{Path, PathBuf};

use apogee_common::GroupSettings;
use apogee_store::{Change, OpenError, ReadError, Wait};

use crate::rig::*;

/// A stopped store with several of each kind of file. With `expired`, the segment that created
/// its topic and first recorded progress is gone.
fn stopped(expired: bool) -> (Site, History) {
    let site = Site::new();
    let store = site.open();
    store.open_epoch().unwrap();
    let mut history = History::begin(&store);
    history.commit(&store, "orders", 1, 3).unwrap();
    if expired {
        history.send_many(&store, 20);
        store.checkpoint().unwrap();
        expire_all(&store);
        assert_eq!(site.segments()[0], SEGMENT);
    }
    history.send_many(&store, 20);
    history.commit(&store, "orders", 0, 9).unwrap();
    history.check(&store);
    store.close().unwrap();
    drop(store);
    (site, history)
}

fn harm_each_derived_file(expired: bool) {
    let (original, history) = stopped(expired);
    let (image, epochs) = (original.image(), original.open().epochs());
    let derived = image.keys().filter(|name| !name.starts_with("commitlog"));
    for name in derived.filter(|name| *name != "apogee.toml") {
        for (doing, harm) in HARMS {
            println!("{doing} {}", name.display());
            let site = original.restored(&image);
            harm(&site, name);
            let store = site.open();
            history.check(&store);
            assert_eq!(store.epochs(), epochs);
            store.close().unwrap();
            drop(store);
            if name == "reserve" || name.starts_with("consumequeue") {
                assert_eq!(site.read(name).len(), image[name].len());
            }
        }
    }
}

#[test]
fn each_derived_file_is_rebuilt() {
    harm_each_derived_file(false);
}

#[test]
fn each_derived_file_is_rebuilt_after_the_segment_that_created_the_topic_expired() {
    harm_each_derived_file(true);
}

#[test]
fn a_whole_log_is_enough_to_rebuild_everything() {
    let (site, history) = stopped(false);
    for name in ["checkpoint", "flushed", "reserve", "consumequeue", "index"] {
        site.remove(name);
    }
    history.check(&site.open());
}

#[test]
fn a_damaged_manifest_or_segment_is_named_in_a_refusal() {
    let (original, _) = stopped(true);
    let image = original.image();
    let holds_records = |name: &&PathBuf| name.starts_with("commitlog") && image[*name][4] != 0;
    let primary = image.keys().filter(holds_records);
    for name in primary.map(|name| &**name).chain([Path::new("apogee.toml")]) {
        // A zeroed segment is a run of damaged records.
        let harms = HARMS.iter().filter(|harm| harm.0 != "zeroing" || name == "apogee.toml");
        for (doing, harm) in harms {
            let site = original.restored(&image);
            harm(&site, name);
            let log = site.image().into_iter().filter(|(name, _)| name.starts_with("commitlog"));
            let refusal = site.refusal().to_string();
            assert!(refusal.contains(site.path(name).to_str().unwrap()), "{doing}: {refusal}");
            log.for_each(|(name, bytes)| assert_eq!(site.read(name), bytes));
        }
    }
}

#[test]
fn a_lost_log_is_not_taken_for_an_empty_one() {
    let (site, _) = stopped(false);
    site.remove("commitlog");
    assert!(matches!(site.refusal(), OpenError::Segment { found: None, .. }));
    site.remove("checkpoint");
    assert!(matches!(site.refusal(), OpenError::Segment { found: None, .. }));
}

#[test]
fn losing_both_checkpoints_after_expiry_is_refused() {
    let (site, _) = stopped(true);
    site.remove("checkpoint");
    site.flip("checkpoint.copy", 10, 1);
    for _ in 0..2 {
        assert!(matches!(site.refusal(), OpenError::NoCheckpoint { .. }));
    }
}

#[test]
fn a_start_mends_either_checkpoint_from_the_other() {
    let (site, history) = stopped(true);
    for name in ["checkpoint.copy", "checkpoint", "checkpoint.copy", "checkpoint"] {
        site.remove(name);
        history.check(&site.open());
    }
}

#[test]
fn a_flipped_bit_in_the_checkpoint_changes_nothing() {
    let (original, history) = stopped(true);
    let (image, mut random) = (original.image(), fastrand::Rng::with_seed(1));
    let table = &image[Path::new("checkpoint")];
    let used: Vec<_> = (0..table.len()).filter(|&at| table[at] != 0 && table[at] != 0xFF).collect();
    let header = (0..320).step_by(7);
    for at in header.chain((0..60).map(|_| used[random.usize(..used.len())])) {
        println!("byte {at}");
        let site = original.restored(&image);
        site.flip("checkpoint", at as u64, 1 << (at % 8));
        history.check(&site.open());
    }
}

/// The table's own checksums are verified only when it is opened, and a write renews them.
#[test]
fn damage_to_an_open_checkpoint_is_mended_and_does_not_reach_its_copy() {
    let site = Site::with(|options| options.layout.segment_len = 1 << 20);
    let store = site.open();
    let mut history = History::begin(&store);
    store.open_epoch().unwrap();
    history.send_many(&store, 2);
    history.commit(&store, "orders", 0, 1).unwrap();
    // More than the table keeps in memory.
    let retry_policy = Some(format!("first{}", "-".repeat(200_000)));
    let settings = GroupSettings { retry_policy, ..GroupSettings::default() };
    for name in (0..24).map(|n| format!("group{n}")) {
        store.change(vec![Change::SetGroup(name.parse().unwrap(), settings.clone())]).unwrap();
    }
    store.checkpoint().unwrap();
    for at in memchr::memmem::find_iter(&site.read("checkpoint"), b"first") {
        site.flip("checkpoint", at as u64, 1);
    }
    let refusal = store.expire(far_future(), 4).unwrap_err().to_string();
    assert!(refusal.contains(site.path("checkpoint").to_str().unwrap()), "{refusal}");
    assert_eq!(site.segments()[0], 0);

    assert!(store.checkpoint().unwrap());
    expire_all(&store);
    assert!(site.segments()[0] > 0);
    let epochs = store.epochs();
    drop(store);
    site.remove("checkpoint");
    let store = site.open();
    history.check(&store);
    assert_eq!((store.groups().len(), store.epochs()), (24, epochs));
    assert!(store.groups().iter().all(|(_, group)| **group == settings), "a group changed");
}

#[test]
fn damage_in_the_middle_of_a_queue_file_is_named_and_removal_mends_it() {
    let (site, history) = stopped(false);
    let name = &site.names("consumequeue")[0];
    site.flip(name, 3 * 36 + 7, 1);
    let store = site.open();
    let read = pull(&store, &queue(&store, "orders", 0), 3, Wait::ForDisk);
    assert!(matches!(read, Err(ReadError::Derived(path)) if path == site.path(name)));
    drop(store);
    site.remove(name);
    history.check(&site.open());
}

#[test]
fn a_flipped_bit_in_the_index_is_named_or_changes_no_lookup() {
    let site = Site::new();
    let store = site.open();
    let sent = History::begin(&store).send_many(&store, 16);
    assert!(store.index_some().unwrap());
    let name = &site.names("index")[0];
    for at in 0..site.read(name).len() as u64 {
        site.flip(name, at, 1 << (at % 7));
        for sent in &sent {
            match store.find(&query("orders", &sent.key)) {
                Err(ReadError::Derived(path)) => assert_eq!(path, site.path(name)),
                found => assert_eq!(found.unwrap().len(), 1, "byte {at}"),
            }
        }
        site.flip(name, at, 1 << (at % 7));
    }
}

#[test]
fn a_stray_file_among_the_segments_is_left_alone() {
    let (site, history) = stopped(false);
    let end = site.open().positions().appended;
    let stray = format!("commitlog/{:020}", end + 100);
    site.write(&stray, b"stray");
    history.check(&site.open());
    assert_eq!(site.read(stray), b"stray");
}
