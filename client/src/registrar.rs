//! Keeps a broker's routes on every name server.
//!
//! Each name server has a task and a connection of its own, so a dead one delays no other. A name
//! server forgets a broker whose connection closes, so the connection is held open and watched.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use apogee_common::{
    Timestamp, TopicName, TopicSettings, config::listeners::Listeners, record::crc,
};
use apogee_remoting::{
    Dialer,
    client::{CallError, Connection},
    json,
    protocol::{
        DataVersion, code,
        registration::{BrokerIdentity, RegisterBroker, Registration},
        topics::AllTopics,
    },
};
use parking_lot::Mutex;
use tokio::{
    net::lookup_host,
    sync::{oneshot, watch},
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{Failure, server::success};

/// With [`CONNECT_LIMIT`], this has the routes back within 2 s of a name server's return.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const CONNECT_LIMIT: Duration = Duration::from_secs(1);
/// Closing the connection has the same effect, so the answer is not worth more.
const UNREGISTER_LIMIT: Duration = Duration::from_secs(1);
/// Name servers drop a broker after this much silence, unless it asks for more.
const USUAL_SILENCE: Duration = Duration::from_secs(120);
/// Settles every ticket, so that nobody waits for a name server that is known to be failing.
const FAILING: u64 = u64::MAX;

/// The topics as routes are to show them, so with the broker's own permission applied.
pub type TopicTable = Arc<BTreeMap<TopicName, TopicSettings>>;

/// What changes in a broker's registration.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub topics: TopicTable,
    pub broker_id: u64,
    /// In which a controller elected it. Name servers keep the master with the highest.
    pub epoch: u32,
}

#[derive(Debug, Clone)]
pub struct RegistrarConfig {
    pub name_servers: Vec<String>,
    pub cluster: String,
    pub broker_name: String,
    /// Where clients reach the broker, as `host:port`.
    pub address: String,
    /// Where the clients of each listener reach it.
    pub listeners: Listeners<String>,
    /// Where slaves reach it.
    pub ha_address: String,
    pub period: Duration,
    /// How long to wait for a name server's answer.
    pub limit: Duration,
    pub dialer: Dialer,
}

/// Dropping it unregisters too, without waiting.
pub struct Registrar {
    /// Counts the calls of [`Self::announced`]. None tells the links to stop.
    tickets: watch::Sender<Option<u64>>,
    /// By name server.
    links: Mutex<BTreeMap<String, Handle>>,
    config: Arc<RegistrarConfig>,
    listing: watch::Receiver<Listing>,
    /// Told when a link has unregistered, because another may lead to the same name server.
    partings: watch::Sender<()>,
}

/// Dropping it has its link unregister.
struct Handle {
    /// The last ticket that the link has settled. It closes when the link has ended.
    settled: watch::Receiver<u64>,
    _wanted: oneshot::Sender<()>,
}

impl Registrar {
    /// Registers at once, after each change of `listing`, and every period.
    pub fn start(config: RegistrarConfig, listing: watch::Receiver<Listing>) -> Self {
        let (tickets, config) = (watch::Sender::new(Some(0)), Arc::new(config));
        let (links, partings) = Default::default();
        let registrar = Self { tickets, links, config, listing, partings };
        registrar.set_name_servers(&registrar.config.name_servers);
        registrar
    }

    /// Those that stay see no gap in the routes.
    pub fn set_name_servers(&self, name_servers: &[String]) {
        let mut links = self.links.lock();
        links.retain(|name_server, _| name_servers.contains(name_server));
        for name_server in name_servers {
            links.entry(name_server.clone()).or_insert_with(|| self.start_link(name_server));
        }
    }

    fn start_link(&self, name_server: &str) -> Handle {
        let ((settled, watcher), (wanted, unwanted)) = (watch::channel(0), oneshot::channel());
        let link = Link {
            name_server: name_server.into(),
            config: self.config.clone(),
            listing: self.listing.clone(),
            tickets: self.tickets.subscribe(),
            partings: self.partings.clone(),
            settled,
            version: DataVersion { timestamp: Timestamp::now(), ..DataVersion::default() },
            connection: None,
        };
        tokio::spawn(link.run(unwanted));
        Handle { settled: watcher, _wanted: wanted }
    }

    fn settled(&self) -> Vec<watch::Receiver<u64>> {
        self.links.lock().values().map(|link| link.settled.clone()).collect()
    }

    /// Waits until each name server has the table as it is now, or is failing. Returns whether
    /// that happened within `limit`.
    pub async fn announced(&self, limit: Duration) -> bool {
        let mut ticket = 0;
        self.tickets.send_modify(|tickets| {
            *tickets = tickets.map(|last| last + 1);
            ticket = tickets.unwrap_or(FAILING);
        });
        let all = async {
            for mut settled in self.settled() {
                _ = settled.wait_for(|settled| *settled >= ticket).await;
            }
        };
        timeout(limit, all).await.is_ok()
    }

