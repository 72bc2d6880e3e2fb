//! Defaults that depend on the machine.

use std::net::{IpAddr, Ipv4Addr};
use std::thread;

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The first address that other machines might reach. IPv4 goes first: the C++ client misreads
/// records that were stored by an IPv6 host.
pub fn address() -> IpAddr {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let reachable = interfaces.iter().filter(|it| !it.is_loopback() && !it.is_link_local());
    let best = reachable.min_by_key(|it| (!it.is_oper_up(), it.ip().is_ipv6()));
    best.map_or(Ipv4Addr::LOCALHOST.into(), if_addrs::Interface::ip)
}

/// The other half of the cores is for flushing, indexing and the kernel's network work.
pub fn reactor_threads() -> usize {
    thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 8))
}
