//! Expiry by whole segments.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use apogee_common::{LogOffset, QueueOffset};
use apogee_store::{Confirmation, ReadError, Store, Wait};

use crate::rig::*;

const HOUR: Duration = Duration::from_secs(3600);

fn at_hour(hours: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + HOUR * hours
}

/// Five segments, of which number `n` was last written at hour `n`. They are kept for 72.
fn aged(site: &Site) -> (Store, History, Vec<Sent>) {
    let store = site.open();
    let mut history = History::begin(&store);
    history.commit(&store, "orders", 0, 1).unwrap();
    let sent = history.send_many(&store, 60);
    store.confirm(store.positions().appended);
    store.index_some().unwrap();
    store.checkpoint().unwrap();
    assert_eq!(site.segments().len(), 5);
    for (name, hour) in site.names("commitlog").iter().zip(0..) {
        File::open(site.path(name)).unwrap().set_modified(at_hour(hour)).unwrap();
    }
    (store, history, sent)
}

/// The number of the first segment that is left after a round of expiry.
fn first_after(site: &Site, store: &Store, now: SystemTime, hour: u8) -> u64 {
    store.expire(now, hour).unwrap();
    assert_eq!(store.log_start().0, site.segments()[0]);
    site.segments()[0] / SEGMENT
}

#[test]
fn a_segment_goes_once_it_is_old_enough_and_at_the_chosen_hours() {
    let site = Site::with(|options| options.retention.hours = vec![4, 16]);
    let (store, history, _) = aged(&site);
    assert_eq!(first_after(&site, &store, at_hour(72) - Duration::from_secs(1), 4), 0);
    assert_eq!(first_after(&site, &store, at_hour(73), 5), 0);
    assert_eq!(first_after(&site, &store, at_hour(73), 16), 2);
    history.check(&store);
    assert_eq!(first_after(&site, &store, at_hour(999), 4), 4, "the one being written stays");
    history.check(&store);
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_clock_that_went_back_or_a_young_segment_stops_expiry() {
    let site = Site::new();
    let (store, ..) = aged(&site);
    File::open(site.segment(LogOffset(SEGMENT))).unwrap().set_modified(at_hour(500)).unwrap();
    assert_eq!(first_after(&site, &store, at_hour(100), 4), 1);
}

#[test]
fn above_the_disk_ratio_expired_segments_go_at_any_hour_and_others_stay() {
    let site = Site::new();
    let (store, ..) = aged(&site);
    for (percent, first) in [(75, 0), (76, 1), (99, 1)] {
        site.disk.fill(percent);
        assert_eq!(first_after(&site, &store, at_hour(72), 12), first);
    }
}

#[test]
fn forcible_cleaning_takes_one_segment_at_a_time() {
    let site = Site::with(|options| options.retention.force_percent = Some(85));
    let (store, history, _) = aged(&site);
    for (percent, first) in [(85, 0), (86, 1), (86, 2), (85, 2), (99, 3), (99, 4), (99, 4)] {
        site.disk.fill(percent);
        assert_eq!(first_after(&site, &store, at_hour(5), 12), first);
        history.check(&store);
    }
}

#[test]
fn derived_files_go_with_their_segments_and_an_empty_queue_keeps_its_end() {
    let site = Site::new();
    let (store, mut history, sent) = aged(&site);
    let queue = queue(&store, "orders", 0);
    let entry = store.entry(&queue, QueueOffset(0)).unwrap().unwrap();
    (0..20).for_each(|_| drop(history.send(&store, "orders", 1, 150).unwrap()));
    store.checkpoint().unwrap();
    expire_all(&store);

    assert_eq!(span(&store, "orders", 0), 30..30);
    let files = site.names("consumequeue");
    let files: Vec<_> = files.iter().map(|it| it.file_name().unwrap().to_str().unwrap()).collect();
    assert_eq!(
        files,
        [
            "0-00000000000000000024",
            "1-00000000000000000032",
            "1-00000000000000000040",
            "1-00000000000000000048"
        ]
    );
    assert_eq!(site.names("index").len(), 1);
    assert!(matches!(pull(&store, &queue, 0, Wait::ForDisk), Err(ReadError::Expired)));
    let stale = store.records(&[entry], Wait::ForDisk, |_, error| error);
    assert!(matches!(stale, Some(ReadError::Expired)));
    assert_eq!(store.message_at(sent[0].at).unwrap(), None);
    assert!(find(&store, &query("orders", &sent[59].key)).is_empty());
    drop(store);

    let store = site.open();
    assert_eq!(history.send(&store, "orders", 0, 1).unwrap().offset, 30);
    history.check(&store);
}

#[test]
fn no_segment_goes_before_both_checkpoints_cover_it() {
    let site = Site::with(|options| options.confirmation = Confirmation::External);
    let (store, mut history, _) = aged(&site);
    let end = history.send_many(&store, 1)[0].end;
    expire_all(&store);
    assert_eq!(site.segments()[0], 0, "the checkpoint waits for its confirmation");

    store.confirm(end);
    site.disk.fail(Op::Write, "checkpoint.copy");
    store.expire(far_future(), 4).unwrap_err();
    assert_eq!(site.segments()[0], 0);
    site.disk.mend();
    expire_all(&store);
    assert_eq!(site.segments()[0], 4 * SEGMENT);
    history.check(&store);
}
