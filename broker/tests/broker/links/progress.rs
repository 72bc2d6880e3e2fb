//! Groups that move to another cluster.

use apogee_common::QueueId;
use apogee_remoting::protocol::{offsets::CommitOffset, retries::SendBack, send::Sent};

use super::*;
use crate::{
    policies::lifetimes::expire_log,
    retries::{back, hurry, send_back},
    timers::schedule,
};

const SHARED: &str = "replicateSubscriptions=true";

#[track_caller]
fn await_left(region: &Region, bodies: &[&str]) {
    let mut wire = region.connect();
    until(|| wire.committed(0).is_some() && wire.left_in(GROUP, 0) == bodies);
}

/// The third Geo row of the failure cases.
#[test]
fn a_message_that_awaits_a_retry_stays_unacked_there_until_that_is_consumed() {
    let [mut east, west] = pair(SHARED);
    let mut wire = east.connect();
    let ids = ["a", "failed", "c", "d"].map(|body| wire.send(&message(), body).header::<Sent>().id);
    send_back(&mut wire, &back(ids[1].offset)).ok();
    wire.commit(0, 3).ok();
    await_left(&west, &["failed", "d"]);
    assert_eq!(west.connect().committed(1), Some(0));

    east.broker.restart();
    let (mut wire, retries) = (east.connect(), "%RETRY%billing");
    for (offset, last) in [(0, "d"), (1, "")] {
        hurry(&mut wire);
        let reply = wire.pull(&Pull { topic: retries, ..long_poll(offset) }).ok();
        if offset == 0 {
            send_back(&mut wire, &back(reply.records()[0].log_offset)).ok();
        }
        let (group, topic) = (GROUP.parse().unwrap(), retries.parse().unwrap());
        wire.call(
            code::COMMIT_OFFSET,
            &CommitOffset { group, topic, queue: QueueId(0), offset: offset + 1 },
            &[],
        )
        .ok();
        if !last.is_empty() {
            wire.commit(0, 4).ok();
            await_left(&west, &["failed"]);
        }
    }
    await_left(&west, &[]);
}

#[test]
fn acks_with_holes_follow_into_a_queue_that_mixes_several() {
    let [east, west] = [Region::start("east", 2, &[]), Region::start("west", 1, &[])];
    east.copy_to(&[&west], SHARED);
    let mut wire = east.connect();
    for n in 0..40 {
        wire.send(&SendMessage { queue: n % 2, ..message() }, n.to_string()).ok();
        (n == 20).then(|| west.connect().store(&["local"]));
    }
    let (holes, done): (Vec<_>, Vec<_>) =
        wire.pop_all().into_iter().partition(|it| it.offset % 7 == 3);
    wire.ack_all(&done);
    let mut expected = Vec::from_iter(bodies(&holes).into_iter().chain(["local"]));
    expected.sort();
    until(|| {
        let mut left = west.connect().left_in(GROUP, 0);
        left.sort();
        left == expected
    });
    wire.ack_all(&holes);
    await_left(&west, &["local"]);
}

#[test]
fn a_group_goes_round_a_mesh_and_gets_each_message_and_timer_once() {
    let all = ["a", "b", "c"].map(|name| Region::start(name, 1, &[]));
    for region in &all {
        region.copy_to(&Vec::from_iter(all.iter().filter(|it| it.name != region.name)), SHARED);
    }
    let (mut wires, mut random) =
        (all.each_ref().map(Region::connect), fastrand::Rng::with_seed(3));
    for n in 0..90 {
        let (wire, body) = (&mut wires[random.usize(..3)], n.to_string());
        if n % 3 == 0 {
            drop(schedule(wire, &body, random.u64(1..80)))
        } else {
            wire.store(&[&body])
        }
    }
    until(|| wires.iter_mut().all(|wire| wire.max_offset() == 90));
    let mut left = numbers(0..90);
    for turn in 0..5 {
        let wire = &mut wires[turn % 3];
        until(|| wire.left_in(GROUP, 0).len() == left.len());
        let from = wire.committed(0).unwrap_or_default();
        let reply = wire.pull(&Pull { max_messages: 17, ..pull(from as i64) }).ok();
        reply
            .bodies()
            .iter()
            .for_each(|body| drop(left.remove(left.iter().position(|it| it == body).unwrap())));
        wire.commit(0, reply.outcome().1 as i64).ok();
    }
    left.sort();
    for wire in &mut wires {
        until(|| {
            let mut own = wire.left_in(GROUP, 0);
            own.sort();
            own == left
        });
    }
}

#[test]
fn progress_that_is_ahead_of_the_link_follows_its_messages_though_retention_wants_them_gone() {
    let [east, mut west] = pair(&format!("{SHARED} retentionTime=0s"));
    west.broker.stop();
    let mut wire = east.connect();
    wire.commit(0, 0).ok();
    wire.store(&["a"]);
    schedule(&mut wire, "timer", 1);
    wire.pull(&long_poll(1)).ok();
    wire.store(&["left"]);
    wire.commit(0, 2).ok();
    west.broker.start();
    until(|| wire.min_offset() == 2);
    await_left(&west, &["left"]);
}

