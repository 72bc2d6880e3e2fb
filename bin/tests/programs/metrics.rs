//! `/metrics`, `/healthz` and `/readyz`, and the dashboard and alerts that rest on them.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::TcpStream,
};

use rustix::process::Signal;

use crate::{fixture::*, mqadmin::member};

const PROM: &str = "metricsExporterType=PROM metricsPromExporterPort=0";
/// Each metric with its labels. Lines may be added, and none may be changed or removed.
const RELEASED: &str = include_str!("../../../docs/metrics.txt");

fn get(server: &Process, path: &str) -> (u16, String) {
    let log = server.log();
    let address = log.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let (mut socket, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
}

/// The sum of the series that have this name and, among their labels' values, all of these words.
fn value(server: &Process, name: &str, labels: &str) -> f64 {
    let scrape = get(server, "/metrics").1;
    let series = scrape.lines().filter(|it| it.starts_with(&format!("{name}{{")));
    let has = |line: &&str| labels.split_whitespace().all(|it| line.contains(&format!("{it:?}")));
    let values = series.filter(has).map(|it| it.rsplit_once(' ').unwrap().1);
    values.map(|it| it.parse::<f64>().unwrap()).sum()
}

/// As `metrics.txt` has them.
fn shapes(server: &Process) -> BTreeSet<String> {
    let scrape = get(server, "/metrics").1;
    let series = scrape.lines().filter(|line| !line.starts_with('#'));
    let shape = |line: &str| {
        let words = line.rsplit_once(' ').unwrap().0.split(['{', ',']);
        Vec::from_iter(words.map(|word| word.split('=').next().unwrap())).join(" ")
    };
    series.map(shape).collect()
}

#[tokio::test]
async fn a_scrape_has_every_released_name_and_label_and_the_right_figures() {
    let folder = Folder::new();
    let [(_, mut names), (_, mut votes), _] = folder.servers(PROM);
    let [names, votes] = [&mut names, &mut votes].map(Process::serve);
    let admin = Mqadmin(names.address());
    let replica = |store| {
        Process::serve(&mut folder.mqbroker(&format!(
            "{PROM} enableControllerMode=true storePathRootDir={store} namesrvAddr={} \
             controllerAddr={} controllerHeartBeatTimeoutMills=60000",
            admin.0,
            votes.address()
        )))
    };
    let master = replica("first");
    until(|| admin.holders("TBW102") == ["broker-a"]);
    let slave = replica("second");
    until(|| value(&votes, "apogee_controller_in_sync_replicas", "") == 2.0);
    for workload in ["send -t orders", "transaction -t halves", "timer -t timers --delay 1"] {
        admin.lines(&format!("bench {workload} --queues 1 --count 10"));
    }
    admin.lines("bench pop -t orders --queues 1 --count 10");
    admin.lines("bench send -t orders --queues 1 --count 3");
    admin.lines("consumeMessage -t orders -g reader");
    let far = Folder::new();
    let far_names = Process::serve(&mut far.mqnamesrv(""));
    admin.lines(&format!("updateRemoteCluster -c west --namesrv {}", far_names.address()));
    admin.lines("setPolicy -t orders backlogQuota=1B replicationClusters=west");
    until(|| value(&master, "apogee_geo_last_error_seconds", "orders west") > 0.0);
    assert_eq!(value(&master, "apogee_geo_backlog_messages", "orders west"), 13.0);
    let keys = format!("brokerClusterName=west namesrvAddr={}", far_names.address());
    let _west = Process::serve(&mut far.mqbroker(&keys));
    until(|| value(&master, "apogee_geo_position", "orders west") == 13.0);
    admin.refuses("sendMessage -t orders -p x", "backlogQuota");
    let _member = member(&master.address(), "worker", "orders", "*").await;

    for (name, label, expected) in [
        ("rocketmq_messages_in_total", "orders", 13.0),
        ("rocketmq_messages_out_total", "orders reader", 13.0),
        ("rocketmq_consumer_lag_messages", "orders bench", 3.0),
        ("apogee_consumer_ack_latency_seconds_count", "orders", 10.0),
        ("apogee_sends_refused_total", "orders backlogQuota", 1.0),
        ("rocketmq_commit_messages_total", "halves", 10.0),
        ("rocketmq_timer_dequeue_total", "timers", 10.0),
        ("rocketmq_consumer_connections", "billing", 1.0),
        ("apogee_replication_slaves_in_sync", "", 1.0),
        ("apogee_geo_messages_out_total", "orders west", 13.0),
        ("apogee_geo_connected", "orders west", 1.0),
    ] {
        assert_eq!(value(&master, name, label), expected, "{name}");
    }
    assert_eq!([&master, &slave].map(|it| value(it, "apogee_broker_is_master", "")), [1.0, 0.0]);
    assert_eq!(value(&votes, "election_total", ""), 1.0);
    assert_eq!(value(&names, "apogee_namesrv_brokers", ""), 2.0);

    let scraped = BTreeSet::from_iter([&names, &votes, &master].into_iter().flat_map(shapes));
    assert_eq!(Vec::from_iter(scraped).join("\n"), RELEASED.trim_end());
}

#[test]
fn the_dashboard_and_the_alerts_use_only_released_names_and_labels() {
    let dashboard = include_str!("../../../conf/monitoring/dashboard.json");
    let alerts = include_str!("../../../conf/monitoring/alerts.yaml");
    let released = BTreeSet::from_iter(RELEASED.split_whitespace());
    let promql = ["histogram_quantile", "label_values", "max_over_time", "__rate_interval"];
    let words = [dashboard, alerts].map(|it| it.split(|c: char| c != '_' && !c.is_alphanumeric()));
    let mut used = BTreeSet::from_iter(words.into_iter().flatten());
    used.retain(|word| word.contains('_') && !promql.contains(word));
    assert!(used.contains("rocketmq_consumer_lag_messages"));
    assert_eq!(&used - &released, BTreeSet::new());
}

#[test]
fn a_slave_is_alive_without_its_master_and_ready_only_with_it() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(PROM));
    let broker = |keys: &str| {
        let usual = format!("{PROM} namesrvAddr={}", name_server.address());
        Process::serve(&mut folder.mqbroker(&format!("{usual} {keys}")))
    };
    let slave = broker("brokerRole=SLAVE brokerId=1 storePathRootDir=slave");
    assert_eq!(get(&slave, "/healthz").0, 200);
    assert_eq!(get(&slave, "/readyz"), (503, "it does not reach its master\n".into()));
    let mut master = broker("");
    for server in [&name_server, &master, &slave] {
        until(|| get(server, "/readyz").0 == 200);
    }
    master.stop(Signal::KILL);
    until(|| get(&slave, "/readyz").0 == 503);
    assert_eq!(get(&slave, "/other").0, 404);
}
