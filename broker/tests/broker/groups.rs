//! A group's switches, and the ways in which groups have lost messages on other brokers.

use apogee_common::{GroupSettings, Permission, QueueId, TopicSettings};
use apogee_remoting::protocol::{
    code,
    members::{ConsumerBeat, MessageModel},
    pull::Pull,
    send::SendMessage,
    status::{NO_GROUP, NO_PERMISSION, NO_SUBSCRIPTION},
};

use crate::fixture::*;

#[test]
fn consume_enable_stops_pulls_even_one_that_waits() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    let held = wire.post(code::PULL, &long_poll(0), &[]);
    wire.set_group(&GroupSettings { consume: false, ..GroupSettings::default() });
    wire.store(&["a"]);
    wire.reply(held).refused(NO_PERMISSION, "consumeEnable");

    broker.restart();
    let mut wire = broker.connect();
    wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    wire.pull(&pull(0)).refused(NO_PERMISSION, "consumeEnable");
    assert_eq!(wire.pull(&Pull { group: "audit", ..pull(0) }).bodies(), ["a"]);
    wire.set_group(&GroupSettings::default());
    assert_eq!(wire.pull(&pull(0)).bodies(), ["a"]);
}

#[test]
fn consume_broadcast_enable_stops_only_broadcast_members() {
    let broker = Fixture::start();
    let (mut broadcast, mut clustering) = (broker.connect(), broker.connect());
    let member = consumer(GROUP, &[(TOPIC, "*")]);
    broadcast.join("a", ConsumerBeat { model: MessageModel::Broadcasting, ..member.clone() });
    clustering.join("b", member);
    clustering.store(&["a"]);
    assert_eq!(broadcast.pull(&push_pull(0)).bodies(), ["a"]);
    clustering.set_group(&GroupSettings { broadcast: false, ..GroupSettings::default() });
    for request in [pull(0), push_pull(0)] {
        broadcast.pull(&request).refused(NO_PERMISSION, "consumeBroadcastEnable");
        assert_eq!(clustering.pull(&request).bodies(), ["a"]);
    }
}

#[test]
fn without_auto_creation_only_known_groups_and_the_tools_consume() {
    let broker = Fixture::with(&[("autoCreateSubscriptionGroup", "false")]);
    let mut wire = broker.connect();
    wire.store(&["a"]);
    wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(wire.members(), [""; 0]);
    wire.pull(&pull(0)).refused(NO_GROUP, "updateSubGroup");
    wire.commit(0, 1).refused(NO_GROUP, "updateSubGroup");
    assert_eq!(wire.pull(&Pull { group: "TOOLS_CONSUMER", ..pull(0) }).bodies(), ["a"]);

    wire.set_group(&GroupSettings::default());
    wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(wire.pull(&push_pull(0)).bodies(), ["a"]);
    assert_eq!(eventually(|| broker.route("%RETRY%billing")).read_queues, 1);
}

#[test]
fn no_member_erases_anothers_subscription_and_the_conflict_is_shown() {
    let broker = Fixture::start();
    let [mut a, mut b, mut c, mut stranger] = [(); 4].map(|()| broker.connect());
    a.store(&["red", "blue", "green"]);
    a.join("a", consumer(GROUP, &[(TOPIC, "red")]));
    b.join("b", consumer(GROUP, &[(TOPIC, "blue")]));
    c.join("c", consumer(GROUP, &[("refunds", "*")]));
    assert_eq!(a.pull(&push_pull(0)).bodies(), ["red"]);
    assert_eq!(b.pull(&push_pull(0)).bodies(), ["blue"]);
    assert_eq!(c.pull(&push_pull(0)).code, NO_SUBSCRIPTION);
    // It could be either member's second connection.
    assert_eq!(stranger.pull(&push_pull(0)).bodies(), ["red", "blue", "green"]);

    let mut sides = Vec::new();
    for conflict in a.consumers().conflicts {
        sides.extend(conflict.sides.into_iter().map(|mut side| {
            side.client_ids.sort();
            let expression = side.expression.unwrap_or("none".into());
            format!("{} {} {expression}", conflict.topic, side.client_ids.concat())
        }));
    }
    sides.sort();
    assert_eq!(
        sides,
        ["orders a red", "orders b blue", "orders c none", "refunds ab none", "refunds c *"]
    );

    a.join("a", consumer(GROUP, &[(TOPIC, "red||blue")]));
    b.join("b", consumer(GROUP, &[(TOPIC, " blue || red")]));
    drop(c);
    until(|| a.consumers().conflicts.is_empty());
}

#[test]
fn a_received_message_that_is_sent_again_is_a_new_message() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["a"]);
    let first = wire.pull(&pull(0));
    let first = first.records()[0];
    let copy =
        SendMessage { properties: first.properties.0, sys_flag: first.sys_flag, ..message() };
    wire.send(&copy, first.body).ok();

    // What is read now has passed its checksum, from the disk.
    broker.restart();
    let both = broker.connect().pull(&Pull { expression: Some("a"), ..pull(0) });
    assert_eq!(both.bodies(), ["a", "a"]);
    let second = both.records()[1];
    assert_eq!(second.queue_offset.0, 1);
    let [old, new] = [first, second].map(|record| Vec::from_iter(record.properties));
    assert_eq!(old[..old.len() - 1], new[..new.len() - 1]);
    assert_ne!(old.last(), new.last());
}

/// No queue counts as young on this broker, so a consumer without an offset starts at the end.
fn without_young_queues() -> Fixture {
    Fixture::with(&[("accessMessageInMemoryMaxRatio", "0")])
}

#[test]
fn nothing_is_skipped_in_queues_that_are_added_under_a_group() {
    let mut broker = without_young_queues();
    let mut wire = broker.connect();
    wire.store(&["a"]);
    // The group's first commit has been answered, but may not be in the log yet.
    wire.commit(0, 1).ok();
    wire.set_topic(TOPIC, &TopicSettings::new(4, Permission::READ_WRITE));
    wire.send(&SendMessage { queue: 3, ..message() }, "early").ok();
    assert_eq!(wire.start_offset(3, true), Some(0));

    broker.restart();
    let mut wire = broker.connect();
    assert_eq!([0, 1, 2, 3].map(|queue| wire.committed(queue)), [Some(1), None, Some(0), Some(0)]);
    assert_eq!(wire.pull(&Pull { queue: QueueId(3), ..pull(0) }).bodies(), ["early"]);
}

#[test]
fn nothing_is_skipped_in_queues_that_were_written_before_they_could_be_read() {
    let broker = without_young_queues();
    let mut wire = broker.connect();
    let wide = TopicSettings::new(4, Permission::READ_WRITE);
    wire.set_topic(TOPIC, &TopicSettings { read_queues: 2, ..wide.clone() });
    wire.commit(0, 0).ok();
    for queue in [2, 3] {
        wire.send(&SendMessage { queue, ..message() }, "early").ok();
    }
    wire.commit(2, 1).ok();
    wire.set_topic(TOPIC, &wide);
    assert_eq!([2, 3].map(|queue| wire.start_offset(queue, true)), [Some(1), Some(0)]);
}
