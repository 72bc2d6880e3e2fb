//! Creating and deleting topics, and those that clients may not use.

use apogee_common::{LogOffset, Permission, TopicName, TopicSettings};
use apogee_remoting::protocol::{
    code,
    lookup::FindByOffset,
    pull::Pull,
    send::{SendMessage, Sent},
    stats::TopicStats,
    status::{NO_PERMISSION, NO_TOPIC, NOT_FOUND, SYSTEM_ERROR},
    topics::{AllTopics, UpdateTopic},
};

use crate::fixture::*;

#[test]
fn a_send_creates_its_topic_with_no_more_queues_than_the_template() {
    let broker = Fixture::with(&[("defaultTopicQueueNums", "6")]);
    let mut wire = broker.connect();
    for (topic, template_queues, expected) in [("few", 4, 4), ("many", 99, 6), ("none", -1, 1)] {
        wire.send(&SendMessage { topic, template_queues, ..message() }, "x").ok();
        let route = eventually(|| broker.route(topic));
        assert_eq!((route.read_queues, route.write_queues), (expected, expected));
        assert_eq!(route.permission, Permission::READ_WRITE);
    }
    let plain_template = SendMessage { topic: "other", template: TOPIC, ..message() };
    wire.send(&plain_template, "x").refused(NO_TOPIC, "updateTopic");
}

#[test]
fn without_auto_creation_there_is_no_template() {
    let broker = Fixture::with(&[("autoCreateTopicEnable", "false")]);
    for template in [TopicName::TEMPLATE, "DefaultCluster"] {
        let header = SendMessage { topic: "new", template, ..message() };
        broker.connect().send(&header, "x").refused(NO_TOPIC, "updateTopic");
    }
    assert_eq!((broker.route(TopicName::TEMPLATE), broker.route("new")), (None, None));
}

#[test]
fn the_template_takes_no_sends_and_cannot_be_deleted() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let topic = TopicName::TEMPLATE;
    wire.send(&SendMessage { topic, ..message() }, "x").refused(NO_PERMISSION, "reserved");
    wire.delete_topic(topic).refused(NO_PERMISSION, "reserved");
    wire.send(&SendMessage { topic: "new", ..message() }, "x").ok();
}

#[test]
fn every_listed_topic_has_a_status() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let all: AllTopics = wire.call(code::GET_ALL_TOPICS, &(), &[]).json();
    let expected = ["DefaultCluster", "DefaultCluster_REPLY_TOPIC", "TBW102", BROKER, TOPIC];
    assert_eq!(Vec::from_iter(all.topics.keys()), expected);
    for (topic, config) in &all.topics {
        let reply = wire.call(code::GET_TOPIC_STATS, &Fields(&[("topic", topic)]), &[]);
        assert_eq!(reply.json::<TopicStats>().queues.len(), config.read_queues as usize);
    }
}

#[test]
fn the_trace_topic_exists_on_request_and_is_searched_by_key() {
    let (topic, no_creation) = ("RMQ_SYS_TRACE_TOPIC", ("autoCreateTopicEnable", "false"));
    let trace = SendMessage { topic, properties: &properties(&[("KEYS", "id1 id2")]), ..message() };
    Fixture::with(&[no_creation]).connect().send(&trace, "x").refused(NO_TOPIC, topic);

    let broker = Fixture::with(&[no_creation, ("traceTopicEnable", "true")]);
    assert_eq!(eventually(|| broker.route(topic)).permission, Permission::READ_WRITE);
    let mut wire = broker.connect();
    assert!(wire.send(&trace, "Pub").header::<Sent>().trace);
    assert_eq!(wire.call(code::FIND_BY_KEY, &by_key(topic, "id2"), &[]).bodies(), ["Pub"]);

    let renamed = Fixture::with(&[("traceTopicEnable", "true"), ("msgTraceTopicName", "traces")]);
    eventually(|| renamed.route("traces"));
    assert_eq!(renamed.route(topic), None);
}

#[test]
fn system_topics_can_be_neither_written_nor_read() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    for topic in [TopicName::STATE, TopicName::HELD, "apogee_sys_later", "SCHEDULE_TOPIC_XXXX"] {
        let update =
            UpdateTopic::new(topic.parse().unwrap(), &TopicSettings::new(1, Permission::ALL));
        let queue =
            [("topic", topic), ("queueId", "0"), ("consumerGroup", GROUP), ("commitOffset", "0")];
        let replies = [
            wire.call(code::UPDATE_TOPIC, &update, &[]),
            wire.send(&SendMessage { topic, ..message() }, "x"),
            wire.call(code::SEND_BATCH, &SendMessage { topic, ..message() }, &batch(&[("x", &[])])),
            wire.pull(&Pull { topic, ..pull(0) }),
            wire.call(code::GET_MAX_OFFSET, &Fields(&queue), &[]),
            wire.call(code::COMMIT_OFFSET, &Fields(&queue), &[]),
            wire.call(code::GET_TOPIC_STATS, &Fields(&queue), &[]),
            wire.delete_topic(topic),
        ];
        replies.iter().for_each(|reply| reply.refused(NO_PERMISSION, "reserved"));
        assert_eq!(wire.call(code::FIND_BY_KEY, &by_key(topic, ""), &[]).code, NOT_FOUND);
        assert_eq!(broker.route(topic), None);
    }
    // All that comes before the first message is the broker's own.
    let first = wire.send(&message(), "x").header::<Sent>().id.offset;
    for offset in (0..first.0).map(LogOffset) {
        let reply = wire.call(code::FIND_BY_OFFSET, &FindByOffset { topic: None, offset }, &[]);
        assert_eq!((reply.code, reply.body.len()), (SYSTEM_ERROR, 0), "{offset}");
    }
}

#[test]
fn a_topic_that_is_deleted_and_created_again_starts_empty() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store(&["old", "old"]);
    wire.commit(0, 2).ok();
    wire.delete_topic(TOPIC).ok();
    until(|| broker.route(TOPIC).is_none());
    wire.pull(&pull(0)).refused(NO_TOPIC, TOPIC);
    wire.store(&["new"]);
    for _ in 0..2 {
        let mut wire = broker.connect();
        assert_eq!(wire.pull(&pull(0)).bodies(), ["new"]);
        assert_eq!(wire.committed(0), None);
        assert_eq!(wire.call(code::FIND_BY_KEY, &by_key(TOPIC, "old"), &[]).code, NOT_FOUND);
        broker.restart();
    }
}

#[test]
fn a_broker_that_stops_leaves_the_routes_and_returns_with_its_topics() {
    let mut broker = Fixture::start();
    let route = eventually(|| broker.route(TOPIC));
    broker.stop();
    until(|| broker.route(TOPIC).is_none());
    broker.restart();
    assert_eq!(eventually(|| broker.route(TOPIC)), route);
}
