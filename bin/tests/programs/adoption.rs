//! Directories in RocketMQ's layout that its brokers cannot be made to write at will. The interop
//! suite adopts real ones.

use std::{collections::BTreeMap, fs, path::PathBuf};

use apogee_common::{
    LogOffset, QueueId, QueueOffset, Timestamp,
    record::{Draft, Placement},
};
use rustix::process::Signal;
use serde_json::Value;

use crate::fixture::*;

const SEGMENT: &str = "commitlog/00000000000000000000";
const TOPICS: &str = r#"{"topicConfigTable":{"orders":{"topicName":"orders","perm":6,
    "readQueueNums":1,"writeQueueNums":1,"attributes":{}}}}"#;

const QUEUE: &str = "consumequeue/orders/0/00000000000000000000";

fn draft<'a>(topic: &'a str, queue: u32, body: &'a str, properties: &'a str) -> Draft<'a> {
    let host = "127.0.0.1:10911".parse().unwrap();
    let plain = Draft::new(topic, QueueId(queue), body.as_bytes(), host);
    Draft { properties: properties.as_bytes(), born_at: Timestamp(1), ..plain }
}

struct Theirs(Folder);

impl Theirs {
    /// Killed before the last message was in its queue's file, and after `old` was deleted.
    fn new() -> Self {
        Self::ending_with(&[])
    }

    fn ending_with(more: &[Draft<'_>]) -> Self {
        let (this, mut log, mut entries) = (Self(Folder::new()), Vec::new(), Vec::new());
        let first = [("old", "x"), ("orders", "a"), ("orders", "b"), ("orders", "c")];
        let mut ends = BTreeMap::new();
        for draft in first.map(|(topic, body)| draft(topic, 0, body, "")).iter().chain(more) {
            let end = ends.entry((draft.topic, draft.queue)).or_insert(0);
            let (log_offset, queue_offset) = (LogOffset(log.len() as u64), QueueOffset(*end));
            let (stored_at, store_host) = (Timestamp::now(), draft.born_host);
            draft.write(&Placement { log_offset, queue_offset, stored_at, store_host }, &mut log);
            *end += 1;
            if matches!(draft.body, b"a" | b"b") {
                let len = (log.len() as u64 - log_offset.0) as u32;
                entries.extend(
                    [&log_offset.0.to_be_bytes()[..], &len.to_be_bytes(), &[0; 8]].concat(),
                );
            }
        }
        log.resize(1 << 20, 0);
        entries.resize(200, 0);
        this.write(SEGMENT, log);
        this.write(QUEUE, entries);
        this.write("config/topics.json", TOPICS);
        this.write("config/consumerOffset.json", r#"{"offsetTable":{"orders@billing":{0:1}}}"#);
        ["abort", "lock"].iter().for_each(|name| this.write(name, ""));
        this
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.join("store").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut next) = (BTreeMap::new(), vec![self.0.join("store")]);
        while let Some(path) = next.pop() {
            next.extend(fs::read_dir(&path).into_iter().flatten().map(|it| it.unwrap().path()));
            files.insert(path.clone(), fs::read(path).unwrap_or_default());
        }
        files
    }

    fn inspect(&self) -> std::process::Command {
        let mut command = self.0.run(env!("CARGO_BIN_EXE_mqadmin"));
        command.args(["inspectStore", "store", "--json"]);
        command
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&self.inspect().output().unwrap().stdout).unwrap()
    }

    fn counts(&self) -> String {
        let report: Value = printed(&mut self.inspect()).parse().unwrap();
        ["writer", "messages", "offsets"].map(|key| report[key].to_string()).join(" ")
    }
}

