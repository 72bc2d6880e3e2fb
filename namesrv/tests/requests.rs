//! A name server as its peers see it.

use std::{fs, time::Duration};

use apogee_common::{Permission, TopicSettings};
use apogee_namesrv::{NameServer, NameServerConfig};
use apogee_remoting::{
    client::{Connection, Response},
    frame::{Head, Outgoing},
    header::Header,
    json,
    protocol::{DataVersion, code, kv::*, registration::*, route::*, status, topics::AllTopics},
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

const PATIENCE: Duration = Duration::from_secs(60);
const ROUTE: GetRoute = GetRoute { topic: "t", standard_json: false };

fn config(folder: &TempDir) -> NameServerConfig {
    NameServerConfig {
        bind_address: [127, 0, 0, 1].into(),
        listen_port: 0,
        kv_config_path: folder.path().join("namesrv/kv.json"),
        scan_period: Duration::from_millis(5),
        ..NameServerConfig::default()
    }
}

async fn start(folder: &TempDir) -> (NameServer, Peer) {
    let server = NameServer::start(config(folder)).await.expect("a start");
    let peer = Peer::of(&server).await;
    (server, peer)
}

struct Peer(Connection);

impl Peer {
    async fn of(server: &NameServer) -> Self {
        Self(Connection::open(server.address(), PATIENCE).await.expect("a connection"))
    }

    async fn call<'a>(&self, code: i32, header: &impl Header<'a>, body: &[u8]) -> Response {
        self.0.call(code, header, body, PATIENCE).await.expect("a reply")
    }

    /// Registers a master with the single topic `t`.
    async fn register(&self, timeout_millis: Option<u64>) {
        let broker = RegisterBroker {
            cluster: "c".into(),
            broker_name: "b".into(),
            broker_id: 0,
            address: "127.0.0.1:1".into(),
            ha_address: String::new(),
            timeout_millis,
            compressed: false,
            body_crc: 0,
            complete: true,
            listeners: Default::default(),
        };
        let topic = (&"t".parse().expect("a name"), &TopicSettings::new(2, Permission::READ_WRITE));
        let body = Registration { topics: AllTopics::new(DataVersion::default(), [topic]) };
        assert_eq!(self.call(code::REGISTER_BROKER, &broker, &json::to_vec(&body)).await.code, 0);
    }

    async fn await_no_route(&self) {
        let gone = async {
            while self.call(code::GET_ROUTE, &ROUTE, &[]).await.code != status::NO_TOPIC {}
        };
        timeout(PATIENCE, gone).await.expect("the route to go");
    }

    async fn put(&self, namespace: &str, key: &str, value: &str) -> Response {
        let put = PutKv { namespace: namespace.into(), key: key.into(), value: value.into() };
        self.call(code::PUT_KV, &put, &[]).await
    }
}

