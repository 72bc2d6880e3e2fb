//! The registrar and the client against real name servers.

use std::{sync::Arc, time::Duration};

use apogee_client::{Client, Listing, Registrar, RegistrarConfig};
use apogee_common::{Permission, TopicSettings};
use apogee_namesrv::{NameServer, NameServerConfig};
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::watch, time::timeout};

const PATIENCE: Duration = Duration::from_secs(60);

async fn name_server(port: u16) -> NameServer {
    let config = NameServerConfig {
        bind_address: [127, 0, 0, 1].into(),
        listen_port: port,
        kv_config_path: TempDir::new().expect("a folder").path().join("unused"),
        ..NameServerConfig::default()
    };
    NameServer::start(config).await.expect("a start")
}

fn table(names: &[&str]) -> Listing {
    let entry =
        |name: &&str| (name.parse().expect("a name"), TopicSettings::new(1, Permission::ALL));
    Listing { topics: Arc::new(names.iter().map(entry).collect()), ..Listing::default() }
}

/// Its period never passes, so only changes and reconnections make it register.
fn start(name_servers: &[String], names: &[&str]) -> (Registrar, watch::Sender<Listing>) {
    let config = RegistrarConfig {
        dialer: Default::default(),
        name_servers: name_servers.into(),
        cluster: "c".into(),
        broker_name: "b".into(),
        address: "127.0.0.1:1".into(),
        listeners: Default::default(),
        ha_address: "127.0.0.1:2".into(),
        period: PATIENCE * 10,
        limit: PATIENCE * 10,
    };
    let (topics, watched) = watch::channel(table(names));
    (Registrar::start(config, watched), topics)
}

async fn topics(name_servers: &[String]) -> Vec<String> {
    let client = Client::new(name_servers.into(), PATIENCE);
    client.topics().await.expect("a topic list").topics.into_iter().collect()
}

async fn await_topics(name_server: &NameServer, expected: &[&str]) {
    let address = [name_server.address().to_string()];
    let arrived = async { while topics(&address).await != expected {} };
    timeout(PATIENCE, arrived).await.expect("the topics to arrive");
}

#[tokio::test]
async fn an_announced_change_is_on_every_name_server_until_the_stop() {
    let servers = [name_server(0).await, name_server(0).await];
    let addresses = servers.each_ref().map(|server| server.address().to_string());
    let (registrar, changes) = start(&addresses, &[]);
    for names in [&["t"][..], &["t", "u"], &["u"]] {
        changes.send_replace(table(names));
        assert!(registrar.announced(PATIENCE).await);
        assert_eq!(topics(&addresses[..1]).await, names);
        assert_eq!(topics(&addresses[1..]).await, names);
    }
    registrar.stop().await;
    assert_eq!(topics(&addresses).await, [""; 0]);
}

#[tokio::test]
async fn a_restarted_name_server_gets_the_changes_that_it_missed() {
    let (first, second) = (name_server(0).await, name_server(0).await);
    let addresses = [first.address().to_string(), second.address().to_string()];
    let (registrar, changes) = start(&addresses, &["t"]);
    assert!(registrar.announced(PATIENCE).await);

    let port = first.address().port();
    first.stop().await;
    changes.send_replace(table(&["u"]));
    assert!(registrar.announced(PATIENCE).await);
    assert_eq!(topics(&addresses).await, ["u"], "the client turns to the second");
    await_topics(&name_server(port).await, &["u"]).await;
}

#[tokio::test]
async fn a_hung_name_server_delays_neither_the_others_nor_the_stop() {
    let (hung, sound) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), name_server(0).await);
    let addresses = [hung.local_addr().unwrap().to_string(), sound.address().to_string()];
    let (registrar, changes) = start(&addresses, &["t"]);
    await_topics(&sound, &["t"]).await;
    changes.send_replace(table(&["u"]));
    await_topics(&sound, &["u"]).await;
    assert!(!registrar.announced(Duration::from_millis(10)).await);
    timeout(PATIENCE, registrar.stop()).await.unwrap();
}
