//! The nodes of a controller, and calls to them.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process,
    sync::atomic::{AtomicU8, Ordering},
    time::Duration,
};

use apogee_common::config::Settings;
use apogee_controller::{Controller, ControllerConfig};
use apogee_remoting::{
    client::{Connection, Response},
    header::Header,
    json,
    protocol::{
        code,
        controller::{ControllerMetadata, ElectMaster, InSyncSet, InSyncSets, SetControllerPeers},
        status,
    },
};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

pub async fn call<'h>(address: &str, code: i32, header: &impl Header<'h>, body: &[u8]) -> Response {
    let connection = Connection::open(address, PATIENCE).await.expect("a connection");
    connection.call(code, header, body, PATIENCE).await.expect("an answer")
}

#[track_caller]
pub fn assert_refused(response: Response, code: i32, cause: &str) {
    assert!(response.code == code && response.remark.contains(cause), "{response:?}");
}

pub struct Nodes {
    running: Vec<Option<Controller>>,
    pub addresses: Vec<String>,
    host: Ipv4Addr,
    root: TempDir,
}

impl Nodes {
    /// Five places, on a loopback address of their own so that their ports stay free.
    pub fn new() -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = process::id().to_be_bytes();
        let host = Ipv4Addr::new(127, high | 0x80, low, COUNT.fetch_add(1, Ordering::Relaxed));
        let sockets = [(); 5].map(|()| TcpListener::bind((host, 0)).expect("a port"));
        let addresses = sockets.iter().map(|it| it.local_addr().expect("a port").to_string());
        let (running, root) = ((0..5).map(|_| None).collect(), TempDir::new().expect("a folder"));
        Self { running, addresses: addresses.collect(), host, root }
    }

    pub async fn of(all: &[usize]) -> Self {
        let mut nodes = Self::new();
        for &node in all {
            nodes.start(node, all).await;
        }
        nodes
    }

    pub fn peers(&self, all: &[usize]) -> String {
        all.iter().map(|&node| format!("n{node}-{};", self.addresses[node])).collect()
    }

    pub fn config(&self, node: usize, all: &[usize]) -> ControllerConfig {
        let (store_path, bind_address) = (self.root.path().into(), self.host.into());
        let mut config = ControllerConfig { store_path, bind_address, ..Default::default() };
        config.set("controllerDLegerPeers", &self.peers(all)).expect("peers");
        config.set("controllerDLegerSelfId", &format!("n{node}")).expect("an id");
        config
    }

    pub async fn start(&mut self, node: usize, all: &[usize]) {
        self.running[node] =
            Some(Controller::start(self.config(node, all)).await.expect("a start"));
    }

    pub fn crash(&mut self, node: usize) {
        self.running[node] = None;
    }

    pub fn folder(&self, node: usize) -> PathBuf {
        self.root.path().join(format!("controller-n{node}"))
    }

    pub fn wipe(&mut self, node: usize) {
        self.crash(node);
        fs::remove_dir_all(self.folder(node)).expect("a removal");
    }

    pub async fn metadata(&self, node: usize) -> ControllerMetadata {
        let response = call(&self.addresses[node], code::GET_CONTROLLER_METADATA, &(), &[]).await;
        response.header().expect("metadata")
    }

    pub async fn leader(&self) -> usize {
        until("a node leads", async || {
            for node in (0..5).filter(|&node| self.running[node].is_some()) {
                if self.metadata(node).await.is_leader {
                    return Some(node);
                }
            }
            None
        })
        .await
    }

    pub async fn ask<'h>(&self, code: i32, header: &impl Header<'h>, body: &[u8]) -> Response {
        until("the leader answers", async || {
            let response = call(&self.addresses[self.leader().await], code, header, body).await;
            (response.code != status::NOT_LEADER).then_some(response)
        })
        .await
    }

    pub async fn in_sync_set(&self) -> InSyncSet {
        let response = self.ask(code::GET_IN_SYNC_SETS, &(), &json::to_vec(&["a", "none"])).await;
        let mut sets = response.json::<InSyncSets>().expect("sets").groups;
        assert_eq!(sets.len(), 1);
        sets.remove("a").expect("the group")
    }

    pub async fn elect(&self, broker_id: i64) -> Response {
        let (cluster, broker_name) = ("c".into(), "a".into());
        let request = ElectMaster { cluster, broker_name, broker_id, is_designated: true };
        self.ask(code::ELECT_MASTER, &request, &[]).await
    }

    pub async fn set_peers(&self, all: &[usize]) -> Response {
        let request = SetControllerPeers { peers: self.peers(all) };
        self.ask(code::SET_CONTROLLER_PEERS, &request, &[]).await
    }
}
