//! Appending messages and reading them back.

use apogee_common::{
    LogOffset, QueueId, QueueOffset, properties,
    record::{Draft, MAX_PROPERTIES_LEN, Record},
};
use apogee_store::{ReadError, Store, Wait, WriteError};

use crate::rig::*;

fn draft(body: &[u8]) -> Draft<'_> {
    Draft::new("orders", QueueId(0), body, "127.0.0.1:5000".parse().unwrap())
}

fn append(store: &Store, drafts: &[Draft<'_>]) -> Result<Vec<LogOffset>, WriteError> {
    let (queue, mut placed) = (queue(store, "orders", 0), Vec::new());
    let fill = store.append(|log| log.messages(&queue, drafts, |at| placed.push(at.log_offset)));
    fill?.0.map(|()| placed)
}

#[test]
fn messages_survive_rolls_and_every_way_of_stopping() {
    let site = Site::new();
    let mut store = site.open();
    let mut history = History::begin(&store);
    for round in 0..6 {
        history.send_many(&store, 15);
        match round % 3 {
            0 => store.close().unwrap(),
            1 => assert!(store.checkpoint().unwrap()),
            _ => {}
        }
        history.send_many(&store, round);
        history.check(&store);
        let end = store.positions().appended;
        drop(store);
        store = site.open();
        assert_eq!(store.positions().appended, end);
        history.check(&store);
    }
    assert_eq!(site.segments(), (0..8).map(|n| n * SEGMENT).collect::<Vec<_>>());
    assert!(site.names("cut").is_empty());
}

#[test]
fn the_real_disk_works_too() {
    let site = Site::with(|options| options.disk = std::sync::Arc::new(apogee_store::RealDisk));
    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 20);
    assert!(site.path("abort").exists());
    store.close().unwrap();
    assert!(!site.path("abort").exists());
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_record_rolls_only_when_it_leaves_no_room_for_the_filler() {
    for spare in [7, 8, 9] {
        let site = Site::new();
        let store = site.open();
        History::begin(&store);
        let start = store.positions().appended;
        let overhead = draft(b"").size(site.options.host) as u64;
        let body = vec![7; (SEGMENT - start.0 - overhead - spare) as usize];
        let expected = if spare < 8 { LogOffset(SEGMENT) } else { start };
        assert_eq!(append(&store, &[draft(&body)]).unwrap(), [expected]);
        append(&store, &[draft(b"next")]).unwrap();
        drop(store);

        let store = site.open();
        let read = |offset| pull(&store, &queue(&store, "orders", 0), offset, Wait::ForDisk);
        assert_eq!([read(0).unwrap(), read(1).unwrap()], [body, b"next".to_vec()]);
    }
}

#[test]
fn records_larger_than_a_read_of_the_log_are_recovered() {
    let site = Site::with(|options| options.layout.segment_len = 4 << 20);
    let store = site.open();
    let mut history = History::begin(&store);
    for len in [10, 1_100_000, 10, 1_048_000, 2_200_000, 10] {
        history.send(&store, "orders", 0, len).unwrap();
    }
    drop(store);
    history.check(&site.open());
}

#[test]
fn a_batch_stays_together_or_is_refused_whole() {
    let site = Site::new();
    let store = site.open();
    History::begin(&store);
    let message = draft(&[1; 1000]);
    let len = message.size(site.options.host) as u64;
    append(&store, &[message]).unwrap();
    let placed = append(&store, &[message; 3]).unwrap();
    assert_eq!(placed, [0, 1, 2].map(|n| LogOffset(SEGMENT + n * len)));

    let end = store.positions().appended;
    let crowded = Draft { properties: &[b'p'; MAX_PROPERTIES_LEN + 1], ..message };
    for (batch, bound) in [(&[message; 4][..], 4088), (&[message, crowded], MAX_PROPERTIES_LEN)] {
        let refusal = append(&store, batch).unwrap_err();
        assert!(matches!(refusal, WriteError::TooLarge { limit, .. } if limit == bound));
    }
    assert_eq!((store.positions().appended, span(&store, "orders", 0)), (end, 0..4));
}

#[test]
fn entries_tell_tags_and_running_bytes_from_memory_and_from_files() {
    let site = Site::new();
    let store = site.open();
    History::begin(&store);
    let mut tagged = Vec::new();
    properties::push(&mut tagged, properties::TAGS, b"TagA");
    let drafts = [draft(b"plain"), Draft { properties: &tagged, ..draft(b"tagged") }];
    for round in 0..10 {
        append(&store, &drafts).unwrap();
        if round == 6 {
            store.checkpoint().unwrap();
        }
    }
    let check = |store: &Store| {
        let (queue, mut entries) = (queue(store, "orders", 0), Vec::new());
        store.entries(&queue, store.span(&queue), Wait::ForDisk, &mut entries).unwrap();
        let found = entries.iter().map(|entry| (entry.len, entry.tag_hash, entry.bytes_before));
        let expected = (0..10).flat_map(|n| [(122, 0, n * 255), (133, 2_598_919, n * 255 + 122)]);
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    };
    check(&store);
    drop(store);
    check(&site.open());
}

#[test]
fn only_what_this_process_wrote_is_read_without_waiting() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.send(&store, "orders", 0, 10).unwrap();
    drop(store);

    let store = site.open();
    let fresh = history.send(&store, "orders", 0, 10).unwrap();
    let queue = queue(&store, "orders", 0);
    assert!(matches!(pull(&store, &queue, 0, Wait::Never), Err(ReadError::WouldBlock)));
    assert_eq!(pull(&store, &queue, 1, Wait::Never).unwrap(), fresh.body);
}

