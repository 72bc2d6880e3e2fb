//! The rules of election, without a controller around them.

mod deciding;
mod ordering;

use std::time::Duration;

use apogee_common::LogOffset;
use apogee_controller::election::{Attendance, Rules};
use apogee_remoting::protocol::roster::{Condition, Member, Replica, Report, Roster, Tip, Wish};

const TIMEOUT: u64 = 1000;

/// The first run of a replica.
fn member(replica: u64) -> Member {
    Member { replica, run: replica * 100 }
}

fn tip(epoch: u32, end: u64) -> Tip {
    Tip { epoch, end: LogOffset(end) }
}

/// One group, whose every decision is stored at once.
struct Group {
    attendance: Attendance,
    stored: Option<Roster>,
    rules: Rules,
    /// What the running replicas repeat.
    running: Vec<Report>,
}

impl Default for Group {
    /// Its controller has been listening for a while.
    fn default() -> Self {
        let (stored, rules, running) = Default::default();
        Self { attendance: Attendance::new(Duration::from_millis(TIMEOUT)), stored, rules, running }
    }
}

impl Group {
    /// The replicas 1 to `count`, all in sync, with 1 as the master.
    fn of(count: u64) -> Self {
        let mut group = Self::default();
        (1..=count).for_each(|replica| group.start(replica, |_| ()));
        group.wish((1..=count).map(member));
        group
    }

    fn roster(&self) -> &Roster {
        self.stored.as_ref().expect("a roster")
    }

    /// The master's replica, and its epoch.
    fn master(&self) -> (u64, u32) {
        (self.roster().master.expect("a master").replica, self.roster().epoch)
    }

    fn in_sync(&self) -> Vec<Member> {
        self.roster().in_sync.iter().copied().collect()
    }

    fn start(&mut self, replica: u64, adjust: impl FnOnce(&mut Report)) {
        let (address, ha_address) = (format!("broker{replica}:1"), format!("broker{replica}:2"));
        let mut report = Report {
            cluster: "c".into(),
            broker_name: "a".into(),
            member: member(replica),
            heir_of: Vec::new(),
            replica: Replica { id: 0, address, ha_address, format: 1 },
            tip: Tip::default(),
            known: None,
            condition: Condition::Fit,
            wish: None,
            priority: 0,
            is_learner: false,
            allows_unclean: false,
            timeout_millis: TIMEOUT,
            wait_millis: 0,
            seen: None,
        };
        adjust(&mut report);
        self.running.retain(|it| it.replica.address != report.replica.address);
        self.running.push(report);
        self.pass(0);
    }

    fn edit(&mut self, replica: u64, change: impl FnOnce(&mut Report)) {
        change(self.running.iter_mut().find(|it| it.member.replica == replica).expect("it runs"));
        self.pass(0);
    }

    fn wish(&mut self, members: impl IntoIterator<Item = Member>) {
        let (version, members) = (self.roster().stamp.version, members.into_iter().collect());
        self.edit(self.master().0, |report| report.wish = Some(Wish { version, members }));
    }

    fn silence(&mut self, replica: u64) {
        self.running.retain(|report| report.member.replica != replica);
    }

    fn lose(&mut self, replicas: &[u64]) {
        replicas.iter().for_each(|&replica| self.silence(replica));
        self.pass(TIMEOUT);
    }

    fn pass(&mut self, millis: u64) {
        self.attendance.tick(Duration::from_millis(millis));
        for report in &self.running {
            self.attendance.hear(report.member.run, report.clone()).expect("room");
        }
        for _ in 0..10 {
            let Some(new) = self.attendance.decide(self.stored.as_ref(), self.rules) else {
                return;
            };
            assert_eq!(
                new.stamp.version,
                self.stored.as_ref().map_or(0, |it| it.stamp.version) + 1
            );
            assert!(new.master.is_none_or(|master| new.in_sync.contains(&master)));
            self.stored = Some(new);
        }
        panic!("the decisions never end: {:?}", self.stored);
    }
}
