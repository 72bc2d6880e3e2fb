//! SQL filters, in each request that can carry one.

use apogee_remoting::{
    json,
    protocol::{
        code,
        members::{CheckFilter, ConsumerBeat},
        pop::Pop,
        pull::Pull,
        status::{BAD_FILTER, PULL_NO_MATCH, STALE_SUBSCRIPTION, SUCCESS},
    },
};

use crate::fixture::*;

const SQL: Option<&str> = Some("SQL92");

fn sql_pull(expression: &str, offset: i64) -> Pull<'_> {
    Pull { expression_type: SQL, expression: Some(expression), ..pull(offset) }
}

fn sql_pop(expression: &str) -> Pop<'_> {
    Pop { expression_type: SQL, expression: Some(expression), ..pop() }
}

fn subscriber(expression: &str) -> ConsumerBeat {
    let mut beat = consumer(GROUP, &[(TOPIC, expression)]);
    beat.subscriptions[0].expression_type = SQL.map(Into::into);
    beat
}

fn check(wire: &mut Wire, expression: &str) -> Reply {
    let subscription = subscriber(expression).subscriptions.remove(0);
    wire.call(code::CHECK_FILTER, &(), &json::to_vec(&CheckFilter { subscription }))
}

/// Messages whose property `n` is their body, and last one without it.
fn store(wire: &mut Wire) {
    ["1", "5", "9", "10"].into_iter().for_each(|n| drop(wire.send_with(&[("n", n)], n).ok()));
    wire.store(&["none"]);
}

#[test]
fn a_pull_gets_what_matches_and_goes_on_after_it() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    store(&mut wire);
    for (expression, expected) in [
        ("n > 4", &["5", "9", "10"][..]),
        ("NOT (n > 4)", &["1"]),
        ("n IS NULL AND TAGS IN ('none')", &["none"]),
    ] {
        let reply = wire.pull(&sql_pull(expression, 0));
        assert_eq!((reply.outcome(), &reply.bodies()[..]), ((SUCCESS, 5), expected));
    }
    let reply = wire.pull(&Pull { max_messages: 1, ..sql_pull("n <> 5", 0) });
    assert_eq!((reply.outcome(), reply.bodies()), ((SUCCESS, 2), vec!["1"]));
    assert_eq!(wire.pull(&sql_pull("n = 7", 0)).outcome(), (PULL_NO_MATCH, 5));
}

#[test]
fn a_heartbeats_filter_applies_to_its_member_and_a_held_pull_sleeps_through_the_rest() {
    let broker = Fixture::start();
    let (mut low, mut high) = (broker.connect(), broker.connect());
    low.join("low", subscriber("n < 5"));
    high.join("high", subscriber("n BETWEEN 10 AND 20"));
    let push = |flags| Pull { flags, expression_type: SQL, wait_millis: 60_000, ..push_pull(0) };
    let ticket = high.post(code::PULL, &push(Pull::MAY_WAIT), &[]);
    assert!(high.is_unanswered(ticket));
    store(&mut low);
    assert_eq!(high.reply(ticket).bodies(), ["10"]);
    assert_eq!(low.pull(&push(0)).bodies(), ["1"]);
    // Clients do not check SQL again, so an outdated filter must not stand in for it.
    low.join("low", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(low.pull(&push(0)).code, STALE_SUBSCRIPTION);
}

#[test]
fn a_pop_acks_what_does_not_match_and_no_more() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(0, 3000);
    store(&mut wire);
    let one = Pop { max_messages: 1, wait_millis: 60_000, ..sql_pop("n = 5 OR n = 10") };
    assert_eq!([(); 2].map(|()| wire.pop(&one).remove(0).body), ["5", "10"]);
    assert_eq!(wire.lag(), 2);
}

#[test]
fn a_bad_expression_is_refused_everywhere_with_its_position() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    store(&mut wire);
    check(&mut wire, "n > 4").ok();
    let deep = format!("{}n = 1{}", "(".repeat(2000), ")".repeat(2000));
    for (expression, cause) in [("n > > 4", "at position 5"), (&deep, "nested more than")] {
        wire.join("c", subscriber(expression));
        let replies = [
            check(&mut wire, expression),
            wire.pull(&sql_pull(expression, 0)),
            wire.pull(&push_pull(0)),
            wire.call(code::POP, &sql_pop(expression), &[]),
        ];
        replies.iter().for_each(|reply| reply.refused(BAD_FILTER, cause));
    }
    assert_eq!(wire.pop_all().len(), 5);
}

#[test]
fn sql_can_be_turned_off() {
    let broker = Fixture::with(&[("enablePropertyFilter", "false")]);
    let mut wire = broker.connect();
    wire.join("c", subscriber("n = 1"));
    let replies = [
        check(&mut wire, "n = 1"),
        wire.pull(&sql_pull("n = 1", 0)),
        wire.pull(&push_pull(0)),
        wire.call(code::POP, &sql_pop("n = 1"), &[]),
    ];
    replies.iter().for_each(|reply| reply.refused(BAD_FILTER, "enablePropertyFilter"));
}
