//! Certificates and keys in PEM files.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_common::config::{ConfigError, Place, Problem, tls::TlsConfig};
use parking_lot::Mutex;
use rustls::{
    InconsistentKeys, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

const MAX_FILE_LEN: u64 = 1 << 20;
const RENEWAL_PERIOD: Duration = Duration::from_secs(1);

/// The files that have been read, with their bytes.
#[derive(Default, PartialEq)]
pub struct Files(BTreeMap<PathBuf, Vec<u8>>);

pub fn fault(path: &Path, cause: impl Display) -> ConfigError {
    Problem::Malformed(cause.to_string()).at(&Place::file(path))
}

impl Files {
    fn read(&mut self, path: &Path) -> Result<&[u8], ConfigError> {
        let bytes = self.0.entry(path.into()).insert_entry(Vec::new()).into_mut();
        let read = File::open(path).and_then(|it| it.take(MAX_FILE_LEN + 1).read_to_end(bytes));
        match read.map_err(|error| Problem::Unreadable(error).at(&Place::file(path)))? as u64 {
            ..=MAX_FILE_LEN => Ok(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)),
            _ => Err(fault(path, "a PEM file may hold at most 1 MiB")),
        }
    }

    fn certificates(&mut self, path: &Path) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
        let all = CertificateDer::pem_slice_iter(self.read(path)?).collect::<Result<Vec<_>, _>>();
        let all = all.ok().filter(|all| !all.is_empty());
        all.ok_or_else(|| fault(path, "expected certificates in PEM form"))
    }

    pub fn roots(&mut self, path: &Path) -> Result<RootCertStore, ConfigError> {
        let mut roots = RootCertStore::empty();
        let added = self.certificates(path)?.into_iter().try_for_each(|it| roots.add(it));
        added.map(|()| roots).map_err(|error| fault(path, error))
    }

    pub fn identity(&mut self, chain: &Path, key: &Path) -> Result<SingleCertAndKey, ConfigError> {
        // The parser's own errors quote the file.
        const NO_KEY: &str = "expected a private key in PEM form, without a password; \
                              `openssl pkey -in OLD -out NEW` removes one";
        let certificates = self.certificates(chain)?;
        let der = PrivateKeyDer::from_pem_slice(self.read(key)?).map_err(|_| fault(key, NO_KEY))?;
        let signer = super::provider().key_provider.load_private_key(der);
        let identity = CertifiedKey::new(certificates, signer.map_err(|error| fault(key, error))?);
        // Version 1 certificates, which old guides make, cannot be checked but serve Java clients.
        if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            let cause = format_args!("it is not the key of {}", chain.display());
            return Err(fault(key, cause));
        }
        Ok(identity.into())
    }

    fn are_current(&self) -> bool {
        let mut now = Self::default();
        self.0.keys().for_each(|path| drop(now.read(path)));
        now == *self
    }
}

pub type Build<T> = fn(&TlsConfig, &mut Files) -> Result<T, ConfigError>;

/// A value that is made anew when its files have changed, which is looked for as it is needed.
pub struct Renewed<T> {
    config: TlsConfig,
    build: Build<T>,
    state: Mutex<(Arc<T>, Files, Instant)>,
}

impl<T> Renewed<T> {
    pub fn new(config: &TlsConfig, build: Build<T>) -> Result<Self, ConfigError> {
        let mut files = Files::default();
        let value = Arc::new(build(config, &mut files)?);
        Ok(Self {
            config: config.clone(),
            build,
            state: Mutex::new((value, files, Instant::now())),
        })
    }

    pub fn get(&self) -> Arc<T> {
        let (value, files, looked_at) = &mut *self.state.lock();
        if looked_at.elapsed() >= RENEWAL_PERIOD {
            *looked_at = Instant::now();
            if !files.are_current() {
                *files = Files::default();
                match (self.build)(&self.config, files) {
                    Ok(new) => {
                        tracing::info!("renewed TLS files are in force");
                        *value = Arc::new(new);
                    }
                    Err(error) => tracing::error!("{error}; the last valid files stay in force"),
                }
            }
        }
        value.clone()
    }
}
