//! What the gRPC front door needs of the broker that it runs in.

use std::{net::SocketAddr, sync::Arc};

use apogee_client::Client;
use apogee_grpc::{Config, Host};
use apogee_remoting::{
    server::{Listener, Pipes},
    tls::Stream,
};
use futures_util::future::BoxFuture;

use crate::{config::BrokerRole, front::Session, parts::Capabilities};

struct Home {
    parts: Arc<Capabilities>,
    pipes: Pipes,
}

impl Host for Home {
    fn cluster(&self) -> Arc<Client> {
        self.parts.cluster.lock().clone()
    }

    fn connect(&self, from: SocketAddr) -> (Stream, BoxFuture<'static, ()>) {
        let (stream, served) = self.pipes.open(from, |peer| Session::new(self.parts.clone(), peer));
        (stream, Box::pin(served))
    }
}

pub async fn serve(parts: Arc<Capabilities>, listener: Listener) {
    let own = &parts.config;
    // Any other replica is the master, or relays to it.
    let is_slave = own.broker_role == BrokerRole::Slave && !own.enable_controller_mode;
    let config = Config {
        own_group: (!is_slave).then(|| own.broker_name.clone()),
        guard: parts.node.guard.clone(),
        max_body_len: own.max_message_size,
        max_idle: own.server_channel_max_idle_time,
        renewed_invisible: own.grpc_renewed_invisible,
        retry_delays: own.message_delay_level.clone(),
    };
    apogee_grpc::serve(listener, config, Box::new(Home { parts, pipes: Pipes::default() })).await;
}
