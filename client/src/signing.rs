//! Signing as the account in an installation's `conf/tools.yml`.

use std::{path::Path, sync::Arc};

use apogee_acl::{FileError, Keyring};
use apogee_remoting::Dialer;

/// It signs nothing if there is no such file.
pub fn dialer(home: &Path) -> Result<Dialer, FileError> {
    let signing = |keyring: Keyring| {
        Dialer::signing(Arc::new(move |fields, body| keyring.sign(fields, body)))
    };
    Ok(Keyring::open(home)?.map(signing).unwrap_or_default())
}

/// A server without access control may have no use for the file, so a faulty one does not stop it.
pub fn server_dialer(home: &Path, has_acl: bool) -> Result<Dialer, FileError> {
    match dialer(home) {
        Err(error) if !has_acl => {
            tracing::warn!("{error}; requests to other servers are not signed");
            Ok(Dialer::default())
        }
        dialer => dialer,
    }
}
