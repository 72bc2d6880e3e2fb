//! `mqadmin`'s commands for remote clusters, against real servers.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::{
    access::{ONE_CONTROLLER, installation, serve},
    fixture::*,
    tls::{identity, issue},
};

/// A name server, a controller and a broker.
struct Region {
    folder: Folder,
    name_server: Process,
    _controller: Process,
    broker: Process,
    broker_keys: String,
}

impl Region {
    fn start(name: &str, folder: Folder, keys: &str) -> Self {
        let name_server = serve(&folder, folder.mqnamesrv(keys));
        let controller = serve(&folder, folder.mqcontroller(&format!("{ONE_CONTROLLER} {keys}")));
        let broker_keys = format!(
            "{keys} brokerClusterName={name} storePathRootDir=store controllerAddr={}",
            controller.address()
        );
        let broker = Self::broker(&folder, &broker_keys, &name_server);
        let region = Self { folder, name_server, _controller: controller, broker, broker_keys };
        until(|| attempt(&mut region.command("tenantList")).is_ok());
        region
    }

    fn broker(folder: &Folder, keys: &str, name_server: &Process) -> Process {
        serve(folder, folder.mqbroker(&format!("{keys} namesrvAddr={}", name_server.address())))
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Mqadmin(self.name_server.address()).command(args);
        command.env("ROCKETMQ_HOME", self.folder.join(""));
        command
    }

    #[track_caller]
    fn run(&self, args: &str) -> String {
        printed(&mut self.command(args))
    }

    /// In east, with two queues that are copied to west.
    fn create_orders(&self, west: &Self, flags: &str) {
        let address = west.name_server.address();
        self.run(&format!("updateRemoteCluster --cluster west --namesrv {address}{flags}"));
        self.run("updateTopic -c east -t orders -r 2 -w 2");
        self.run("setPolicy -t orders replicationClusters=east,west");
    }

    fn send(&self, queue: u32, body: &str) {
        self.run(&format!("sendMessage -t orders -b broker-a -i {queue} -p {body}"));
    }

    fn bodies(&self) -> Vec<String> {
        let output = attempt(&mut self.command("consumeMessage -t orders")).unwrap_or_default();
        let bodies = output.lines().filter_map(|line| Some(line.split_once("BODY: ")?.1.into()));
        let mut bodies = Vec::from_iter(bodies);
        bodies.sort();
        bodies
    }

    #[track_caller]
    fn link_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let links: Value = self.run("replicationStatus --perQueue --json").parse().unwrap();
            Some(links[0].clone()).filter(&holds)
        })
    }
}

#[test]
fn an_idle_link_leaves_a_broker_that_is_drained() {
    let [east, west] = ["east", "west"]
        .map(|name| Region::start(name, Folder::new(), "writePermissionGraceMillis=0"));
    east.create_orders(&west, "");
    west.link_when(|it| it["inbound"] == true);
    let keys = format!("{} brokerName=broker-b storePathRootDir=other", west.broker_keys);
    let _other = Region::broker(&west.folder, &keys, &west.name_server);
    until(|| west.run("clusterList").contains("broker-b"));
    assert!(west.run("drainBroker -b broker-a --force").contains("safe to remove"));
    drop(west.broker);
    east.send(0, "a");
    let link = east.link_when(|it| it["position"] == 1);
    assert!(link["queues"].to_string().contains("broker-b"), "{link}");
}

