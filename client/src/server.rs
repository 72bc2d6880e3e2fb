//! Calls to one address, over a pooled connection.

use std::{collections::HashMap, sync::Arc, time::Duration};

use apogee_remoting::{
    Dialer,
    client::{CallError, Connection, Response},
    header::Header,
    protocol::status,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{Error, Failure};

/// One connection per address, opened on first use and again after it closes.
pub(crate) struct Pool {
    connections: Mutex<HashMap<String, Arc<Connection>>>,
    limit: Duration,
    pub dialer: Dialer,
}

impl Pool {
    pub fn new(limit: Duration) -> Self {
        Self { connections: Mutex::default(), limit, dialer: Dialer::default() }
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
        call.await.map_err(|failure| self.error(failure))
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

    pub fn error(self, failure: impl Into<Failure>) -> Error {
        Error::Server { address: self.address.into(), failure: failure.into() }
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
