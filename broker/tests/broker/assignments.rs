//! Which queues the broker gives a member, and in which mode.

use apogee_remoting::{
    json,
    protocol::{
        code,
        members::MessageModel,
        pop::{Assignments, ConsumeMode, GetAssignments, SetConsumeMode},
        status::{NO_GROUP, NO_PERMISSION, SUCCESS, UNSUPPORTED},
    },
};

use crate::fixture::*;

fn request(client_id: &str) -> GetAssignments {
    GetAssignments {
        topic: TOPIC.parse().unwrap(),
        group: GROUP.parse().unwrap(),
        client_id: client_id.into(),
        strategy: "AVG".into(),
        model: MessageModel::Clustering,
    }
}

fn assigned(wire: &mut Wire, request: &GetAssignments) -> Option<String> {
    let reply: Assignments = wire.call(code::GET_ASSIGNMENTS, &(), &json::to_vec(request)).json();
    let queues = reply.queues?.into_iter().map(|it| format!("{:?} {}", it.mode, it.queue.queue));
    Some(Vec::from_iter(queues).join(", "))
}

/// Three members, for the topic's two queues.
fn join(broker: &Fixture) -> [Wire; 3] {
    eventually(|| broker.route(TOPIC));
    ["b", "a", "c"].map(|id| {
        let mut wire = broker.connect();
        wire.join(id, consumer(GROUP, &[(TOPIC, "*")]));
        wire
    })
}

fn shares(wire: &mut Wire) -> [String; 3] {
    ["a", "b", "c"].map(|id| assigned(wire, &request(id)).unwrap())
}

fn set_mode(wire: &mut Wire, topic: &str, mode: ConsumeMode, share: i32) -> Reply {
    let (topic, group) = (topic.parse().unwrap(), GROUP.parse().unwrap());
    let body = json::to_vec(&SetConsumeMode { topic, group, mode, share });
    wire.call(code::SET_CONSUME_MODE, &(), &body)
}

#[test]
fn in_pop_mode_more_members_than_queues_all_consume_also_after_a_crash() {
    let mut broker = Fixture::start();
    let [wire, ..] = &mut join(&broker);
    assert_eq!(shares(wire), ["Pull 0", "Pull 1", ""]);
    set_mode(wire, TOPIC, ConsumeMode::Pop, 1).ok();
    assert_eq!(shares(wire), ["Pop 0", "Pop 1", "Pop 0"]);
    set_mode(wire, TOPIC, ConsumeMode::Pop, -1).ok();
    broker.crash();
    let [wire, ..] = &mut join(&broker);
    assert_eq!(shares(wire), ["Pop -1"; 3]);
    set_mode(wire, TOPIC, ConsumeMode::Pull, 0).ok();
    assert_eq!(shares(wire), ["Pull 0", "Pull 1", ""]);
}

#[test]
fn setting_a_mode_creates_the_group_if_that_is_allowed() {
    for (allowed, code) in [("true", SUCCESS), ("false", NO_GROUP)] {
        let broker = Fixture::with(&[("autoCreateSubscriptionGroup", allowed)]);
        let mut wire = broker.connect();
        set_mode(&mut wire, TOPIC, ConsumeMode::Pop, 0).ok();
        let holes = Fields(&[("consumerGroup", GROUP), ("topic", TOPIC), ("limit", "1")]);
        assert_eq!(wire.call(code::LIST_HOLES, &holes, &[]).code, code);
    }
}

#[test]
fn retry_topics_and_broadcasts_are_pulled_whatever_the_default() {
    let broker = Fixture::with(&[("defaultMessageRequestMode", "POP")]);
    let [wire, ..] = &mut join(&broker);
    assert_eq!(shares(wire), ["Pop -1"; 3]);
    let broadcast = GetAssignments { model: MessageModel::Broadcasting, ..request("a") };
    assert_eq!(assigned(wire, &broadcast).unwrap(), "Pull 0, Pull 1");
    let retries = GetAssignments { topic: "%RETRY%billing".parse().unwrap(), ..request("a") };
    assert_eq!(eventually(|| assigned(wire, &retries)), "Pull 0");
    set_mode(wire, &retries.topic, ConsumeMode::Pop, 0).refused(NO_PERMISSION, "retry topic");
}

#[test]
fn an_unknown_member_or_topic_keeps_what_it_has() {
    let broker = Fixture::start();
    let [wire, ..] = &mut join(&broker);
    assert_eq!(assigned(wire, &request("stranger")), None);
    assert_eq!(
        assigned(wire, &GetAssignments { topic: "none".parse().unwrap(), ..request("a") }),
        None
    );
    let body = json::to_vec(&GetAssignments { strategy: "MACHINE_ROOM".into(), ..request("a") });
    wire.call(code::GET_ASSIGNMENTS, &(), &body).refused(UNSUPPORTED, "MACHINE_ROOM");
}
