use apogee_common::LogOffset;
use apogee_remoting::protocol::roster::{Tip, Wish};

use super::*;

const STAMP: Stamp = Stamp { origin: 7, version: 5 };

/// A run that may have lost bytes, and has seen [`STAMP`].
fn report(replica: u64, run: u64, end: u64) -> Report {
    let (address, ha_address) = (replica.to_string(), String::new());
    Report {
        cluster: String::new(),
        broker_name: String::new(),
        member: Member { replica, run },
        heir_of: Vec::new(),
        replica: Replica { id: replica, address, ha_address, format: 1 },
        tip: Tip { epoch: 1, end: LogOffset(end) },
        known: Some(STAMP),
        condition: Condition::Fit,
        wish: None,
        priority: 0,
        is_learner: false,
        allows_unclean: false,
        timeout_millis: 2500,
        wait_millis: 0,
        seen: None,
    }
}

/// Replicas 1 and 2 are in sync, each in its run 10, and the first is master.
fn roster() -> Roster {
    let members = [report(1, 10, 0), report(2, 10, 0)];
    Roster {
        stamp: STAMP,
        epoch: 1,
        master: Some(members[0].member),
        in_sync: members.iter().map(|it| it.member).collect(),
        replicas: members.iter().map(|it| (it.member.replica, it.replica.clone())).collect(),
        ..blank(&members[0])
    }
}

fn decide<const N: usize>(old: &Roster, reports: [Report; N]) -> Option<Roster> {
    let mut attendance = Attendance::default();
    for report in reports {
        attendance.hear(0, report).unwrap();
    }
    attendance.decide(Some(old), Rules::default())
}

#[test]
fn a_suspect_that_wins_and_loses_its_tail_takes_no_other_candidate_with_it() {
    let first = decide(&roster(), [report(1, 11, 90), report(2, 11, 90)]).unwrap();
    assert_eq!(first.master, Some(Member { replica: 2, run: 11 }));

    let back = |replica, run, end| Report { known: Some(first.stamp), ..report(replica, run, end) };
    let second = decide(&first, [back(1, 11, 90), back(2, 12, 50)]).unwrap();
    assert_eq!(second.master, Some(Member { replica: 1, run: 11 }));
}

#[test]
fn a_late_report_of_an_earlier_run_does_not_stand_for_a_member() {
    let late = Report { known: Some(Stamp { version: 4, ..STAMP }), ..report(1, 9, 20) };
    assert_eq!(decide(&roster(), [late, report(2, 11, 50)]), None);

    let new = decide(&roster(), [report(1, 11, 90), report(2, 11, 50)]).unwrap();
    assert_eq!(new.master, Some(Member { replica: 1, run: 11 }));
}

#[test]
fn the_highest_numbers_in_a_report_overflow_nothing() {
    let mut huge = Report { known: Some(Stamp { version: u64::MAX, ..STAMP }), ..report(1, 9, 0) };
    huge.replica.id = u64::MAX;
    let mut attendance = Attendance::default();
    attendance.hear(0, huge).unwrap();
    let new = attendance.designate(None, u64::MAX, Rules::default()).unwrap().unwrap();
    assert_eq!((new.stamp.version, new.replicas[&1].id), (u64::MAX, u64::MAX));
    assert_eq!(attendance.decide(Some(&new), Rules::default()), None);
}

#[test]
fn a_joiner_whose_disk_was_replaced_does_not_become_a_member() {
    let (mut old, master) = (roster(), report(1, 10, 90));
    let wish = Wish { version: STAMP.version, members: old.in_sync.clone() };
    old.in_sync = BTreeSet::from([master.member]);
    let successor = Report { member: Member { replica: 3, run: 3 }, ..report(2, 0, 0) };

    let new = decide(&old, [Report { wish: Some(wish), ..master }, successor]).unwrap();
    assert!(new.replicas.keys().eq(&[1, 3]));
    assert_eq!(new.in_sync, old.in_sync);
}

#[test]
fn a_controller_that_has_just_started_hears_all_members_before_it_chooses() {
    let (mut old, mut attendance) = (roster(), Attendance::default());
    let preferred = Report { priority: -1, ..report(3, 10, 90) };
    old.in_sync.insert(preferred.member);
    old.replicas.insert(3, preferred.replica.clone());
    let master = |attendance: &Attendance| attendance.decide(Some(&old), Rules::default())?.master;
    [report(1, 11, 90), report(2, 10, 90)]
        .into_iter()
        .for_each(|it| attendance.hear(0, it).unwrap());
    assert_eq!(master(&attendance), None);
    attendance.hear(0, preferred.clone()).unwrap();
    assert_eq!(master(&attendance), Some(preferred.member));
}
