//! The accepting side: one task and one [`Session`] per connection.

mod buffers;
mod connection;
mod peer;
mod pipes;
mod rally;
mod replies;

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

pub use peer::{Peer, PeerId, PeerReply};
pub use pipes::Pipes;
pub use replies::{Refusal, Replies, Reply};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};

use crate::{
    frame::Frames,
    tls::{Acceptor, Incoming},
};

/// Serves the requests of one connection, and is dropped when that closes.
pub trait Session: Send + 'static {
    /// Takes frames and answers them, now or through [`Replies::defer`]. It must not block, and
    /// should stop early once [`Replies::is_full`]; the frames that it leaves are offered again.
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies);

    /// While this is pending nothing is read, which slows the client down through TCP.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {source}")]
pub struct ListenError {
    pub address: SocketAddr,
    pub source: io::Error,
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    acceptor: Acceptor,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Self, ListenError> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            if address.is_ipv6() {
                // `::` takes IPv4 too, whatever `net.ipv6.bindv6only` says.
                socket2::SockRef::from(&socket).set_only_v6(false)?;
            }
            socket.bind(address)?;
            // Thousands of clients reconnect at once after a restart.
            let socket = socket.listen(4096)?;
            Ok(Self { address: socket.local_addr()?, socket, acceptor: Acceptor::default() })
        };
        bind().map_err(|source| ListenError { address, source })
    }

    pub fn with_tls(self, acceptor: Acceptor) -> Self {
        Self { acceptor, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until dropped, which closes every connection. One that carries nothing in either
    /// direction for `max_idle` is closed too.
    pub async fn serve<S: Session>(self, max_idle: Duration, mut open: impl FnMut(Peer) -> S) {
        let budget = Arc::new(buffers::budget());
        let serve = |incoming: Incoming| {
            let (peer, pushes) = Peer::new(incoming.peer);
            let (address, session) = (peer.address(), open(peer));
            let run = connection::run(incoming, session, pushes, budget.clone(), max_idle);
            async move {
                if let Err(reason) = run.await {
                    reason.log(address);
                }
            }
        };
        self.accept(serve).await;
    }

    /// The same for any protocol: each connection gets the task that `serve` makes of it.
    pub async fn accept<F>(self, mut serve: impl FnMut(Incoming) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                (socket, peer) = self.next() => {
                    let acceptor = self.acceptor.clone();
                    connections.spawn(serve(Incoming { socket, peer, acceptor }));
                }
                Some(_) = connections.join_next() => {}
            }
        }
    }

    /// Closes every connection that comes, until dropped.
    pub async fn turn_away(&self) {
        loop {
            self.next().await;
        }
    }

    async fn next(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(error) => {
                    // Usually out of descriptors; retrying at once would spin.
                    tracing::warn!(address = %self.address, %error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}
