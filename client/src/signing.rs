//! How a process calls others: as the account in its installation's `conf/tools.yml`, and in TLS.

use std::{path::Path, sync::Arc};

use apogee_acl::{Credentials, FileError, Keyring, NO_WHITE_LIST};
use apogee_common::config::{ConfigError, Sources, Warning, rocketmq_home, tls::TlsConfig};
use apogee_remoting::Dialer;

#[derive(Debug, thiserror::Error)]
pub enum DialerError {
    #[error(transparent)]
    Account(#[from] FileError),
    #[error(transparent)]
    Tls(#[from] ConfigError),
}

/// It signs nothing if there is no such file.
fn signing(home: &Path) -> Result<Dialer, FileError> {
    let signing = |keyring: Keyring| {
        Dialer::signing(Arc::new(move |fields, body| keyring.sign(fields, body)))
    };
    Ok(Keyring::open(home)?.map(signing).unwrap_or_default())
}

/// For a program that has no config file.
pub fn tool_dialer() -> Result<(Dialer, Vec<Warning>), DialerError> {
    let mut sources = Sources::of_process(None)?;
    let dialer = signing(&rocketmq_home())?.with_tls(&sources.settings()?)?;
    Ok((dialer, sources.tls_warnings()))
}

/// For a program that acts for someone else: as this account or as nobody, and never as its host.
pub fn dialer_for(account: Option<Credentials>, own: &Dialer) -> Dialer {
    own.clone().with_signer(Arc::new(move |fields, body| {
        let all = [fields, &[(NO_WHITE_LIST.as_bytes(), b"true")]].concat();
        let signed = account.iter().flat_map(|account| account.sign(&all, body));
        signed.chain([(NO_WHITE_LIST, "true".into())]).collect()
    }))
}

/// A server without access control may have no use for the file, so a faulty one does not stop it.
pub fn server_dialer(home: &Path, has_acl: bool, tls: &TlsConfig) -> Result<Dialer, DialerError> {
    let dialer = match signing(home) {
        Err(error) if !has_acl => {
            tracing::warn!("{error}; requests to other servers are not signed");
            Dialer::default()
        }
        dialer => dialer?,
    };
    Ok(dialer.with_tls(tls)?)
}