#[test]
fn a_link_keeps_its_position_through_an_outage_and_a_new_address() {
    let [east, mut west] = ["east", "west"].map(|name| Region::start(name, Folder::new(), ""));
    east.create_orders(&west, "");
    east.send(0, "a");
    let link = east.link_when(|it| it["position"] == 1);
    assert_eq!([&link["connected"], &link["replicationBacklog"]], [&json!(true), &json!(0)]);
    assert_eq!(west.link_when(|it| it["inbound"] == true)["remote"], "east");

    let keys = format!("{} brokerName=broker-b storePathRootDir=other", west.broker_keys);
    let mut unlinked = Region::broker(&west.folder, &keys, &west.name_server);
    until(|| west.run("clusterList").contains("broker-b"));
    west.run(&format!("updateTopic -b {} -t orders", unlinked.address()));
    refused(&mut west.command("deleteTopic -c west -t orders"), "stop that there");
    assert!(west.run("topicStatus -t orders").contains("broker-b"));
    unlinked.stop(rustix::process::Signal::KILL);

    drop((west.name_server, west.broker));
    [(0, "b"), (1, "c"), (1, "d")].into_iter().for_each(|(queue, body)| east.send(queue, body));
    let link = east.link_when(|it| it["connected"] == false && it["lastError"].is_object());
    let backlogs = [&link, &link["queues"][0], &link["queues"][1]];
    assert_eq!(backlogs.map(|it| it["replicationBacklog"].as_u64()), [3, 1, 2].map(Some));
    assert_eq!(link["connectedSince"], Value::Null);
    let mut doctor = Process::spawn(&mut east.command("doctor --watch 0s"));
    doctor.wait();
    assert!(doctor.output().contains("west"), "{}", doctor.output());

    west.name_server = serve(&west.folder, west.folder.mqnamesrv(""));
    west.broker = Region::broker(&west.folder, &west.broker_keys, &west.name_server);
    east.run(&format!("updateRemoteCluster -c west --namesrv {}", west.name_server.address()));
    east.link_when(|it| it["position"] == 4 && it["connected"] == true);
    assert_eq!(west.bodies(), ["a", "b", "c", "d"]);

    refused(&mut east.command("deleteTopic -c east -t orders"), "replicationClusters");
    refused(&mut east.command("deleteRemoteCluster -c west"), "topic orders");
    east.run("removePolicy -t orders replicationClusters");
    until(|| east.run("replicationStatus") == "Links: 0\n");
    east.run("deleteRemoteCluster -c west");
    assert_eq!([east.bodies().len(), west.bodies().len()], [4, 4]);
}

#[test]
fn a_guarded_remote_is_reached_in_tls_and_its_secret_is_shown_nowhere() {
    let folder = installation();
    ["west", "other"].into_iter().for_each(|name| issue(&folder, name));
    let [right, wrong] = ["west.trust", "other.trust"].map(|it| folder.join(it));
    let keys = format!("aclEnable=true {}", identity("server", "west"));
    let east = Region::start("east", installation(), "aclEnable=true");
    let west = Region::start("west", folder, &keys);
    let fails_for = |cause: &str| {
        east.link_when(|it| it["lastError"]["cause"].as_str().is_some_and(|it| it.contains(cause)))
    };
    east.create_orders(&west, &format!(" --tls --trustCertPath {}", wrong.display()));
    east.send(0, "a");
    fails_for("certificate");

    let update = "updateRemoteCluster -c west --json";
    east.run(&format!("{update} --accessKey shop-app --secretKey shop-app-hush"));
    east.run(&format!("{update} --trustCertPath {}", right.display()));
    assert_eq!(fails_for("access is denied")["replicationBacklog"], 1);

    let mut update = east.command(&format!("{update} --accessKey operator"));
    let mut shown = printed(update.env("REMOTE_SECRET_KEY", "operator-hush"));
    until(|| west.bodies() == ["a"]);
    let mut update = east.command("updateRemoteCluster -c west --goneBrokers none-such");
    printed(update.env("REMOTE_SECRET_KEY", "of-another-remote"));
    east.send(0, "b");
    until(|| west.bodies() == ["a", "b"]);

    let file = east.folder.join("catalog.toml");
    east.run(&format!("exportCatalog -f {}", file.display()));
    assert_eq!(east.run(&format!("applyCatalog --prune -f {}", file.display())), "Changes: 0\n");
    let unquoted = east.folder.join("unquoted.toml");
    fs::write(&unquoted, "[remotes.north]\nnamesrv = '127.0.0.1:1'\nsecretKey = 2468").unwrap();
    let error = attempt(&mut east.command(&format!("applyCatalog -f {}", unquoted.display())));
    assert!(error.unwrap_err().trim_end().ends_with("line 3: a secretKey needs quotes"));
    for args in ["remoteClusterList", "remoteClusterList --json", "replicationStatus"] {
        shown += &east.run(args);
    }
    shown += &[fs::read_to_string(file).unwrap(), east.broker.log(), west.broker.log()].concat();
    assert!(shown.contains("operator") && !shown.contains("hush"), "{shown}");
    for path in ["store/catalog.json", "controller/controller-n0/raft.redb"] {
        assert_eq!(fs::metadata(east.folder.join(path)).unwrap().permissions().mode() & 0o77, 0);
    }
}
