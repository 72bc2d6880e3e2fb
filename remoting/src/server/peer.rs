//! A handle on the other end of a connection.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU64, Ordering},
};

use tokio::sync::mpsc;

use crate::{
    frame::{Head, Outgoing},
    header::Header,
};

/// Notices are small, so this bounds their bytes too.
const MAX_QUEUED_NOTICES: usize = 1024;

/// Tells connections apart within one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u64);

#[derive(Debug, Clone)]
pub struct Peer {
    id: PeerId,
    address: SocketAddr,
    pushes: mpsc::Sender<Vec<u8>>,
}

impl Peer {
    pub(super) fn new(address: SocketAddr) -> (Self, mpsc::Receiver<Vec<u8>>) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = PeerId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        // A dual-stack socket shows IPv4 clients as IPv6, which C++ clients misread in records.
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let (pushes, receiver) = mpsc::channel(MAX_QUEUED_NOTICES);
        (Self { id, address, pushes }, receiver)
    }

    pub fn id(&self) -> PeerId {
        self.id
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sends a one-way request, unless the connection is closed or the peer has stopped reading.
    pub fn notify<'a>(&self, code: i32, header: &impl Header<'a>) {
        let mut frame = Vec::new();
        Outgoing::new(Head::request(code, 0).one_way(), header).write(&[], &mut frame);
        if self.pushes.try_send(frame).is_err() {
            tracing::debug!(peer = %self.address, code, "dropped a notice");
        }
    }
}
