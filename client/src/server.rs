//! Calls to one address, over a pooled connection.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use apogee_remoting::{
    Dialer,
    client::{CallError, Connection, Response},
    header::Header,
    protocol::{config, status},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{Error, Failure};

/// One connection per address, opened on first use and again after it closes.
pub(crate) struct Pool {
    connections: Mutex<HashMap<String, Arc<Connection>>>,
    limit: Duration,
    pub dialer: Dialer,
    /// For how long calls to a server fail at once after one has timed out, and since when they do.
    pub shun_for: Duration,
    silent: Mutex<HashMap<String, Instant>>,
}

impl Pool {
    pub fn new(limit: Duration) -> Self {
        Self {
            connections: Mutex::default(),
            limit,
            dialer: Dialer::default(),
            shun_for: Duration::ZERO,
            silent: Mutex::default(),
        }
    }

    fn is_shunned(&self, address: &str) -> bool {
        let mut silent = self.silent.lock();
        silent.retain(|_, since| since.elapsed() < self.shun_for);
        silent.contains_key(address)
    }

    async fn connection(&self, address: &str) -> Result<Arc<Connection>, CallError> {
        if let Some(open) = self.connections.lock().get(address).filter(|c| !c.is_closed()) {
            return Ok(open.clone());
        }
        let opened = Arc::new(self.dialer.open(address, self.limit).await?);
        let mut connections = self.connections.lock();
        connections.retain(|_, connection| !connection.is_closed());
        Ok(connections.entry(address.into()).or_insert(opened).clone())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Server<'a> {
    pub pool: &'a Pool,
    pub address: &'a str,
}

impl Server<'_> {
    /// Makes a call whose reply, whatever its code, is left to `read`.
    pub async fn exchange<'h, T>(
        self,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
        read: impl FnOnce(Response) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let call = async {
            let connection = self.pool.connection(self.address).await?;
            let response = connection.call(code, header, body, self.pool.limit).await;
            if matches!(response, Err(CallError::Timeout(_))) {
                // A host that vanished closes nothing, so only a new connection can tell.
                self.pool.connections.lock().remove(self.address);
            }
            read(response?)
        };
        if self.pool.is_shunned(self.address) {
            return Err(self.error(CallError::Timeout(self.pool.limit)));
        }
        call.await.map_err(|failure| {
            if is_silence(&failure) {
                self.pool.silent.lock().insert(self.address.into(), Instant::now());
            }
            self.error(failure)
        })
    }

    /// A call that is answered with success alone.
    pub async fn order<'h>(
        self,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
    ) -> Result<(), Error> {
        self.exchange(code, header, body, |response| success(response).map(drop)).await
    }

    /// A call that is answered with header fields.
    pub async fn fields<'h, T: for<'r> Header<'r>>(
        self,
        code: i32,
        header: &impl Header<'h>,
    ) -> Result<T, Error> {
        self.exchange(code, header, &[], |response| Ok(success(response)?.header()?)).await
    }

    /// A call that is answered with a JSON body.
    pub async fn json<'h, T: DeserializeOwned>(
        self,
        code: i32,
        header: &impl Header<'h>,
    ) -> Result<T, Error> {
        self.exchange(code, header, &[], |response| Ok(success(response)?.json()?)).await
    }

    /// A call that is answered with a server's config.
    pub async fn properties(self, code: i32) -> Result<BTreeMap<String, String>, Error> {
        let read = |response| Ok(config::parse(&success(response)?.body)?.into_iter().collect());
        self.exchange(code, &(), &[], read).await
    }

    /// A call that changes one key of a server's config.
    pub async fn set_property(self, code: i32, key: &str, value: &str) -> Result<(), Error> {
        self.order(code, &(), &config::entry(key, value).map_err(|error| self.error(error))?).await
    }

    pub fn error(self, failure: impl Into<Failure>) -> Error {
        Error::Server { address: self.address.into(), failure: failure.into() }
    }
}

fn is_silence(failure: &Failure) -> bool {
    match failure {
        Failure::Call(CallError::Connect(error)) => error.kind() == io::ErrorKind::TimedOut,
        failure => matches!(failure, Failure::Call(CallError::Timeout(_))),
    }
}

pub(crate) fn success(response: Response) -> Result<Response, Failure> {
    if response.code == status::SUCCESS { Ok(response) } else { Err(refusal(response)) }
}

pub(crate) fn refusal(response: Response) -> Failure {
    Failure::Refused { code: response.code, remark: response.remark }
}

/// Turns the refusal that means "there is none" into `None`.
pub(crate) fn none_if<T>(code: i32, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(code) => Ok(None),
        result => result.map(Some),
    }
}
