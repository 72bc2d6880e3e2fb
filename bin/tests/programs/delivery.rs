//! `mqadmin` on timers, transactions, dead letters, holes and offsets, with two masters.

use apogee_common::{QueueId, QueueOffset, Timestamp, properties, record::Records};
use apogee_remoting::{
    client::{Connection, Response},
    header::{Header, Value},
    json,
    protocol::{
        code,
        members::MessageModel,
        offsets::CommitOffset,
        pop::{Ack, Assignments, ConsumeMode, GetAssignments, Handle, Pop, Popped},
        retries::SendBack,
        send::{SendMessage, Sent},
    },
};

use crate::{cluster::master, fixture::*};

const NAMES: [&str; 2] = ["broker-a", "broker-b"];

/// Each master has the group `billing`, and one queue of the topic `orders`.
struct Cluster {
    admin: Mqadmin,
    masters: [Process; 2],
    _name_server: Process,
    _folder: Folder,
}

impl Cluster {
    fn start() -> Self {
        let folder = Folder::new();
        let name_server = Process::serve(&mut folder.mqnamesrv(""));
        let admin = Mqadmin(name_server.address());
        let masters = NAMES.map(|name| master(&folder, name, &admin.0));
        until(|| admin.holders("TBW102") == NAMES);
        admin.lines("updateTopic -c DefaultCluster -t orders -r 1 -w 1");
        admin.lines("updateSubGroup -c DefaultCluster -g billing");
        until(|| admin.holders("orders") == NAMES);
        Self { admin, masters, _name_server: name_server, _folder: folder }
    }

    async fn call<'h>(
        &self,
        to: usize,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
    ) -> Response {
        let connection = Connection::open(&self.masters[to].address(), PATIENCE).await.unwrap();
        let reply = connection.call(code, header, body, PATIENCE).await.unwrap();
        assert_eq!(reply.code, 0, "{}", reply.remark);
        reply
    }

    /// `id` is the unique key and the body. With a `producer` group it is a half message.
    async fn send(&self, to: usize, id: &str, producer: Option<&str>) -> Response {
        let mut properties = Vec::new();
        properties::push(&mut properties, properties::UNIQUE_KEY, id.as_bytes());
        properties::push(&mut properties, properties::KEYS, format!("key-{id}").as_bytes());
        if let Some(group) = producer {
            properties::push(&mut properties, b"TRAN_MSG", b"true");
            properties::push(&mut properties, b"PGROUP", group.as_bytes());
        }
        let request = SendMessage {
            producer_group: producer.unwrap_or("shop"),
            topic: "orders",
            template: "",
            template_queues: 0,
            queue: 0,
            sys_flag: if producer.is_some() { 4 } else { 0 },
            born_at: Timestamp::now(),
            flag: 0,
            properties: &properties,
            reconsume_times: 0,
            batch: false,
        };
        self.call(to, code::SEND_SHORT, &request, id.as_bytes()).await
    }

    /// Pops all there is, for an hour. Returns the bodies and the time of the pop.
    async fn pop(&self, from: usize) -> (Vec<String>, Timestamp) {
        let request = Pop {
            group: "billing",
            topic: "orders",
            queue: -1,
            max_messages: 32,
            invisible_millis: 3_600_000,
            wait_millis: 0,
            born_at: Timestamp::now(),
            init_mode: Pop::FROM_FIRST,
            expression_type: Some("TAG"),
            expression: Some("*"),
            ordered: false,
            attempt: None,
        };
        let reply = self.call(from, code::POP, &request, &[]).await;
        let bodies =
            Records(&reply.body).map(|it| String::from_utf8_lossy(it.unwrap().body).into());
        (bodies.collect(), reply.header::<Popped>().unwrap().popped_at)
    }

    async fn ack(&self, to: usize, offset: u64, popped_at: Timestamp) {
        let handle = format!("0 {popped_at} 3600000 0 0 {} 0 {offset}", NAMES[to]);
        let request = Ack {
            group: "billing",
            topic: "orders",
            queue: QueueId(0),
            handle: Handle::parse(handle.as_bytes()).unwrap(),
            offset: QueueOffset(offset),
        };
        self.call(to, code::ACK, &request, &[]).await;
    }

    /// One column of the table that a command prints.
    fn column(&self, args: &str, index: usize) -> Vec<String> {
        let lines = self.admin.lines(args);
        let rows = lines.iter().skip(1).take_while(|line| !line.is_empty());
        rows.map(|row| row.split(' ').nth(index).unwrap().into()).collect()
    }
}

/// Lets the clock move on, so that what follows is later than what came before.
fn tick() -> Timestamp {
    let before = Timestamp::now();
    eventually(|| Some(Timestamp::now()).filter(|now| *now > before))
}

