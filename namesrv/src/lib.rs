//! The name server: brokers register their topics, and clients ask where a topic is.
//!
//! It keeps no route on disk and talks to no other name server.
//!
//! - `routes`: the table, which takes time as an argument and does no I/O.
//! - `kv`: the key-value config and its file.
//! - `session`, `tables`, `access`: requests to calls on those two, and who may make them.
//! - `probe`: metrics.

mod access;
mod config;
mod kv;
mod probe;
mod routes;
mod session;
mod tables;

use std::{net::SocketAddr, sync::Arc, time::Instant};

use apogee_acl::{FileError, Guard};
use apogee_common::config::{ConfigError, Live};
use apogee_monitor::Probe;
use apogee_remoting::{
    server::{ListenError, Listener},
    tls::Acceptor,
};
pub use config::NameServerConfig;
pub use kv::KvError;
use session::NameSession;
use tables::Tables;
use tokio::task::JoinSet;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Access(#[from] FileError),
    #[error(transparent)]
    Kv(#[from] KvError),
    #[error(transparent)]
    Listen(#[from] ListenError),
}

/// A running name server. Dropping it stops it too.
pub struct NameServer {
    tables: Arc<Tables>,
    tasks: JoinSet<()>,
}

impl NameServer {
    pub async fn start(config: NameServerConfig) -> Result<Self, StartError> {
        let guard = config.acl_enable.then(|| Guard::open(&config.rocketmq_home)).transpose()?;
        let (kv, acceptor) =
            (kv::Kv::open(config.kv_config_path.clone())?, Acceptor::new(&config.tls)?);
        let bind = |port| Listener::bind(SocketAddr::new(config.bind_address, port));
        let main = bind(config.listen_port)?;
        let (address, max_idle, period) = (main.address(), config.max_idle, config.scan_period);
        let (mut ports, mut listeners) = (vec![(None, main)], Vec::new());
        for (name, port) in &config.listener_ports.0 {
            let port = bind(*port)?;
            listeners.push((name.clone(), port.address()));
            ports.push((Some(Arc::<str>::from(&**name)), port));
        }
        let (routes, lookups) = Default::default();
        let config = Live::open(config)?;
        let tables = Arc::new(Tables { config, address, listeners, routes, lookups, kv, guard });

        let (mut tasks, scanned) = (JoinSet::new(), tables.clone());
        for (listener, port) in ports {
            let tables = tables.clone();
            let open = move |peer| NameSession::new(tables.clone(), listener.clone(), &peer);
            tasks.spawn(port.with_tls(acceptor.clone()).serve(max_idle, open));
        }
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(period).await;
                tables::log_departures(
                    scanned.routes.write().expire(Instant::now()),
                    "it fell silent",
                );
            }
        });
        Ok(Self { tables, tasks })
    }

    pub fn address(&self) -> SocketAddr {
        self.tables.address
    }

    /// Its other ports, each with the name of its listener.
    pub fn listeners(&self) -> &[(String, SocketAddr)] {
        &self.tables.listeners
    }

    pub fn probe(&self) -> Arc<dyn Probe> {
        self.tables.clone()
    }

    /// Frees the port, closes every connection and lets a write of the KV file finish.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.tables.kv.settle().await;
    }
}
