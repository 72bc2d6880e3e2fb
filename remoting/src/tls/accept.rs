//! The accepting end.

use std::{fmt::Display, io, net::SocketAddr, sync::Arc, time::Duration};

use apogee_common::config::{
    ConfigError, Problem, Settings,
    tls::{ClientAuth, Mode, TlsConfig},
};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::PrivatePkcs8KeyDer,
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{
    net::TcpStream,
    time::{Instant, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    Stream,
    files::{Build, Files, Renewed, fault},
    provider,
};

/// No frame starts with this byte: its length would be far past the limit.
const HANDSHAKE: u8 = 0x16;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// A client that is turned away tries again at once.
const WARNING_PERIOD: Duration = Duration::from_secs(1);

/// The default takes plain connections only.
#[derive(Clone, Default)]
pub struct Acceptor {
    mode: Mode,
    config: Option<Arc<Renewed<ServerConfig>>>,
    warned_at: Arc<Mutex<Option<Instant>>>,
}

impl Acceptor {
    pub fn new(config: &TlsConfig) -> Result<Self, ConfigError> {
        if config.client_auth == ClientAuth::Require && config.mode != Mode::Enforcing {
            tracing::warn!("clients need no certificate unless tls.server.mode is enforcing");
        }
        Self::with(config, build)
    }

    /// Its clients insist that the handshake names the protocol.
    pub fn for_http2(config: &TlsConfig) -> Result<Self, ConfigError> {
        Self::with(config, |config, files| {
            let mut server = build(config, files)?;
            server.alpn_protocols = vec![b"h2".into()];
            Ok(server)
        })
    }

    fn with(config: &TlsConfig, build: Build<ServerConfig>) -> Result<Self, ConfigError> {
        let mode = config.mode;
        let renewed = (mode != Mode::Disabled).then(|| Renewed::new(config, build)).transpose()?;
        Ok(Self { mode, config: renewed.map(Arc::new), ..Self::default() })
    }

    async fn secure(&self, socket: TcpStream, first_byte: u8) -> io::Result<Stream> {
        match (&self.config, first_byte == HANDSHAKE) {
            (Some(config), true) => {
                let handshake = TlsAcceptor::from(config.get()).accept(socket);
                Ok(Stream::Right(Box::new(timeout(HANDSHAKE_LIMIT, handshake).await??)))
            }
            (None, true) => Err(io::Error::other("it uses TLS, and tls.server.mode is disabled")),
            (_, false) if self.mode == Mode::Enforcing => {
                Err(io::Error::other("it does not use TLS, and tls.server.mode is enforcing"))
            }
            (_, false) => Ok(Stream::Left(socket)),
        }
    }

    fn warn(&self, peer: SocketAddr, error: &io::Error) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= WARNING_PERIOD) {
            *warned_at = Some(Instant::now());
            tracing::warn!(%peer, "refused a connection: {error}");
        }
    }
}

/// A connection that has yet to show its kind.
pub struct Incoming {
    pub socket: TcpStream,
    pub peer: SocketAddr,
    pub(crate) acceptor: Acceptor,
}

impl Incoming {
    /// `None` if it is refused, closes, or says nothing within `patience`.
    pub async fn open(self, patience: Duration) -> Option<Stream> {
        let (Self { socket, peer, acceptor }, mut first) = (self, [0]);
        socket.set_nodelay(true).ok()?;
        timeout(patience, socket.peek(&mut first)).await.ok()?.ok().filter(|&len| len > 0)?;
        // The state of a handshake is large, and every connection's task would have room for it.
        let secured = Box::pin(acceptor.secure(socket, first[0])).await;
        secured.inspect_err(|error| acceptor.warn(peer, error)).ok()
    }
}

fn build(config: &TlsConfig, files: &mut Files) -> Result<ServerConfig, ConfigError> {
    let identity = match (&config.server_chain, &config.server_key) {
        (Some(chain), Some(key)) => files.identity(chain, key)?,
        (None, None) => self_signed()?,
        (Some(_), None) => Err(config.refuse("tls.server.certPath", "set tls.server.keyPath too"))?,
        (None, Some(_)) => Err(config.refuse("tls.server.keyPath", "set tls.server.certPath too"))?,
    };
    let clients = match (config.client_auth, &config.server_roots) {
        (ClientAuth::None, _) => WebPkiClientVerifier::no_client_auth(),
        (need, Some(path)) => {
            let roots = files.roots(path)?.into();
            let check = WebPkiClientVerifier::builder_with_provider(roots, provider());
            let is_optional = need == ClientAuth::Optional;
            let check = if is_optional { check.allow_unauthenticated() } else { check };
            check.build().map_err(|error| fault(path, error))?
        }
        (_, None) => {
            let remedy = "set tls.server.trustCertPath, by which certificates are checked";
            return Err(config.refuse("tls.server.need.client.auth", remedy));
        }
    };
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(failure)?;
    Ok(builder.with_client_cert_verifier(clients).with_cert_resolver(Arc::new(identity)))
}

fn self_signed() -> Result<SingleCertAndKey, ConfigError> {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).map_err(failure)?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into();
    Ok(CertifiedKey::from_der(vec![made.cert.into()], key, &provider()).map_err(failure)?.into())
}

pub(super) fn failure(cause: impl Display) -> ConfigError {
    ConfigError { place: None, problem: Problem::Malformed(format!("cannot set up TLS: {cause}")) }
}