#[test]
fn a_killed_brokers_last_message_is_kept_and_its_deleted_topic_is_not() {
    let theirs = Theirs::new();
    // As a file that was edited by hand, and one that RocketMQ was about to replace.
    theirs.write("config/topics.json.bak", format!("\u{FEFF}{}\r\n", TOPICS.replace('\n', "\r\n")));
    theirs.write("config/topics.json", "");
    let before = theirs.files();
    assert_eq!(theirs.counts(), r#""RocketMQ" 3 1"#);
    assert!(theirs.files() == before);

    let name_server = Process::serve(&mut theirs.0.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    for sent in ["d", "e"] {
        let keys = format!("storePathRootDir=store namesrvAddr={}", admin.0);
        let mut broker = Process::serve(&mut theirs.0.mqbroker(&keys));
        admin.comes_to_show(&format!("sendMessage -t orders -p {sent}"), &["broker-a 0 SEND_OK"]);
        assert_eq!(
            admin.consume("-t orders").concat().strip_suffix(sent),
            Some(if sent == "d" { "abc" } else { "abcd" })
        );
        assert_eq!(admin.holders("old"), [""; 0]);
        assert!(broker.stop(Signal::TERM).success());
    }
    assert_eq!(theirs.counts(), r#""Apogee" 5 1"#);
    let after = theirs.files();
    for (path, old) in before.iter().filter(|(_, old)| !old.is_empty()) {
        let used = old.iter().rposition(|&byte| byte != 0).unwrap();
        assert!(after[path].starts_with(&old[..=used]), "{path:?}");
    }
}

#[test]
fn what_only_resembles_rocketmqs_own_or_a_finished_message_carries_over() {
    let delayed = "REAL_TOPIC\x01orders\x02REAL_QID\x010\x02UNIQ_KEY\x01K\x02";
    let popped = r#"{"t":"orders","c":"billing","q":0,"pt":5,"so":0,"n":1,"ao":0}"#;
    let revive = |tag| draft("rmq_sys_REVIVE_LOG_c", 0, popped, tag);
    let theirs = Theirs::ending_with(&[
        // One message at two levels, of which the shorter is over.
        draft("SCHEDULE_TOPIC_XXXX", 17, "twin", delayed),
        draft("SCHEDULE_TOPIC_XXXX", 0, "twin", delayed),
        draft("orders", 0, "twin", delayed),
        // Its invisible time was changed in the millisecond of its pop.
        revive("TAGS\x01ck\x02"),
        revive("TAGS\x01ck\x02"),
        revive("TAGS\x01ack\x02"),
        draft("BenchmarkTest", 0, "y", ""),
    ]);
    theirs.write("config/delayOffset.json", r#"{"offsetTable":{1:1}}"#);
    let groups = ["billing", "CID_ONSALE", "SCHEDULE_CONSUMER_2", "SCHEDULE_CONSUMER"];
    let offsets = groups.map(|group| format!(r#""orders@{group}":{{0:1}}"#)).join(",");
    theirs.write("config/consumerOffset.json", format!(r#"{{"offsetTable":{{{offsets}}}}}"#));
    let report = theirs.report();
    assert_eq!(["messages", "timers", "unacked", "offsets"].map(|key| &report[key]), [5, 1, 1, 3]);
}

#[test]
fn after_a_clean_stop_a_deleted_topic_stays_deleted_and_a_damaged_queue_is_named() {
    let theirs = Theirs::ending_with(&[draft("old", 0, "y", "")]);
    fs::remove_file(theirs.0.join("store/abort")).unwrap();
    assert_eq!(theirs.counts(), r#""RocketMQ" 3 1"#);

    let mut entries = fs::read(theirs.0.join("store").join(QUEUE)).unwrap();
    entries[5] = 1;
    theirs.write(QUEUE, entries);
    let report = theirs.report().to_string();
    assert!(report.contains("3 messages are in none of RocketMQ's queues"), "{report}");
    assert!(report.contains("the files of orders queue 0 do not fit the log"), "{report}");
}

#[test]
fn what_cannot_be_adopted_is_refused_with_the_reason_and_left_as_it_is() {
    let compacted = TOPICS.replace("{}", r#"{"cleanup.policy":"COMPACTION"}"#);
    let cases: [(&[(&str, &str)], _); 6] = [
        (&[("dledger-n0/data/00000000000000000000", "x")], "DLedger"),
        (&[("config/topics/IDENTITY", "x"), ("config/topics/000004.log", "x")], "RocksDB"),
        (&[("config/topics.json", &compacted)], "orders is a compacted topic"),
        (
            &[("config/topicQueueMapping.json", r#"{"topicQueueMappingInfoMap":{"s":{}}}"#)],
            "s is a static topic",
        ),
        (&[("consumequeue/%LMQ%a/0/00000000000000000000", "")], "LMQ"),
        (&[("config/consumerOffset.json", r#"{"offsetTable":{"#)], "consumerOffset.json"),
    ];
    for (files, reason) in cases {
        let theirs = Theirs::new();
        files.iter().for_each(|(name, text)| theirs.write(name, text));
        let before = theirs.files();
        refused(&mut theirs.inspect(), reason);
        refused(&mut theirs.0.mqbroker("storePathRootDir=store"), reason);
        assert!(theirs.files() == before, "{reason}");
    }
}
