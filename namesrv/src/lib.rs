//! The name server: brokers register their topics, and clients ask where a topic is.
//!
//! It keeps no route on disk and talks to no other name server.
//!
//! - `routes`: the table, which takes time as an argument and does no I/O.
//! - `kv`: the key-value config and its file.
//! - `session`, `access`: requests to calls on those two, and who may make them.

mod access;
mod config;
mod kv;
mod routes;
mod session;

use std::{net::SocketAddr, sync::Arc, time::Instant};

use apogee_acl::{FileError, Guard};
use apogee_remoting::server::{ListenError, Listener};
pub use config::NameServerConfig;
pub use kv::KvError;
use session::{NameSession, Tables};
use tokio::task::JoinSet;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Access(#[from] FileError),
    #[error(transparent)]
    Kv(#[from] KvError),
    #[error(transparent)]
    Listen(#[from] ListenError),
}

/// A running name server. Dropping it stops it too.
pub struct NameServer {
    address: SocketAddr,
    tables: Arc<Tables>,
    tasks: JoinSet<()>,
}

impl NameServer {
    pub async fn start(mut config: NameServerConfig) -> Result<Self, StartError> {
        let guard = config.acl_enable.then(|| Guard::open(&config.rocketmq_home)).transpose()?;
        let kv = kv::Kv::open(config.kv_config_path.clone())?;
        let listener = Listener::bind(SocketAddr::new(config.bind_address, config.listen_port))?;
        let (address, max_idle, period) = (listener.address(), config.max_idle, config.scan_period);
        config.listen_port = address.port();
        let tables =
            Arc::new(Tables { config: config.into(), routes: Default::default(), kv, guard });

        let mut tasks = JoinSet::new();
        let (served, scanned) = (tables.clone(), tables.clone());
        tasks.spawn(listener.serve(max_idle, move |peer| NameSession::new(served.clone(), &peer)));
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(period).await;
                session::log_departures(
                    scanned.routes.write().expire(Instant::now()),
                    "it fell silent",
                );
            }
        });
        Ok(Self { address, tables, tasks })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Frees the port, closes every connection and lets a write of the KV file finish.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.tables.kv.settle().await;
    }
}
