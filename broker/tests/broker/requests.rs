//! What holds for every request, whatever it asks.

use std::collections::BTreeSet;

use apogee_common::{LogOffset, MessageId, Timestamp};
use apogee_remoting::{
    frame::{Form, Head},
    protocol::{
        code,
        pull::Pull,
        send::{HeldSent, SendMessage},
        status::{
            BAD_FILTER, ILLEGAL_MESSAGE, INVALID_PARAMETER, NO_PERMISSION, SUCCESS, UNSUPPORTED,
        },
        timers::RecallHandle,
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
    // A route, a peek, a pop's short code outside the binary form, nonsense.
    for code in [105, 200_052, code::POP & 0xFFFF, -1] {
        wire.call(code, &(), &[]).refused(UNSUPPORTED, &format!("code {code} is not supported"));
    }
    wire.pull(&Pull { expression_type: Some("REGEX"), ..pull(0) }).refused(BAD_FILTER, "REGEX");
    wire.pull(&Pull { flags: Pull::CLASS_FILTER, ..pull(0) }).refused(UNSUPPORTED, "class filters");
}

#[test]
fn a_message_whose_promise_would_be_broken_is_not_stored() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    for pair in [
        ("DELAY", "3"),
        ("TIMER_DELAY_SEC", "5"),
        ("TIMER_DELAY_MS", "5"),
        ("TIMER_DELIVER_MS", &(Timestamp::now() + 3_600_000).to_string()),
        ("TRAN_MSG", "true"),
    ] {
        let body = batch(&[("x", &properties(&[pair, ("PGROUP", "shop")])), ("plain", &[])]);
        wire.call(code::SEND_BATCH, &message(), &body).refused(ILLEGAL_MESSAGE, "delayed or half");
    }
    for (pair, cause) in [
        (("DELAY", "soon"), "DELAY"),
        (("TIMER_DELIVER_MS", "1e12"), "TIMER_DELIVER_MS"),
        (("TIMER_DELAY_SEC", "31622401"), "timerMaxDelaySec"),
        (("TRAN_MSG", "true"), "PGROUP"),
    ] {
        wire.send_with(&[pair], "x").refused(ILLEGAL_MESSAGE, cause);
    }
    for properties in &[Vec::new(), properties(&[("TRAN_MSG", "1")])] {
        let half = SendMessage { sys_flag: 4, properties, ..message() };
        wire.send(&half, "x").refused(ILLEGAL_MESSAGE, "TRAN_MSG");
    }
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
fn only_listed_keys_change_at_run_time() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let config = |wire: &mut Wire| {
        String::from_utf8(wire.call(code::GET_BROKER_CONFIG, &(), &[]).ok().body).unwrap()
    };
    let before = config(&mut wire);
    for text in ["storePathRootDir=/x", "brokerPermission=4\nstorePathCommitLog=/x", "x=1"] {
        wire.set_config(text).refused(NO_PERMISSION, "cannot be set at run time");
    }
    wire.set_config("").refused(INVALID_PARAMETER, "no key");
    wire.set_config("brokerPermission=8").refused(INVALID_PARAMETER, "brokerPermission");
    assert_eq!(config(&mut wire), before);
    wire.set_config("brokerPermission=4").ok();
    assert_eq!(config(&mut wire), before.replace("brokerPermission=6", "brokerPermission=4"));
}

/// Mostly small, or nearly every request would be refused for some field.
fn number(random: &mut fastrand::Rng) -> &'static str {
    const NUMBERS: [&str; 11] = [
        "0",
        "1",
        "2",
        "-1",
        "130",
        "2147483647",
        "-2147483648",
        "4294967295",
        "9223372036854775807",
        "-9223372036854775808",
        "18446744073709551615",
    ];
    let choices = if random.u8(..6) == 0 { NUMBERS.len() } else { 2 };
    NUMBERS[random.usize(..choices)]
}

