//! Receives that wait or are given up, and the renewal of what a push consumer holds.

use std::io::Write;

use apogee_common::{Timestamp, record::sys_flag};
use apogee_grpc::proto::*;
use apogee_remoting::protocol::{code, send::SendMessage, status};
use flate2::{Compression, write::ZlibEncoder};

use super::broker;
use crate::fixture::{self, Fields, GROUP, eventually, sdk::*, until};

#[test]
fn a_receive_that_was_given_up_hides_nothing() {
    let broker = broker(&[]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    let waiting = sdk.post("ReceiveMessage", framed(&long_receive()));
    until(|| wire.members() == ["sdk"]);
    assert_eq!(sdk.try_receive(&receive()).0, Code::MessageNotFound);
    drop(waiting);
    assert_eq!(sdk.try_receive(&receive()).0, Code::MessageNotFound);
    sdk.store("free");
    assert_eq!(sdk.take(receive()).body, "free");
}

#[test]
fn a_tag_with_the_same_hash_is_not_delivered_and_leaves_no_lag() {
    let broker = broker(&[]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    let filter = Filter { kind: FilterType::Tag.into(), expression: "Aa".into() };
    let request = Receive { filter, ..receive() };
    sdk.try_receive(&request);
    for tag in ["BB", "Aa"] {
        wire.send_with(&[("TAGS", tag)], tag).ok();
    }
    let message = sdk.take(request);
    assert_eq!(message.body, "Aa");
    assert_eq!(sdk.ack(message.system.receipt_handle()), Code::Ok);
    assert_eq!(wire.lag(), 0);
}

#[test]
fn a_push_consumers_message_is_hidden_until_its_connection_ends() {
    let broker = broker(&[("grpcRenewedInvisibleMillis", "1500")]);
    let (holder, other) = (broker.sdk(), broker.sdk());
    holder.try_receive(&receive());
    holder.store("held");
    holder.take(Receive { renews: true, ..receive() });
    // This one comes back well after the first would have.
    other.store("clock");
    other.take(Receive { invisible: Some(Time::from_millis(2500)), ..receive() });
    assert_eq!(other.take(receive()).body, "clock");
    drop(holder);
    let again = other.take(receive());
    assert_eq!((&*again.body, again.system.attempt()), (&b"held"[..], 2));
}

#[test]
fn a_stale_handle_buries_nothing() {
    let broker = broker(&[]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    sdk.try_receive(&receive());
    sdk.store("poison");
    let stale = sdk.take(Receive { invisible: Some(Time::from_millis(1)), ..receive() });
    let current = sdk.take(receive());
    for (message, letters) in [(&stale, 0), (&current, 1), (&current, 1)] {
        let handle = message.system.receipt_handle().into();
        let request = Forward { group: named(GROUP), topic: named(fixture::TOPIC), handle };
        assert_eq!(sdk.call::<Outcome>("ForwardMessageToDeadLetterQueue", &request), Outcome::OK);
        assert_eq!(wire.dead_letters(&fixture::all_dead_letters()).total, letters);
    }
    assert_eq!(wire.lag(), 0);
}

#[test]
fn an_operator_is_told_that_an_sdk_cannot_be_asked() {
    let broker = broker(&[]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    sdk.try_receive(&receive());
    let id = eventually(|| wire.members().pop());
    let request = [("consumerGroup", GROUP), ("clientId", &id)];
    wire.call(code::GET_RUNNING_INFO, &Fields(&request), &[]).refused(status::SYSTEM_ERROR, "gRPC");
    drop(sdk);
    until(|| wire.members().is_empty());
}

#[test]
fn what_never_reached_a_push_consumer_is_not_renewed() {
    let broker = broker(&[("grpcRenewedInvisibleMillis", "1500")]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    sdk.try_receive(&receive());
    // More than the client's window.
    wire.send(&fixture::message(), vec![0; 1 << 20]).ok();
    let unread = sdk.post("ReceiveMessage", framed(&Receive { renews: true, ..receive() }));
    until(|| wire.holes(1).total == 1);
    drop(unread);
    assert_eq!(sdk.take(receive()).system.attempt(), 2);
}

#[test]
fn a_farewell_ends_the_open_receives() {
    let broker = broker(&[]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    let waiting = sdk.post("ReceiveMessage", framed(&long_receive()));
    until(|| wire.members() == ["sdk"]);
    assert_eq!(sdk.call::<Outcome>("NotifyClientTermination", &Farewell::default()), Outcome::OK);
    assert_eq!(sdk.received(waiting).0, Code::MessageNotFound);
}

#[test]
fn waiting_receives_hold_up_no_other_call() {
    let broker = broker(&[]);
    let sdk = broker.sdk();
    sdk.try_receive(&receive());
    let post = |_| sdk.post("ReceiveMessage", framed(&long_receive()));
    let _waiting = Vec::from_iter((0..1100).map(post));
    (0..3).for_each(|_| assert_eq!(sdk.try_receive(&receive()).0, Code::MessageNotFound));
}

#[test]
fn every_compressed_body_of_a_large_reply_is_inflated() {
    let broker = broker(&[]);
    let (sdk, mut wire) = (broker.sdk(), broker.connect());
    sdk.try_receive(&receive());
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&[7; 1 << 20]).unwrap();
    let (body, born_at) = (encoder.finish().unwrap(), Timestamp(1 << 60));
    let request = SendMessage { sys_flag: sys_flag::COMPRESSED, born_at, ..fixture::message() };
    (0..3).for_each(|_| drop(wire.send(&request, &body).ok()));
    let (_, messages) = sdk.try_receive(&receive());
    assert_eq!(Vec::from_iter(messages.iter().map(|it| it.body.len())), [1 << 20; 3]);
    // The last second that protobuf's timestamps have.
    assert_eq!(messages[0].system.born_at.as_ref().unwrap().seconds, 253_402_300_799);
}
