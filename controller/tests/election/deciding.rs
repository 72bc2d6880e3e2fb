use std::time::Duration;

use apogee_controller::election::Attendance;
use apogee_remoting::protocol::roster::{Condition, Member, Stamp, Wish};

use crate::{Group, TIMEOUT, member, tip};

#[test]
fn the_first_replica_is_elected_above_its_own_epochs_and_ids_count_from_one() {
    let mut group = Group::default();
    group.start(9, |it| it.is_learner = true);
    assert_eq!(group.roster().master, None);
    group.start(7, |it| it.tip = tip(4, 10));
    group.start(8, |it| it.replica.id = 1);
    group.start(6, |it| it.replica.id = 12);
    assert_eq!((group.master(), group.in_sync()), ((7, 5), vec![member(7)]));
    let ids: Vec<_> = group.roster().replicas.values().map(|it| it.id).collect();
    assert_eq!(ids, [12, 2, 3, 1]);
}

#[test]
fn a_silent_master_is_replaced_at_its_timeout_and_the_set_stays() {
    let mut group = Group::of(3);
    group.edit(2, |it| it.tip = tip(1, 50));
    group.silence(1);
    group.pass(TIMEOUT - 1);
    assert_eq!(group.master(), (1, 1));
    group.pass(1);
    assert_eq!((group.master(), group.in_sync()), ((2, 2), [1, 2, 3].map(member).into()));
    assert_eq!(group.attendance.advice(group.roster()).absent, [member(1)].into());
}

#[test]
fn a_closed_connection_counts_after_a_grace_unless_it_was_replaced() {
    let mut group = Group::of(2);
    let (master, connection) = (group.running[0].clone(), member(1).run);
    group.silence(1);
    group.attendance.hear(connection + 1, master).unwrap();
    group.attendance.disconnect(connection);
    group.pass(200);
    group.attendance.disconnect(connection + 1);
    group.pass(99);
    assert_eq!(group.master(), (1, 1));
    group.pass(1);
    assert_eq!(group.master(), (2, 2));
}

#[test]
fn priority_goes_before_the_tip_and_learners_and_the_stuck_are_passed_over() {
    let mut group = Group::of(5);
    group.edit(2, |it| it.tip = tip(1, 99));
    group.edit(3, |it| it.priority = -1);
    group.edit(4, |it| (it.priority, it.is_learner) = (-2, true));
    group.edit(5, |it| (it.priority, it.condition) = (-2, Condition::Stuck));
    group.lose(&[1]);
    assert_eq!(group.master(), (3, 2));
}

#[test]
fn a_master_resigns_only_to_a_member() {
    for condition in [Condition::Stuck, Condition::Leaving] {
        let mut group = Group::of(1);
        group.start(2, |it| it.allows_unclean = true);
        group.edit(1, |it| it.condition = condition);
        assert_eq!(group.master(), (1, 1));
        group.wish([1, 2].map(member));
        assert_eq!(group.master(), (2, 2));
    }
}

#[test]
fn a_wish_counts_only_from_the_master_for_its_version_and_with_the_master_in_it() {
    let mut group = Group::of(2);
    let before = group.roster().clone();
    let wish = |version, replica| Some(Wish { version, members: [member(replica)].into() });
    group.edit(2, |it| it.wish = wish(before.stamp.version, 2));
    group.edit(1, |it| it.wish = wish(before.stamp.version - 1, 1));
    group.edit(1, |it| it.wish = wish(before.stamp.version, 2));
    assert_eq!(*group.roster(), before);
    group.wish([1, 2].map(member));
    assert_eq!(group.roster().stamp.version, before.stamp.version + 1);
    assert_eq!(group.roster().in_sync_epoch, before.in_sync_epoch);
    group.wish([member(1)]);
    assert_eq!(
        (group.in_sync(), group.roster().in_sync_epoch),
        (vec![member(1)], before.in_sync_epoch + 1)
    );
}

#[test]
fn a_restarted_member_is_elected_only_if_it_lost_nothing() {
    let mut group = Group::of(2);
    group.start(2, |it| it.member.run = 201);
    group.lose(&[1]);
    assert_eq!(group.master(), (1, 1));
    group.start(2, |it| (it.member.run, it.heir_of) = (202, vec![200]));
    assert_eq!(group.master(), (2, 2));
    assert_eq!(group.in_sync(), [member(1), Member { replica: 2, run: 202 }]);
}

