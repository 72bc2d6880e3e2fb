//! Where a broker listens, and where it tells others to find it.

use std::net::{IpAddr, Ipv6Addr};

use super::BrokerConfig;

impl BrokerConfig {
    /// Its own `host:port`: for other brokers, message ids and the clients of the first listener.
    pub fn address(&self) -> String {
        let first = self.advertised_listeners.first().cloned();
        first.unwrap_or_else(|| join(&self.broker_ip1, self.listen_port))
    }

    /// Where other replicas copy the log from.
    pub fn ha_address(&self) -> String {
        join(&self.ha_host(), self.ha_port())
    }

    pub fn ha_host(&self) -> String {
        self.broker_ip2.clone().unwrap_or_else(|| self.host().into())
    }

    pub fn ha_port(&self) -> u16 {
        let next = if self.listen_port == 0 { 0 } else { self.listen_port.wrapping_add(1) };
        self.ha_listen_port.unwrap_or(next)
    }

    /// `0.0.0.0` widens to `::` for a broker that gives out an IPv6 address, as it does in Java.
    pub fn listen_ip(&self) -> IpAddr {
        let listeners = self.advertised_listeners.0.iter().map(|(_, address)| address.clone());
        let mut given = listeners.chain([self.address(), self.ha_address()]);
        let widens = self.bind_address.is_unspecified() && given.any(|it| it.starts_with('['));
        if widens { Ipv6Addr::UNSPECIFIED.into() } else { self.bind_address }
    }

    /// Whether `brokerIP1` was set to a host that `advertisedListeners` overrides.
    pub fn overrides_broker_ip1(&self) -> bool {
        self.origins.contains_key("brokerIP1") && self.host() != bare(&self.broker_ip1)
    }

    fn host(&self) -> &str {
        let first = self.advertised_listeners.first().and_then(|it| it.rsplit_once(':'));
        bare(first.map_or(&self.broker_ip1, |(host, _)| host))
    }
}

fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

fn join(host: &str, port: u16) -> String {
    let host = bare(host);
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
