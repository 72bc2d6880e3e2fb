//! The way to another cluster's masters. All links to it share one connection to each.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use apogee_acl::Credentials;
use apogee_client::{Client, Error, Failure};
use apogee_common::{
    ClusterName,
    config::{ConfigError, tls::TlsConfig},
};
use apogee_remoting::{
    Dialer,
    client::{Call, CallError, Connection},
    protocol::{links::OnLink, status},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Mutex as Turn, Semaphore},
    time::{Instant, timeout, timeout_at},
};

use crate::{Fault, wire};

const CALL_LIMIT: Duration = Duration::from_secs(4);
const LOOKUP_LIFE: Duration = Duration::from_millis(200);
/// A line that answers nothing for this long is dead, unless a large request explains that.
const SILENCE: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_PER_MILLI: u64 = 128;
const BATCHES_IN_THE_MAKING: usize = 4;

/// The address of each broker group's master, if it has one.
type Masters = Arc<BTreeMap<String, Option<String>>>;

pub struct Remote {
    pub name: ClusterName,
    pub settings: apogee_catalog::Remote,
    pub(crate) client: Client,
    lookup: Turn<Option<(Instant, Result<Masters, String>)>>,
    /// By address. Each closes with the last link that uses it.
    lines: Mutex<BTreeMap<String, Arc<Turn<Weak<Line>>>>>,
}

impl Remote {
    /// Of this broker's own ways, it takes only the certificate that `tls` shows to servers.
    pub fn new(
        name: ClusterName,
        settings: apogee_catalog::Remote,
        tls: &TlsConfig,
    ) -> Result<Self, ConfigError> {
        let mut tls = TlsConfig { enable: Some(settings.tls), ..tls.clone() };
        if let Some(path) = &settings.trust_cert_path {
            (tls.client_roots, tls.auth_server) = (Some(path.into()), Some(true));
        }
        let signing =
            settings.access_key.as_ref().zip(settings.secret_key.as_ref()).map(|(key, secret)| {
                let credentials = Credentials::new(key, &secret.0);
                Dialer::signing(Arc::new(move |fields, body| credentials.sign(fields, body)))
            });
        let dialer = signing.unwrap_or_default().with_tls(&tls)?;
        let client = Client::new(settings.name_servers(), CALL_LIMIT).with_dialer(dialer);
        Ok(Self { name, settings, client, lookup: Turn::default(), lines: Mutex::default() })
    }

    /// While no name server answers, the last answer holds.
    pub(crate) async fn masters(&self) -> Result<Masters, Fault> {
        let mut known = self.lookup.lock().await;
        let found = match known.clone() {
            Some((at, found)) if at.elapsed() < LOOKUP_LIFE => found,
            last => {
                let last = last.and_then(|(_, found)| found.ok());
                let found = self.look_up().await.or_else(|fault| last.ok_or(fault.to_string()));
                known.insert((Instant::now(), found)).1.clone()
            }
        };
        found.map_err(Fault::Earlier)
    }

    async fn look_up(&self) -> Result<Masters, Fault> {
        let all = self.client.clusters().await?;
        if !all.clusters.contains_key(&*self.name) {
            let known = Vec::from_iter(all.clusters.into_keys()).join(", ");
            return Err(Fault::NoCluster(self.name.clone(), known));
        }
        let own = all.brokers.into_values().filter(|group| {
            group.cluster == *self.name && !self.settings.gone_brokers.contains(&group.name)
        });
        Ok(Arc::new(
            own.map(|group| (group.name.clone(), group.master().map(Into::into))).collect(),
        ))
    }

    pub(crate) async fn line(&self, broker: &str) -> Result<Arc<Line>, Fault> {
        let address = self.masters().await?.get(broker).cloned().flatten();
        let address = address.ok_or_else(|| Fault::NoMaster(broker.into()))?;
        let slot = self.lines.lock().entry(address.clone()).or_default().clone();
        let dial = async {
            let mut slot = slot.lock().await;
            if let Some(open) = slot.upgrade().filter(|line| line.is_alive()) {
                return Ok(open);
            }
            let line = Arc::new(Line {
                connection: self.client.dialer().open(&*address, CALL_LIMIT).await?,
                address: address.clone(),
                making: Semaphore::new(BATCHES_IN_THE_MAKING),
                heard_at: Instant::now().into(),
                busy_until: Instant::now().into(),
                is_silent: false.into(),
            });
            *slot = Arc::downgrade(&line);
            Ok(line)
        };
        let late = Err(CallError::Connect(io::ErrorKind::TimedOut.into()));
        let line = timeout(CALL_LIMIT, dial).await.unwrap_or(late);
        Ok(line.map_err(|error| Error::Server { address, failure: error.into() })?)
    }
}

pub(crate) struct Line {
    connection: Connection,
    address: String,
    /// Bounds the memory and the threads that its links take.
    pub making: Semaphore,
    heard_at: Mutex<Instant>,
    /// When the slowest line would have carried each of its requests.
    busy_until: Mutex<Instant>,
    is_silent: AtomicBool,
}

impl Line {
    fn is_alive(&self) -> bool {
        !self.connection.is_closed() && !self.is_silent.load(Relaxed)
    }

    pub async fn closed(&self) -> Fault {
        self.fault(CallError::Closed(self.connection.closed().await))
    }

    /// Requests are carried out in the order in which this returns.
    pub async fn start(&self, code: i32, link: &OnLink, body: &[u8]) -> Result<Call, Fault> {
        let carried_at =
            Instant::now() + Duration::from_millis(body.len() as u64 / SLOWEST_BYTES_PER_MILLI);
        {
            let mut busy_until = self.busy_until.lock();
            *busy_until = carried_at.max(*busy_until);
        }
        self.while_heard(self.connection.start(code, link, body)).await
    }

    pub async fn finish(&self, call: Call) -> Result<Vec<u8>, Fault> {
        let reply = self.while_heard(call.reply()).await?;
        *self.heard_at.lock() = Instant::now();
        match reply.code {
            status::SUCCESS => Ok(reply.body),
            code => Err(self.fault(Failure::Refused { code, remark: reply.remark })),
        }
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        code: i32,
        link: &OnLink,
        body: &[u8],
    ) -> Result<T, Fault> {
        Ok(wire::decode(&self.finish(self.start(code, link, body).await?).await?)?)
    }

    /// A request may wait long behind others on a slow line, so it has no time limit of its own.
    async fn while_heard<T>(
        &self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, Fault> {
        let (mut work, mut since) = (std::pin::pin!(work), Instant::now());
        loop {
            let patience = SILENCE + self.busy_until.lock().saturating_duration_since(since);
            if let Ok(done) = timeout_at(since + patience, &mut work).await {
                return done.map_err(|error| self.fault(error));
            }
            let heard_at = *self.heard_at.lock();
            if heard_at <= since {
                self.is_silent.store(true, Relaxed);
                return Err(self.fault(CallError::Timeout(patience)));
            }
            since = heard_at;
        }
    }

    fn fault(&self, failure: impl Into<Failure>) -> Fault {
        Error::Server { address: self.address.clone(), failure: failure.into() }.into()
    }
}
