//! An operator moves a group, whatever its consumers think.

use apogee_common::{GroupSettings, Timestamp};
use apogee_remoting::{
    json,
    protocol::{
        code,
        members::{ConsumerBeat, MessageModel},
        offsets::{NewOffsets, ResetOffsets},
        pull::Pull,
        status::{
            ILLEGAL_OPERATION, INVALID_PARAMETER, NO_GROUP, PULL_NOTHING_NEW, PULL_OFFSET_MOVED,
            STALE_HANDLE,
        },
    },
};

use crate::fixture::*;

fn to(millis: i64) -> ResetOffsets {
    let (group, topic) = (GROUP.parse().unwrap(), TOPIC.parse().unwrap());
    ResetOffsets { group, topic, millis, force: true, queue: -1, offset: None }
}

/// The new offset of each queue.
#[track_caller]
fn reset(wire: &mut Wire, request: &ResetOffsets) -> Vec<u64> {
    let offsets: NewOffsets = wire.call(code::RESET_OFFSETS, request, &[]).json();
    offsets.queues.into_values().map(|offset| offset.0).collect()
}

/// Stores `a`, `b` and `c`, and returns a time between the first two.
fn store(wire: &mut Wire) -> i64 {
    wire.store(&["a"]);
    let between = Timestamp::now() + 1;
    until(|| Timestamp::now() >= between);
    wire.store(&["b", "c"]);
    between.0.cast_signed()
}

fn committing(offset: i64) -> Pull<'static> {
    Pull { flags: Pull::HAS_SUBSCRIPTION | Pull::COMMIT, commit_offset: offset, ..pull(offset) }
}

#[test]
fn an_offline_group_is_moved_by_time_or_offset() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    let between = store(&mut wire);
    wire.call(code::RESET_OFFSETS, &to(0), &[]).refused(NO_GROUP, GROUP);
    wire.set_group(&GroupSettings::default());
    for (request, expected) in [
        (to(-1), &[3, 0][..]),
        (to(0), &[0, 0]),
        (ResetOffsets { force: false, ..to(between) }, &[0, 0]),
        (to(i64::MAX), &[3, 0]),
        (ResetOffsets { queue: 0, offset: Some(2), ..to(0) }, &[2]),
        (ResetOffsets { force: false, ..to(between) }, &[1, 0]),
    ] {
        assert_eq!(reset(&mut wire, &request), expected);
        assert_eq!(wire.committed(0), Some(expected[0]));
    }
    wire.call(code::RESET_OFFSETS, &ResetOffsets { queue: 0, offset: Some(4), ..to(0) }, &[])
        .refused(INVALID_PARAMETER, "outside 0 to 3");
    // A commit that is not yet in the log must not land on top of the reset.
    wire.commit(0, 3).ok();
    reset(&mut wire, &to(between));
    broker.restart();
    assert_eq!(broker.connect().committed(0), Some(1));
}

#[test]
fn a_member_that_ignores_everything_gets_nothing_until_it_follows_also_after_a_crash() {
    let mut broker = Fixture::start();
    let (mut member, mut admin) = (broker.connect(), broker.connect());
    let between = store(&mut admin);
    member.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    member.commit(0, 3).ok();
    let held = member.post(code::PULL, &long_poll(3), &[]);
    assert!(member.is_unanswered(held));
    reset(&mut admin, &to(between));
    assert_eq!(member.reply(held).outcome(), (PULL_OFFSET_MOVED, 1));
    admin.commit(0, 2).ok();
    for _ in 0..2 {
        member.commit(0, 3).ok();
        for stale in [committing(3), long_poll(3), Pull { offset: 1, ..committing(3) }] {
            assert_eq!(member.pull(&stale).outcome(), (PULL_OFFSET_MOVED, 1));
        }
        assert_eq!(member.committed(0), Some(1));
        broker.crash();
        member = broker.connect();
        member.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    }
    assert_eq!(member.pull(&committing(1)).bodies(), ["b", "c"]);
    member.commit(0, 3).ok();
    assert_eq!(member.committed(0), Some(3));
}

#[test]
fn a_member_that_a_restarted_broker_has_not_heard_from_is_moved_too() {
    let mut broker = Fixture::start();
    let mut wire = broker.connect();
    store(&mut wire);
    wire.commit(0, 3).ok();
    broker.restart();
    let mut wire = broker.connect();
    reset(&mut wire, &to(0));
    assert_eq!(wire.pull(&committing(3)).outcome(), (PULL_OFFSET_MOVED, 0));
}

#[test]
fn a_pulling_member_is_moved_past_what_is_skipped() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(0, 10);
    wire.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    wire.commit(0, 2).ok();
    assert_eq!(wire.skip(5), 5);
    assert_eq!(wire.pull(&committing(2)).outcome(), (PULL_OFFSET_MOVED, 7));
    assert_eq!(wire.pull(&committing(7)).bodies(), ["7", "8", "9"]);
}

