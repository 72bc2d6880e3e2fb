//! What our `mqadmin` adds for scripts. The interop suite compares its text with RocketMQ's.

use std::{collections::BTreeSet, fs};

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    access,
    fixture::*,
    mqadmin::{routed_member, start},
};

/// In an order in which each succeeds. Words in capitals are replaced.
const COMMANDS: &str = "
    doctor; clusterList; brokerStatus ALL; getBrokerConfig ALL; statsAll; haStatus ALL
    updateBrokerConfig ALL -k fileReservedTime -v 9; getBrokerEpoch ALL
    cleanExpiredCQ ALL; cleanUnusedTopic ALL; deleteExpiredCommitLog ALL
    exportMetadata ALL -f .; exportConfigs ALL -f .
    getSyncStateSet NODES ALL; getControllerMetaData NODES; getControllerConfig NODES
    updateControllerConfig NODES -k enableElectUncleanMaster -v true
    updateTopic ALL -t other; updateTopicList ALL -f topics.json; topicList; topicRoute -t orders
    topicClusterList -t orders; allocateMQ -t orders -i a,b; topicStatus -t orders
    updateSubGroup ALL -g copy; updateSubGroupList ALL -f groups.json; getConsumerConfig -g copy
    setConsumeMode ALL -g copy -t orders -m POP; consumerProgress; consumerProgress -g billing
    consumerConnection -g billing; producerConnection -g shop -t orders; producer -b BROKER
    sendMessage -t orders -p x; sendMsgStatus -b broker-a -c 2; checkMsgSendRT -t orders -a 2
    consumeMessage -t orders; printMsg -t orders; queryCq -t orders -q 0 -i 0
    printMsgByQueue -t orders -a broker-a -i 0 -p true -f true
    queryMsgByKey -t orders -k key; queryMsgByOffset -t orders -b broker-a -i 0 -o 0
    queryMsgByUniqueKey -t orders -i ID; queryMsgById -t orders -i ID; explainMessage -t orders -i ID
    skipMessages -g billing -t orders --count 1; cloneGroupOffset -s billing -d copy -t orders
    resetOffsetByTime -g copy -t orders -s 0; skipAccumulatedMessage -g copy -t orders
    ackHoles -g copy -t orders; deadLetters -g copy; timers -t orders; transactions
    bench send --count 10; updateKvConfig -s n -k k -v v; deleteKvConfig -s n -k k
    updateOrderConf -t orders -m put -v broker-a:2; getNamesrvConfig
    updateNamesrvConfig -k orderMessageEnable -v false; updateTopicPerm ALL -t orders -p 4
    wipeWritePerm -b broker-a; addWritePerm -b broker-a; deleteSubGroup ALL -g copy
    updateTenant --tenant a; updateNamespace --tenant a --namespace b; tenantList; namespaceList
    setPolicy -t other ttl=1h; getPolicy -t other; removePolicy -t other ttl; findOrphans
    updateSchema -t other -f schema.json; getSchema -t other; deleteSchema -t other; exportCatalog
    exportCatalog -f all.toml; applyCatalog -f all.toml; deleteNamespace --namespace b
    updateRemoteCluster -c west --namesrv 127.0.0.1:1; remoteClusterList; replicationStatus
    deleteRemoteCluster -c west; deleteTenant --tenant a; deleteTopic ALL -t other; completions bash
    balanceMasters; placementLog; drainBroker -b broker-a --cancel";
const ACL_COMMANDS: [&str; 4] = [
    "updateAclConfig -a new-app -s new-app-hush -t orders=PUB",
    "deleteAccessConfig -a shop-app",
    "updateGlobalWhiteAddr -g 10.0.0.{1,2}",
    "clusterAclConfigVersion",
];
/// They need a second replica or node, or a real client, or never end.
const OTHERS: &str = "electMaster cleanBrokerMetadata updateControllerPeers consumerStatus queryMsgTraceById \
     console inspectStore help";

fn commands() -> impl Iterator<Item = &'static str> {
    COMMANDS.trim().split([';', '\n']).map(str::trim)
}

#[track_caller]
fn check_json(args: &str, output: &str) {
    let is_json = |line: &str| line.parse::<Value>().is_ok();
    assert!(!output.is_empty() && output.lines().all(is_json), "{args}: {output}");
}

