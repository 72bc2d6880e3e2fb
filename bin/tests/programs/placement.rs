//! Adding broker groups, draining them, and spreading their masters.

use apogee_common::QueueId;
use apogee_remoting::{
    client::Connection,
    protocol::{code, offsets::CommitOffset, placement::Debts},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{access::ONE_CONTROLLER, fixture::*};

struct Cluster {
    admin: Mqadmin,
    controller: Process,
    _name_server: Process,
    folder: Folder,
}

impl Cluster {
    fn start() -> Self {
        let folder = Folder::new();
        let name_server = Process::serve(&mut folder.mqnamesrv(""));
        let controller = Process::serve(&mut folder.mqcontroller(ONE_CONTROLLER));
        Self {
            admin: Mqadmin(name_server.address()),
            controller,
            _name_server: name_server,
            folder,
        }
    }

    fn broker(&self, name: &str, keys: &str) -> Process {
        let keys = format!(
            "brokerName={name} storePathRootDir={name} controllerAddr={} namesrvAddr={} \
             writePermissionGraceMillis=0 {keys}",
            self.controller.address(),
            self.admin.0
        );
        let broker = Process::serve(&mut self.folder.mqbroker(&keys));
        until(|| self.admin.lines("clusterList").concat().contains(&broker.address()));
        broker
    }

    /// It is in sync, as the `host`th of its group.
    fn replica(&self, name: &str, host: u8) -> Process {
        let keys = format!(
            "enableControllerMode=true brokerIP1=127.0.0.{host} bindAddress=127.0.0.{host} \
             storePathRootDir={name}-{host} controllerHeartBeatTimeoutMills=60000 haMaxTimeSlaveNotCatchup=60000"
        );
        let replica = self.broker(name, &keys);
        let sets = format!("getSyncStateSet -a {} -b {name}", self.controller.address());
        self.admin.comes_to_show(&sets, &[&format!("#SyncStateSetNums {host}")]);
        replica
    }

    fn run(&self, commands: &str) {
        commands.split(';').for_each(|args| self.admin.comes_to_show(args.trim(), &[]));
    }

    /// Whether or not it succeeds.
    fn json(&self, args: &str) -> Value {
        let mut process = Process::spawn(&mut self.admin.command(&format!("{args} --json")));
        process.wait();
        process.output().parse().unwrap_or_else(|_| panic!("{}", process.log()))
    }

    fn uneven(&self) -> Option<String> {
        let findings = self.json("doctor --watch 0s").to_string();
        findings.contains("uneven-load").then_some(findings)
    }
}

async fn commit(broker: &Process, offset: i64) {
    let (group, topic) = ("billing".parse().unwrap(), "orders".parse().unwrap());
    let request = CommitOffset { group, topic, queue: QueueId(0), offset };
    let connection = Connection::open(&broker.address(), PATIENCE).await.unwrap();
    assert_eq!(
        connection.call(code::COMMIT_OFFSET, &request, &[], PATIENCE).await.unwrap().code,
        0
    );
}

#[tokio::test]
async fn elastic_topics_spread_with_their_groups_and_ordered_ones_stay() {
    let cluster = Cluster::start();
    let (admin, first) = (&cluster.admin, cluster.broker("broker-a", ""));
    cluster.run(
        "updateTopic -c DefaultCluster -t orders -r 2 -w 2; updateTopic -c DefaultCluster -t fixed;
         updateTopic -c DefaultCluster -t ledger -a +message.type=FIFO;
         updateTopic -c DefaultCluster -t listed; updateOrderConf -t listed -m put -v broker-a:8;
         setPolicy -t listed placement=elastic;
         updateSubGroup -c DefaultCluster -g billing -r 3; setPolicy -t ledger placement=elastic;
         setConsumeMode -c DefaultCluster -g billing -t orders -m POP",
    );
    commit(&first, 0).await;
    admin.comes_to_show("consumerProgress -g billing", &["orders broker-a 0"]);
    let _second = cluster.broker("broker-b", "");
    cluster.run("checkMsgSendRT -t orders -a 200");
    let finding = cluster.uneven().unwrap();
    assert!(finding.contains("orders (100 %, not on broker-b)"), "{finding}");
    assert!(finding.contains("setPolicy -t orders placement=elastic"), "{finding}");

    cluster.run("setPolicy -t orders placement=elastic");
    until(|| admin.holders("orders") == ["broker-a", "broker-b"]);
    admin.comes_to_show(
        "consumerProgress -g billing",
        &["orders broker-b 0 0 0", "orders broker-b 1 0 0"],
    );
    assert_eq!(
        cluster
            .json("getConsumerConfig -g billing")
            .to_string()
            .matches(r#""retryMaxTimes":3"#)
            .count(),
        2
    );
    for (topic, like, reason) in [
        ("ledger", Value::Null, "FIFO"),
        ("listed", Value::Null, "order conf"),
        ("orders", json!("broker-a"), "2 queues"),
    ] {
        let entry =
            eventually(|| cluster.json(&format!("placementLog -t {topic}")).get(0).cloned());
        assert_eq!(entry["like"], like);
        assert!(entry["reason"].as_str().unwrap().contains(reason), "{entry}");
    }
    assert!(cluster.controller.log().contains("spread a topic"));
    assert_eq!(["ledger", "listed", "fixed"].map(|it| admin.holders(it)), [["broker-a"]; 3]);
}

#[tokio::test]
async fn a_drain_ends_once_nothing_is_owed_and_can_be_cancelled() {
    let cluster = Cluster::start();
    let (admin, first) = (&cluster.admin, cluster.broker("broker-a", ""));
    cluster.run("updateTopic -c DefaultCluster -t orders -r 1 -w 1; updateSubGroup -c DefaultCluster -g billing");
    commit(&first, 0).await;
    let send = "sendMessage -t orders -b broker-a -i 0 -p x";
    cluster.run(&[send, send, &format!("{send} --delay 1h -k later")].join(";"));
    admin.refuses("drainBroker -b broker-a", "no other group takes sends to orders");
    admin.refuses("drainBroker -b broker-c", "knows no broker");
    let _second = cluster.broker("broker-b", "");
    cluster.run("updateTopic -c DefaultCluster -t orders -r 1 -w 1 -a +message.type=FIFO");
    admin.refuses("drainBroker -b broker-a", "the order of orders would break");

    let state = cluster.json("drainBroker --brokerName broker-a --force --noWait");
    let owed = [&state["safe"], &state["owed"]["backlog"], &state["owed"]["timers"]];
    assert_eq!(owed, [&json!(false), &json!({ "billing": 2 }), &json!(1)]);
    assert!(!attempt(&mut admin.command(send)).is_ok_and(|it| it.contains("SEND_OK")));
    let mut cancelled = Process::spawn(&mut admin.command("drainBroker -b broker-a"));
    until(|| cancelled.output().contains("backlog 2 (billing 2); timers 1"));
    admin.shows("drainBroker -b broker-a --cancel", &["broker-a takes sends again"]);
    assert!(!cancelled.wait().success() && cancelled.log().contains("cancelled"));
    admin.shows(send, &["broker-a 0 SEND_OK"]);

    let mut drain = Process::spawn(&mut admin.command("drainBroker -b broker-a --force"));
    until(|| drain.output().contains("backlog 3"));
    commit(&first, 3).await;
    admin.refuses("drainBroker -b broker-a --noWait", "not safe to remove yet");
    cluster.run("timers -t orders --cancel -i later");
    assert!(drain.wait().success());
    assert!(drain.output().ends_with("broker-a owes nothing, and is safe to remove\n"));
}

#[tokio::test]
async fn a_drain_waits_for_a_timer_whose_firing_the_slave_has_not_confirmed() {
    let cluster = Cluster::start();
    let (admin, [master, slave]) =
        (&cluster.admin, [1, 2].map(|host| cluster.replica("broker-a", host)));
    cluster.run("updateTopic -c DefaultCluster -t orders -r 1 -w 1; updateSubGroup -c DefaultCluster -g billing");
    commit(&master, 0).await;
    cluster.run("sendMessage -t orders -p x --delay 1h -k later");
    admin.refuses("drainBroker -b broker-a --force --noWait", "not safe to remove yet");
    let connection = Connection::open(&master.address(), PATIENCE).await.unwrap();
    slave.signal(Signal::STOP);
    let _waits = Process::spawn(&mut admin.command("timers -t orders -i later --reschedule 1"));
    let debts = loop {
        let reply = connection.call(code::GET_DEBTS, &(), &[], PATIENCE).await.unwrap();
        let debts: Debts = serde_json::from_slice(&reply.body).unwrap();
        assert!(!debts.are_paid());
        if debts.timers == 0 {
            break debts;
        }
    };
    assert!(debts.unconfirmed_bytes > 0);
    slave.signal(Signal::CONT);
}

#[test]
fn masters_that_share_a_host_are_spread_by_planned_switches() {
    let cluster = Cluster::start();
    let replicas =
        [1, 2].map(|host| ["broker-a", "broker-b"].map(|name| cluster.replica(name, host)));
    let (admin, [from, to]) = (&cluster.admin, replicas.each_ref().map(|it| it[0].address()));
    let switch = format!("the master of broker-a from {from} to {to}");
    assert_eq!(admin.lines("balanceMasters --dryRun"), [format!("would move {switch}")]);
    assert_eq!(admin.lines("balanceMasters"), [format!("moved {switch}")]);
    admin.comes_to_show("clusterList", &[&format!("DefaultCluster broker-a 0 {to}")]);
    admin.comes_to_show("balanceMasters --dryRun", &["no switch would"]);
}
