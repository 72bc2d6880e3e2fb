//! The ports of a broker.

use std::net::SocketAddr;

use apogee_remoting::{
    server::{ListenError, Listener},
    tls::Acceptor,
};

use crate::{StartError, config::BrokerConfig};

/// Clients with `vipChannelEnabled` connect this far below the port in the route.
const VIP_DISTANCE: u16 = 2;

pub struct Ports {
    pub main: Listener,
    pub vip: Listener,
    pub ha: Listener,
    pub grpc: Option<Listener>,
}

impl Ports {
    /// Puts the ports that the kernel has picked, if any, into `config`.
    pub fn bind(config: &mut BrokerConfig) -> Result<Self, StartError> {
        let (ip, acceptor) = (config.listen_ip(), Acceptor::new(&config.tls)?);
        let bind = |port| Ok(Listener::bind(SocketAddr::new(ip, port))?.with_tls(acceptor.clone()));
        let all = || -> Result<Self, ListenError> {
            let main = bind(config.listen_port)?;
            let vip = bind(main.address().port().saturating_sub(VIP_DISTANCE))?;
            Ok(Self { main, vip, ha: bind(config.ha_port())?, grpc: None })
        };
        // A port that the kernel picks may have a taken one below it.
        let retries = if config.listen_port == 0 { 20 } else { 0 };
        let mut ports = (0..retries).fold(all(), |bound, _| bound.or_else(|_| all()))?;
        config.listen_port = ports.main.address().port();
        config.ha_listen_port = Some(ports.ha.address().port());
        if let Some(port) = &mut config.grpc_server_port {
            let grpc = Listener::bind(SocketAddr::new(ip, *port))?;
            *port = grpc.address().port();
            ports.grpc = Some(grpc.with_tls(Acceptor::for_http2(&config.tls)?));
        }
        Ok(ports)
    }
}
