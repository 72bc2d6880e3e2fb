//! `tests/data/release-1` is what the first release's three servers left on disk. Every later
//! version must go on from it. The store's own sample has every kind of record.

use std::{fs, path::Path, process::Command};

use rustix::process::Signal;

use crate::{access::ONE_CONTROLLER, fixture::*};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/release-1");
const FILES: [&str; 3] = ["kv.json", "controller", "store"];

fn start(folder: &Folder) -> ([Process; 3], Mqadmin) {
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let controller = Process::serve(&mut folder.mqcontroller(ONE_CONTROLLER));
    let keys = format!(
        "enableControllerMode=true controllerAddr={} storePathRootDir=store namesrvAddr={} \
         mappedFileSizeCommitLog=65536 maxMessageSize=1024 controllerHeartBeatTimeoutMills=60000",
        controller.address(),
        name_server.address()
    );
    let (broker, admin) =
        (Process::serve(&mut folder.mqbroker(&keys)), Mqadmin(name_server.address()));
    admin.comes_to_show("clusterList", &["DefaultCluster broker-a 0"]);
    ([broker, controller, name_server], admin)
}

fn copy(from: &Path, to: &Path) {
    printed(Command::new("cp").arg("-R").args(FILES.map(|name| from.join(name))).arg(to));
}

#[test]
#[ignore = "it made the sample, and shows what is in it"]
fn write_the_sample() {
    let folder = Folder::new();
    let (servers, admin) = start(&folder);
    fs::write(folder.join("schema.json"), r#"{"type": "string"}"#).unwrap();
    let schema = format!("updateSchema -t orders%paid -f {}", folder.join("schema.json").display());
    for args in [
        "updateKvConfig -s ORDER_TOPIC_CONFIG -k ledger -v broker-a:2",
        "updateTenant --tenant shop",
        "updateNamespace --tenant shop --namespace orders",
        "setPolicy --namespace orders retentionTime=unlimited publishRate=200/s placement=elastic",
        "updateTopic -c DefaultCluster -t orders%paid -r 1 -w 1",
        &schema,
        "updateRemoteCluster -c west --namesrv 127.0.0.1:1",
        "updateBrokerConfig -c DefaultCluster -k deleteWhen -v 03",
        "sendMessage -t orders%paid -k key -p first",
    ] {
        admin.comes_to_show(args, &[]);
    }
    servers.into_iter().for_each(|mut server| assert!(server.stop(Signal::TERM).success()));
    fs::create_dir_all(Path::new(SAMPLE).parent().unwrap()).unwrap();
    fs::create_dir(SAMPLE).expect("a released sample stays as it is");
    copy(&folder.join(""), SAMPLE.as_ref());
}

#[test]
fn the_servers_go_on_from_the_sample() {
    let folder = Folder::new();
    copy(SAMPLE.as_ref(), &folder.join(""));
    let (_servers, admin) = start(&folder);
    admin.shows(
        "updateOrderConf -t ledger -m get",
        &["get orderConf success. topic=[ledger], orderConf=[broker-a:2]"],
    );
    admin.comes_to_show("getPolicy -t orders%paid", &["publishRate 200/s", "placement elastic"]);
    assert!(admin.lines("getSchema -t orders%paid").concat().contains("string"));
    admin.shows("remoteClusterList", &["west 127.0.0.1:1"]);
    admin.shows("getBrokerConfig -c DefaultCluster", &["deleteWhen = 03"]);
    admin.comes_to_show("sendMessage -t orders%paid -p second", &["broker-a 0 SEND_OK"]);
    assert_eq!(admin.consume("-t orders%paid"), ["first", "second"]);
    admin.shows(
        "getBrokerEpoch -b broker-a",
        &["#Epoch: EpochEntry{epoch=1,", "#Epoch: EpochEntry{epoch=2,"],
    );
}
