//! The queue locks of ordered consumers.

use apogee_common::QueueId;
use apogee_remoting::{
    json,
    protocol::{
        MessageQueue, code,
        locks::{LockQueues, Locked},
    },
};

use crate::fixture::*;

pub fn request(group: &str, client_id: &str, queues: &[u32]) -> Vec<u8> {
    let queue = |&id| MessageQueue {
        topic: TOPIC.parse().unwrap(),
        broker_name: BROKER.into(),
        queue: QueueId(id),
    };
    let (group, queues) = (group.parse().unwrap(), queues.iter().map(queue).collect());
    json::to_vec(&LockQueues { group, client_id: client_id.into(), queues })
}

fn granted(reply: Reply) -> Vec<u32> {
    reply.json::<Locked>().queues.iter().map(|it| it.queue.0).collect()
}

pub fn lock(wire: &mut Wire, client_id: &str, queues: &[u32]) -> Vec<u32> {
    granted(wire.call(code::LOCK_QUEUES, &(), &request(GROUP, client_id, queues)))
}

fn unlock(wire: &mut Wire, client_id: &str, queues: &[u32]) {
    wire.call(code::UNLOCK_QUEUES, &(), &request(GROUP, client_id, queues)).ok();
}

#[test]
fn a_queue_has_one_holder_in_each_group_until_that_one_unlocks_it() {
    let broker = Fixture::start();
    let wire = &mut broker.connect();
    assert_eq!(lock(wire, "a", &[0]), [0]);
    assert_eq!(lock(wire, "b", &[0, 1, 2]), [1]);
    assert_eq!(granted(wire.call(code::LOCK_QUEUES, &(), &request("audit", "b", &[0]))), [0]);
    unlock(wire, "b", &[0]);
    assert_eq!(lock(wire, "b", &[0, 1]), [1]);
    assert_eq!(lock(wire, "a", &[0, 1]), [0]);
    unlock(wire, "a", &[0]);
    assert_eq!(lock(wire, "b", &[0, 1]), [0, 1]);
}

#[test]
fn of_clients_that_ask_at_once_one_wins() {
    let broker = Fixture::start();
    let mut rivals = ["a", "b", "c", "d"].map(|id| (id, broker.connect()));
    for round in 0..50 {
        let group = format!("g{round}");
        let asked = rivals.each_mut().map(|(id, wire)| {
            let ticket = wire.post(code::LOCK_QUEUES, &(), &request(&group, id, &[0]));
            wire.write(&[]);
            (wire, ticket)
        });
        assert_eq!(asked.map(|(wire, ticket)| granted(wire.reply(ticket))).concat(), [0]);
    }
}

#[test]
fn a_lock_outlasts_its_holders_connection_and_a_restart_and_can_be_listed() {
    let mut broker = Fixture::start();
    let (mut holder, mut rival) = (broker.connect(), broker.connect());
    holder.join("a", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(lock(&mut holder, "a", &[1]), [1]);
    drop(holder);
    until(|| rival.members().is_empty());
    assert_eq!(lock(&mut rival, "b", &[1]), [0; 0]);

    broker.restart();
    let mut rival = broker.connect();
    rival.join("b", consumer(GROUP, &[(TOPIC, "*")]));
    assert_eq!(lock(&mut rival, "b", &[0, 1]), [0]);
    let locks = eventually(|| Some(rival.consumers().locks).filter(|it| it[0].held_millis > 0));
    let holders: Vec<_> = locks.iter().map(|it| (it.queue.0, &*it.client_id)).collect();
    assert_eq!(holders, [(0, "b"), (1, "a")]);
    assert!(locks[1].held_millis >= locks[0].held_millis);
}

#[test]
fn a_lock_that_is_not_renewed_passes_to_the_next_client() {
    let broker = Fixture::with(&[("queueLockLeaseMillis", "200")]);
    let wire = &mut broker.connect();
    assert_eq!(lock(wire, "dead", &[0]), [0]);
    until(|| lock(wire, "next", &[0]) == [0]);
}
