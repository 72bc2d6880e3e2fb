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

struct Theirs(Folder);

impl Theirs {
    /// Killed before the last message was in its queue's file, and after `old` was deleted.
    fn new() -> Self {
        let (this, mut log, mut entries) = (Self(Folder::new()), Vec::new(), Vec::new());
        let host = "127.0.0.1:10911".parse().unwrap();
        for (topic, offset, body) in
            [("old", 0, "x"), ("orders", 0, "a"), ("orders", 1, "b"), ("orders", 2, "c")]
        {
            let (log_offset, queue_offset) = (LogOffset(log.len() as u64), QueueOffset(offset));
            let at = Placement {
                log_offset,
                queue_offset,
                stored_at: Timestamp::now(),
                store_host: host,
            };
            Draft::new(topic, QueueId(0), body.as_bytes(), host).write(&at, &mut log);
            if ["a", "b"].contains(&body) {
                let len = (log.len() as u64 - log_offset.0) as u32;
                entries.extend(
                    [&log_offset.0.to_be_bytes()[..], &len.to_be_bytes(), &[0; 8]].concat(),
                );
            }
        }
        log.resize(1 << 20, 0);
        entries.resize(200, 0);
        this.write(SEGMENT, log);
        this.write("consumequeue/orders/0/00000000000000000000", entries);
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
