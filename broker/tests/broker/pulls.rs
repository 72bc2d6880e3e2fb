//! The outcomes of a pull, and long polls.

use apogee_common::QueueId;
use apogee_remoting::protocol::{
    code,
    pull::{Pull, Pulled},
    status::{
        BAD_FILTER, INVALID_PARAMETER, NO_SUBSCRIPTION, NO_TOPIC, PULL_NO_MATCH, PULL_NOTHING_NEW,
        PULL_OFFSET_MOVED, STALE_SUBSCRIPTION, SUCCESS,
    },
};

use crate::fixture::*;

#[test]
fn each_outcome_says_where_to_go_on() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    assert_eq!(wire.pull(&pull(0)).outcome(), (PULL_NOTHING_NEW, 0));
    wire.store(&["a", "b", "c"]);
    let tagged = |tags| Pull { expression: Some(tags), ..pull(0) };
    let cases: [(Pull, (i32, u64), &[&str]); 9] = [
        (pull(1), (SUCCESS, 3), &["b", "c"]),
        (Pull { max_messages: 2, ..pull(0) }, (SUCCESS, 2), &["a", "b"]),
        (Pull { max_messages: 0, ..pull(0) }, (SUCCESS, 1), &["a"]),
        (Pull { max_bytes: Some(1), ..pull(0) }, (SUCCESS, 1), &["a"]),
        (tagged("b || a"), (SUCCESS, 3), &["a", "b"]),
        (tagged("z"), (PULL_NO_MATCH, 3), &[]),
        (pull(3), (PULL_NOTHING_NEW, 3), &[]),
        (long_poll(4), (PULL_OFFSET_MOVED, 3), &[]),
        (long_poll(-1), (PULL_OFFSET_MOVED, 0), &[]),
    ];
    for (request, outcome, bodies) in cases {
        for code in [code::PULL, code::LITE_PULL] {
            let reply = wire.call(code, &request, &[]);
            assert_eq!((reply.outcome(), &reply.bodies()[..]), (outcome, bodies), "{request:?}");
            let Pulled { min_offset, max_offset, broker_id, .. } = reply.header();
            assert_eq!((min_offset.0, max_offset.0, broker_id), (0, 3, 0));
        }
    }
}

#[test]
fn a_pull_that_cannot_be_served_says_why() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.pull(&Pull { topic: "absent", ..pull(0) }).refused(NO_TOPIC, "absent");
    wire.pull(&Pull { queue: QueueId(2), ..pull(0) }).refused(INVALID_PARAMETER, "no queue 2");
    wire.pull(&Pull { expression: Some("||"), ..pull(0) }).refused(BAD_FILTER, "no tag");
    wire.pull(&push_pull(0)).refused(NO_SUBSCRIPTION, "heartbeat");
}

#[test]
fn a_pull_ahead_of_its_heartbeat_is_never_filtered_by_the_old_subscription() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["a", "b"]);
    wire.join("c", consumer(GROUP, &[(TOPIC, "a")]));
    assert_eq!(wire.pull(&push_pull(0)).bodies(), ["a"]);
    let newer = Pull { subscription_version: 2, ..push_pull(0) };
    let served = eventually(|| Some(wire.pull(&newer)).filter(|it| it.code != STALE_SUBSCRIPTION));
    assert_eq!(served.bodies(), ["a", "b"]);
}

#[test]
fn a_pull_below_what_has_expired_is_moved_to_the_oldest_message() {
    let hours = Vec::from_iter((0..24).map(|hour| hour.to_string())).join(";");
    let broker = Fixture::with(&[
        ("mappedFileSizeCommitLog", "65536"),
        ("fileReservedTime", "0"),
        ("deleteWhen", &hours),
        ("cleanResourceInterval", "20"),
    ]);
    let mut wire = broker.connect();
    // One to a segment.
    (0..3).for_each(|_| _ = wire.send(&message(), vec![b'x'; 40_000]).ok());
    until(|| wire.pull(&pull(0)).outcome() == (PULL_OFFSET_MOVED, 2));
    assert_eq!(wire.pull(&pull(2)).outcome(), (SUCCESS, 3));
    assert_eq!(wire.start_offset(0, true), None);
}

#[test]
fn a_message_wakes_every_pull_that_waits_on_its_queue_and_no_other() {
    let broker = Fixture::start();
    let mut waiting = [GROUP, "audit"].map(|group| {
        let mut wire = broker.connect();
        let held = [0, 1].map(|n| {
            wire.post(code::PULL, &Pull { group, queue: QueueId(n), ..long_poll(0) }, &[])
        });
        assert!(held.iter().all(|&ticket| wire.is_unanswered(ticket)));
        (wire, held)
    });
    broker.connect().store(&["news"]);
    for (wire, [own, other]) in &mut waiting {
        assert_eq!(wire.reply(*own).bodies(), ["news"]);
        assert!(wire.is_unanswered(*other));
    }
}

#[test]
fn a_long_poll_waits_on_past_messages_that_it_does_not_want() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let held = wire.post(code::PULL, &Pull { expression: Some("b"), ..long_poll(0) }, &[]);
    wire.store(&["a", "a"]);
    assert!(wire.is_unanswered(held));
    wire.store(&["b"]);
    let reply = wire.reply(held);
    assert_eq!((reply.outcome(), reply.bodies()), ((SUCCESS, 3), vec!["b"]));
}

#[test]
fn a_long_poll_follows_a_subscription_that_changes_while_it_waits() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.join("c", consumer(GROUP, &[(TOPIC, "a")]));
    let request = Pull { flags: Pull::MAY_WAIT, expression: None, ..long_poll(0) };
    let held = wire.post(code::PULL, &request, &[]);
    wire.join("c", consumer(GROUP, &[(TOPIC, "a||b")]));
    wire.store(&["b", "a"]);
    assert_eq!(wire.reply(held).bodies()[0], "b");
}

#[test]
fn a_long_poll_ends_with_its_time_or_its_topic() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    assert_eq!(
        wire.pull(&Pull { wait_millis: 50, ..long_poll(0) }).outcome(),
        (PULL_NOTHING_NEW, 0)
    );
    let held = wire.post(code::PULL, &long_poll(0), &[]);
    wire.delete_topic(TOPIC).ok();
    wire.reply(held).refused(NO_TOPIC, TOPIC);
}

#[test]
fn a_long_poll_commits_when_it_arrives_and_not_when_it_wakes() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["a", "b"]);
    let request =
        Pull { flags: long_poll(2).flags | Pull::COMMIT, commit_offset: 1, ..long_poll(2) };
    let held = wire.post(code::PULL, &request, &[]);
    assert_eq!(wire.committed(0), Some(1));
    wire.commit(0, 2).ok();
    wire.store(&["c"]);
    assert_eq!(wire.reply(held).bodies(), ["c"]);
    assert_eq!(wire.committed(0), Some(2));
}

#[test]
fn no_wake_up_is_lost_when_a_pull_and_a_send_cross() {
    let broker = Fixture::start();
    let (mut consumer, mut producer) = (broker.connect(), broker.connect());
    for offset in 0..500 {
        let held = consumer.post(code::PULL, &long_poll(offset), &[]);
        consumer.write(&[]);
        producer.store(&["x"]);
        assert_eq!(consumer.reply(held).outcome(), (SUCCESS, offset as u64 + 1));
    }
}
