//! `mqadmin` against `apogee`, as a newcomer and as an operator use them.

use apogee_common::{QueueId, Timestamp, properties};
use apogee_remoting::{
    client::Connection,
    header::Header,
    protocol::{code, offsets::CommitOffset, send::SendMessage},
};
use futures_util::future::join_all;
use rustix::process::Signal;

use crate::fixture::*;

/// With the topic `orders`, which has two queues.
pub fn start(folder: &Folder) -> (Process, Mqadmin) {
    let apogee = Process::serve(&mut folder.apogee());
    let admin = Mqadmin(apogee.address());
    until(|| admin.holders("TBW102") == ["broker-a"]);
    admin.shows(
        "updateTopic -c DefaultCluster -t orders -r 2 -w 2",
        &[&format!("create topic to {} success.", apogee.addresses()[1])],
    );
    until(|| admin.holders("orders") == ["broker-a"]);
    (apogee, admin)
}

async fn call<'h>(connection: &Connection, code: i32, header: &impl Header<'h>, body: &[u8]) {
    let reply = connection.call(code, header, body, PATIENCE).await.unwrap();
    assert_eq!(reply.code, 0, "{}", reply.remark);
}

/// A member of the group `billing` and a producer of `shop`, for as long as the connection is kept.
pub async fn member(broker: &str, id: &str, topic: &str, tags: &str) -> Connection {
    member_of("billing", broker, id, topic, tags).await
}

pub async fn member_of(group: &str, broker: &str, id: &str, topic: &str, tags: &str) -> Connection {
    let beat = format!(
        r#"{{"clientID":"{id}","producerDataSet":[{{"groupName":"shop"}}],
            "consumerDataSet":[{{"groupName":"{group}",
            "consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",
            "subscriptionDataSet":[{{"topic":"{topic}","subString":"{tags}"}}]}}]}}"#
    );
    let connection = Connection::open(broker, PATIENCE).await.unwrap();
    call(&connection, code::HEARTBEAT, &(), beat.as_bytes()).await;
    connection
}

/// The same, once its group has a route.
pub async fn routed_member(apogee: &Process, id: &str, topic: &str, tags: &str) -> Connection {
    let connection = member(&apogee.addresses()[1], id, topic, tags).await;
    until(|| !Mqadmin(apogee.address()).holders("%RETRY%billing").is_empty());
    connection
}

#[test]
fn the_command_that_apogee_suggests_works_and_its_message_outlasts_a_restart() {
    let folder = Folder::new();
    let (mut apogee, _) = start(&folder);
    let output = apogee.output();
    let suggestion = output.trim_end().lines().last().unwrap();
    assert!(printed(folder.run("/bin/sh").args(["-c", suggestion])).contains("SEND_OK"));
    assert!(apogee.stop(Signal::TERM).success());

    let (_apogee, admin) = start(&folder);
    assert_eq!(admin.consume("-t hello"), ["Hello, Apogee"]);
    assert!(folder.join("apogee-data/store").exists() && !folder.join("store").exists());
}

