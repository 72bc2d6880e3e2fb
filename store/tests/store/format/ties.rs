//! The bytes of what ties a topic to its policy and to other clusters.

use apogee_store::{Inlet, Keep, Lane, Origin, Owing, Pin, Serial, Stream, Tie, TieKey};

use super::*;

#[test]
fn ties_and_their_rows_have_these_bytes() {
    let site = site(&whole_store());
    let store = site.open();
    let (topic, queue, at) = (store.topic("t").unwrap().id, QueueId(1), QueueOffset);
    let stream = Stream { source: 2, queue: QueueId(3), lane: Lane::Timers };
    let origin =
        Origin { stream, serial: Serial { epoch: 4, offset: at(5) }, due: Some(Timestamp(6)) };
    let (remote, group) = ("r".parse().unwrap(), "g".parse::<apogee_common::GroupName>().unwrap());
    let keep = Keep { start: at(0), outlives: at(7), lapsed_at: Some(Timestamp(8)) };
    let pin = Pin { broker: "b".into(), queue: QueueId(9), from: [at(10), at(11)] };
    let owing = Owing { queue, offset: at(13), retry_queue: QueueId(14), due: Timestamp(15) };
    let changes = vec![
        Change::Arrive { topic, queue, origin },
        Change::Fire(origin),
        Change::Tie(topic, Tie::Keep(queue, keep)),
        Change::Tie(topic, Tie::Pin(remote, queue, pin.clone())),
        Change::Tie(topic, Tie::Owing(group.clone(), LogOffset(12), owing)),
        Change::Tie(topic, Tie::Horizon("r".parse().unwrap(), queue, Timestamp(17))),
        Change::Untie(topic, TieKey::Owing(group.clone(), LogOffset(16))),
        consume(Step::Pass(at(1)..at(2))),
        consume(Step::Forget),
    ];
    store.change(changes).unwrap();
    let (origin_bytes, inlet) = (b"\x02\x03\x01\x04\x05\x01\x06", b"\x00\x02\x03\x01\x01\x04\x05");
    let ties = [
        &b"\x01\x01\x00\x07\x01\x08"[..],
        b"\x02\x01r\x01\x01b\x09\x0A\x0B",
        b"\x03\x01g\x0C\x01\x0D\x0E\x0F",
        b"\x04\x01r\x01\x11",
    ];
    let body = [
        [&b"\x09\x10\x83\x01\x01"[..], origin_bytes, b"\x11", origin_bytes].concat(),
        ties.map(|tie| [b"\x12\x83\x01", tie].concat()).concat(),
        b"\x13\x83\x01\x03\x01g\x10\x05\x01g\x01t\x00\x09\x01\x02\x05\x01g\x01t\x00\x08".into(),
    ];
    let expected = record(2 * MESSAGE, "apogee_sys_state", &body.concat(), b"");
    assert!(site.read(site.segment(LogOffset(2 * MESSAGE))).starts_with(&expected));

    store.checkpoint().unwrap();
    expire_all(&store);
    for row in ties.into_iter().chain([&inlet[..]]).map(|tie| [b"\x0D\x83\x01", tie].concat()) {
        assert!(site.read("checkpoint.copy").windows(row.len()).any(|it| it == row));
    }
    drop(store);
    let store = site.open();
    assert_eq!(store.inlets(topic), [Inlet { stream, queue, last: origin.serial }]);
    assert_eq!(store.pin(topic, &"r".parse().unwrap(), queue), Some(pin));
    assert_eq!(store.owings(topic), [(group, LogOffset(12), owing)]);
    store.change(vec![Change::DeleteTopic("t".parse().unwrap())]).unwrap();
    assert!(!store.has_ties());
}
