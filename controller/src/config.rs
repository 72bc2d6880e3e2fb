//! The controller's keys. `docs/configuration.md` describes them for operators.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use apogee_common::config::{
    Changeable, ConfigError, Settings, rocketmq_home,
    syntax::{FLAG, FilePath, Ip, NAME, Optional},
    tls::TlsConfig,
    user_home,
};
use apogee_remoting::{server::Listener, tls::Acceptor};

use crate::{
    StartError,
    peers::{Node, NodeName, Peers},
};

const NOT_A_PEER: &str = "it must be one of the ids in controllerDLegerPeers";

apogee_common::settings! {
    /// What a controller reads at start.
    pub struct ControllerConfig {
        /// The installation's folder.
        "rocketmqHome" => rocketmq_home: PathBuf = rocketmq_home(), FilePath;
        /// Nodes hear only those of the same group.
        "controllerDLegerGroup" => group: String = "DefaultControllerGroup".into(), NAME;
        /// The nodes that found the group. A lone one may have port 0, which takes any free port.
        "controllerDLegerPeers" => peers: Vec<Node> =
            vec![Node { name: "n0".into(), address: "127.0.0.1:9878".into() }], Peers;
        /// Which of them this is. A lone one needs none.
        "controllerDLegerSelfId" => self_id: Option<String> = None, Optional(NodeName);
        /// Each node has a folder of its own in it.
        "controllerStorePath" => store_path: PathBuf = user_home().join("DLedgerController"),
            FilePath;
        "bindAddress" => bind_address: IpAddr = Ipv4Addr::UNSPECIFIED.into(), Ip;
        /// A replica that may lack acknowledged messages is better than no master.
        "enableElectUncleanMaster" => allows_unclean: bool = false, FLAG;
        "aclEnable" => acl_enable: bool = false, FLAG;
    }
    with { tls: TlsConfig }
}

impl Changeable for ControllerConfig {
    const LIVE_KEYS: &[&str] = &["enableElectUncleanMaster"];

    fn changes_path(&self) -> PathBuf {
        let name = self.own().map_or("", |own| &own.name);
        self.store_path.join(format!("changed-{name}.toml"))
    }
}

impl ControllerConfig {
    /// Refuses values that the controller cannot live up to.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.own().map(drop)
    }

    pub(crate) fn own(&self) -> Result<&Node, ConfigError> {
        let is_own = |node: &&Node| match &self.self_id {
            Some(name) => *name == node.name,
            None => self.peers.len() == 1,
        };
        let own = self.peers.iter().find(is_own);
        own.ok_or_else(|| self.refuse("controllerDLegerSelfId", NOT_A_PEER))
    }

    /// Binds the node's port, and notes which it got.
    pub(crate) fn listen(&mut self) -> Result<Listener, StartError> {
        let own = self.own()?.clone();
        let needs_v6 = own.host().starts_with('[') && self.bind_address.is_unspecified();
        let ip = if needs_v6 { Ipv6Addr::UNSPECIFIED.into() } else { self.bind_address };
        let listener = Listener::bind(SocketAddr::new(ip, own.port()))?;
        for node in self.peers.iter_mut().filter(|node| **node == own) {
            node.address = format!("{}:{}", own.host(), listener.address().port());
        }
        Ok(listener.with_tls(Acceptor::new(&self.tls)?))
    }
}
