//! What a send stores, and what its sender is told.

use apogee_common::{QueueId, Timestamp};
use apogee_remoting::protocol::{
    code,
    pull::Pull,
    send::{BatchSent, SendMessage, Sent},
    status::INVALID_PARAMETER,
};

use crate::fixture::*;

#[test]
fn the_record_holds_what_was_sent_and_the_receipt_names_it() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let given = [("UNIQ_KEY", "U1"), ("WAIT", "true"), ("colour", "\"红\"\n"), ("__APOGEE_x", "1")];
    let properties = &properties(&given);
    let header = SendMessage {
        queue: 1,
        flag: 7,
        sys_flag: 0x301,
        reconsume_times: 2,
        properties,
        ..message()
    };
    let receipt = wire.send(&header, "tea");
    let Sent { id, queue, offset, .. } = receipt.header();
    assert_eq!((queue.0, offset.0, &*id.broker.to_string()), (1, 0, broker.address()));

    let reply = wire.pull(&Pull { queue, ..pull(0) });
    let record = reply.records()[0];
    assert_eq!((record.id(), record.topic, record.body), (id, TOPIC, &b"tea"[..]));
    assert_eq!((record.flag, record.sys_flag, record.reconsume_times), (7, 0x301, 2));
    assert_eq!((record.born_at, record.verify_body()), (Timestamp(1_700_000_000_000), Ok(())));
    let text = |bytes| str::from_utf8(bytes).unwrap();
    let stored: Vec<_> = record.properties.map(|(key, value)| (text(key), text(value))).collect();
    assert_eq!(stored[..3], [given[0], given[2], ("CLUSTER", "DefaultCluster")]);
    assert_eq!(
        (stored.len(), stored[3], stored[4].0),
        (5, ("MSG_REGION", "DefaultRegion"), "__CRC32#")
    );
}

#[test]
fn the_broker_decides_a_messages_region_and_whether_it_is_traced() {
    for (own, given, expected) in [("true", "false", None), ("false", "true", Some("false"))] {
        let broker = Fixture::with(&[("regionId", "here"), ("traceOn", own)]);
        let mut wire = broker.connect();
        wire.send_with(&[("MSG_REGION", "there"), ("TRACE_ON", given)], "x").ok();
        let reply = wire.pull(&pull(0));
        let stored = ["MSG_REGION", "TRACE_ON"].map(|key| property(&reply.records()[0], key));
        assert_eq!(stored, [Some("here"), expected]);
    }
}

#[test]
fn a_batch_becomes_one_record_for_each_message() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let body = batch(&[("a", &properties(&[("TAGS", "first")])), ("b", &[])]);
    // C++ marks a batch by the field alone.
    for (first, code, batch) in [(0, code::SEND_BATCH, false), (2, code::SEND_SHORT, true)] {
        let receipt = wire.call(code, &SendMessage { batch, ..message() }, &body);
        let BatchSent { ids, offset, .. } = receipt.header();
        let reply = wire.pull(&pull(first));
        let records = reply.records();
        assert_eq!((offset.0 as i64, reply.bodies()), (first, vec!["a", "b"]));
        assert_eq!(ids, [records[0].id(), records[1].id()]);
        assert_ne!(records[0].properties.get(b"UNIQ_KEY"), records[1].properties.get(b"UNIQ_KEY"));
    }
    assert_eq!(wire.pull(&Pull { expression: Some("first"), ..pull(0) }).bodies(), ["a", "a"]);
}

#[test]
fn pipelined_sends_keep_their_order_around_refused_ones() {
    let broker = Fixture::start();
    let (mut wire, mut random) = (broker.connect(), fastrand::Rng::with_seed(1));
    let mut post = |n: u32| {
        // There is no queue 2, and -1 leaves the choice to the broker.
        let queue = random.i32(-1..=2);
        let body = n.to_string();
        (
            queue,
            wire.post(code::SEND_SHORT, &SendMessage { queue, ..message() }, body.as_bytes()),
            body,
        )
    };
    let posted: Vec<_> = (0..600).map(&mut post).collect();
    let mut queues = [Vec::new(), Vec::new()];
    for (asked, ticket, body) in posted {
        let reply = wire.reply(ticket);
        if asked == 2 {
            reply.refused(INVALID_PARAMETER, "no queue 2");
            continue;
        }
        let Sent { queue, offset, .. } = reply.header();
        assert!(asked == -1 || asked == queue.0 as i32);
        assert_eq!(offset.0 as usize, queues[queue.0 as usize].len());
        queues[queue.0 as usize].push(body);
    }
    for (queue, expected) in (0..).map(QueueId).zip(queues) {
        for (offset, chunk) in (0..).step_by(32).zip(expected.chunks(32)) {
            assert_eq!(wire.pull(&Pull { queue, ..pull(offset) }).bodies(), chunk);
        }
    }
}
