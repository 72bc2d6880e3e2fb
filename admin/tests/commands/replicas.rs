//! Clusters with slaves.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use apogee_common::{LogOffset, MessageId, Permission, TopicSettings};
use apogee_remoting::{
    json,
    protocol::{
        code, status,
        topics::{TopicConfig, UpdateTopic},
    },
    server::Refusal,
};

use crate::mock::{Cluster, dead, replica_of, scripted};

const MASTER: &str = r#"{"master":true,"masterCommitLogMaxOffset":900,"inSyncSlaveNums":1,
    "haConnectionInfo":[
    {"addr":"a:1","slaveAckOffset":900,"diff":0,"inSync":true,"transferredByteInSecond":1536,
     "transferFromWhere":900},
    {"addr":"b:2","slaveAckOffset":-1,"diff":901,"inSync":false,"transferFromWhere":-1}]}"#;
const SLAVE: &str = r#"{"haClientRuntimeInfo":{"masterAddr":"m:2","maxOffset":7,
    "masterFlushOffset":5,"trouble":"another\tlog"}}"#;
const EPOCHS: &str = r#"{"clusterName":"c","brokerName":"a","brokerId":0,"maxOffset":900,
    "epochList":[{"epoch":1,"startOffset":0,"endOffset":40},
                 {"epoch":3,"startOffset":40,"endOffset":9223372036854775807}]}"#;

fn replica(ha_status: &'static str) -> SocketAddr {
    scripted(move |frame, reply| {
        let body = match frame.head().code {
            code::GET_HA_STATUS => ha_status,
            code::GET_EPOCHS => EPOCHS,
            code::GET_BROKER_STATS => r#"{"table":{}}"#,
            _ => "",
        };
        reply.ok(&(), body.as_bytes());
        Ok(())
    })
}

/// With nothing but the broker `a`: its master and its slave.
async fn pair() -> (Cluster, SocketAddr, SocketAddr) {
    let (mut cluster, master, slave) = (Cluster::empty().await, replica(MASTER), replica(SLAVE));
    cluster.register("a", 0, master, &["t"]).await;
    cluster.register("a", 1, slave, &["t"]).await;
    (cluster, master, slave)
}

#[tokio::test]
async fn ha_status_shows_each_side_and_why_a_slave_does_not_follow() {
    let (mut cluster, master, slave) = pair().await;
    let expected = "\n#MasterAddr\tm:2\n#CommitLogMaxOffset\t7\n#TransferSpeed(KB/s)\t0.00\n\
        #LastReadTime\tN/A\n#LastWriteTime\tN/A\n#MasterFlushOffset\t5\n#Trouble\tanother\\tlog\n";
    let printed = cluster.verbatim(&format!("haStatus -c c -b {slave}")).await;
    assert_eq!(printed, (expected.into(), None));

    cluster.register("orphan", 1, replica("{}"), &[]).await;
    let (lines, error) = cluster.mqadmin("haStatus -c c").await;
    let expected = [
        "",
        &format!("#MasterAddr {master}"),
        "#MasterCommitLogMaxOffset 900",
        "#SlaveNum 2",
        "#InSyncSlaveNum 1",
        "#SlaveAddr #SlaveAckOffset #Diff #TransferSpeed(KB/s) #Status #TransferFromWhere",
        "a:1 900 0 1.50 OK 900",
        "b:2 -1 901 0.00 Fall Behind -1",
        "",
        "Slaves that do not follow:",
        "#SlaveAddr #Trouble",
        &format!("{slave} another\\tlog"),
    ];
    assert_eq!(lines, expected);
    assert_eq!(error.unwrap(), "the broker orphan has no master");
}

#[tokio::test]
async fn every_replicas_last_epoch_ends_where_its_log_does() {
    let (cluster, master, slave) = pair().await;
    let expected = [master, slave].map(|address| {
        format!(
            "\n#clusterName\tc\n#brokerName\ta\n#brokerAddr\t{address}\n#brokerId\t0\n\
             #Epoch: EpochEntry{{epoch=1, startOffset=0, endOffset=40}}\n\
             #Epoch: EpochEntry{{epoch=3, startOffset=40, endOffset=900}}\n"
        )
    });
    for command in ["getBrokerEpoch -b a", "getBrokerEpoch -c c"] {
        assert_eq!(cluster.verbatim(command).await, (expected.concat(), None));
    }
    assert!(cluster.mqadmin("getBrokerEpoch -b typo").await.1.unwrap().contains("knows no broker"));
}