#[test]
fn a_popping_group_starts_afresh_and_its_old_handles_are_stale() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let between = store(&mut wire);
    let lent = wire.pop(&pop());
    wire.ack(&lent[1]).ok();
    until(|| Timestamp::now() > lent[0].popped_at);
    let held = wire.post(code::POP, &long_pop(), &[]);
    assert!(wire.is_unanswered(held));
    reset(&mut wire, &to(between));
    let again = wire.reply(held).lent();
    assert_eq!((bodies(&again), again[1].redeliveries), (vec!["b", "c"], 0));
    wire.ack(&lent[2]).refused(STALE_HANDLE, "stale");
    reset(&mut wire, &to(-1));
    assert_eq!((wire.holes(9).total, wire.lag()), (0, 0));
}

#[test]
fn broadcast_members_are_told() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    let between = store(&mut wire);
    let model = MessageModel::Broadcasting;
    wire.join("c", ConsumerBeat { model, ..consumer(GROUP, &[(TOPIC, "*")]) });
    reset(&mut broker.connect(), &to(between));
    let notice = wire.notice_of(code::OFFSETS_RESET);
    let offsets: NewOffsets = json::from_slice(&notice.body).unwrap();
    assert_eq!(Vec::from_iter(offsets.queues.values().map(|offset| offset.0)), [1, 0]);
    assert_eq!(notice.header::<ResetOffsets>().millis, between);
    assert_eq!(wire.pull(&pull(2)).bodies(), ["c"]);
}

#[test]
fn a_tool_that_reads_in_the_groups_name_neither_follows_a_reset_nor_is_held_to_it() {
    let broker = Fixture::start();
    let (mut member, mut tool) = (broker.connect(), broker.connect());
    store(&mut tool);
    member.join("c", consumer(GROUP, &[(TOPIC, "*")]));
    member.commit(0, 3).ok();
    reset(&mut tool, &to(0));
    assert_eq!(tool.pull(&pull(2)).bodies(), ["c"]);
    assert_eq!(tool.pull(&pull(0)).bodies(), ["a", "b", "c"]);
    assert_eq!(member.pull(&committing(3)).outcome(), (PULL_OFFSET_MOVED, 0));
}

#[test]
fn a_group_that_has_gone_from_popping_to_pulling_is_moved() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    store(&mut wire);
    let lent = wire.pop_all();
    wire.ack_all(&lent);
    wire.pull(&committing(3));
    reset(&mut wire, &to(0));
    assert_eq!(wire.pull(&committing(3)).outcome(), (PULL_OFFSET_MOVED, 0));
}

#[test]
fn without_force_nobody_is_moved_whose_place_is_unknown() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    store(&mut wire);
    wire.set_group(&GroupSettings::default());
    let gently = ResetOffsets { force: false, ..to(-1) };
    assert_eq!((reset(&mut wire, &gently), wire.committed(0)), (vec![], None));
    let beat = consumer(GROUP, &[(TOPIC, "*")]);
    wire.join("c", ConsumerBeat { model: MessageModel::Broadcasting, ..beat });
    wire.call(code::RESET_OFFSETS, &gently, &[]).refused(ILLEGAL_OPERATION, "must be forced");
}

#[test]
fn what_has_expired_is_no_part_of_the_lag() {
    let mut broker = Fixture::with(&SHORT_RETENTION);
    let mut wire = broker.connect();
    store(&mut wire);
    wire.commit(0, 1).ok();
    broker.expire_first_segment();
    let mut wire = broker.connect();
    wire.store(&["d"]);
    assert_eq!((wire.lag(), wire.skip(100)), (1, 1));
}

#[test]
fn a_named_message_is_skipped_only_while_its_queue_waits_at_it_and_a_push_consumer_is_told() {
    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.store_numbers(1, 3);
    wire.store(&["stuck"]);
    wire.join("member", consumer(GROUP, &[(TOPIC, "*")]));
    [0, 1].iter().for_each(|&queue| drop(wire.commit(queue, 0).ok()));
    let mut skip = |queue, offset| {
        let place = [("queueId", queue), ("offset", offset), ("count", "1")];
        let fields = [&[("consumerGroup", GROUP), ("topic", TOPIC)], &place[..]].concat();
        wire.call(code::SKIP_MESSAGES, &Fields(&fields), &[]).code == 0
    };
    assert_eq!(
        [skip("1", "1"), skip("0", "0"), skip("0", "0"), skip("0", "1")],
        [false, true, false, false]
    );
    // Java names no commit while that is 0, and goes on committing 0 until it hears of the move.
    assert_eq!(wire.pull(&pull(1)).outcome(), (PULL_OFFSET_MOVED, 1));
    wire.commit(0, 0).ok();
    assert_eq!([0, 1].map(|queue| wire.committed(queue)), [Some(1), Some(0)]);
    assert_eq!(wire.pull(&pull(1)).code, PULL_NOTHING_NEW);
}
