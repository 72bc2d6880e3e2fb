//! The commands that go to the controller, and how they find its leader.

use std::{
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex},
};

use apogee_admin::commands::Command;
use apogee_remoting::{
    frame::Frame,
    protocol::{code, controller::*, status},
    server::{Refusal, Reply},
};

use crate::mock::{Cluster, dead, scripted};

const SETS: &str = r#"{"replicasInfoTable":{"sound":{"masterEpoch":3,"syncStateSetEpoch":5,
    "inSyncReplicas":[{"alive":false,"brokerAddress":"a:1","brokerId":1,"brokerName":"sound"}],
    "notInSyncReplicas":[{"alive":true,"brokerAddress":"b:\n","brokerId":2,"brokerName":"sound"}]}}}"#;

/// The changes that a leader was asked for.
type Asked = Arc<Mutex<Vec<String>>>;

fn metadata(is_leader: bool, leader: Option<SocketAddr>) -> ControllerMetadata {
    ControllerMetadata {
        group: "g".into(),
        leader_id: leader.map(|_| "n1".into()),
        leader_address: leader.map(|address| address.to_string()),
        is_leader,
        peers: "n0:a:1;n1:b:2;".into(),
    }
}

/// A node that says this of itself, and does nothing that takes a leader.
fn node(is_leader: bool, leader: Option<SocketAddr>) -> SocketAddr {
    scripted(move |frame, reply| {
        match frame.head().code {
            code::GET_CONTROLLER_METADATA => reply.ok(&metadata(is_leader, leader), &[]),
            code::GET_CONTROLLER_CONFIG => reply.ok(&(), b"peers=n0-a\\:1\ngroup=g\n"),
            _ => return Err(Refusal::new(status::NOT_LEADER, "not the leader")),
        }
        Ok(())
    })
}

fn leader() -> (SocketAddr, Asked) {
    let asked = Asked::default();
    let log = asked.clone();
    let note = move |change| log.lock().expect("no panic").push(change);
    (scripted(move |frame, reply| lead(frame, reply, &note)), asked)
}

