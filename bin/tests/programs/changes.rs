//! Keys that are changed at run time.

use std::fs;

use rustix::process::Signal;

use crate::fixture::*;

#[track_caller]
fn set(admin: &Mqadmin, broker: &Process, key: &str, value: &str) {
    admin.lines(&format!("updateBrokerConfig -b {} -k {key} -v {value}", broker.address()));
}

#[test]
fn a_change_outlasts_a_kill_until_the_file_says_something_new() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    let start = |keys: &str| {
        Process::serve(&mut folder.mqbroker(&format!("namesrvAddr={} {keys}", admin.0)))
    };
    let has = |broker: &Process, lines: &[&str]| {
        let config = admin.lines(&format!("getBrokerConfig -b {}", broker.address()));
        lines.iter().for_each(|line| assert!(config.contains(&(*line).into()), "{line}"));
    };
    let mut broker = start("");
    until(|| admin.holders("TBW102") == ["broker-a"]);
    set(&admin, &broker, "autoCreateTopicEnable", "false");
    set(&admin, &broker, "autoCreateSubscriptionGroup", "false");
    set(&admin, &broker, "fileReservedTime", "5");
    until(|| admin.holders("TBW102").is_empty());
    broker.stop(Signal::KILL);

    assert!(printed(folder.mqbroker("").arg("-p")).contains("fileReservedTime=5\n"));
    let mut broker = start("");
    has(&broker, &["fileReservedTime = 5", "autoCreateTopicEnable = false"]);
    until(|| admin.holders("broker-a") == ["broker-a"]);
    admin.refuses("sendMessage -t new -p x", "new");
    admin.lines("sendMessage -t broker-a -p x");
    admin.refuses("consumeMessage -t broker-a -g new", "new");
    broker.stop(Signal::TERM);

    for (keys, hours) in [("fileReservedTime=9", 9), ("", 72)] {
        let lines = [&format!("fileReservedTime = {hours}"), "autoCreateTopicEnable = false"];
        let mut broker = start(keys);
        has(&broker, &lines);
        broker.stop(Signal::TERM);
    }
}

#[test]
fn a_broker_joins_the_name_servers_that_it_is_given_and_leaves_the_others() {
    let folder = Folder::new();
    let servers = [(); 2].map(|()| Process::serve(&mut folder.mqnamesrv("")));
    let [old, new] = [0, 1].map(|n| Mqadmin(servers[n].address()));
    let broker = Process::serve(&mut folder.mqbroker(&format!("namesrvAddr={}", old.0)));
    until(|| old.holders("TBW102") == ["broker-a"]);
    set(&old, &broker, "namesrvAddr", &new.0);
    until(|| new.holders("TBW102") == ["broker-a"] && old.holders("TBW102").is_empty());
}

#[test]
fn other_keys_and_bad_values_change_nothing_on_any_role() {
    let folder = Folder::new();
    let [(_, mut names), (_, mut votes), (_, mut broker)] = folder.servers("");
    let [names, votes, broker] = [&mut names, &mut votes, &mut broker].map(Process::serve);
    let admin = Mqadmin(names.address());
    let [votes, broker] = [votes.address(), broker.address()];
    for (flags, path_key, live_key) in [
        ("NamesrvConfig".into(), "kvConfigPath", "orderMessageEnable"),
        (format!("ControllerConfig -a {votes}"), "controllerStorePath", "enableElectUncleanMaster"),
        (format!("BrokerConfig -b {broker}"), "storePathRootDir", "slaveReadEnable"),
    ] {
        let before = admin.lines(&format!("get{flags}"));
        for key in [path_key, "rocketmqHome", "aclEnable", "tls.server.keyPath", "unknown"] {
            admin.refuses(&format!("update{flags} -k {key} -v false"), "cannot be set at run time");
        }
        admin.refuses(&format!("update{flags} -k {live_key} -v maybe"), "true or false");
        assert_eq!(admin.lines(&format!("get{flags}")), before);
        admin.lines(&format!("update{flags} -k {live_key} -v true"));
        admin.shows(&format!("get{flags}"), &[&format!("{live_key} = true")]);
    }
}

#[test]
fn a_damaged_record_of_changes_stops_the_start_and_names_the_remedy() {
    let folder = Folder::new();
    fs::create_dir(folder.join("store")).unwrap();
    fs::write(folder.join("store/changed.toml"), "[brokerPermission]\nval").unwrap();
    refused(&mut folder.mqbroker(""), "remove the file");
}
