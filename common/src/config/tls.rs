//! The keys for TLS, which every server and `mqadmin` have. `docs/security.md` describes them.

use std::path::PathBuf;

use super::syntax::{Choice, FLAG, FilePath, Optional};

/// What the keys start with, in RocketMQ's file for them and among Java's options too.
pub(super) const PREFIX: &str = "tls.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Mode {
    #[default]
    Disabled,
    /// Each connection chooses.
    Permissive,
    Enforcing,
}

const MODE: Choice<Mode> = Choice(&[
    ("disabled", Mode::Disabled),
    ("permissive", Mode::Permissive),
    ("enforcing", Mode::Enforcing),
]);

/// Whether a server asks for a client's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Optional,
    Require,
}

const CLIENT_AUTH: Choice<ClientAuth> = Choice(&[
    ("none", ClientAuth::None),
    ("optional", ClientAuth::Optional),
    ("require", ClientAuth::Require),
]);

const PEM: Optional<FilePath> = Optional(FilePath);

crate::settings! {
    pub struct TlsConfig {
        /// Has more of these keys. Unset, it is RocketMQ's usual file if there is one.
        "tls.config.file" => file: Option<PathBuf> = None, Optional(FilePath);

        "tls.server.mode" => mode: Mode = Mode::Permissive, MODE;
        /// Without the two, a server makes a certificate for itself.
        "tls.server.certPath" => server_chain: Option<PathBuf> = None, PEM;
        "tls.server.keyPath" => server_key: Option<PathBuf> = None, PEM;
        "tls.server.need.client.auth" => client_auth: ClientAuth = ClientAuth::None, CLIENT_AUTH;
        /// Who signs clients' certificates.
        "tls.server.trustCertPath" => server_roots: Option<PathBuf> = None, PEM;

        /// For the connections that this process opens, like the rest.
        "tls.enable" | "useTLS" => enable: Option<bool> = None, Optional(FLAG), effective = dials;
        "tls.client.certPath" => client_chain: Option<PathBuf> = None, PEM;
        "tls.client.keyPath" => client_key: Option<PathBuf> = None, PEM;
        "tls.client.authServer" => auth_server: Option<bool> = None,
            Optional(FLAG), effective = checks_servers;
        /// Who signs servers' certificates.
        "tls.client.trustCertPath" => client_roots: Option<PathBuf> = None, PEM;
    }
}

impl TlsConfig {
    pub fn dials(&self) -> bool {
        self.enable.unwrap_or(self.mode == Mode::Enforcing)
    }

    pub fn checks_servers(&self) -> bool {
        self.auth_server.unwrap_or(self.client_roots.is_some())
    }
}
