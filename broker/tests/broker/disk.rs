//! What clients see of a disk that is damaged, stalled, failing or full.

use std::{fs::File, os::unix::fs::FileExt};

use apogee_common::{LogOffset, Permission, TopicSettings};
use apogee_remoting::protocol::{
    code,
    lookup::FindByOffset,
    send::Sent,
    status::{FLUSH_TIMEOUT, SUCCESS, SYSTEM_ERROR, UNAVAILABLE},
    topics::UpdateTopic,
};

use crate::fixture::*;

/// Stores `before`, a message whose body is then damaged, and `after`.
fn damage_the_second_of_three(broker: &Fixture) -> LogOffset {
    let mut wire = broker.connect();
    wire.store(&["before", "victim", "after"]);
    let reply = wire.pull(&pull(1));
    let victim = reply.records()[0];
    let body_at = victim.bytes.windows(6).position(|bytes| bytes == b"victim").unwrap();
    let segment = File::options().write(true).open(broker.first_segment()).unwrap();
    segment.write_all_at(b"V", victim.log_offset.0 + body_at as u64).unwrap();
    victim.log_offset
}

#[test]
fn a_damaged_record_is_named_and_never_delivered_and_its_neighbours_are() {
    let mut broker = Fixture::start();
    let offset = damage_the_second_of_three(&broker);
    let place = format!("log offset {offset} in segment {}", broker.first_segment().display());
    // It is read through the map, and after the restart from the file.
    for _ in 0..2 {
        let mut wire = broker.connect();
        let reply = wire.pull(&pull(0));
        assert_eq!((reply.outcome(), reply.bodies()), ((SUCCESS, 1), vec!["before"]));
        wire.pull(&pull(1)).refused(SYSTEM_ERROR, &place);
        wire.call(code::FIND_BY_OFFSET, &FindByOffset { topic: None, offset }, &[])
            .refused(SYSTEM_ERROR, &place);
        assert_eq!(wire.pull(&pull(2)).bodies(), ["after"]);
        assert_eq!(wire.call(code::FIND_BY_KEY, &by_key(TOPIC, "after"), &[]).bodies(), ["after"]);
        broker.restart();
    }
}

#[test]
fn a_damaged_record_is_passed_over_on_request() {
    let broker = Fixture::with(&[("skipDamagedMessages", "true")]);
    damage_the_second_of_three(&broker);
    let (mut wire, mut offset, mut bodies) = (broker.connect(), 0, Vec::new());
    while offset < 3 {
        let reply = wire.pull(&pull(offset as i64));
        assert!(reply.outcome().1 > offset);
        bodies.extend(reply.bodies().into_iter().map(String::from));
        offset = reply.outcome().1;
    }
    assert_eq!(bodies, ["before", "after"]);
}

#[test]
fn under_sync_flush_a_stalled_disk_delays_sends_and_refuses_none() {
    let broker = Fixture::with(&[("flushDiskType", "SYNC_FLUSH")]);
    let (mut sender, mut reader) = (broker.connect(), broker.connect());
    sender.store(&["flushed"]);
    broker.disk.stall(true);
    let waiting: Vec<_> = (0..100)
        .map(|_| {
            let ticket = sender.post(code::SEND_SHORT, &message(), b"waits");
            assert!(sender.is_unanswered(ticket));
            ticket
        })
        .collect();
    assert_eq!(reader.pull(&pull(0)).bodies()[0], "flushed");
    reader.commit(0, 1).ok();
    reader.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    assert!(sender.is_unanswered(waiting[0]));

    broker.disk.stall(false);
    for (offset, ticket) in (1..).zip(waiting) {
        assert_eq!(sender.reply(ticket).ok().header::<Sent>().offset.0, offset);
    }
}

#[test]
fn what_outwaits_the_sync_flush_timeout_is_not_reported_as_safe() {
    let mut broker = Fixture::with(&[("flushDiskType", "SYNC_FLUSH")]);
    broker.config.sync_flush_timeout = std::time::Duration::from_millis(50);
    broker.restart();
    let mut wire = broker.connect();
    broker.disk.stall(true);
    let reply = wire.send(&message(), "slow");
    assert_eq!((reply.code, reply.header::<Sent>().offset.0), (FLUSH_TIMEOUT, 0));
    let topic = UpdateTopic::new("new".parse().unwrap(), &TopicSettings::new(1, Permission::ALL));
    wire.call(code::UPDATE_TOPIC, &topic, &[]).refused(UNAVAILABLE, "not yet on disk");
}

#[test]
fn under_async_flush_a_stalled_disk_delays_nobody() {
    let broker = Fixture::with(&[("flushIntervalCommitLog", "1")]);
    let mut wire = broker.connect();
    broker.disk.stall(true);
    wire.store(&["x"; 200]);
    assert_eq!(wire.pull(&pull(199)).bodies(), ["x"]);
}

#[test]
fn after_a_failed_sync_nothing_is_acknowledged_and_reads_go_on() {
    let broker = Fixture::with(&[("flushDiskType", "SYNC_FLUSH")]);
    let mut wire = broker.connect();
    wire.store(&["safe"]);
    broker.disk.fail();
    for _ in 0..2 {
        wire.send(&message(), "lost").refused(UNAVAILABLE, "bad sector");
    }
    // The group is new, and cannot be recorded.
    assert_eq!(wire.pull(&pull(0)).ok().bodies()[0], "safe");
}

#[test]
fn a_full_disk_refuses_sends_while_consumers_drain_it_and_then_sends_resume() {
    // With a limit of 100 % the broker learns of it only when a write fails.
    for ratio in ["90", "100"] {
        let mut broker = Fixture::with(&[
            ("mappedFileSizeCommitLog", "65536"),
            ("cleanResourceInterval", "20"),
            ("diskSpaceWarningLevelRatio", ratio),
        ]);
        let mut wire = broker.connect();
        wire.store(&["first"]);
        broker.disk.fill(true);
        let mut stored = 1;
        let refusal = eventually(|| {
            let reply = wire.send(&message(), [b'x'; 4000]);
            stored += u64::from(reply.code == SUCCESS);
            (reply.code != SUCCESS).then_some(reply)
        });
        refusal.refused(UNAVAILABLE, "the disk is full");

        wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
        let reply = wire.pull(&push_pull(0));
        assert_eq!((reply.outcome(), reply.bodies()[0]), ((SUCCESS, stored), "first"));
        wire.commit(0, stored as i64).ok();
        assert_eq!(wire.committed(0), Some(stored));

        broker.disk.fill(false);
        let receipt =
            eventually(|| Some(wire.send(&message(), "last")).filter(|it| it.code == SUCCESS));
        assert_eq!(receipt.header::<Sent>().offset.0, stored);
        broker.restart();
        let mut wire = broker.connect();
        assert_eq!((wire.committed(0), wire.max_offset()), (Some(stored), stored + 1));
    }
}