#[tokio::test]
async fn old_clients_get_bare_broker_ids_and_new_ones_standard_json() {
    let (server, peer) = start(&TempDir::new().unwrap()).await;
    peer.register(None).await;
    let standard = r#"{"brokerDatas":[{"brokerAddrs":{"0":"127.0.0.1:1"},"brokerName":"b","cluster":"c"}],"filterServerTable":{},"queueDatas":[{"brokerName":"b","perm":6,"readQueueNums":2,"topicSysFlag":0,"writeQueueNums":2}]}"#;
    assert_eq!(peer.call(code::GET_ROUTE, &ROUTE, &[]).await.body, standard.as_bytes());

    let (mut go, mut request) = (TcpStream::connect(server.address()).await.unwrap(), Vec::new());
    let head = Head { version: 317, ..Head::request(code::GET_ROUTE, 1) };
    Outgoing::new(head, &ROUTE).write(&[], &mut request);
    go.write_all(&request).await.unwrap();
    let mut reply = vec![0; go.read_u32().await.unwrap() as usize];
    go.read_exact(&mut reply).await.unwrap();
    assert!(reply.ends_with(standard.replace(r#""0""#, "0").as_bytes()));
}

#[tokio::test]
async fn a_route_goes_with_its_connection_and_after_silence() {
    let (server, client) = start(&TempDir::new().unwrap()).await;
    Peer::of(&server).await.register(None).await;
    client.await_no_route().await;
    client.register(Some(20)).await;
    client.await_no_route().await;
}

#[tokio::test]
async fn kv_changes_outlast_a_restart() {
    let folder = TempDir::new().unwrap();
    let key = |key: &str| KvKey { namespace: "n".into(), key: key.into() };
    let (server, peer) = start(&folder).await;
    tokio::join!(peer.put("n", "kept", "值\"\n"), peer.put("n", "deleted", "1"));
    peer.call(code::DELETE_KV, &key("deleted"), &[]).await;
    assert!(peer.put("n", "kept", &"x".repeat(9 << 20)).await.remark.contains("the limit is"));
    server.stop().await;

    let (_server, peer) = start(&folder).await;
    let kept: KvValue = peer.call(code::GET_KV, &key("kept"), &[]).await.header().unwrap();
    assert_eq!(kept.value, "值\"\n");
    assert_eq!(peer.call(code::GET_KV, &key("deleted"), &[]).await.code, status::NOT_FOUND);
}

#[tokio::test]
async fn a_change_that_cannot_be_written_is_refused_and_not_served() {
    let folder = TempDir::new().unwrap();
    let (_server, peer) = start(&folder).await;
    fs::write(folder.path().join("namesrv"), "a file where the folder should be").unwrap();
    assert!(peer.put("n", "k", "v").await.remark.contains("cannot write"));
    let listed = peer.call(code::LIST_KV, &ListKv { namespace: "n".into() }, &[]).await;
    assert_eq!(listed.code, status::NOT_FOUND);
}

#[tokio::test]
async fn a_damaged_kv_file_or_an_unkept_promise_stops_the_start() {
    let folder = TempDir::new().unwrap();
    let error = async |config| NameServer::start(config).await.err().unwrap().to_string();
    assert!(
        error(NameServerConfig { acl_enable: true, ..config(&folder) }).await.contains("aclEnable")
    );
    fs::create_dir(folder.path().join("namesrv")).unwrap();
    fs::write(config(&folder).kv_config_path, r#"{"configTable":{"#).unwrap();
    assert!(error(config(&folder)).await.contains("kv.json\" is damaged"));
}

#[tokio::test]
async fn only_listed_keys_change_at_run_time() {
    let folder = TempDir::new().unwrap();
    let (_server, peer) = start(&folder).await;
    peer.register(None).await;
    peer.put(ORDERED_TOPICS, "t", "b:2").await;
    let update =
        async |text: &str| peer.call(code::UPDATE_NAMESRV_CONFIG, &(), text.as_bytes()).await.code;
    let route = async || peer.call(code::GET_ROUTE, &ROUTE, &[]).await.json::<Route>().unwrap();

    assert_eq!(
        update("orderMessageEnable=true\nkvConfigPath=elsewhere").await,
        status::NO_PERMISSION
    );
    assert_eq!(route().await.ordered_queues, None);
    assert_eq!(update("orderMessageEnable=true").await, status::SUCCESS);
    assert_eq!(route().await.ordered_queues.unwrap(), "b:2");
}

#[tokio::test]
async fn bad_requests_are_refused_by_name() {
    let (_server, peer) = start(&TempDir::new().unwrap()).await;
    assert_eq!(peer.call(code::SEND, &(), &[]).await.code, status::UNSUPPORTED);
    assert!(peer.call(code::GET_ROUTE, &(), &[]).await.remark.contains("topic"));
    let garbled = peer.call(code::ADD_ROUTE, &AddRoute { topic: "t".into() }, b"{").await;
    assert_eq!(garbled.code, status::INVALID_PARAMETER);
}