#[tokio::test]
async fn every_command_prints_lines_of_json() {
    let folder = Folder::new();
    let (apogee, admin) = start(&folder);
    let [_, broker, controller] = &apogee.addresses()[..3] else { unreachable!() };
    let _member = routed_member(&apogee, "worker", "orders", "*").await;
    fs::write(folder.join("topics.json"), r#"[{"topicName":"listed"}]"#).unwrap();
    fs::write(folder.join("groups.json"), r#"[{"groupName":"listed"}]"#).unwrap();
    fs::write(folder.join("schema.json"), "{}").unwrap();
    let sent = admin.lines("sendMessage -t orders -b broker-a -i 0 -k key -p x");
    let id = sent[1].rsplit(' ').next().unwrap();
    for args in commands() {
        let args = args.replace("ALL", "-c DefaultCluster").replace("BROKER", broker);
        let args = args.replace("NODES", &format!("-a {controller}")).replace("ID", id);
        check_json(
            &args,
            &printed(admin.command(&args).arg("--json").current_dir(folder.join(""))),
        );
    }

    let help = admin.lines("help");
    let listed = help.iter().skip_while(|it| *it != "Commands:").skip(1);
    let name = |line: &'_ str| line.split(' ').next().unwrap().to_owned();
    let tried = commands().chain(ACL_COMMANDS).chain(OTHERS.split(' ')).map(name);
    let listed = listed.take_while(|it| !it.is_empty()).map(|it| name(it));
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(tried));
}

#[test]
fn accounts_are_changed_and_no_secret_is_printed() {
    let folder = access::installation();
    let name_server = access::serve(&folder, folder.mqnamesrv(""));
    let keys = format!("aclEnable=true namesrvAddr={}", name_server.address());
    let broker = access::serve(&folder, folder.mqbroker(&keys));
    for args in ACL_COMMANDS {
        let args = format!("{args} --json -b {}", broker.address());
        let output = access::mqadmin(&folder, &name_server, &args).unwrap();
        check_json(&args, &output);
        assert!(!output.contains("hush"), "{output}");
    }
    let file = fs::read_to_string(folder.join("conf/plain_acl.yml")).unwrap();
    let found = ["new-app-hush", "10.0.0.{1,2}", "shop-app"].map(|it| file.contains(it));
    assert_eq!(found, [true, true, false], "{file}");
}

#[test]
fn a_broker_that_hangs_is_reported_and_the_other_is_still_shown() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    let [hung, well] = ["hung", "well"].map(|name| {
        let keys = format!("brokerName={name} storePathRootDir={name} namesrvAddr={}", admin.0);
        Process::serve(&mut folder.mqbroker(&keys))
    });
    until(|| admin.holders("TBW102").len() == 2);
    hung.signal(Signal::STOP);
    let all = "-c DefaultCluster";
    for (args, shown) in [
        ("clusterList".into(), well.address()),
        ("topicStatus -t DefaultCluster".into(), "well".into()),
        (format!("brokerStatus {all}"), well.address()),
        (format!("getBrokerConfig {all}"), well.address()),
        (format!("updateTopic {all} -t orders"), well.address()),
    ] {
        // On a loaded machine the other may miss so short a limit too.
        until(|| {
            let mut run = Process::spawn(admin.command(&args).args(["--timeout", "300ms"]));
            assert_eq!(run.wait().code(), Some(1), "{args}");
            run.log().contains(&hung.address()) && run.output().contains(&shown)
        });
    }
}

#[tokio::test]
async fn a_forced_deletion_disconnects_the_groups_members() {
    let folder = Folder::new();
    let (apogee, admin) = start(&folder);
    let _member = routed_member(&apogee, "worker", "orders", "*").await;
    admin.shows("deleteSubGroup -c DefaultCluster -g billing --force", &["Connections closed: 1"]);
    until(|| attempt(&mut admin.command("consumerConnection -g billing")).is_err());
}

#[test]
fn a_typo_gets_a_suggestion_and_a_shell_gets_completions() {
    let admin = Mqadmin(String::new());
    admin.refuses("topicLsit", "'topicList'");
    admin.refuses("topicStatus --topik x", "'--topic'");
    for shell in ["bash", "zsh", "fish"] {
        assert!(admin.lines(&format!("completions {shell}")).concat().contains("updateSubGroup"));
    }
}
