//! `mqadmin`'s commands, in cases that are hard to bring about on real brokers.

mod backlog;
mod controllers;
mod delivery;
mod mock;
mod replicas;

use mock::Cluster;

#[tokio::test]
async fn consume_message_reads_exactly_what_is_selected() {
    let cluster = Cluster::start().await;
    for (flags, expected) in [
        ("-c 1000", 10..100),
        ("-c 33", 10..43),
        ("-b sound -i 0 -o 98", 98..100),
        ("-b sound -i 0 -o 500", 0..0),
        ("-s 20000 -e 60000", 20..61),
    ] {
        let (lines, error) = cluster.mqadmin(&format!("consumeMessage -t t {flags}")).await;
        let bodies = lines.iter().filter_map(|line| line.split_once("BODY: m")?.1.parse().ok());
        assert_eq!((bodies.collect::<Vec<u64>>(), error), (expected.collect(), None), "{flags}");
    }
    assert!(cluster.mqadmin("consumeMessage -t t -b sound -i 1").await.1.is_some());
}

#[tokio::test]
async fn a_lookup_drops_messages_that_only_share_a_hash() {
    let cluster = Cluster::start().await;
    assert_eq!(cluster.mqadmin("queryMsgByKey -t t -k k42").await.0[1..], ["U42 0 42"]);
    let (_, error) = cluster.mqadmin("queryMsgByUniqueKey -t t -i k42").await;
    assert!(error.unwrap().contains("no message"));
}

#[tokio::test]
async fn progress_names_the_oldest_message_left_although_another_broker_fails() {
    let mut cluster = Cluster::start().await;
    cluster.add("failing", false).await;
    let (lines, error) = cluster.mqadmin("consumerProgress -g g").await;
    assert_eq!(lines[1], "t sound 0 100 4 95 1 N/A");
    assert_eq!(lines[4..6], ["Consume Diff Total: 95", "Consume Inflight Total: 1"]);
    let oldest = lines.last().unwrap();
    assert!(oldest.starts_with("t sound 0 10 U10 ") && oldest.ends_with(" k10"), "{oldest}");
    assert!(error.unwrap().contains("disk full"));
}

#[tokio::test]
async fn a_send_moves_to_another_broker_unless_one_is_named() {
    fastrand::seed(1);
    let mut cluster = Cluster::start().await;
    cluster.add("failing", false).await;
    for _ in 0..8 {
        let (lines, error) = cluster.mqadmin("sendMessage -t t -p x").await;
        assert!(error.is_none() && lines[1].starts_with("sound 0 SEND_OK"), "{error:?}");
    }
    let (_, error) = cluster.mqadmin("sendMessage -t t -p x -b failing").await;
    assert!(error.unwrap().contains("disk full"));
}

#[tokio::test]
async fn a_route_is_deleted_only_once_every_master_has_deleted_the_topic() {
    let mut cluster = Cluster::start().await;
    assert_eq!(cluster.mqadmin("deleteTopic -t t -c c").await.1, None);
    assert_eq!(cluster.mqadmin("topicList").await.0, [""; 0]);
    cluster.add("failing", false).await;
    assert!(cluster.mqadmin("deleteTopic -t t -c c").await.1.is_some());
    assert_eq!(cluster.mqadmin("topicList").await.0, ["t"]);
}