fn body(code: i32, random: &mut fastrand::Rng) -> String {
    let [a, b, c] = [(); 3].map(|()| number(random));
    let place = format!(r#""topic":"{TOPIC}","consumerGroup":"{GROUP}""#);
    match code {
        code::CHECK_FILTER => format!(
            r#"{{"subscriptionData":{{{place},"expressionType":"SQL92","subString":"a > {a}"}}}}"#
        ),
        code::GET_ASSIGNMENTS => format!(
            r#"{{{place},"clientId":"c","strategyName":"AVG","messageModel":"CLUSTERING"}}"#
        ),
        code::SET_CONSUME_MODE => format!(r#"{{{place},"mode":"POP","popShareQueueNum":{a}}}"#),
        code::BATCH_ACK => {
            let bits = random.i8(..);
            format!(r#"{{"acks":[{{{place},"q":{a},"pt":{b},"so":{c},"b":[{bits}]}}]}}"#)
        }
        _ => "body".into(),
    }
}

#[test]
fn every_request_is_answered_whatever_its_numbers() {
    const KEYS: &str = "queueId queueOffset commitOffset maxMsgNums maxMsgBytes maxNum sysFlag \
                        subVersion timestamp beginTimestamp endTimestamp bornTimestamp flag \
                        reconsumeTimes defaultTopicQueueNums topicSysFlag delayLevel \
                        maxReconsumeTimes invisibleTime bornTime initMode tranStateTableOffset \
                        limit count dueTime";
    const CODES: [i32; 46] = [
        10, 11, 12, 14, 15, 21, 26, 28, 29, 30, 31, 32, 33, 35, 36, 37, 38, 46, 201, 202, 203, 204,
        208, 222, 300, 320, 324, 351, 361, 370, 400, 401, 7001, 7002, 7011, 7012, 7021, 7022, 7031,
        7032, 200_050, 200_050, 200_051, 200_053, 200_054, 200_151,
    ];
    const HOLDS: [&str; 5] = [
        "DELAY",
        "TIMER_DELAY_SEC",
        "TIMER_DELAY_MS",
        "TIMER_DELIVER_MS",
        "CHECK_IMMUNITY_TIME_IN_SECONDS",
    ];
    let broker = Fixture::start();
    let (mut wire, mut random) = (broker.connect(), fastrand::Rng::with_seed(3));
    wire.store(&["a", "b"]);
    wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    let mut served = BTreeSet::new();
    for _ in 0..60 {
        // Real names among the numbers, so that requests get past their first check.
        let plain = wire.send(&message(), "x").header::<HeldSent>().id;
        let timer = wire.send_with(&[("DELAY", "18")], "x");
        let timer = timer.header::<HeldSent>().recall_handle.unwrap();
        let half = wire.send_with(&[("TRAN_MSG", "true"), ("PGROUP", "shop")], "x");
        let half = half.header::<HeldSent>().id;
        let lent = wire.pop(&pop()).pop();
        for _ in 0..100 {
            let wild = number(&mut random).parse().unwrap_or(0);
            let offsets = [plain.offset.0, half.offset.0, timer.offset.0, half.offset.0 + 1, wild];
            let offset = LogOffset(offsets[random.usize(..offsets.len())]);
            let (code, id) = (CODES[random.usize(..CODES.len())], MessageId { offset, ..half });
            let (at, handle) = match &lent {
                Some(lent) if matches!(code, code::ACK | code::EXTEND) && random.bool() => {
                    (lent.offset, lent.handle())
                }
                _ => (offset.0, format!("0 {}", number(&mut random))),
            };
            let due = if random.bool() { timer.due } else { Timestamp(wild) };
            let recall = RecallHandle { offset, due, ..timer.clone() }.to_string();
            let (at, id, is_so) = (at.to_string(), id.to_string(), random.bool().to_string());
            let hold = (HOLDS[random.usize(..HOLDS.len())], number(&mut random));
            let held = properties(&[hold, ("TRAN_MSG", &is_so), ("PGROUP", "shop")]);
            let mut fields = vec![("topic", TOPIC), ("consumerGroup", GROUP), ("group", GROUP)];
            fields.extend([("key", "a"), ("producerGroup", "shop"), ("recallHandle", &recall)]);
            fields.extend([("offset", &*at), ("commitLogOffset", &at), ("extraInfo", &handle)]);
            fields.extend([("offsetMsgId", &*id), ("commit", &is_so), ("order", &is_so)]);
            fields.push(("properties", str::from_utf8(&held).unwrap()));
            fields.push(("commitOrRollback", ["0", "8", "12", "4"][random.usize(..4)]));
            fields.push(("pollTime", ["0", "1", "-9223372036854775808"][random.usize(..3)]));
            fields.extend(KEYS.split(' ').map(|key| (key, number(&mut random))));
            let reply = wire.call(code, &Fields(&fields), body(code, &mut random).as_bytes());
            assert!(!reply.remark.contains("panic"), "{code} {fields:?}: {}", reply.remark);
            served.extend((reply.code == SUCCESS).then_some(code));
        }
    }
    // These lack a client id, a producer online or a batch.
    let refused: Vec<_> = CODES.into_iter().filter(|code| !served.contains(code)).collect();
    assert_eq!(refused, [35, 204, 320, 324]);
}
