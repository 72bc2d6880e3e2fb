//! The front door for RocketMQ's gRPC SDKs: `apache.rocketmq.v2.MessagingService`.
//!
//! It only translates. Each call becomes remoting requests in the client's name, to the broker group
//! that it concerns, so access control, limits and failover are those of remoting. Handles and
//! transaction ids name their broker, so any entry point can take any call.
//!
//! | Module | Its job |
//! |---|---|
//! | `connection`, `wire` | HTTP/2, and gRPC on top of it |
//! | [`proto`], `status` | The SDKs' messages, and how failures are told |
//! | `caller`, `client`, `presence` | Who calls, and what brokers are told about them |
//! | `routes`, `lines` | Where brokers are, and a client's connections to them |
//! | `message` | Messages, from one form into the other |
//! | `queries`, `telemetry`, `send`, `receive`, `acks`, `loans` | The calls, and renewal |

mod acks;
mod caller;
mod client;
mod connection;
mod lines;
mod loans;
mod message;
mod presence;
pub mod proto;
mod queries;
mod receive;
mod routes;
mod send;
mod status;
mod telemetry;
mod wire;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use apogee_acl::Guard;
use apogee_remoting::{server::Listener, tls::Stream};
use futures_util::future::BoxFuture;
use routes::Routes;
use tokio::sync::Semaphore;

pub struct Config {
    /// The broker name whose requests [`Host::connect`] takes.
    pub own_group: Option<String>,
    pub guard: Option<Arc<Guard>>,
    pub max_body_len: usize,
    /// A connection that makes no call for so long is closed; zero means never.
    pub max_idle: Duration,
    /// How long a push consumer's message stays hidden after its last renewal.
    pub renewed_invisible: Duration,
    /// For the push consumers of a group that has no retry policy.
    pub retry_delays: Vec<Duration>,
}

/// The broker that the front door runs in.
pub trait Host: Send + Sync {
    /// Its name servers, and its way of dialing other brokers.
    fn cluster(&self) -> Arc<apogee_client::Client>;

    /// A remoting connection as if `from` had made it, and the work of serving that.
    fn connect(&self, from: SocketAddr) -> (Stream, BoxFuture<'static, ()>);
}

/// What all connections share.
struct Entry {
    config: Config,
    host: Box<dyn Host>,
    routes: Arc<Routes>,
    /// For large requests, in bytes.
    memory: Semaphore,
}

/// Serves until dropped, which closes every connection.
pub async fn serve(listener: Listener, config: Config, host: Box<dyn Host>) {
    let memory = Semaphore::new(wire::MAX_HELD_BYTES);
    let entry = Arc::new(Entry { config, host, routes: Arc::default(), memory });
    listener.accept(|incoming| connection::serve(entry.clone(), incoming)).await;
}