#[test]
fn a_log_offset_finds_only_a_message_that_starts_there() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.create(&store, "gone", 1).unwrap();
    let deleted = history.send(&store, "gone", 0, 10).unwrap();
    history.delete(&store, "gone").unwrap();
    history.create(&store, "gone", 1).unwrap();
    history.send(&store, "gone", 0, 10).unwrap();
    let sent = history.send(&store, "orders", 0, 10).unwrap();

    // A body that is a valid record for the very place where it lands.
    let inner = sent.end + 88;
    let place = apogee_common::record::Placement {
        log_offset: inner,
        queue_offset: QueueOffset(0),
        stored_at: sent.stored_at,
        store_host: site.options.host,
    };
    let mut lookalike = Vec::new();
    draft(b"lookalike").write(&place, &mut lookalike);
    append(&store, &[draft(&lookalike)]).unwrap();
    assert!(site.read(site.segment(inner))[inner.0 as usize..].starts_with(&lookalike));

    let record = store.message_at(sent.at).unwrap().unwrap();
    assert_eq!(Record::parse(&record).unwrap().body, sent.body);
    let end = store.positions().appended;
    for offset in [LogOffset(0), deleted.at, sent.at + 1, inner, end, LogOffset(u64::MAX)] {
        assert_eq!(store.message_at(offset).unwrap(), None, "at {offset}");
    }
}

#[test]
fn a_deleted_topic_takes_its_messages_progress_and_files() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.send_many(&store, 6);
    history.commit(&store, "orders", 0, 2).unwrap();
    store.checkpoint().unwrap();
    let old = queue(&store, "orders", 0);
    let mut waiting = Box::pin(store.arrival(&old, QueueOffset(3)));
    assert_eq!(ready(&mut waiting), None);

    history.delete(&store, "orders").unwrap();
    assert_eq!(ready(&mut waiting), Some(()));
    drop(waiting);
    let (late, _) = store.append(|log| log.messages(&old, &[draft(b"late")], drop)).unwrap();
    assert!(matches!(late, Err(WriteError::NoQueue)));
    history.create(&store, "orders", 2).unwrap();
    history.send_many(&store, 1);
    store.checkpoint().unwrap();
    assert_eq!(site.names("consumequeue").len(), 1);
    history.check(&store);
    drop(store);
    history.check(&site.open());
}