fn lead(frame: &Frame<'_>, reply: Reply<'_>, note: impl Fn(String)) -> Result<(), Refusal> {
    match frame.head().code {
        code::GET_CONTROLLER_METADATA => reply.ok(&metadata(true, None), &[]),
        code::GET_IN_SYNC_SETS if frame.body == br#"["sound"]"# => reply.ok(&(), SETS.as_bytes()),
        code::GET_IN_SYNC_SETS => reply.ok(&(), br#"{"replicasInfoTable":{}}"#),
        code::ELECT_MASTER => {
            let ElectMaster { cluster, broker_name, broker_id, is_designated } = frame.header()?;
            note(format!("{cluster} {broker_name} {broker_id} {is_designated}"));
            let body = match broker_id {
                1 => r#"{"brokerAddrs":{"1":"a:1","2":"b:2"}}"#,
                // As RocketMQ writes it.
                2 => {
                    r#"{"brokerMemberGroup":{"brokerAddrs":{1:"a:1",2:"b:2"}},"syncStateSet":[2]}"#
                }
                _ => return Err(Refusal::new(status::CANNOT_ELECT, "not in sync")),
            };
            let master_address = "b:2".into();
            let elected = Elected { master_id: 2, master_address, epoch: 4, in_sync_epoch: 6 };
            reply.ok(&elected, body.as_bytes());
        }
        code::RETIRE_REPLICAS => {
            let RetireReplicas { cluster, broker_name, ids, even_if_alive } = frame.header()?;
            note(format!("{cluster:?} {broker_name} {ids:?} {even_if_alive}"));
            reply.ok(&(), &[]);
        }
        _ => {
            note(frame.header::<SetControllerPeers>()?.peers);
            reply.ok(&(), &[]);
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_in_sync_set_is_printed_by_broker_or_by_cluster() {
    let (cluster, follower) = (Cluster::start().await, node(false, Some(leader().0)));
    let expected = "\n#brokerName\tsound\n#MasterBrokerId\tnull\n#MasterAddr\tnull\n\
        #MasterEpoch\t3\n#SyncStateSetEpoch\t5\n#SyncStateSetNums\t1\n\
        \nInSyncReplica:\tReplicaIdentity{brokerName='sound', brokerId=1, \
        brokerAddress='a:1', alive=false}\n\
        \nNotInSyncReplica:\tReplicaIdentity{brokerName='sound', brokerId=2, \
        brokerAddress='b:\\n', alive=true}\n";
    for flags in ["-b sound", "-c c", "-c other -b sound"] {
        let printed = cluster.verbatim(&format!("getSyncStateSet -a {follower} {flags}")).await;
        assert_eq!(printed, (expected.into(), None), "{flags}");
    }
    let (_, error) = cluster.mqadmin(&format!("getSyncStateSet -a {follower} -b typo")).await;
    assert_eq!(error.unwrap(), r#"the controller knows none of the brokers ["typo"]"#);
}

#[tokio::test]
async fn the_leader_is_found_past_nodes_that_are_dead_hung_or_mistaken() {
    let cluster = Cluster::start().await;
    let ((leader, asked), (_port, dead)) = (leader(), dead());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (lost, stale, deposed) = (node(false, None), node(false, Some(dead)), node(true, None));
    let useless = format!("{dead};{lost};{stale};{deposed}");
    let all = format!("{};{useless};{}", silent.local_addr().unwrap(), node(false, Some(leader)));

    let printed =
        cluster.verbatim(&format!("updateControllerPeers -a {all} -p n0-a:1;n3-d:4")).await;
    assert_eq!(printed, ("update controller peers success, n0-a:1;n3-d:4\n".into(), None));
    assert_eq!(*asked.lock().unwrap(), ["n0-a:1;n3-d:4"]);

    let (_, error) = cluster.mqadmin(&format!("updateControllerPeers -a {useless} -p x")).await;
    let error = error.unwrap();
    for cause in [format!("{dead}: "), format!("{lost}: this node"), format!("{deposed}: not the")]
    {
        assert!(error.contains(&cause), "{error}");
    }
}

#[tokio::test]
async fn an_election_is_asked_for_once_and_its_result_is_printed() {
    let (cluster, (leader, asked)) = (Cluster::start().await, leader());
    let elect = format!("electmaster -a {leader};{} -c c", node(false, Some(leader)));
    let expected = "\n#ClusterName\tc\n#BrokerName\ts\n#BrokerMasterAddr\tb:2\n#MasterEpoch\t4\n\
        #SyncStateSetEpoch\t6\n\t#Broker\t1\ta:1\n\t#Broker\t2\tb:2\n";
    for flags in ["-bn s -b 1", "-b 2 -bn=s"] {
        assert_eq!(cluster.verbatim(&format!("{elect} {flags}")).await, (expected.into(), None));
    }
    let refused = cluster.verbatim(&format!("{elect} --brokerName s -b 3")).await;
    assert_eq!(refused, (String::new(), Some(format!("{leader}: not in sync (code 2012)"))));
    assert_eq!(*asked.lock().unwrap(), ["c s 1 true", "c s 2 true", "c s 3 true"]);
}

#[tokio::test]
async fn replicas_are_retired_by_id_or_all_together() {
    let (cluster, (leader, asked)) = (Cluster::start().await, leader());
    for flags in ["-c c -b 2;3", "-l"] {
        let printed =
            cluster.verbatim(&format!("cleanBrokerMetadata -a {leader} -bn s {flags}")).await;
        assert_eq!(printed, ("clear broker s metadata from controller success!\n".into(), None));
    }
    assert_eq!(*asked.lock().unwrap(), [r#"Some("c") s Some("2;3") false"#, "None s None true"]);
}

#[tokio::test]
async fn any_node_tells_its_metadata_and_each_its_config() {
    let (cluster, lost, (_port, dead)) = (Cluster::start().await, node(false, None), dead());
    let follower = node(false, Some(lost));
    let expected = format!(
        "\n#ControllerGroup\tg\n#ControllerLeaderId\tn1\n#ControllerLeaderAddress\t{lost}\n\
         #Peer:\tn0:a:1\n#Peer:\tn1:b:2\n"
    );
    let printed = cluster.verbatim(&format!("getControllerMetaData -a {dead};{follower}")).await;
    assert_eq!(printed, (expected, None));
    let (lines, _) = cluster.mqadmin(&format!("getControllerMetaData -a {lost}")).await;
    assert_eq!(lines[2..4], ["#ControllerLeaderId null", "#ControllerLeaderAddress null"]);
    assert!(cluster.mqadmin(&format!("getControllerMetaData -a {dead}")).await.1.is_some());

    let (text, error) = cluster.verbatim(&format!("getControllerConfig -a {dead};{lost}")).await;
    let gap = " ".repeat(45);
    assert_eq!(
        text,
        format!("============{lost}============\ngroup{gap}=  g\npeers{gap}=  n0-a:1\n")
    );
    assert!(error.unwrap().starts_with(&dead.to_string()));
}

#[test]
fn incomplete_flags_are_refused() {
    for args in [
        "getSyncStateSet -a a:1",
        "getSyncStateSet -a ; -b s",
        "getSyncStateSet -a a:1 -b s -i 0",
        "electMaster -a a:1 -c c -b 1",
        "electMaster -a a:1 -c c -bn s -b=-1",
        "cleanBrokerMetadata -a a:1 -bn s",
        // An empty list must not come to mean all.
        "cleanBrokerMetadata -a a:1 -c c -bn s -b=",
        "cleanBrokerMetadata -a a:1 -c c -bn s -b 1;x",
        "haStatus",
        "getBrokerEpoch",
        "updateTopicPerm -t t -p 4",
        "updateTopicPerm -c c -t t -p 8",
    ] {
        assert!(
            apogee_admin::commands::parse::<Command>(format!("mqadmin {args}").split(' ')).is_err(),
            "{args}"
        );
    }
}