#[test]
fn delayed_messages_are_listed_cancelled_and_rescheduled() {
    let cluster = Cluster::start();
    let admin = &cluster.admin;
    let send = |flags: &str| admin.lines(&format!("sendMessage -t orders {flags}"));
    send("-b broker-a -k pair -p left --delay 30d");
    send("-b broker-b -k pair -p right --delayLevel 18");
    send("-b broker-b -k tea -p tea --delay 1h --property colour=green --property sum=1+1=2");
    let sent = send("-b broker-a -k milk -p milk --delay 5h");
    let handle = sent.last().unwrap().strip_prefix("Recall handle: ").unwrap();
    assert_eq!(cluster.column("timers -t orders", 7), ["tea", "pair", "milk", "pair"]);
    admin.shows("timers -t orders --limit 1", &["broker-b 0", "Pending messages: 4 (3 more"]);

    admin.shows("timers -t orders -i pair --cancel", &["broker-a", "broker-b", "Cancelled: 2"]);
    admin.refuses("timers -t orders -i pair", "no message");
    admin.refuses("timers -t orders -i milk --reschedule +400d", "code 13");
    let renewed = cluster.column(&format!("timers --handle {handle} --reschedule +10m"), 4);
    assert_eq!(cluster.column("timers -t orders", 7), ["milk", "tea"]);
    admin.refuses(&format!("timers --handle {handle} --cancel"), "code 604");
    admin.shows(&format!("timers --handle {} --cancel", renewed[0]), &["Cancelled: 1"]);

    let offset_id = cluster.column("timers -t orders", 3).remove(0);
    admin.shows(&format!("timers -t orders -i {offset_id} --reschedule +0s"), &["Rescheduled: 1"]);
    until(|| admin.consume("-t orders") == ["tea"]);
    let delivered = admin.lines("consumeMessage -t orders").remove(1);
    assert!(delivered.contains("colour=green") && delivered.contains("sum=1+1=2"), "{delivered}");
    assert_eq!(admin.lines("timers -t orders"), ["Pending messages: 0"]);
}

#[tokio::test]
async fn undecided_transactions_are_listed_and_settled() {
    let cluster = Cluster::start();
    let admin = &cluster.admin;
    for (to, id, group) in [(1, "T1", "shop"), (0, "T2", "bank"), (1, "T3", "shop")] {
        cluster.send(to, id, Some(group)).await;
        tick();
    }
    assert_eq!(cluster.column("transactions", 3), ["T1", "T2", "T3"]);
    assert_eq!(cluster.column("transactions -t orders -g shop", 3), ["T1", "T3"]);
    assert!(admin.lines("transactions -g bank")[1].ends_with(" 0 CHECKING key-T2"));

    let ids = cluster.column("transactions", 4);
    admin.shows(&format!("transactions --rollback {}", ids[0]), &["Rolled back"]);
    admin.refuses(&format!("transactions --commit {}", ids[0]), "code 22");
    assert_eq!(admin.lines("transactions --commit T2"), ["Committed T2 on broker-a."]);
    until(|| admin.consume("-t orders") == ["T2"]);
    admin.shows("transactions", &["broker-b orders shop T3", "Undecided transactions: 1"]);
}

#[tokio::test]
async fn dead_letters_are_listed_and_replayed_to_their_group_alone() {
    let cluster = Cluster::start();
    let admin = &cluster.admin;
    admin.lines("updateSubGroup -c DefaultCluster -g billing");
    assert_eq!(admin.lines("deadLetters -g billing"), ["Dead letters: 0"]);
    for (to, id) in [(1, "D1"), (0, "D2"), (1, "D3"), (0, "D4")] {
        let offset = cluster.send(to, id, None).await.header::<Sent>().unwrap().id.offset;
        let group = "billing".parse().unwrap();
        let request = SendBack { group, offset, delay_level: -1, max_retries: None };
        cluster.call(to, code::SEND_BACK, &request, &[]).await;
        tick();
    }
    until(|| admin.holders("%DLQ%billing") == NAMES);
    assert_eq!(cluster.column("deadLetters -g billing -t orders", 2), ["D1", "D2", "D3", "D4"]);
    assert_eq!(admin.lines("deadLetters -g billing -t refunds"), ["Dead letters: 0"]);

    let replay = |flags: &str| admin.lines(&format!("deadLetters -g billing --replay {flags}"));
    let offset_id = cluster.column("deadLetters -g billing", 3).remove(0);
    assert_eq!(replay(&format!("-i {offset_id}")), ["Replayed to billing: 1"]);
    assert_eq!(replay("-i key-D4"), ["Replayed to billing: 1"]);
    assert_eq!(cluster.column("deadLetters -g billing", 2), ["D2", "D3"]);
    assert_eq!(replay("-t orders"), ["Replayed to billing: 2"]);
    assert_eq!(admin.lines("deadLetters -g billing"), ["Dead letters: 0"]);

    until(|| admin.holders("%RETRY%billing") == NAMES);
    until(|| admin.consume("-t %RETRY%billing") == ["D4", "D2", "D1", "D3"]);
    assert_eq!(admin.consume("-t orders"), ["D2", "D4", "D1", "D3"]);
}

