//! Finding messages by key and by time.

use apogee_common::{QueueId, QueueOffset, Timestamp, properties, record::Draft};
use apogee_store::{KeyQuery, Store};

use crate::rig::*;

/// Sends a message in a millisecond of its own, and returns that.
fn send(store: &Store, topic: &str, keys: &str, body: &str) -> Timestamp {
    let mut pairs = Vec::new();
    properties::push(&mut pairs, properties::KEYS, keys.as_bytes());
    properties::push(&mut pairs, properties::UNIQUE_KEY, format!("id-{body}").as_bytes());
    let draft = Draft::new(topic, QueueId(0), body.as_bytes(), "127.0.0.1:5000".parse().unwrap());
    let (queue, drafts) = (queue(store, topic, 0), [Draft { properties: &pairs, ..draft }]);
    let sent = store.append(|log| log.messages(&queue, &drafts, drop).map(|()| log.now()));
    let time = sent.unwrap().0.unwrap();
    wait_until(|| Timestamp::now() > time);
    time
}

fn bodies(store: &Store, query: &KeyQuery<'_>) -> String {
    String::from_utf8(find(store, query).join(&b' ')).unwrap()
}

#[test]
fn a_key_finds_its_messages_once_each_and_in_its_own_topic() {
    let site = Site::new();
    let store = site.open();
    let mut history = History::begin(&store);
    history.create(&store, "audit", 1).unwrap();
    for (topic, keys, body) in
        [("orders", "red blue", "a"), ("audit", "red", "b"), ("orders", "red red", "c")]
    {
        send(&store, topic, keys, body);
        (0..20).for_each(|_| drop(history.send(&store, "orders", 1, 1).unwrap()));
    }
    let check = |store: &Store| {
        let found = [("orders", "red"), ("orders", "blue"), ("audit", "red"), ("orders", "id-c")];
        assert_eq!(found.map(|(t, key)| bodies(store, &query(t, key))), ["a c", "a", "b", "c"]);
        let missing = [("orders", "re"), ("orders", ""), ("audit", "blue"), ("none", "red")];
        assert_eq!(missing.map(|(t, key)| bodies(store, &query(t, key))), [""; 4]);
    };
    check(&store);
    assert_eq!(site.names("index").len(), 5);
    store.close().unwrap();
    drop(store);
    let store = site.open();
    check(&store);

    history.delete(&store, "audit").unwrap();
    history.create(&store, "audit", 1).unwrap();
    send(&store, "audit", "red", "d");
    assert_eq!(bodies(&store, &query("audit", "red")), "d");
}

#[test]
fn limits_keep_the_newest_messages() {
    let site = Site::new();
    let store = site.open();
    History::begin(&store);
    let times: Vec<_> = (10..30).map(|n| send(&store, "orders", "hot", &n.to_string())).collect();
    let all = query("orders", "hot");
    let len = store.find(&all).unwrap()[0].len();
    for (query, expected) in [
        (KeyQuery { max_messages: 3, ..all.clone() }, "27 28 29"),
        (KeyQuery { max_bytes: 3 * len - 1, ..all.clone() }, "28 29"),
        (KeyQuery { max_bytes: 1, ..all.clone() }, "29"),
        (KeyQuery { stored: times[6]..=times[9], ..all.clone() }, "16 17 18 19"),
        (KeyQuery { stored: Timestamp(0)..=times[0], ..all.clone() }, "10"),
        (KeyQuery { stored: times[19] + 1..=Timestamp(u64::MAX), ..all.clone() }, ""),
    ] {
        assert_eq!(bodies(&store, &query), expected);
    }
}

#[test]
fn the_size_of_index_files_may_change_between_runs() {
    let mut site = Site::new();
    let mut history = History::begin(&site.open());
    for keys in [16, 4, 64, 0, 16] {
        site.options.keys_per_index_file = keys;
        let store = site.open();
        history.send_many(&store, 7);
        history.check(&store);
        store.close().unwrap();
    }
}

#[test]
fn keys_are_found_in_a_full_file_whose_table_took_several_writes() {
    let site = Site::with(|options| options.keys_per_index_file = 70_000);
    let store = site.open();
    History::begin(&store);
    for message in 0..240 {
        let keys = Vec::from_iter((0..300).map(|key| format!("{message}-{key}")));
        send(&store, "orders", &keys.join(" "), &message.to_string());
    }
    for message in 0..240 {
        assert_eq!(bodies(&store, &query("orders", &format!("{message}-7"))), message.to_string());
    }
    send(&store, "orders", "next", "in the second file");
    assert_eq!(bodies(&store, &query("orders", "next")), "in the second file");
    assert_eq!(site.names("index").len(), 2);
}

#[test]
fn a_search_by_time_finds_the_first_message_that_is_not_older() {
    let site = Site::new();
    let store = site.open();
    History::begin(&store);
    let search =
        |time| store.search(&queue(&store, "orders", 0), |it| it.stored_at < time).unwrap();
    assert_eq!(search(Timestamp::now()), QueueOffset(0));
    let mut times: Vec<_> = (0..35).map(|_| send(&store, "orders", "", "in files")).collect();
    store.checkpoint().unwrap();
    times.extend((0..5).map(|_| send(&store, "orders", "", "in memory")));
    for (&time, offset) in times.iter().zip(0..) {
        assert_eq!([search(time).0, search(time + 1).0], [offset, offset + 1]);
    }
    expire_all(&store);
    let start = span(&store, "orders", 0).start;
    assert!(start > 0 && search(Timestamp(0)).0 == start);
}
