//! The nodes of a controller, as `controllerDLegerPeers` lists them.

use std::fmt;

use apogee_common::config::syntax::{Expected, HOST_AND_PORT, Syntax};
use serde::{Deserialize, Serialize};

const MAX_NODES: usize = 7;
const MAX_NAME_LEN: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Its `controllerDLegerSelfId`.
    pub name: String,
    /// `host:port`.
    pub address: String,
}

impl Node {
    pub(crate) fn host(&self) -> &str {
        self.address.rsplit_once(':').map_or("", |(host, _)| host)
    }

    pub(crate) fn port(&self) -> u16 {
        self.address.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).unwrap_or(0)
    }

    fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once('-')?;
        let with_port = address.strip_suffix(":0").map(|host| format!("{host}:1"));
        HOST_AND_PORT.parse(with_port.as_deref().unwrap_or(address)).ok()?;
        Some(Self { name: NodeName.parse(name).ok()?, address: address.into() })
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.name, self.address)
    }
}

/// It becomes part of a folder's name.
pub struct NodeName;

impl Syntax<String> for NodeName {
    fn parse(&self, text: &str) -> Result<String, Expected> {
        let is_name = (1..=MAX_NAME_LEN).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
        let expected = || format!("1 to {MAX_NAME_LEN} ASCII letters, digits, _ or .");
        is_name.then(|| text.into()).ok_or_else(expected)
    }

    fn show(&self, name: &String) -> String {
        name.clone()
    }
}

/// `n0-host:port;n1-host:port`.
pub struct Peers;

impl Syntax<Vec<Node>> for Peers {
    fn parse(&self, text: &str) -> Result<Vec<Node>, Expected> {
        let entries = text.split(';').map(str::trim).filter(|entry| !entry.is_empty());
        let nodes: Option<Vec<_>> = entries.take(MAX_NODES + 1).map(Node::parse).collect();
        let nodes = nodes.filter(|nodes| (1..=MAX_NODES).contains(&nodes.len()));
        let nodes = nodes.ok_or(format!("1 to {MAX_NODES} of id-host:port, joined by ;"))?;
        let is_repeated = |node: &Node| {
            nodes.iter().filter(|it| it.name == node.name || it.address == node.address).count() > 1
        };
        if nodes.iter().any(is_repeated) {
            Err("each id and each address only once".into())
        } else if nodes.len() > 1 && nodes.iter().any(|node| node.port() == 0) {
            Err("ports other than 0, which only a lone node may have".into())
        } else {
            Ok(nodes)
        }
    }

    fn show(&self, nodes: &Vec<Node>) -> String {
        nodes.iter().map(Node::to_string).collect::<Vec<_>>().join(";")
    }
}
