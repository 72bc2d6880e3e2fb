//! The calling end.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    sync::Arc,
};

use apogee_common::config::{ConfigError, Settings, tls::TlsConfig};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    StreamOwned,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{
    Stream,
    accept::failure,
    files::{Files, Renewed},
    provider,
};

/// A connection of either kind, for code without a runtime.
pub trait Blocking: Read + Write + Send {}

impl<S: Read + Write + Send> Blocking for S {}

#[derive(Clone)]
pub struct Connector(Arc<Renewed<ClientConfig>>);

impl Connector {
    pub fn new(config: &TlsConfig) -> Result<Self, ConfigError> {
        Ok(Self(Arc::new(Renewed::new(config, build)?)))
    }

    pub async fn secure(&self, socket: TcpStream) -> io::Result<Stream> {
        let name = socket.peer_addr()?.ip().into();
        let stream = Box::pin(TlsConnector::from(self.0.get()).connect(name, socket)).await;
        let explain = |error: io::Error| io::Error::new(error.kind(), format!("in TLS: {error}"));
        Ok(Stream::Right(Box::new(stream.map_err(explain)?)))
    }

    /// The handshake is made along with the first reads and writes.
    pub fn wrap(
        &self,
        socket: impl Blocking + 'static,
        server: SocketAddr,
    ) -> io::Result<Box<dyn Blocking>> {
        let tls = ClientConnection::new(self.0.get(), server.ip().into());
        Ok(Box::new(StreamOwned::new(tls.map_err(io::Error::other)?, socket)))
    }
}

fn build(config: &TlsConfig, files: &mut Files) -> Result<ClientConfig, ConfigError> {
    let no_roots = || config.refuse("tls.client.authServer", "set tls.client.trustCertPath too");
    let roots = || files.roots(config.client_roots.as_ref().ok_or_else(no_roots)?);
    let roots = config.checks_servers().then(roots).transpose()?;
    let check = Check { roots, algorithms: provider().signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(failure)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(check));
    match (&config.client_chain, &config.client_key) {
        (Some(chain), Some(key)) => {
            Ok(builder.with_client_cert_resolver(Arc::new(files.identity(chain, key)?)))
        }
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(_), None) => Err(config.refuse("tls.client.certPath", "set tls.client.keyPath too")),
        (None, Some(_)) => Err(config.refuse("tls.client.keyPath", "set tls.client.certPath too")),
    }
}

/// As RocketMQ does, it asks who signed a certificate but not which host that names: routes give
/// addresses, and the certificates of existing clusters do not list them.
#[derive(Debug)]
struct Check {
    /// Without them, any server is believed.
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl Check {
    fn signature(&self, verify: impl FnOnce() -> Signed) -> Signed {
        if self.roots.is_some() { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

impl ServerCertVerifier for Check {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let (own, algorithms) = (own.try_into()?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, algorithms)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        self.signature(|| verify_tls12_signature(message, by, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        self.signature(|| verify_tls13_signature(message, by, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