    /// Unregisters from all name servers, which takes a second at most.
    pub async fn stop(&self) {
        self.tickets.send_replace(None);
        for mut settled in self.settled() {
            _ = settled.wait_for(|_| false).await;
        }
    }
}

/// The dealings with one name server.
struct Link {
    name_server: String,
    config: Arc<RegistrarConfig>,
    listing: watch::Receiver<Listing>,
    tickets: watch::Receiver<Option<u64>>,
    partings: watch::Sender<()>,
    settled: watch::Sender<u64>,
    /// Changes only with the table: on a new version RocketMQ's name server undoes `wipeWritePerm`.
    version: DataVersion,
    connection: Option<Arc<Connection>>,
}

impl Link {
    async fn run(mut self, unwanted: oneshot::Receiver<()>) {
        let mut tickets = self.tickets.clone();
        tokio::select! {
            biased;
            _ = tickets.wait_for(Option::is_none) => {}
            _ = unwanted => {}
            never = self.persist() => match never {},
        }
        if let Some(connection) = &self.connection {
            let identity = BrokerIdentity {
                cluster: self.config.cluster.clone(),
                broker_name: self.config.broker_name.clone(),
                broker_id: Some(self.listing.borrow().broker_id),
                address: self.config.address.clone(),
            };
            _ = connection.call(code::UNREGISTER_BROKER, &identity, &[], UNREGISTER_LIMIT).await;
            self.partings.send_replace(());
        }
    }

    async fn persist(&mut self) -> Infallible {
        loop {
            let Err(failure) = self.keep_registered().await;
            if self.settled.send_replace(FAILING) != FAILING {
                let cause = failure.to_string();
                tracing::warn!(name_server = self.name_server, cause, "not registered; retrying");
            }
            // After a refusal the earlier routes stand for as long as the connection does.
            if !matches!(failure, Failure::Refused { .. }) {
                self.connection = None;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn keep_registered(&mut self) -> Result<Infallible, Failure> {
        let connection = match &self.connection {
            Some(connection) => connection.clone(),
            None => self.connect().await?,
        };
        let first = self.listing.borrow().clone();
        if first.topics.len() == 1 {
            // RocketMQ's name server refuses a first registration that has exactly one topic.
            self.register(&connection, Listing { topics: TopicTable::default(), ..first }, false)
                .await?;
        }
        self.version.counter += 1;
        let (mut due, mut partings) = (Instant::now(), self.partings.subscribe());
        loop {
            // The ticket is read first, so the table is at least as new as its holder saw it.
            let ticket = self.tickets.borrow_and_update().unwrap_or_default();
            let (listing, changed) = {
                let listing = self.listing.borrow_and_update();
                (listing.clone(), listing.has_changed())
            };
            if changed || Instant::now() >= due {
                self.version.counter += u64::from(changed);
                self.register(&connection, listing, true).await?;
                due = Instant::now() + self.config.period;
            }
            if self.settled.send_replace(ticket) == FAILING {
                tracing::info!(name_server = self.name_server, "registered again");
            }
            tokio::select! {
                reason = connection.closed() => return Err(CallError::from(reason).into()),
                Ok(()) = self.listing.changed() => self.listing.mark_changed(),
                Ok(()) = self.tickets.changed() => {}
                Ok(()) = partings.changed() => due = Instant::now(),
                () = sleep_until(due) => {}
            }
        }
    }

    async fn connect(&mut self) -> Result<Arc<Connection>, CallError> {
        let limit = self.config.limit;
        let lookup = timeout(limit, lookup_host(&self.name_server)).await;
        let found = lookup.map_err(|_| CallError::Timeout(limit))?.map_err(CallError::Connect)?;
        let connection =
            self.config.dialer.open(found.collect::<Vec<_>>().as_slice(), CONNECT_LIMIT).await?;
        Ok(self.connection.insert(Arc::new(connection)).clone())
    }

    async fn register(
        &self,
        connection: &Connection,
        Listing { topics, broker_id, epoch }: Listing,
        complete: bool,
    ) -> Result<(), Failure> {
        let (config, version) =
            (&self.config, DataVersion { state_version: epoch.into(), ..self.version });
        // Many topics take many milliseconds, and this thread may be serving sends.
        let encode = spawn_blocking(move || {
            let topics = AllTopics::new(version, topics.iter());
            json::to_vec(&Registration { topics })
        });
        // It fails only when the runtime is shutting down.
        let Ok(body) = encode.await else { return Ok(()) };
        let request = RegisterBroker {
            cluster: config.cluster.clone(),
            broker_name: config.broker_name.clone(),
            broker_id,
            address: config.address.clone(),
            ha_address: config.ha_address.clone(),
            timeout_millis: Some(USUAL_SILENCE.max(config.period * 4).as_millis() as u64),
            compressed: false,
            body_crc: crc(&body),
            complete,
            listeners: config.listeners.clone(),
        };
        success(connection.call(code::REGISTER_BROKER, &request, &body, config.limit).await?)
            .map(drop)
    }
}
