//! `mqadmin doctor`, and whether its remedies work.

use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::{fixture::*, mqadmin::routed_member};

/// Waits for the finding of this check, and returns its commands.
#[track_caller]
fn remedies(admin: &Mqadmin, check: &str, words: &str) -> Vec<String> {
    let finding = eventually(|| finding(admin, check));
    assert!(finding["what"].as_str().unwrap().contains(words), "{finding}");
    serde_json::from_value(finding["commands"].clone()).unwrap()
}

fn finding(admin: &Mqadmin, check: &str) -> Option<Value> {
    let mut doctor = Process::spawn(&mut admin.command("doctor --json --stuckAfter 0s --watch 0s"));
    let is_well = doctor.wait().success();
    let all: Vec<Value> = serde_json::from_str(&doctor.output()).unwrap();
    assert_eq!(is_well, all.iter().all(|it| it["severity"] == "warning"));
    all.into_iter().find(|it| it["check"] == check)
}

/// Pastes the last command into a shell, and waits until the finding has gone.
#[track_caller]
fn mend(folder: &Folder, admin: &Mqadmin, check: &str, words: &str) {
    let programs = Path::new(env!("CARGO_BIN_EXE_mqadmin")).parent().unwrap();
    let command = remedies(admin, check, words).pop().unwrap();
    printed(folder.run("/bin/sh").env("PATH", programs).args(["-c", &command]));
    until(|| finding(admin, check).is_none());
}

#[test]
fn a_broker_that_a_name_server_lacks_and_a_topic_that_a_broker_lacks_are_mended() {
    let folder = Folder::new();
    let servers = [(); 2].map(|()| Process::serve(&mut folder.mqnamesrv("")));
    let admin = Mqadmin(servers.each_ref().map(Process::address).join(";"));
    let [a, _b] = [("a", &admin.0), ("b", &servers[0].address())].map(|(name, known)| {
        let keys = format!("brokerName={name} storePathRootDir={name} namesrvAddr={known}");
        Process::serve(&mut folder.mqbroker(&keys))
    });
    until(|| {
        admin.holders("TBW102").len() == 2 && Mqadmin(servers[1].address()).holders("a") == ["a"]
    });
    mend(&folder, &admin, "unregistered-broker", &servers[1].address());

    admin.lines(&format!("updateTopic -b {} -t in|out -r 3 -w 2", a.address()));
    mend(&folder, &admin, "missing-topic", "in|out is missing from b");
    admin.comes_to_show("topicRoute -l -t in|out", &["Total: 2 6 4"]);

    admin.lines("wipeWritePerm -b a");
    mend(&folder, &admin, "read-only", "to a");
}

#[tokio::test(flavor = "multi_thread")]
async fn stuck_conflicting_and_idle_groups_are_named() {
    let folder = Folder::new();
    let (apogee, admin) = crate::mqadmin::start(&folder);
    let first = routed_member(&apogee, "first", "orders", "*").await;
    admin.lines("sendMessage -t orders -b broker-a -i 1 -p poison");
    mend(&folder, &admin, "stuck-group", "offset 0 of orders queue 1");

    let second = routed_member(&apogee, "second", "orders", "paid").await;
    remedies(&admin, "group-conflict", "billing subscribe differently to orders");
    drop((first, second));
    admin.lines("sendMessage -t orders -b broker-a -i 1 -p unread");
    mend(&folder, &admin, "idle-group", "billing has no member");
}

#[test]
fn a_lagging_slave_a_lost_master_a_full_disk_and_a_low_limit_are_named() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    let keys = format!("namesrvAddr={} haMaxGapNotInSync=1", admin.0);
    let mut master = Process::serve(&mut folder.mqbroker(&keys));
    let keys = format!("{keys} brokerRole=SLAVE brokerId=1 storePathRootDir=slave");
    let slave = Process::serve(&mut folder.mqbroker(&format!("{keys} diskMaxUsedSpaceRatio=0")));
    admin.comes_to_show(&format!("haStatus -b {}", master.address()), &["#InSyncSlaveNum 1"]);
    remedies(&admin, "disk", &slave.address());
    slave.limit_open_files(1000);
    remedies(&admin, "open-files", "");

    slave.signal(Signal::STOP);
    admin.lines("sendMessage -t broker-a -p ahead");
    until(|| {
        let mut doctor = Process::spawn(&mut admin.command("doctor --timeout 200ms"));
        !doctor.wait().success() && doctor.output().contains("bytes behind, and not in sync")
    });
    slave.signal(Signal::CONT);
    master.stop(Signal::KILL);
    remedies(&admin, "no-master", "broker-a");
    remedies(&admin, "slave-apart", &slave.address());
}

#[test]
fn a_lack_of_replicas_and_a_dead_controller_are_named() {
    let folder = Folder::new();
    let [(_, mut names), (_, mut votes), _] = folder.servers("");
    let [names, mut votes] = [&mut names, &mut votes].map(Process::serve);
    let (admin, at) = (Mqadmin(names.address()), votes.address());
    let keys = format!("enableControllerMode=true controllerAddr={at} minInSyncReplicas=2");
    let _master = Process::serve(&mut folder.mqbroker(&format!("{keys} namesrvAddr={}", admin.0)));
    remedies(&admin, "too-few-replicas", "minInSyncReplicas");
    votes.stop(Signal::KILL);
    remedies(&admin, "unanswered", &at);
}
