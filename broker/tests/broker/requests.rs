//! What holds for every request, whatever it asks.

use apogee_remoting::{
    frame::{Form, Head},
    protocol::{
        code,
        pull::Pull,
        send::SendMessage,
        status::{BAD_FILTER, INVALID_PARAMETER, NO_PERMISSION, UNSUPPORTED},
    },
};

use crate::fixture::*;

#[test]
fn a_reply_has_the_form_of_its_request_on_either_port() {
    let broker = Fixture::start();
    let (host, port) = broker.address().split_once(':').unwrap();
    let mut vip = Wire::open(&format!("{host}:{}", port.parse::<u16>().unwrap() - 2));
    for (offset, form) in (0..).zip([Form::Json, Form::Binary]) {
        vip.form = form;
        let replies =
            [vip.send(&message(), "x").ok(), vip.pull(&pull(offset)).ok(), vip.call(9, &(), &[])];
        assert_eq!(replies.map(|reply| reply.head.form), [form; 3]);
    }
}

#[test]
fn an_unsupported_request_says_so() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    // Send back, end transaction, route, reset offsets, reply, recall, assignment, POP, nonsense.
    for code in [36, 37, 105, 222, 324, 370, 400, 200_050, -1] {
        wire.call(code, &(), &[]).refused(UNSUPPORTED, &format!("code {code} is not supported"));
    }
    wire.pull(&Pull { expression_type: Some("SQL92"), ..pull(0) }).refused(BAD_FILTER, "SQL92");
    wire.pull(&Pull { flags: Pull::CLASS_FILTER, ..pull(0) }).refused(UNSUPPORTED, "class filters");
}

#[test]
fn a_message_whose_promise_would_be_broken_is_not_stored() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    for (key, value, kind) in [
        ("DELAY", "3", "delayed"),
        ("TIMER_DELAY_SEC", "5", "delayed"),
        ("TIMER_DELAY_MS", "5", "delayed"),
        ("TIMER_DELIVER_MS", "5", "delayed"),
        ("TRAN_MSG", "true", "transactional"),
    ] {
        let properties = &properties(&[(key, value)]);
        wire.send(&SendMessage { properties, ..message() }, "x").refused(UNSUPPORTED, kind);
        let body = batch(&[("plain", &[]), ("x", properties)]);
        wire.call(code::SEND_BATCH, &message(), &body).refused(UNSUPPORTED, kind);
    }
    wire.send(&SendMessage { sys_flag: 4, ..message() }, "x").refused(UNSUPPORTED, "transactional");
    assert_eq!(wire.max_offset(), 0);
}

#[test]
fn a_bad_field_or_body_is_named_and_the_connection_goes_on() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.call(code::GET_MAX_OFFSET, &Fields(&[("topic", TOPIC)]), &[])
        .refused(INVALID_PARAMETER, "lacks the field queueId");
    wire.call(code::GET_MAX_OFFSET, &Fields(&[("topic", TOPIC), ("queueId", "one")]), &[])
        .refused(INVALID_PARAMETER, r#"queueId cannot be "one""#);
    wire.call(code::HEARTBEAT, &(), b"{}").refused(INVALID_PARAMETER, "clientID");
    assert_eq!(wire.max_offset(), 0);
}

#[test]
fn one_way_requests_and_stray_replies_get_no_answer() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let send = Head::request(code::SEND_SHORT, 0);
    let tickets = [
        wire.post_as(send.one_way(), &message(), b"one-way"),
        wire.post_as(send.one_way(), &SendMessage { queue: 9, ..message() }, b"refused"),
        wire.post_as(send.reply(code::SEND_SHORT), &message(), b"a reply"),
    ];
    assert!(tickets.into_iter().all(|ticket| wire.is_unanswered(ticket)));
    assert_eq!(wire.pull(&pull(0)).bodies(), ["one-way"]);
}

#[test]
fn only_the_brokers_permission_changes_at_run_time() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let config = |wire: &mut Wire| {
        String::from_utf8(wire.call(code::GET_BROKER_CONFIG, &(), &[]).ok().body).unwrap()
    };
    let before = config(&mut wire);
    for text in ["storePathRootDir=/x", "brokerPermission=4\nstorePathCommitLog=/x", "x=1", ""] {
        wire.set_config(text).refused(NO_PERMISSION, "only brokerPermission");
    }
    wire.set_config("brokerPermission=8").refused(INVALID_PARAMETER, "brokerPermission");
    assert_eq!(config(&mut wire), before);
    wire.set_config("brokerPermission=4").ok();
    assert_eq!(config(&mut wire), before.replace("brokerPermission=6", "brokerPermission=4"));
}

#[test]
fn every_request_is_answered_whatever_its_numbers() {
    const NUMBERS: [&str; 9] = [
        "0",
        "1",
        "2",
        "-1",
        "130",
        "2147483647",
        "-2147483648",
        "9223372036854775807",
        "-9223372036854775808",
    ];
    const KEYS: &str = "queueId queueOffset offset commitOffset maxMsgNums maxMsgBytes maxNum sysFlag \
                        subVersion timestamp beginTimestamp endTimestamp bornTimestamp flag \
                        reconsumeTimes defaultTopicQueueNums topicSysFlag";
    const CODES: [i32; 24] = [
        10, 11, 12, 14, 15, 21, 26, 28, 29, 30, 31, 32, 33, 35, 38, 201, 202, 203, 204, 208, 300,
        320, 351, 361,
    ];
    let broker = Fixture::start();
    let (mut wire, mut random) = (broker.connect(), fastrand::Rng::with_seed(3));
    wire.store(&["a", "b"]);
    wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    for _ in 0..3000 {
        let mut fields = vec![("topic", TOPIC), ("consumerGroup", GROUP), ("key", "a")];
        // Mostly small, or nearly every request would be refused for some field.
        let mut number = || {
            if random.u8(..6) == 0 {
                NUMBERS[random.usize(..9)]
            } else {
                NUMBERS[random.usize(..2)]
            }
        };
        fields.extend(KEYS.split(' ').map(|key| (key, number())));
        let code = CODES[random.usize(..CODES.len())];
        let reply = wire.call(code, &Fields(&fields), b"body");
        assert!(!reply.remark.contains("panic"), "{code} {fields:?}: {}", reply.remark);
    }
}