#[tokio::test]
async fn an_interval_repeats_a_command_until_it_fails() {
    let calls = AtomicU32::new(0);
    let broker = scripted(move |_, reply| {
        if calls.fetch_add(1, Ordering::Relaxed) == 2 {
            return Err(Refusal::new(status::UNAVAILABLE, "stopping"));
        }
        reply.ok(&(), MASTER.as_bytes());
        Ok(())
    });
    let (cluster, start) = (Cluster::empty().await, Instant::now());
    let (text, error) = cluster.verbatim(&format!("haStatus -b {broker} -i 1")).await;
    assert_eq!(text.matches("#SlaveNum").count(), 2);
    assert!(error.unwrap().contains("stopping") && start.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn slaves_are_listed_but_changed_only_on_request() {
    let (cluster, master, slave) = pair().await;
    let (lines, _) = cluster.mqadmin("clusterList").await;
    assert!(lines[1].starts_with(&format!("c a 0 {master} ")), "{lines:?}");
    assert!(lines[2].starts_with(&format!("c a 1 {slave} ")), "{lines:?}");
    for (command, reaches_slave) in [
        ("updateTopic -c c -t t", false),
        ("updateSubGroup -c c -g g", false),
        ("setConsumeMode -c c -g g -t t -m POP", false),
        ("updateBrokerConfig -c c -k k -v v", false),
        ("updateBrokerConfig -c c -k k -v v -a true", true),
    ] {
        let (text, error) = cluster.verbatim(command).await;
        let reached = [master, slave].map(|address| text.contains(&address.to_string()));
        assert_eq!((reached, error), ([true, reaches_slave], None), "{command}");
    }
}

#[tokio::test]
async fn a_slave_is_read_while_its_master_is_away() {
    let (mut cluster, (_port, master)) = (Cluster::empty().await, dead());
    cluster.register("a", 0, master, &["t"]).await;
    cluster.register("a", 1, replica_of("a", master), &["t"]).await;
    cluster.lose("a", 0).await;
    let (lines, error) = cluster.mqadmin("consumeMessage -t t -c 1").await;
    assert!(error.is_none() && lines[1].ends_with("BODY: m10"), "{error:?}");
    assert_eq!(cluster.mqadmin("queryMsgByKey -t t -k k42").await.0[1..], ["U42 0 42"]);
    assert_eq!(cluster.mqadmin("consumerProgress -g g").await.0[1], "t a 0 100 4 95 1 N/A");
    for change in ["resetOffsetByTime -g g -t t -s now", "updateTopicPerm -c c -t t -p 4"] {
        assert_eq!(cluster.mqadmin(change).await.1.unwrap(), "the broker a has no master");
    }

    // This one, too, has a message at every offset.
    cluster.add("A", true).await;
    let id = MessageId { broker: master, offset: LogOffset(42) };
    let (lines, error) = cluster.mqadmin(&format!("queryMsgById -i {id}")).await;
    assert_eq!((&lines[0], error), (&format!("OffsetID: {id}"), None));
    cluster.lose("a", 1).await;
    let (_, error) = cluster.mqadmin(&format!("queryMsgById -i {id}")).await;
    assert!(error.unwrap().starts_with(&master.to_string()));
}

#[tokio::test]
async fn a_new_permission_leaves_each_masters_other_settings_alone() {
    let (mut cluster, mut masters) = (Cluster::empty().await, Vec::new());
    let settings = |queues, permission| TopicSettings {
        write_queues: 2,
        sys_flag: 1,
        ordered: true,
        ..TopicSettings::new(queues, permission)
    };
    for (name, queues) in [("a", 3), ("b", 5)] {
        let held = Arc::new(Mutex::new(settings(queues, Permission::READ_WRITE)));
        let shared = held.clone();
        let address = scripted(move |frame, reply| {
            let mut held = shared.lock().unwrap();
            if frame.head().code == code::UPDATE_TOPIC {
                *held = frame.header::<UpdateTopic>()?.settings(Some(&held))?;
            }
            reply.ok(&(), &json::to_vec(&TopicConfig::new("t", &held)));
            Ok(())
        });
        cluster.register(name, 0, address, &["t"]).await;
        masters.push((address, held));
    }
    let (a, b, slave) = (masters[0].0, masters[1].0, replica(SLAVE));
    cluster.register("a", 1, slave, &["t"]).await;
    cluster.register("without", 0, replica(MASTER), &[]).await;

    let on_a = format!("updateTopicPerm -t t -p 4 -b {a}");
    let expected = format!(
        "update topic perm from 6 to 4 in {a} success.\nTopicConfig [topicName=t, \
         readQueueNums=3, writeQueueNums=2, perm=R--, topicSysFlag=1, order=true].\n"
    );
    assert_eq!(cluster.verbatim(&on_a).await, (expected, None));
    assert_eq!(cluster.mqadmin(&on_a).await.0, ["new perm equals to the old one!"]);
    let expected = format!(
        "update topic perm from 4 to 2 in {a} success.\n\
         update topic perm from 6 to 2 in {b} success.\n"
    );
    assert_eq!(cluster.verbatim("updateTopicPerm -t t -p 2 -c c").await, (expected, None));
    let held: Vec<_> = masters.iter().map(|(_, held)| held.lock().unwrap().clone()).collect();
    assert_eq!(held, [3, 5].map(|queues| settings(queues, Permission::WRITE)));
    let (_, error) = cluster.mqadmin(&format!("updateTopicPerm -t t -p 4 -b {slave}")).await;
    assert_eq!(error.unwrap(), format!("{slave} is not a master that holds the topic t"));
}
