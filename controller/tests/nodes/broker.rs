//! A broker that has no log, and reports to every node.

use std::time::Duration;

use apogee_remoting::{
    client::Connection,
    json,
    protocol::{
        code,
        roster::{Advice, Condition, Member, Replica, Report, Roster, Tip, View, Wish},
    },
};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::fixture::{Nodes, PATIENCE};

pub fn report(broker_name: &str, replica: u64) -> Report {
    let (address, ha_address) = (format!("broker{replica}:1"), format!("broker{replica}:2"));
    Report {
        cluster: "c".into(),
        broker_name: broker_name.into(),
        member: Member { replica, run: replica * 100 },
        heir_of: Vec::new(),
        replica: Replica { id: 0, address, ha_address, format: 1 },
        tip: Tip::default(),
        known: None,
        condition: Condition::Fit,
        wish: None,
        priority: 0,
        is_learner: false,
        allows_unclean: false,
        timeout_millis: 3000,
        wait_millis: 100,
        seen: None,
    }
}

#[derive(Clone)]
pub struct Mind {
    pub report: Report,
    pub roster: Option<Roster>,
    pub advice: Advice,
}

/// Dropping it closes its connections.
pub struct Broker {
    mind: watch::Sender<Mind>,
    _tasks: JoinSet<()>,
}

impl Broker {
    pub fn start(nodes: &Nodes, report: Report) -> Self {
        let mind = watch::Sender::new(Mind { report, roster: None, advice: Advice::default() });
        let tasks = nodes.addresses.iter().map(|address| attend(address.clone(), mind.clone()));
        Self { _tasks: tasks.collect(), mind }
    }

    /// The replicas 1 to `count` of the group `a`, all in sync, with 1 as the master.
    pub async fn group<const COUNT: usize>(nodes: &Nodes) -> [Self; COUNT] {
        let mut brokers = Vec::new();
        for replica in 1..=COUNT as u64 {
            brokers.push(Self::start(nodes, report("a", replica)));
            brokers[0].roster(|roster| roster.replicas.contains_key(&replica)).await;
        }
        let members = brokers.iter().map(Self::member).collect();
        let version = brokers[0].roster(|_| true).await.stamp.version;
        brokers[0].edit(|report| report.wish = Some(Wish { version, members }));
        for broker in &brokers {
            broker.roster(|roster| roster.stamp.version > version).await;
        }
        brokers.try_into().ok().expect("as many as were started")
    }

    pub fn member(&self) -> Member {
        self.mind.borrow().report.member
    }

    pub fn edit(&self, change: impl FnOnce(&mut Report)) {
        self.mind.send_modify(|mind| change(&mut mind.report));
    }

    pub async fn until(&self, holds: impl FnMut(&Mind) -> bool) -> Mind {
        let mut mind = self.mind.subscribe();
        let found = timeout(PATIENCE, mind.wait_for(holds)).await;
        found.expect("the broker hears it in time").expect("the broker runs").clone()
    }

    pub async fn roster(&self, holds: impl Fn(&Roster) -> bool) -> Roster {
        self.until(|mind| mind.roster.as_ref().is_some_and(&holds)).await.roster.expect("a roster")
    }

    pub async fn crowned(&self) -> Roster {
        let own = Some(self.member());
        self.roster(|roster| roster.master == own).await
    }
}

async fn attend(address: String, mind: watch::Sender<Mind>) {
    loop {
        _ = converse(&address, &mind).await;
        sleep(Duration::from_millis(20)).await;
    }
}

async fn converse(address: &str, mind: &watch::Sender<Mind>) -> Option<()> {
    let (connection, mut seen) = (Connection::open(address, PATIENCE).await.ok()?, None);
    loop {
        let body = json::to_vec(&Report { seen, ..mind.borrow().report.clone() });
        let response = connection.call(code::REPORT, &(), &body, PATIENCE).await.ok()?;
        let view: View = response.json().ok()?;
        seen = Some(view.tag);
        mind.send_modify(|mind| mind.learn(view));
    }
}

impl Mind {
    fn learn(&mut self, View { roster, advice, .. }: View) {
        let Some(roster) = roster.filter(|it| self.report.accepts(it)) else { return };
        if self.report.known.is_none_or(|known| known.version <= roster.stamp.version) {
            let own = roster.replicas.get(&self.report.member.replica);
            self.report.replica.id = own.map_or(0, |own| own.id);
            (self.report.known, self.roster) = (Some(roster.stamp), Some(roster));
            self.advice = advice.unwrap_or(self.advice.clone());
        }
    }
}
