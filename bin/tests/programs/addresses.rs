//! Listeners, and IPv6 beside IPv4.

use std::{
    io::ErrorKind,
    net::{SocketAddr, TcpListener},
};

use crate::fixture::*;

fn port(address: &str) -> &str {
    address.rsplit_once(':').unwrap().1
}

/// The port that a server printed after this host.
fn port_after(server: &Process, host: &str) -> String {
    let output = server.output();
    let rest = output.split_once(&format!("{host}:")).unwrap_or_else(|| panic!("{output}")).1;
    rest.chars().take_while(char::is_ascii_digit).collect()
}

/// Sends a message and returns its offset id.
fn send(admin: &Mqadmin, topic: &str, body: &str) -> String {
    until(|| admin.holders(topic).len() == 1);
    admin.lines(&format!("sendMessage -t {topic} -k {body} -p {body}"));
    let found = admin.lines(&format!("queryMsgByKey -t {topic} -k {body}"));
    let unique = found[1].split(' ').next().unwrap();
    let message = admin.lines(&format!("queryMsgByUniqueKey -t {topic} -i {unique}"));
    message[0].strip_prefix("OffsetID: ").unwrap().into()
}

/// A broker whose first listener is a socket that never answers, and whose second is its own port.
fn behind_a_wall(
    folder: &Folder,
    name: &str,
    ip: &str,
    name_server: &str,
) -> (Process, TcpListener) {
    let wall = TcpListener::bind("127.0.0.1:0").unwrap();
    wall.set_nonblocking(true).unwrap();
    let inside = wall.local_addr().unwrap();
    // On an address of its own, where nothing else takes the ports.
    let keys = format!(
        "brokerName={name} storePathRootDir={name} namesrvAddr={name_server} bindAddress={ip} \
         listenPort=14911 advertisedListeners=inside:{inside},outside:{ip}:14911"
    );
    (Process::serve(&mut folder.mqbroker(&keys)), wall)
}

#[test]
fn each_port_of_a_name_server_gives_its_listeners_addresses_and_ids_are_found_from_outside() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv("listenerPorts=outside:0,unknown:0"));
    let [inside, outside, unknown] = [0, 1, 2].map(|n| Mqadmin(name_server.addresses().remove(n)));
    let [_, _, high, low] = std::process::id().to_be_bytes();
    let brokers = [("broker-a", 11), ("broker-b", 12)].map(|(name, number)| {
        let ip = format!("127.{high}.{low}.{number}");
        (name, behind_a_wall(&folder, name, &ip, &inside.0), ip)
    });

    for (name, (_, wall), ip) in &brokers {
        // Each broker has one of these at the same offset.
        let id = send(&outside, name, &format!("to-{name}"));
        let own: SocketAddr = wall.local_addr().unwrap();
        assert_eq!(id.parse::<apogee_common::MessageId>().unwrap().broker, own);
        let body = format!("Message Body: to-{name}");
        outside.shows(&format!("queryMsgById -i {id}"), &[&body]);
        outside.shows("clusterList", &[&format!("DefaultCluster {name} 0 {ip}:14911")]);

        for admin in [&inside, &unknown] {
            let route = admin.lines(&format!("topicRoute -t {name}")).join("");
            assert!(route.contains(&own.to_string()), "{route}");
        }
        assert!(name_server.log().contains(&format!("{own} has no listener unknown")));
    }
    for (_, (_, wall), _) in &brokers {
        assert_eq!(wall.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn one_socket_serves_both_families_and_stores_a_mapped_peer_as_ipv4() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv("bindAddress=::"));
    let at = |host| format!("{host}:{}", port_after(&name_server, "[::]"));
    let keys = format!("bindAddress=:: namesrvAddr={}", at("[::1]"));
    let broker = Process::serve(&mut folder.mqbroker(&keys));
    let id = send(&Mqadmin(at("127.0.0.1")), "broker-a", "four");
    Mqadmin(at("[::1]")).shows(&format!("queryMsgById -i {id}"), &["Born Host: 127.0.0.1:"]);
    let status = format!("brokerStatus -b [::1]:{}", port(&broker.address()));
    Mqadmin(at("[::1]")).shows(&status, &["brokerVersion"]);
}

#[test]
fn every_list_takes_bracketed_addresses() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv("bindAddress=[::1]"));
    let controller = Process::serve(
        &mut folder.mqcontroller("bindAddress=::1 controllerDLegerPeers=n0-[::1]:0"),
    );
    let address = |server: &Process| format!("[::1]:{}", port_after(server, "[::1]"));
    let (admin, controllers) =
        (Mqadmin(format!("{};", address(&name_server))), address(&controller));
    let start = |name: &str, store: &str, keys: &str| {
        let usual = format!("bindAddress=::1 brokerIP1=::1 namesrvAddr={}", admin.0);
        let keys = format!("{usual} brokerName={name} storePathRootDir={store} {keys}");
        Process::serve(&mut folder.mqbroker(&keys))
    };

    let elected = format!("enableControllerMode=true controllerAddr={controllers}");
    let first = start("elected", "e1", &elected);
    let master = format!("DefaultCluster elected 0 {}", address(&first));
    admin.comes_to_show("clusterList", &[&master]);
    let second = start("elected", "e2", &elected);
    let id = send(&admin, "elected", "six");
    let elect = format!("electMaster -a {controllers} -c DefaultCluster -bn elected -b 2");
    until(|| attempt(&mut admin.command(&elect)).is_ok());
    drop(first);
    admin
        .comes_to_show("clusterList", &[&format!("DefaultCluster elected 0 {}", address(&second))]);
    admin.shows(&format!("queryMsgById -i {id}"), &["Born Host: [::1]:", "Message Body: six"]);

    let master = start("fixed", "f1", "");
    let config = admin.lines(&format!("getBrokerConfig -b {}", address(&master)));
    let ha_port = config.iter().find_map(|line| line.strip_prefix("haListenPort = ")).unwrap();
    let keys = format!("brokerRole=SLAVE brokerId=1 haMasterAddress=[::1]:{ha_port}");
    let slave = start("fixed", "f2", &keys);
    let following = [&*format!("#MasterAddr [::1]:{ha_port}")];
    admin.comes_to_show(&format!("haStatus -b {}", address(&slave)), &following);
    admin.comes_to_show(&format!("haStatus -b {}", address(&master)), &["#InSyncSlaveNum 1"]);
}