#[test]
fn a_topic_is_listed_inspected_and_deleted() {
    let folder = Folder::new();
    let (apogee, admin) = start(&folder);
    let broker = &apogee.addresses()[1];
    admin.shows("clusterList", &[&format!("DefaultCluster broker-a 0 {broker} V5_3_3")]);
    admin.shows(
        "topicRoute -t orders -l",
        &[&format!("DefaultCluster broker-a {{0={broker}}} 2 2 6")],
    );
    admin.shows("topicRoute -t orders", &[&format!(r#""0": "{broker}""#), r#""readQueueNums": 2"#]);
    admin.shows("sendMessage -t orders -b broker-a -i 1 -p x", &["broker-a 1 SEND_OK"]);
    admin.shows("topicStatus -t orders", &["broker-a 0 0 0", "broker-a 1 0 1 20"]);
    let topics = admin.lines("topicList");
    assert_eq!(
        topics,
        ["DefaultCluster", "DefaultCluster_REPLY_TOPIC", "TBW102", "broker-a", "orders"]
    );
    for topic in &topics {
        admin.shows(&format!("topicStatus -t {topic}"), &["broker-a 0 0 0"]);
    }

    admin.refuses("deleteTopic -c DefaultCluster -t TBW102", "reserved");
    admin.refuses("sendMessage -t apogee_sys_state -p x", "reserved");
    admin.lines("deleteTopic -c DefaultCluster -t orders");
    until(|| admin.lines("topicList") == topics[..4]);
    admin.refuses("topicStatus -t orders", "No topic route");
}

#[test]
fn a_message_is_found_by_its_place_its_key_and_either_id() {
    let folder = Folder::new();
    let (_apogee, admin) = start(&folder);
    let ids = ["tea", "茶", "milk"].map(|body| {
        let sent = admin
            .lines(&format!("sendMessage -t orders -b broker-a -i 0 -k {body} -c paid -p {body}"));
        sent[1].strip_prefix("broker-a 0 SEND_OK ").unwrap().to_owned()
    });
    assert_eq!(admin.consume("-t orders"), ["tea", "茶", "milk"]);
    assert_eq!(admin.consume("-t orders -b broker-a -i 0 -o 1 -c 1"), ["茶"]);
    assert_eq!(admin.consume("-t orders -e 1000"), [""; 0]);

    assert_eq!(admin.lines("queryMsgByKey -t orders -k 茶")[1..], [format!("{} 0 1", ids[1])]);
    admin.refuses("queryMsgByKey -t orders -k coffee", "no message");
    let message = admin.lines(&format!("queryMsgByUniqueKey -t orders -i {}", ids[1]));
    let by_id = format!("queryMsgById -i {}", message[0].strip_prefix("OffsetID: ").unwrap());
    assert_eq!(admin.lines(&by_id), message);
    admin.shows(&by_id, &["Tags: [paid]", "Keys: [茶]", "Queue Offset: 1", "Message Body: 茶"]);
}

#[test]
fn a_group_is_stopped_and_the_broker_is_drained() {
    let folder = Folder::new();
    let (_apogee, admin) = start(&folder);
    admin.lines("sendMessage -t orders -p tea");
    admin.lines("updateSubGroup -c DefaultCluster -g billing -s false");
    admin.refuses("consumeMessage -t orders -g billing", "consumeEnable");
    admin.lines("updateSubGroup -c DefaultCluster -g billing");

    admin.refuses(
        "updateBrokerConfig -c DefaultCluster -k storePathRootDir -v x",
        "cannot be set at run time",
    );
    admin.lines("updateBrokerConfig -c DefaultCluster -k brokerPermission -v 4");
    until(|| admin.lines("topicRoute -t orders -l")[1].ends_with(" 2 2 4"));
    admin.refuses("sendMessage -t orders -p x", "no writable queue");
    assert_eq!(admin.consume("-t orders -g billing"), ["tea"]);
}

#[tokio::test]
async fn consumer_progress_names_the_one_message_that_is_never_finished() {
    let folder = Folder::new();
    let (apogee, admin) = start(&folder);
    let connection = routed_member(&apogee, "worker", "orders", "*").await;
    let send = async |n: u32| {
        let mut properties = Vec::new();
        properties::push(&mut properties, properties::KEYS, format!("order-{n}").as_bytes());
        properties::push(&mut properties, properties::UNIQUE_KEY, format!("ID{n}").as_bytes());
        let request = SendMessage {
            producer_group: "shop",
            topic: "orders",
            template: "",
            template_queues: 0,
            queue: 0,
            sys_flag: 0,
            born_at: Timestamp::now(),
            flag: 0,
            properties: &properties,
            reconsume_times: 0,
            batch: false,
        };
        call(&connection, code::SEND_SHORT, &request, b"x").await;
    };
    // Calls that are in flight together may overtake each other, so the one that matters is alone.
    for range in [0..4321, 4321..4322, 4322..10_000] {
        join_all(range.map(send)).await;
    }
    let commit = |offset| CommitOffset {
        group: "billing".parse().unwrap(),
        topic: "orders".parse().unwrap(),
        queue: QueueId(0),
        offset,
    };
    call(&connection, code::COMMIT_OFFSET, &commit(4321), &[]).await;

    let oldest = "orders broker-a 0 4321 ID4321 ";
    let report = [
        "orders broker-a 0 10000 4321 5679",
        "Consume Diff Total: 5679",
        "Oldest unfinished",
        oldest,
    ];
    admin.shows("consumerProgress -g billing", &report);
    assert!(admin.lines("consumerProgress -g billing").last().unwrap().ends_with(" order-4321"));
    admin.shows("consumerProgress", &["billing 1 V5_3_3 PUSH CLUSTERING 0 5679"]);
    admin.shows("topicList -c", &["DefaultCluster orders billing"]);

    call(&connection, code::COMMIT_OFFSET, &commit(10_000), &[]).await;
    assert_eq!(
        admin.lines("consumerProgress -g billing").last().unwrap(),
        "Consume Inflight Total: 0"
    );
}

#[tokio::test]
async fn a_subscription_conflict_is_logged_and_shown_with_the_queue_locks() {
    let folder = Folder::new();
    let (apogee, admin) = start(&folder);
    let holder = routed_member(&apogee, "a", "orders", "paid").await;
    let _others = [
        routed_member(&apogee, "b", "orders", "*").await,
        routed_member(&apogee, "c", "refunds", "*").await,
    ];
    let lock = r#"{"consumerGroup":"billing","clientId":"a",
                   "mqSet":[{"topic":"orders","brokerName":"broker-a","queueId":1}]}"#;
    call(&holder, code::LOCK_QUEUES, &(), lock.as_bytes()).await;

    let report = [
        "Subscription conflict",
        "orders a paid",
        "orders b *",
        "orders c (not subscribed)",
        "refunds a (not subscribed)",
        "refunds c *",
        "Queue locks:",
        "orders broker-a 1 a ",
    ];
    admin.shows("consumerProgress -g billing", &report);
    admin.shows("consumerConnection -g billing", &report);
    until(|| {
        apogee
            .log()
            .lines()
            .any(|line| line.contains("subscription conflict") && line.contains("billing"))
    });
}
