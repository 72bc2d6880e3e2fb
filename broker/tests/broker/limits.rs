//! What is past a limit, or malformed, is refused and costs other connections nothing.

use apogee_common::properties::Properties;
use apogee_remoting::{
    frame::{Form, Head, MAX_FRAME_LEN, Outgoing},
    protocol::{
        code,
        pull::Pull,
        send::SendMessage,
        status::{BAD_FILTER, ILLEGAL_MESSAGE, INVALID_PARAMETER, PULL_NOTHING_NEW},
    },
};

use crate::fixture::*;

fn frame(form: u8, header: &[u8]) -> Vec<u8> {
    let len = header.len() as u32;
    [&(len + 4).to_be_bytes()[..], &(u32::from(form) << 24 | len).to_be_bytes(), header].concat()
}

fn encoded_send(form: Form, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let head = Head { form, ..Head::request(code::SEND_SHORT, 0) };
    Outgoing::new(head, &message()).write(body, &mut bytes);
    bytes
}

#[test]
fn a_malformed_frame_closes_its_own_connection_only() {
    let broker = Fixture::start();
    let mut bystander = broker.connect();
    let fields: Vec<_> = (0..129).map(|n| format!(r#""k{n}":"v""#)).collect();
    let many_fields = format!(r#"{{"code":310,"extFields":{{{}}}}}"#, fields.join(","));
    let deep = format!(r#"{{"code":310,"x":{}"#, "[".repeat(100_000));
    let cases = [
        // No more of these two is sent, so the refusal cannot be waiting for the rest.
        (MAX_FRAME_LEN as u32).to_be_bytes().into(),
        (-1i32).to_be_bytes().into(),
        vec![0; 4],
        vec![0, 0, 0, 6, 0, 0, 0, 9, b'{', b'}'],
        b"GET / HTTP/1.1\r\n\r\n".into(),
        frame(2, b"{}"),
        frame(0, b""),
        frame(0, br#"{"code":310,"extFields":{"b":"#),
        frame(0, many_fields.as_bytes()),
        frame(0, deep.as_bytes()),
        frame(1, &[0; 5]),
        frame(1, &[0x7F; 40]),
    ];
    for (count, bytes) in (0..).zip(cases) {
        let held = bystander.post(code::PULL, &long_poll(count), &[]);
        assert!(bystander.is_unanswered(held));
        let mut offender = broker.connect();
        offender.write(&bytes);
        offender.await_close();
        bystander.store(&["next"]);
        assert_eq!(bystander.reply(held).bodies(), ["next"], "case {count}");
    }
}

#[test]
fn sends_ahead_of_a_malformed_frame_are_answered_and_those_behind_it_are_not_stored() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let ahead = wire.post(code::SEND_SHORT, &message(), b"ahead");
    wire.write(&[frame(0, b"?"), encoded_send(Form::Json, b"behind")].concat());
    wire.await_close();
    wire.reply(ahead).ok();
    assert_eq!(broker.connect().pull(&pull(0)).bodies(), ["ahead"]);
}

#[test]
fn a_frame_that_trickles_in_delays_nobody() {
    let broker = Fixture::start();
    let (mut slow, mut other) = (broker.connect(), broker.connect());
    let bytes = encoded_send(Form::Json, b"slow");
    for (stored, piece) in (0..).zip(bytes.chunks(3)) {
        assert_eq!(other.max_offset(), stored);
        other.store(&["quick"]);
        slow.write(piece);
    }
    let last = bytes.len().div_ceil(3) as i64;
    assert_eq!(other.pull(&long_poll(last)).bodies(), ["slow"]);
}

#[test]
fn a_client_that_reads_no_replies_delays_nobody() {
    let broker = Fixture::start();
    let (mut deaf, mut other) = (broker.connect(), broker.connect());
    other.send(&message(), vec![b'x'; 1 << 20]).ok();
    // Far more than the sockets' buffers hold.
    let pulls: Vec<_> = (0..40).map(|_| deaf.post(code::PULL, &pull(0), &[])).collect();
    deaf.write(&[]);
    other.store(&["a", "b"]);
    assert_eq!(other.pull(&pull(1)).bodies(), ["a", "b"]);
    for ticket in pulls {
        assert_eq!(deaf.reply(ticket).records()[0].body.len(), 1 << 20);
    }
}

#[test]
fn a_body_may_be_as_large_as_its_limit_and_no_larger() {
    let broker = Fixture::start();
    let (mut wire, limit) = (broker.connect(), 4 << 20);
    wire.send(&message(), vec![7; limit + 1]).refused(ILLEGAL_MESSAGE, "the limit is 4194304");
    let fills_a_frame = vec![7; MAX_FRAME_LEN - 1024];
    wire.send(&message(), fills_a_frame).refused(ILLEGAL_MESSAGE, "the limit is 4194304");
    wire.send(&message(), vec![7; limit]).ok();
    let reply = wire.pull(&pull(0));
    assert!(reply.outcome() == (0, 1) && reply.records()[0].body == vec![7; limit]);
}

#[test]
fn a_message_that_no_segment_can_hold_is_refused() {
    let broker = Fixture::with(&[("mappedFileSizeCommitLog", "65536")]);
    let mut wire = broker.connect();
    wire.send(&message(), vec![7; 65_536]).refused(ILLEGAL_MESSAGE, "segment");
    wire.store(&["small"]);
    assert_eq!(wire.pull(&pull(0)).bodies(), ["small"]);
}

#[test]
fn properties_may_have_31_kib() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let value = "v".repeat((31 << 10) - 3);
    let (largest, larger) = (properties(&[("k", &value)]), properties(&[("kk", &value)]));
    wire.send(&SendMessage { properties: &larger, ..message() }, "x")
        .refused(ILLEGAL_MESSAGE, "the limit is 31744");
    wire.send(&SendMessage { properties: &largest, ..message() }, "x").ok();
    let reply = wire.pull(&pull(0));
    let stored: Vec<Properties> = reply.records().iter().map(|it| it.properties).collect();
    assert!(stored.len() == 1 && stored[0].get(b"k") == Some(value.as_bytes()));
    wire.send(&SendMessage { properties: stored[0].0, ..message() }, "again").ok();
}

#[test]
fn a_bad_batch_is_refused_whole() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let large = properties(&[("k", &"v".repeat(30 << 10))]);
    let good = batch(&[("a", &[]), ("b", &[])]);
    let cases: [(&[u8], &[u8], &str); 4] = [
        (&[], &[], "is empty"),
        (&good[..good.len() - 1], &[], "is malformed"),
        (&batch(&[("a", &[]), ("b", &large)]), &large, "the properties have"),
        // Each message gets a copy of the shared properties.
        (&batch(&[("a", &[][..]); 600]), &large, "the batch's records"),
    ];
    for (body, properties, cause) in cases {
        let header = SendMessage { batch: true, properties, ..message() };
        wire.send(&header, body).refused(ILLEGAL_MESSAGE, cause);
    }
    assert_eq!(wire.max_offset(), 0);
}

#[test]
fn names_past_their_limits_are_refused() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let long = |len| "n".repeat(len);
    for (topic, cause) in
        [(&*long(128), "the limit is 127"), ("", "is empty"), ("../x", "may hold only")]
    {
        wire.send(&SendMessage { topic, ..message() }, "x").refused(INVALID_PARAMETER, cause);
        wire.pull(&Pull { topic, ..pull(0) }).refused(INVALID_PARAMETER, cause);
        wire.delete_topic(topic).refused(INVALID_PARAMETER, "topic");
    }
    wire.pull(&Pull { group: &long(249), ..pull(0) }).refused(INVALID_PARAMETER, "limit is 248");
    wire.call(code::HEARTBEAT, &(), &heartbeat(&long(1025), &[]))
        .refused(INVALID_PARAMETER, "client id");

    let (topic, group) = (&long(127), &long(248));
    wire.send(&SendMessage { topic, ..message() }, "longest").ok();
    assert_eq!(wire.pull(&Pull { topic, group, ..pull(0) }).bodies(), ["longest"]);
    let topic = &format!("%RETRY%{group}");
    wire.send(&SendMessage { topic, ..message() }, "retry").ok();
    assert_eq!(wire.pull(&Pull { topic, group, ..pull(0) }).records()[0].topic, topic);
}

#[test]
fn other_requests_have_limits_too() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let expression = "t".repeat((64 << 10) + 1);
    wire.pull(&Pull { expression: Some(&expression), ..pull(0) }).refused(BAD_FILTER, "limit");
    assert_eq!(
        wire.pull(&Pull { expression: Some(&expression[1..]), ..pull(0) }).code,
        PULL_NOTHING_NEW
    );
    wire.call(code::HEARTBEAT, &(), &vec![b' '; (2 << 20) + 1]).refused(INVALID_PARAMETER, "limit");
    let topic =
        [("topic", "t"), ("readQueueNums", "65537"), ("writeQueueNums", "1"), ("perm", "6")];
    wire.call(code::UPDATE_TOPIC, &Fields(&topic), &[]).refused(INVALID_PARAMETER, "65536 queues");
}

#[test]
fn a_heartbeat_past_its_limits_registers_nothing() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let groups: Vec<_> = (0..4097).map(|n| consumer(&format!("g{n}"), &[])).collect();
    wire.call(code::HEARTBEAT, &(), &heartbeat("c", &groups)).refused(INVALID_PARAMETER, "4096");
    assert_eq!(broker.route("%RETRY%g0"), None);

    let name = "p".repeat(1025);
    let body = format!(r#"{{"clientID":"c","producerDataSet":[{{"groupName":"{name}"}}]}}"#);
    wire.call(code::HEARTBEAT, &(), body.as_bytes()).refused(INVALID_PARAMETER, "producer group");
}
