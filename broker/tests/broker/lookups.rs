//! Finding messages by key and by id.

use apogee_remoting::protocol::{
    code,
    lookup::{FindByKey, FindByOffset},
    send::{SendMessage, Sent},
    status::{NOT_FOUND, SYSTEM_ERROR},
};

use crate::fixture::*;

#[test]
fn a_key_finds_the_newest_messages_of_its_topic_as_soon_as_they_are_stored() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    for (topic, keys, body) in
        [(TOPIC, "k other", "1"), (TOPIC, "kk", "2"), ("refunds", "k", "3"), (TOPIC, "k k", "4")]
    {
        let properties = &properties(&[("KEYS", keys), ("UNIQ_KEY", &format!("U{body}"))]);
        wire.send(&SendMessage { topic, properties, ..message() }, body).ok();
    }
    let mut find = |request| wire.call(code::FIND_BY_KEY, &request, &[]);
    assert_eq!(find(by_key(TOPIC, "k")).bodies(), ["1", "4"]);
    assert_eq!(find(FindByKey { max_messages: 1, ..by_key(TOPIC, "k") }).bodies(), ["4"]);
    assert_eq!(find(FindByKey { unique: true, ..by_key(TOPIC, "U2") }).bodies(), ["2"]);
    assert_eq!(find(FindByKey { to_millis: 1, ..by_key(TOPIC, "k") }).code, NOT_FOUND);
}

#[test]
fn an_id_finds_its_message_and_not_a_record_inside_a_body() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["inner"]);
    let inner = wire.pull(&pull(0)).body;
    let start = wire.send(&message(), &inner).header::<Sent>().id.offset;
    let mut find =
        |offset| wire.call(code::FIND_BY_OFFSET, &FindByOffset { topic: None, offset }, &[]);
    let outer = find(start);
    assert_eq!(outer.records()[0].body, inner);
    let body_at = outer.body.windows(inner.len()).position(|bytes| bytes == inner).unwrap();
    for distance in [1, body_at as u64, 1 << 40] {
        find(start + distance).refused(SYSTEM_ERROR, "no message starts at");
    }
}