#[test]
fn when_all_members_may_have_lost_bytes_the_longest_log_wins_once_all_are_back() {
    let mut group = Group::of(3);
    group.lose(&[1, 2, 3]);
    group.start(4, |it| it.tip = tip(1, 999));
    for (replica, end) in [(1, 10), (2, 30), (3, 20)] {
        assert_eq!(group.master(), (1, 1));
        let known = Some(group.roster().stamp);
        group.start(replica, |it| {
            (it.member.run, it.tip, it.known) = (it.member.run + 1, tip(1, end), known);
        });
    }
    assert_eq!(group.master(), (2, 2));
    assert_eq!(group.in_sync(), [member(1), Member { replica: 2, run: 201 }, member(3)]);
}

#[test]
fn a_replica_outside_the_set_needs_leave_from_itself_or_the_controller() {
    for is_own_leave in [true, false] {
        let mut group = Group::of(1);
        group.start(2, |_| ());
        group.lose(&[1]);
        assert_eq!(group.master(), (1, 1));
        group.rules.allows_unclean = !is_own_leave;
        group.edit(2, |it| it.allows_unclean = is_own_leave);
        assert_eq!((group.master(), group.in_sync()), ((2, 2), vec![member(1), member(2)]));
    }
}

#[test]
fn a_controller_that_has_just_started_gives_the_master_its_timeout() {
    let mut group = Group::of(2);
    group.attendance = Attendance::new(Duration::from_millis(TIMEOUT - 1));
    group.silence(1);
    group.pass(0);
    assert_eq!(group.master(), (1, 1));
    group.pass(1);
    assert_eq!(group.master(), (2, 2));
}

#[test]
fn a_copy_of_a_replica_is_ignored_while_the_original_runs() {
    let mut group = Group::of(2);
    let before = group.roster().clone();
    group.start(2, |it| (it.member.run, it.replica.address) = (201, "a-copy:1".into()));
    assert_eq!(*group.roster(), before);
    group.running.retain(|it| it.member != member(2));
    group.pass(TIMEOUT);
    assert_eq!(group.roster().replicas[&2].address, "a-copy:1");
}

#[test]
fn a_new_disk_at_an_address_displaces_the_old_replica_once_that_is_no_member() {
    let mut group = Group::of(2);
    group.start(3, |it| it.replica.address = "broker2:1".into());
    assert!(group.roster().replicas.keys().eq(&[1, 2, 3]));
    group.wish([member(1)]);
    assert!(group.roster().replicas.keys().eq(&[1, 3]));
}

#[test]
fn nothing_is_decided_while_a_broker_knows_a_newer_roster() {
    let mut group = Group::of(2);
    let stamp = group.roster().stamp;
    group.edit(2, |it| it.known = Some(Stamp { version: stamp.version + 1, ..stamp }));
    group.lose(&[1]);
    assert_eq!(group.roster().stamp, stamp);
    assert_eq!(group.attendance.decide(None, group.rules), None);
}

#[test]
fn a_group_has_room_for_64_addresses() {
    let (mut attendance, mut report) = (Attendance::default(), Group::of(1).running.remove(0));
    for port in 0..=64 {
        report.replica.address = format!("h:{port}");
        assert_eq!(attendance.hear(1, report.clone()).is_ok(), port < 64);
    }
    attendance.tick(Duration::from_secs(61));
    assert!(attendance.is_empty());
}

#[test]
fn a_replica_that_fell_silent_just_after_the_master_is_passed_over() {
    let mut group = Group::of(3);
    group.edit(2, |it| it.priority = -1);
    group.silence(1);
    group.pass(TIMEOUT / 3);
    group.silence(2);
    group.pass(TIMEOUT - TIMEOUT / 3);
    assert_eq!(group.master(), (3, 2));
}

#[test]
fn a_late_member_is_waited_for_before_any_unclean_election() {
    let mut group = Group::of(2);
    group.rules.allows_unclean = true;
    group.start(3, |_| ());
    group.silence(1);
    group.pass(TIMEOUT / 3);
    group.silence(2);
    group.pass(TIMEOUT - TIMEOUT / 3);
    assert_eq!(group.master(), (1, 1));
    group.start(2, |_| ());
    assert_eq!(group.master(), (2, 2));
}

#[test]
fn a_new_controller_hears_all_running_replicas_before_it_begins_a_group() {
    let mut group = Group { attendance: Attendance::default(), ..Group::default() };
    group.start(1, |_| ());
    group.start(2, |it| it.tip = tip(1, 50));
    assert_eq!(group.stored, None);
    group.pass(TIMEOUT);
    assert_eq!(group.master(), (2, 2));
}

#[test]
fn a_group_without_a_master_names_the_members_that_it_waits_for() {
    let mut group = Group::of(3);
    assert_eq!(group.attendance.awaited(group.roster()), None);
    group.lose(&[1, 2, 3]);
    group.start(2, |it| it.member.run += 1);
    assert_eq!(group.attendance.awaited(group.roster()), Some(vec![1, 3]));
}
