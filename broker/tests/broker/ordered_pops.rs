//! Ordered pops: a queue goes to one pop at a time.

use apogee_common::GroupSettings;
use apogee_remoting::protocol::{
    code,
    pop::{ORDERED_MARK, Pop, Popped},
};

use crate::fixture::*;

fn ordered(attempt: &str) -> Pop<'_> {
    Pop { ordered: true, attempt: Some(attempt), max_messages: 2, ..pop() }
}

fn waiting(attempt: &str) -> Pop<'_> {
    Pop { wait_millis: 60_000, ..ordered(attempt) }
}

#[test]
fn a_queue_is_blocked_until_all_that_is_out_is_acked_also_across_a_crash() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["a", "b", "c"]);
    let lent = wire.pop(&ordered("first"));
    broker.crash();
    let mut wire = broker.connect();
    wire.store_numbers(1, 1);
    assert_eq!(bodies(&wire.pop(&ordered("other queue"))), ["0"]);
    let ticket = wire.post(code::POP, &waiting("second"), &[]);
    wire.ack(&lent[1]).ok();
    assert!(wire.pop(&ordered("third")).is_empty() && wire.is_unanswered(ticket));
    wire.ack(&lent[0]).ok();
    assert_eq!(wire.reply(ticket).bodies(), ["c"]);
}

#[test]
fn a_pop_that_is_tried_again_gets_the_same_messages_uncounted() {
    let mut broker = Fixture::start();
    broker.connect().store(&["a", "b", "c"]);
    for _ in 0..2 {
        let reply = broker.connect().call(code::POP, &ordered("same"), &[]);
        let Popped { revive_queue, redeliveries, .. } = reply.header();
        assert_eq!((reply.bodies(), revive_queue), (vec!["a", "b"], ORDERED_MARK));
        assert_eq!(redeliveries.as_deref(), Some("0 qo0%0 0;0 qo0%1 0"));
        broker.restart();
    }
    // Without an id, no pop is taken for another's second try.
    let (mut wire, nameless) = (broker.connect(), Pop { group: "other", ..ordered("") });
    assert_eq!([(); 2].map(|()| wire.pop(&nameless).len()), [2, 0]);
}

#[test]
fn nothing_overtakes_a_failing_message_until_it_is_dead() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.set_group(&GroupSettings { max_retries: 2, ..GroupSettings::default() });
    wire.store(&["poison", "next"]);
    for tries in 0..3 {
        let attempt = tries.to_string();
        let reply = wire.call(code::POP, &Pop { max_messages: 1, ..waiting(&attempt) }, &[]);
        assert_eq!(reply.header::<Popped>().redeliveries, Some(format!("0 qo0%0 {tries}")));
        wire.extend(&reply.lent()[0], 0);
    }
    assert_eq!(bodies(&wire.pop(&waiting("last"))), ["next"]);
    assert_eq!(wire.dead_letters(&all_dead_letters()).oldest[0].keys, "poison");
}
