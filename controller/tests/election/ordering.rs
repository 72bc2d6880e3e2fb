use apogee_controller::election::OrderError;
use apogee_remoting::protocol::roster::{Condition, Roster, Stamp};

use crate::{Group, member, tip};

impl Group {
    fn designate(&mut self, id: u64) -> Result<Option<Roster>, OrderError> {
        self.attendance.designate(self.stored.as_ref(), id, self.rules)
    }

    fn hands_over(&self) -> bool {
        self.attendance.advice(self.roster()).hand_over
    }
}

#[test]
fn only_a_fit_member_other_than_the_master_can_be_named() {
    let mut group = Group::of(2);
    group.start(3, |_| ());
    group.lose(&[2]);
    assert_eq!(group.designate(1), Err(OrderError::IsMaster(1)));
    assert_eq!(group.designate(2), Err(OrderError::Unfit(2)));
    assert_eq!(group.designate(3), Err(OrderError::NotInSync(3)));
    assert_eq!(group.designate(4), Err(OrderError::Unknown(4)));
    assert!(!group.hands_over());
}

#[test]
fn a_handover_ends_when_the_master_yields_or_is_overdue() {
    for yields in [true, false] {
        let mut group = Group::of(3);
        group.edit(3, |it| it.priority = -1);
        assert_eq!(group.designate(2), Ok(None));
        group.pass(0);
        group.pass(1499);
        assert_eq!((group.master(), group.hands_over()), ((1, 1), true));
        if yields {
            group.edit(1, |it| it.condition = Condition::Yielding);
        } else {
            group.pass(1);
        }
        assert_eq!((group.master(), group.hands_over()), ((2, 2), false));
    }
}

#[test]
fn a_handover_to_a_replica_that_has_gone_is_given_up() {
    let mut group = Group::of(3);
    assert_eq!(group.designate(2), Ok(None));
    group.pass(0);
    group.lose(&[2]);
    group.edit(1, |it| it.condition = Condition::Yielding);
    group.pass(1500);
    assert_eq!((group.master(), group.hands_over()), ((1, 1), false));
}

#[test]
fn a_successor_that_hangs_is_not_crowned_though_it_still_counts_as_alive() {
    let mut group = Group::of(3);
    group.edit(2, |it| it.timeout_millis = 3000);
    group.silence(2);
    assert_eq!(group.designate(2), Ok(None));
    group.edit(1, |it| it.condition = Condition::Yielding);
    assert_eq!((group.master(), group.hands_over()), ((1, 1), true));
    group.pass(1000);
    assert_eq!((group.master(), group.hands_over()), ((1, 1), false));
}

#[test]
fn an_order_starts_over_above_all_that_the_brokers_know() {
    for (keeps_roster, origin) in [(true, 100), (false, 100), (true, 5)] {
        let mut group = Group::of(2);
        for (report, version) in group.running.iter_mut().zip([41, 40]) {
            report.replica.id = report.member.replica;
            (report.known, report.tip) = (Some(Stamp { origin, version }), tip(8, 0));
        }
        group.stored.take_if(|_| !keeps_roster);
        group.pass(0);
        group.stored = group.designate(2).unwrap();
        assert_eq!(group.roster().stamp, Stamp { origin, version: 42 });
        assert_eq!((group.master(), group.in_sync()), ((2, 9), vec![member(2)]));
    }
}

#[test]
fn a_running_master_is_never_retired_and_a_running_slave_only_by_force() {
    let group = Group::of(2);
    let retire = |ids: &[u64], force| group.attendance.retire(group.roster(), ids, force);
    assert_eq!(retire(&[], true), Err(OrderError::IsMaster(1)));
    assert_eq!(retire(&[2], false), Err(OrderError::Alive(2)));
    assert_eq!(retire(&[3], false), Err(OrderError::Unknown(3)));
    assert_eq!(retire(&[2], true).unwrap().in_sync, [member(1)].into());
}

#[test]
fn retiring_the_members_that_have_gone_lets_the_longest_other_log_win() {
    let mut group = Group::of(2);
    group.start(3, |it| it.tip = tip(1, 20));
    group.start(4, |it| it.tip = tip(1, 10));
    group.lose(&[1, 2]);
    group.stored = group.attendance.retire(group.roster(), &[1, 2], false).ok();
    assert_eq!((group.roster().master, group.in_sync()), (None, vec![]));
    group.pass(0);
    assert_eq!(group.master(), (3, 2));
}
