//! Requests that are wrong, or past a limit.

use std::io::Write;

use apogee_grpc::proto::*;
use flate2::{Compression, write::GzEncoder};

use super::broker;
use crate::fixture::{self, sdk::*};

#[test]
fn a_bad_message_is_refused_with_its_cause_and_nothing_is_stored() {
    type Spoil = fn(&mut Message);
    let broker = broker(&[("maxMessageSize", "1024")]);
    let sdk = broker.sdk();
    let cases: [(Spoil, Code); 11] = [
        (|it| it.topic = named("a b"), Code::IllegalTopic),
        (|it| it.topic = named("nowhere"), Code::TopicNotFound),
        (|it| it.system.id.clear(), Code::IllegalMessageId),
        (|it| it.system.tag = Some("a|b".into()), Code::IllegalMessageTag),
        (|it| it.system.keys = vec!["a\u{2}DELAY\u{1}3".into()], Code::IllegalMessageKey),
        (
            |it| it.properties.extend([("DELAY".into(), "3".into())]),
            Code::IllegalMessagePropertyKey,
        ),
        (|it| it.body = vec![0; 1025].into(), Code::MessageBodyTooLarge),
        (|it| it.body = vec![0; 1 << 20].into(), Code::PayloadTooLarge),
        (|it| it.system.set_encoding(Encoding::Gzip), Code::MessageCorrupted),
        (|it| *it = gzipped(&[0; 1025]), Code::MessageBodyTooLarge),
        (|it| it.system.kind = 5, Code::Unsupported),
    ];
    for (n, (spoil, code)) in cases.into_iter().enumerate() {
        let mut message = message("x");
        spoil(&mut message);
        assert_eq!(sdk.send(&[message]).status.code(), code, "case {n}");
    }
    let together = [gzipped(&[0; 600]), gzipped(&[0; 600])];
    assert_eq!(sdk.send(&together).status.code(), Code::MessageBodyTooLarge);
    assert_eq!(sdk.send(&[]).status.code(), Code::BadRequest);
    assert_eq!(sdk.send(&vec![message("x"); 1025]).status.code(), Code::BadRequest);
    assert_eq!(sdk.send(&[gzipped(b"good")]).status, Status::OK);
    assert_eq!(fixture::bodies(&broker.connect().pop_all()), ["good"]);
}

fn gzipped(plain: &[u8]) -> Message {
    let (mut message, mut encoder) = (message("x"), GzEncoder::new(vec![], Compression::fast()));
    encoder.write_all(plain).unwrap();
    message.body = encoder.finish().unwrap().into();
    message.system.set_encoding(Encoding::Gzip);
    message
}

#[test]
fn in_a_batch_no_message_of_a_group_overtakes_one_that_failed() {
    let broker = broker(&[]);
    let mut batch = ["a", "b", "c"].map(message);
    batch[1].system.id.clear();
    let codes = |sent: Sent| {
        assert_eq!(sent.status.code(), Code::MultipleResults);
        Vec::from_iter(sent.entries.iter().map(|it| it.status.code()))
    };
    let (sdk, bad) = (broker.sdk(), Code::IllegalMessageId);
    assert_eq!(codes(sdk.send(&batch)), [Code::Ok, bad, Code::Ok]);
    assert_eq!(broker.connect().pop_all().len(), 2);
    batch.iter_mut().for_each(|it| it.system.message_group = Some("order-1".into()));
    assert_eq!(codes(sdk.send(&batch)), [Code::Ok, bad, bad]);
    assert_eq!(fixture::bodies(&broker.connect().pop_all()), ["a"]);
}

#[test]
fn what_is_no_request_gets_an_error_and_the_connection_goes_on() {
    let broker = broker(&[]);
    let mut sdk = broker.sdk();
    let (replies, status) = sdk.replies::<Outcome>(sdk.post("PullMessage", vec![0; 5]));
    assert_eq!((replies.len(), &*status), (0, "12"));
    for (bytes, code) in [
        (&[][..], Code::BadRequest),
        (&[0, 0, 0, 0, 9, 1], Code::BadRequest),
        (&[0, 0, 0, 0, 2, 0xFF, 0xFF], Code::BadRequest),
        (&[1, 0, 0, 0, 0], Code::Unsupported),
        (&[0, 0xFF, 0xFF, 0xFF, 0xFF], Code::PayloadTooLarge),
    ] {
        for method in ["SendMessage", "ReceiveMessage", "QueryRoute"] {
            let (replies, _) = sdk.replies::<Outcome>(sdk.post(method, bytes.into()));
            assert_eq!(replies[0].status.code(), code, "{method} {bytes:?}");
        }
    }
    for handle in ["", "1 2 3", "0 0 99999999999 0 0 broker-a", "0 0 0 0 -1 broker-a"] {
        assert_eq!(sdk.ack(handle), Code::InvalidReceiptHandle, "{handle}");
    }
    for millis in [0, 12 * fixture::HOUR + 1] {
        let request = Receive { invisible: Some(Time::from_millis(millis)), ..receive() };
        assert_eq!(sdk.try_receive(&request).0, Code::IllegalInvisibleTime);
    }
    let filter = Filter { kind: FilterType::Sql.into(), expression: "a >".into() };
    assert_eq!(sdk.try_receive(&Receive { filter, ..receive() }).0, Code::IllegalFilterExpression);
    sdk.store("still served");
    sdk.headers.clear();
    assert_eq!(sdk.send(&[message("x")]).status.code(), Code::ClientIdRequired);
}
