//! Damage in the log itself.

use apogee_common::{LogOffset, QueueId, QueueOffset, TopicName, record::Draft, record::Placement};
use apogee_store::{OpenError, ReadError, Wait};

use crate::rig::*;

fn bytes_of(sent: &Sent) -> impl Iterator<Item = LogOffset> + use<> {
    (sent.at.0..sent.end.0).map(LogOffset)
}

/// A flushed log of a few short messages, with no checkpoint. The third is the one to damage.
fn flushed() -> (Site, History, Vec<Sent>) {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = (0..6).map(|n| history.send(&store, "orders", n % 2, 6).unwrap()).collect();
    store.flush().unwrap();
    drop(store);
    (site, history, sent)
}

#[test]
fn a_read_names_the_segment_and_offset_of_any_flipped_bit() {
    let site = Site::new();
    let store = site.open();
    let sent = History::begin(&store).send_many(&store, 30);
    let (victim, queue) = (&sent[20], queue(&store, "orders", 0));
    let mut entries = Vec::new();
    store.entries(&queue, QueueOffset(8)..QueueOffset(13), Wait::Never, &mut entries).unwrap();
    for (at, bit) in bytes_of(victim).flat_map(|at| (0..8).map(move |bit| (at, 1 << bit))) {
        site.flip_log(at, bit);
        for wait in [Wait::Never, Wait::ForDisk] {
            let (count, error) = store.records(&entries, wait, |good, error| (good.len(), error));
            let Some(ReadError::Record(damage)) = error else { panic!("{at}: {error:?}") };
            assert_eq!((count, damage.offset, damage.segment), (2, victim.at, site.segment(at)));
        }
        assert!(!matches!(store.message_at(victim.at), Ok(Some(_))));
        site.flip_log(at, bit);
    }
}

#[test]
fn recovery_keeps_the_place_of_a_damaged_message_and_all_after_it() {
    let (site, history, sent) = flushed();
    for at in bytes_of(&sent[2]) {
        println!("byte {}", at - sent[2].at);
        site.flip_log(at, 1);
        assert_eq!(history.damage(&site.open()), [sent[2].at]);
        site.flip_log(at, 1);
    }
    history.check(&site.open());
}

#[test]
fn a_rebuilt_queue_keeps_the_place_of_a_damaged_message() {
    let (site, history, sent) = flushed();
    site.open().close().unwrap();
    // The last of the log too, which only the checkpoint knows to have been a message.
    for victim in [&sent[0], &sent[2], &sent[5]] {
        for at in bytes_of(victim).step_by(11) {
            site.flip_log(at, 0x80);
            site.remove("consumequeue");
            site.remove("index");
            let store = site.open();
            assert_eq!(history.damage(&store), [victim.at]);
            store.close().unwrap();
            site.flip_log(at, 0x80);
        }
    }
}

#[test]
fn the_offset_of_a_damaged_message_is_not_given_to_another() {
    let (site, mut history, sent) = flushed();
    site.flip_log(sent[4].at + 90, 1);
    let store = site.open();
    assert_eq!(history.send(&store, "orders", 0, 6).unwrap().offset, 3);
    assert_eq!(history.damage(&store), [sent[4].at]);
}

#[test]
fn damage_to_the_last_flushed_record_spares_the_unflushed_ones() {
    let (site, mut history, sent) = flushed();
    history.send_many(&site.open(), 4);
    site.flip_log(sent[5].at + 90, 1);
    assert_eq!(history.damage(&site.open()), [sent[5].at]);
}

#[test]
fn a_damaged_filler_loses_nothing() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = history.send_many(&store, 20);
    store.flush().unwrap();
    drop(store);
    let filler = sent.iter().rfind(|sent| sent.at.0 < SEGMENT).unwrap().end;
    for at in (0..8).map(|n| filler + n) {
        site.flip_log(at, 4);
        history.check(&site.open());
        site.flip_log(at, 4);
    }
}

#[test]
fn a_zeroed_segment_costs_only_its_own_messages() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = history.send_many(&store, 40);
    store.close().unwrap();
    drop(store);
    site.write(site.segment(LogOffset(SEGMENT)), &[0; SEGMENT as usize]);
    let lost: Vec<_> = sent.iter().map(|sent| sent.at).filter(|at| at.0 / SEGMENT == 1).collect();
    assert_eq!(history.damage(&site.open()), lost);
    for name in ["consumequeue", "checkpoint"] {
        site.remove(name);
        assert_eq!(history.damage(&site.open()), vec![LogOffset(SEGMENT); lost.len()]);
    }
}

#[test]
fn messages_outlive_the_record_that_created_their_topic() {
    let (site, history, _) = flushed();
    site.flip_log(LogOffset(90), 1);
    let store = site.open();
    history.check(&store);
    store.close().unwrap();
    drop(store);
    site.remove("consumequeue");
    history.check(&site.open());
}

#[test]
fn messages_of_a_new_topic_outlive_the_record_that_deleted_its_namesake() {
    let (site, mut history, _) = flushed();
    let store = site.open();
    let deletion = history.commit(&store, "orders", 0, 3).unwrap();
    history.delete(&store, "orders").unwrap();
    history.create(&store, "orders", 2).unwrap();
    history.send_many(&store, 4);
    store.flush().unwrap();
    drop(store);
    site.flip_log(deletion + 90, 1);

    let store = site.open();
    let floor = queue(&store, "orders", 0).cursor(GROUP, |it| it.progress.clone().unwrap().floor());
    assert_eq!(floor, Some(QueueOffset(0)), "progress on the old topic must skip nothing");
    history.commit(&store, "orders", 0, 0).unwrap();
    history.check(&store);
    store.close().unwrap();
    drop(store);
    site.remove("consumequeue");
    history.check(&site.open());
}

#[test]
fn a_torn_tail_is_set_aside_and_never_comes_back() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    let sent = history.send_many(&store, 20);
    drop(store);
    let torn = &sent[4];
    site.flip_log(torn.at + 100, 1);
    let before = site.read(site.segment(torn.at));

    let store = site.open();
    history.cut(torn.at);
    history.check(&store);
    let aside = site.names("cut");
    assert_eq!(aside.len(), 2);
    assert!(aside[0].to_str().unwrap().starts_with(&format!("cut/{:020}-", torn.at)));
    let saved = site.read(&aside[0]);
    assert!(saved.len() > 2000 && before[torn.at.0 as usize..].starts_with(&saved));

    // This one ends exactly where an intact old record began.
    assert_eq!(history.send_many(&store, 1)[0].end, sent[5].at);
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_record_of_an_unknown_kind_stops_the_start_and_is_kept() {
    for topic in [TopicName::STATE, "apogee_sys_future"] {
        let (site, _, sent) = flushed();
        let (end, host) = (sent[5].end, site.options.host);
        let place = Placement {
            log_offset: end,
            queue_offset: QueueOffset(0),
            stored_at: sent[5].stored_at,
            store_host: host,
        };
        let mut log = site.read(site.segment(end));
        log.truncate(end.0 as usize);
        Draft::new(topic, QueueId(0), &[1, 99], host).write(&place, &mut log);
        log.resize(SEGMENT as usize, 0);
        site.write(site.segment(end), &log);

        assert!(matches!(site.refusal(), OpenError::UnknownRecord { offset, .. } if offset == end));
        assert_eq!(site.read(site.segment(end)), log);
    }
}
