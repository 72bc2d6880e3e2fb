//! TLS on the ports that plain connections use too.
//!
//! - `accept`, `dial`: the two ends, each made from a `TlsConfig`.
//! - `files`: certificates and keys, and reading them again when they are renewed.

mod accept;
mod dial;
mod files;

use std::sync::Arc;

pub use accept::{Acceptor, Incoming};
pub use dial::Blocking;
pub(crate) use dial::Connector;
use rustls::crypto::{CryptoProvider, ring};
use tokio::{io, net::TcpStream};
use tokio_util::either::Either;

pub trait Duplex: io::AsyncRead + io::AsyncWrite + Send + Sync + Unpin {}
impl<T: io::AsyncRead + io::AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// A plain connection, or else TLS or a pipe. What is written to it must be flushed.
pub type Stream = Either<TcpStream, Box<dyn Duplex>>;
pub type ReadHalf = io::ReadHalf<Stream>;
pub type WriteHalf = io::WriteHalf<Stream>;

#[expect(
    deprecated,
    reason = "it lacks only post-quantum key exchange; the other is a long C build"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Writes all of the bytes through to the socket.
pub async fn send(to: &mut WriteHalf, bytes: &[u8]) -> io::Result<()> {
    use io::AsyncWriteExt;
    to.write_all(bytes).await?;
    to.flush().await
}

/// Reads once. Few peers say goodbye in TLS, and frames tell by themselves whether they are whole.
pub async fn receive(from: &mut ReadHalf, buffer: &mut Vec<u8>) -> io::Result<usize> {
    match io::AsyncReadExt::read_buf(from, buffer).await {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
        read => read,
    }
}

/// Has libraries that make TLS connections of their own use our provider.
pub fn share_provider() {
    // An error says that they do already.
    Arc::unwrap_or_clone(provider()).install_default().ok();
}
