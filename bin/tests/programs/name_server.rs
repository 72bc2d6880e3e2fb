//! `mqnamesrv` on its own.

use std::fs;

use crate::fixture::*;

#[test]
fn a_change_reaches_every_live_name_server_and_names_the_dead_one() {
    let folders = [(); 3].map(|()| Folder::new());
    // On an address of its own, so that no other test's server takes the port that it leaves.
    let keys = ["", "bindAddress=127.0.0.2", ""];
    let [first, dead, last] = [0, 1, 2].map(|n| Process::serve(&mut folders[n].mqnamesrv(keys[n])));
    let all = format!("{};{};{};", first.address(), dead.address(), last.address());
    let dead_address = dead.address();
    drop(dead);

    Mqadmin(all).refuses("updateKvConfig -s space -k key -v -1", &dead_address);
    for folder in [&folders[0], &folders[2]] {
        let file = fs::read_to_string(folder.join("kv.json")).unwrap();
        assert_eq!(file, r#"{"configTable":{"space":{"key":"-1"}}}"#);
    }
    Mqadmin(dead_address).shows(&format!("clusterlist -n {}", last.address()), &["#Cluster Name"]);
}

#[test]
fn mqadmin_fails_with_a_cause() {
    let folder = Folder::new();
    let server = Process::serve(&mut folder.mqnamesrv(""));
    for (args, cause) in [
        ("topicRoute -t absent\x1b[2J", r"for the topic: absent\u{1b}[2J"),
        ("sendMessage -t absent -p x", "for the topic: absent"),
        ("updateTopic -t t -c absent", "no cluster \"absent\""),
        ("updateTopic -t a.b -c c", "may hold only"),
        ("updateTopic -t t", "--brokerAddr"),
        ("wipeWritePerm -b absent", "no broker \"absent\""),
        ("consumerProgress -g absent", "no progress"),
        ("consumerProgress -t absent", "for the topic: absent"),
        ("setConsumeMode -c c -g g -t absent -m POP", "for the topic: absent"),
        ("cleanUnusedTopic", "knows no broker"),
        ("consumerProgres", "'consumerProgress'"),
        ("topicList --jsn", "'--json'"),
    ] {
        Mqadmin(server.address()).refuses(args, cause);
    }
    Mqadmin(String::new()).refuses("topicList", "NAMESRV_ADDR");
}
