//! Request-reply: a consumer's reply on its way to the producer that asked.

use apogee_common::properties::Properties;
use apogee_remoting::protocol::{
    code,
    pull::Pull,
    send::{PushReply, SendMessage, Sent},
    status::{SUCCESS, SYSTEM_ERROR},
};

use crate::fixture::*;

const REPLIES: &str = "DefaultCluster_REPLY_TOPIC";

fn post_reply(wire: &mut Wire, code: i32, asker: &str) -> Ticket {
    let properties = &properties(&[("REPLY_TO_CLIENT", asker), ("CORRELATION_ID", "42")]);
    wire.post(code, &SendMessage { topic: REPLIES, properties, ..message() }, b"pong")
}

#[test]
fn a_reply_succeeds_once_the_producer_that_asked_has_taken_it() {
    let broker = Fixture::start();
    eventually(|| broker.route(REPLIES));
    let [mut asker, mut other, mut replier] = [(); 3].map(|()| broker.connect());
    asker.join_producers("asker", "shop");
    other.join_producers("other", "shop");
    for (offset, code) in (0..).zip([code::SEND_REPLY, code::SEND_REPLY_SHORT]) {
        let ticket = post_reply(&mut replier, code, "asker");
        assert!(replier.is_unanswered(ticket));
        let push = asker.notice_of(code::PUSH_REPLY);
        let header: PushReply = push.header();
        assert_eq!((header.topic, header.store_host.as_str()), (REPLIES, broker.address()));
        assert_eq!(Properties(header.properties).get(b"CORRELATION_ID"), Some(&b"42"[..]));
        assert_eq!(push.body, b"pong");
        asker.answer(&push, SUCCESS);
        assert_eq!(replier.reply(ticket).ok().header::<Sent>().offset.0, offset);
    }
    assert_eq!(replier.pull(&Pull { topic: REPLIES, ..pull(0) }).bodies(), ["pong"; 2]);
}

#[test]
fn a_reply_that_does_not_reach_its_producer_fails() {
    let broker = Fixture::start();
    let (mut asker, mut replier) = (broker.connect(), broker.connect());
    replier.call(code::SEND_REPLY, &message(), b"pong").refused(SYSTEM_ERROR, "REPLY_TO_CLIENT");
    let ticket = post_reply(&mut replier, code::SEND_REPLY, "asker");
    replier.reply(ticket).refused(SYSTEM_ERROR, "not connected");

    asker.join_producers("asker", "shop");
    let tickets = [(); 2].map(|()| post_reply(&mut replier, code::SEND_REPLY, "asker"));
    assert!(replier.is_unanswered(tickets[1]));
    let push = asker.notice_of(code::PUSH_REPLY);
    asker.answer(&push, SYSTEM_ERROR);
    replier.reply(tickets[0]).refused(SYSTEM_ERROR, "did not take");
    drop(asker);
    replier.reply(tickets[1]).refused(SYSTEM_ERROR, "did not take");
}