#[tokio::test]
async fn holes_are_listed_counted_in_the_lag_and_skipped() {
    let cluster = Cluster::start();
    let admin = &cluster.admin;
    for (to, id) in [(0, "A0"), (1, "B0"), (0, "A1"), (0, "A2"), (0, "A3"), (1, "B1")] {
        cluster.send(to, id, None).await;
        tick();
    }
    let (bodies, popped_at) = cluster.pop(0).await;
    assert_eq!(bodies, ["A0", "A1", "A2", "A3"]);
    cluster.ack(0, 1, popped_at).await;
    cluster.ack(0, 3, popped_at).await;
    assert_eq!(cluster.pop(1).await.0, ["B0", "B1"]);
    cluster.send(1, "B2", None).await;

    let holes = "ackHoles -g billing -t orders";
    assert_eq!(cluster.column(holes, 4), ["A0", "B0", "A2", "B1"]);
    let progress = "consumerProgress -g billing -t orders";
    admin.shows(
        progress,
        &["orders broker-a 0 4 0 2 2", "orders broker-b 0 3 0 3 2", "Consume Diff Total: 5"],
    );

    let skip = |count| admin.lines(&format!("skipMessages -g billing -t orders --count {count}"));
    assert_eq!(skip(3)[1..], ["broker-a 2", "broker-b 1", "", "Skipped: 3"]);
    admin.shows(holes, &["broker-b orders 0 1 B1", "Unacked messages: 1"]);
    admin.shows(progress, &["Consume Diff Total: 2"]);
    assert_eq!(skip(9).last().unwrap(), "Skipped: 2 (there are no more)");
    admin.shows(progress, &["Consume Diff Total: 0", "Consume Inflight Total: 0"]);
}

#[tokio::test]
async fn the_consume_mode_is_set_on_one_master_or_on_all() {
    let cluster = Cluster::start();
    let beat = r#"{"clientID":"worker","consumerDataSet":[{"groupName":"billing",
        "consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",
        "subscriptionDataSet":[{"topic":"orders","subString":"*"}]}]}"#;
    let request = json::to_vec(&GetAssignments {
        topic: "orders".parse().unwrap(),
        group: "billing".parse().unwrap(),
        client_id: "worker".into(),
        strategy: "AVG".into(),
        model: MessageModel::Clustering,
    });
    let mode_on = async |master: &Process| {
        let member = Connection::open(&master.address(), PATIENCE).await.unwrap();
        member.call(code::HEARTBEAT, &(), beat.as_bytes(), PATIENCE).await.unwrap();
        let reply = member.call(code::GET_ASSIGNMENTS, &(), &request, PATIENCE).await.unwrap();
        reply.json::<Assignments>().unwrap().queues.unwrap()[0].mode
    };
    let [a, b] = &cluster.masters;
    cluster.admin.shows(
        "setConsumeMode -c DefaultCluster -g billing -t orders -m POP -q 8",
        &["topic[orders] group[billing] consume mode[POP] popShareQueueNum[8]"],
    );
    assert_eq!([mode_on(a).await, mode_on(b).await], [ConsumeMode::Pop; 2]);
    cluster.admin.lines(&format!("setConsumeMode -b {} -g billing -t orders -m PULL", b.address()));
    assert_eq!([mode_on(a).await, mode_on(b).await], [ConsumeMode::Pop, ConsumeMode::Pull]);
}

#[tokio::test]
async fn offsets_are_reset_to_a_time_to_the_end_and_to_an_offset() {
    let cluster = Cluster::start();
    for to in [0, 0, 1] {
        cluster.send(to, "early", None).await;
    }
    let between = tick();
    for to in [0, 1] {
        cluster.send(to, "late", None).await;
        let (group, topic) = ("billing".parse().unwrap(), "orders".parse().unwrap());
        let commit = CommitOffset { group, topic, queue: QueueId(0), offset: 1 };
        cluster.call(to, code::COMMIT_OFFSET, &commit, &[]).await;
    }
    let one_queue = format!("-b {} -q 0 -o 0", cluster.masters[1].address());
    for (flags, printed, committed) in [
        ("-s now -f false", &["1", "1"][..], ["1", "1"]),
        ("-s now", &["3", "2"], ["3", "2"]),
        (&format!("-s {between}"), &["2", "1"], ["2", "1"]),
        (&one_queue, &["0"], ["2", "0"]),
    ] {
        let reset = format!("resetOffsetByTime -g billing -t orders {flags}");
        assert_eq!(cluster.column(&reset, 2), printed, "{flags}");
        assert_eq!(cluster.column("consumerProgress -g billing -t orders", 4), committed);
    }
}