#[test]
fn without_the_policy_no_progress_travels_and_with_it_all_that_there_is() {
    let [east, west] = pair("");
    let mut wire = east.connect();
    wire.store(&["a", "b"]);
    wire.commit(0, 1).ok();
    wire.await_copied();
    assert_eq!(west.connect().committed(0), None);
    wire.set_policy(SHARED);
    await_left(&west, &["b"]);
}

#[test]
fn what_a_standby_drops_is_not_taken_from_the_group() {
    for policy in ["ttl=1ms", "backlogQuota=1ms backlogPolicy=consumer_backlog_eviction"] {
        let [east, west] = pair(SHARED);
        west.copy_to(&[&east], &format!("{SHARED} {policy}"));
        let (mut wire, mut there) = (east.connect(), west.connect());
        wire.commit(0, 0).ok();
        wire.store(&["a", "b"]);
        until(|| there.committed(0) == Some(2));
        await_progress_from(&mut there, &mut wire);
        assert_eq!(wire.left_in(GROUP, 0), ["a", "b"]);
    }
}

/// A new group's progress goes in the same round as all that came before it, or in a later one.
#[track_caller]
fn await_progress_from(from: &mut Wire, to: &mut Wire) {
    from.await_copied();
    from.pull(&Pull { group: "marker", ..pull(0) });
    let (group, topic) = ("marker".parse().unwrap(), TOPIC.parse().unwrap());
    let commit = CommitOffset { group, topic, queue: QueueId(0), offset: 0 };
    from.call(code::COMMIT_OFFSET, &commit, &[]).ok();
    until(|| {
        String::from_utf8_lossy(&to.call(code::GET_ALL_GROUPS, &(), &[]).body).contains("marker")
    });
}

#[test]
fn a_retry_that_a_group_has_left_behind_holds_the_queue_no_longer_than_the_log() {
    let [east, west] = [Region::start("east", 1, &SHORT_RETENTION), Region::start("west", 0, &[])];
    east.copy_to(&[&west], &format!("{SHARED} retentionTime=0s"));
    let mut wire = east.connect();
    wire.commit(0, 0).ok();
    let ids = ["failed", "b"].map(|body| wire.send(&message(), body).header::<Sent>().id);
    send_back(&mut wire, &back(ids[0].offset)).ok();
    wire.commit(0, 2).ok();
    await_left(&west, &["failed"]);
    hurry(&mut wire);
    wire.pull(&Pull { topic: "%RETRY%billing", ..long_poll(0) }).ok();
    expire_log(&[&east.broker]);
    until(|| {
        wire.send(&SendMessage { topic: "filler", ..message() }, "").ok();
        wire.min_offset() == 2
    });
    await_progress_from(&mut wire, &mut west.connect());
    await_left(&west, &["failed"]);
}

#[test]
fn a_message_that_awaits_a_retry_is_not_claimed_with_those_that_have_left_the_queue() {
    let [east, west] = [Region::start("east", 1, &SHORT_RETENTION), Region::start("west", 0, &[])];
    east.copy_to(&[&west], &format!("{SHARED} retentionTime=0s"));
    let mut wire = east.connect();
    wire.commit(0, 0).ok();
    let ids = ["a", "failed", "c"].map(|body| wire.send(&message(), body).header::<Sent>().id);
    send_back(&mut wire, &SendBack { delay_level: 18, ..back(ids[1].offset) }).ok();
    wire.set_policy("replicateSubscriptions=false");
    wire.commit(0, 3).ok();
    until(|| wire.min_offset() == 3);
    wire.set_policy(SHARED);
    await_left(&west, &["failed"]);
}

#[test]
fn a_claim_that_comes_after_the_move_undoes_no_earlier_one() {
    let [east, west] = pair(SHARED);
    let (mut wire, mut there) = (east.connect(), west.connect());
    wire.store(&["late", "done", "left"]);
    let popped = wire.pop_all();
    wire.ack_all(&popped[1..2]);
    await_left(&west, &["late", "left"]);
    there.join("mover", consumer(GROUP, &[(TOPIC, "*")]));
    wire.ack_all(&popped[..1]);
    await_left(&west, &["left"]);
    there.commit(0, 0).ok();
    assert_eq!(there.left_in(GROUP, 0), ["left"]);
}

#[test]
fn a_group_that_is_refused_there_holds_up_no_other() {
    let [east, west] = pair(SHARED);
    let (mut wire, mut there) = (east.connect(), west.connect());
    there.change(&[("deleted gone", Some(""))]);
    wire.store(&["a", "b"]);
    wire.pull(&Pull { group: "gone%g", ..pull(0) });
    let (group, topic) = ("gone%g".parse().unwrap(), TOPIC.parse().unwrap());
    wire.call(
        code::COMMIT_OFFSET,
        &CommitOffset { group, topic, queue: QueueId(0), offset: 1 },
        &[],
    )
    .ok();
    wire.await_error("the group gone%g is refused");
    wire.commit(0, 1).ok();
    await_left(&west, &["b"]);
}
