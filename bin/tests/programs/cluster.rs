//! Several brokers and name servers, coming and going.

use rustix::process::Signal;

use crate::fixture::*;

pub fn master(folder: &Folder, name: &str, name_servers: &str) -> Process {
    // No periodic registration comes within a test's patience.
    let keys = format!("brokerName={name} storePathRootDir={name} registerNameServerPeriod=600000");
    Process::serve(folder.mqbroker(&keys).env("NAMESRV_ADDR", name_servers))
}

#[test]
fn a_restarted_name_server_gets_its_routes_back_with_what_changed_meanwhile() {
    let folder = Folder::new();
    // On an address of its own, so that no other test's server takes its port meanwhile.
    let mut restarted = Process::serve(&mut folder.mqnamesrv("bindAddress=127.0.0.3"));
    let steady = Process::serve(&mut folder.mqnamesrv(""));
    let (address, both) =
        (restarted.address(), format!("{};{}", restarted.address(), steady.address()));
    let broker = master(&folder, "broker-a", &both);
    let (admin, alone) = (Mqadmin(both), Mqadmin(address.clone()));

    for (signal, topic) in [(Signal::KILL, "first"), (Signal::TERM, "second")] {
        restarted.stop(signal);
        admin.lines(&format!("updateTopic -b {} -t {topic}", broker.address()));
        until(|| admin.holders(topic) == ["broker-a"]);
        let keys = format!("bindAddress={}", address.replace(':', " listenPort="));
        restarted = Process::serve(&mut folder.mqnamesrv(&keys));
        until(|| alone.holders(topic) == ["broker-a"]);
        alone.shows("sendMessage -t first -p x", &["broker-a"]);
    }
}

#[test]
fn two_masters_share_a_topic_and_either_can_be_drained_or_lost() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    let [mut a, b] = ["broker-a", "broker-b"].map(|name| master(&folder, name, &admin.0));
    until(|| admin.holders("TBW102").len() == 2);
    let row = |name, broker: &Process| format!("DefaultCluster {name} 0 {}", broker.address());
    admin.shows("clusterList", &[&row("broker-a", &a), &row("broker-b", &b)]);

    admin.lines("updateTopic -c DefaultCluster -t orders -r 1 -w 1");
    until(|| admin.holders("orders") == ["broker-a", "broker-b"]);
    admin.lines("sendMessage -t orders -b broker-a -p a1");
    admin.lines("sendMessage -t orders -b broker-b -p b1");
    admin.shows("topicStatus -t orders", &["broker-a 0 0 1", "broker-b 0 0 1"]);

    admin.lines("wipeWritePerm -b broker-a");
    admin.refuses("sendMessage -t orders -b broker-a -p x", "no writable queue");
    admin.shows("sendMessage -t orders -p b2", &["broker-b 0 SEND_OK"]);
    assert_eq!(admin.consume("-t orders"), ["a1", "b1", "b2"]);
    admin.lines("addWritePerm -b broker-a");
    admin.lines("sendMessage -t orders -b broker-a -p a2");

    a.stop(Signal::KILL);
    until(|| admin.holders("orders") == ["broker-b"]);
    admin.shows("sendMessage -t orders -p b3", &["broker-b 0 SEND_OK"]);
    let _a = master(&folder, "broker-a", &admin.0);
    until(|| admin.holders("orders").len() == 2);
    assert_eq!(admin.consume("-t orders"), ["a1", "a2", "b1", "b2", "b3"]);
}

#[test]
fn two_masters_with_one_name_are_reported() {
    let (folder, other) = (Folder::new(), Folder::new());
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let first = master(&folder, "twin", &name_server.address());
    until(|| name_server.log().contains("a broker joined"));
    let second = master(&other, "twin", &name_server.address());
    let warning = format!("{} took the place of {} as twin", second.address(), first.address());
    until(|| name_server.log().contains(&warning));
}
