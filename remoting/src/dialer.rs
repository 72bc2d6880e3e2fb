//! How this process introduces itself to the servers that it calls.

use std::{fmt, io, net::SocketAddr, sync::Arc, time::Duration};

use apogee_common::config::{ConfigError, tls::TlsConfig};
use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::timeout,
};

use crate::{
    client::{CallError, Connection, Manner},
    frame::Frames,
    tls::{Blocking, Connector, Stream},
};

/// Gives the fields to add to a request with these fields and this body.
type Signer = dyn Fn(&[(&[u8], &[u8])], &[u8]) -> Vec<(&'static str, String)> + Send + Sync;

/// The default neither signs nor encrypts.
#[derive(Clone, Default)]
pub struct Dialer {
    signer: Option<Arc<Signer>>,
    tls: Option<Connector>,
}

impl Dialer {
    pub fn signing(signer: Arc<Signer>) -> Self {
        Self { signer: Some(signer), tls: None }
    }

    /// It encrypts as before.
    pub fn with_signer(self, signer: Arc<Signer>) -> Self {
        Self { signer: Some(signer), ..self }
    }

    /// It encrypts if the config says so.
    pub fn with_tls(self, config: &TlsConfig) -> Result<Self, ConfigError> {
        Ok(Self { tls: config.dials().then(|| Connector::new(config)).transpose()?, ..self })
    }

    pub fn encrypts(&self) -> bool {
        self.tls.is_some()
    }

    /// Every call on the connection is signed.
    pub async fn open(
        &self,
        address: impl ToSocketAddrs,
        limit: Duration,
    ) -> Result<Connection, CallError> {
        let stream = self.connect(address, limit).await.map_err(CallError::Connect)?;
        Ok(Connection::new(stream, self.clone(), Manner::default()))
    }

    pub async fn connect(
        &self,
        address: impl ToSocketAddrs,
        limit: Duration,
    ) -> io::Result<Stream> {
        let connect = async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            match &self.tls {
                Some(tls) => tls.secure(socket).await,
                None => Ok(Stream::Left(socket)),
            }
        };
        timeout(limit, connect).await?
    }

    /// The same for a socket that is connected, outside a runtime.
    pub fn wrap(
        &self,
        socket: impl Blocking + 'static,
        server: SocketAddr,
    ) -> io::Result<Box<dyn Blocking>> {
        match &self.tls {
            Some(tls) => tls.wrap(socket, server),
            None => Ok(Box::new(socket)),
        }
    }

    /// For a protocol that has no frames of this kind.
    pub fn signature(&self, body: &[u8]) -> Vec<(&'static str, String)> {
        self.signer.as_ref().map(|signer| signer(&[], body)).unwrap_or_default()
    }

    /// Signs the whole frames that `out` holds from `start` on.
    #[inline]
    pub fn sign(&self, out: &mut Vec<u8>, start: usize) {
        let Some(signer) = &self.signer else { return };
        for frame in Frames::new(&mut out.split_off(start)) {
            let added = signer(&Vec::from_iter(frame.fields()), frame.body);
            frame.write_with(frame.head(), &added, out);
        }
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (signs, encrypts) = (self.signer.is_some(), self.encrypts());
        f.debug_struct("Dialer").field("signs", &signs).field("encrypts", &encrypts).finish()
    }
}

/// IPv4 if there is one: brokers listen on `0.0.0.0` by default, and C++ clients misread a message
/// id with any other.
pub async fn resolve(address: impl tokio::net::ToSocketAddrs) -> Option<std::net::SocketAddr> {
    tokio::net::lookup_host(address).await.ok()?.min_by_key(|it| it.is_ipv6())
}
