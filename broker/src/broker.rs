//! Putting a broker together, and taking it apart in the right order.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use apogee_client::{Client, RegistrarConfig};
use apogee_common::config::ConfigError;
use apogee_remoting::server::{ListenError, Listener};
use apogee_store::{OpenError, Options, Store, Workers, WriteError};
use tokio::{net::lookup_host, task::JoinSet, time::Instant};

use crate::{
    config::BrokerConfig,
    front::{Capabilities, Session},
    groups::{Groups, Locks, Offsets},
    members::Members,
    pop::Pops,
    produce::Produce,
    pull::Pulls,
    retries::Retries,
    store_options::store_options,
    timers::{Timers, delay::Delays},
    topics::{Routes, Topics},
    traffic::Traffic,
    transactions::Transactions,
};

/// How often what has been silent for too long is forgotten.
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
/// Clients give a request for their assignment 3 s.
const ROUTE_PATIENCE: Duration = Duration::from_secs(1);
const STOP_POLL: Duration = Duration::from_millis(1);
/// Clients with `vipChannelEnabled` connect this far below the port in the route.
const VIP_DISTANCE: u16 = 2;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("brokerIP1 is {0:?}, which has no address")]
    Host(String),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}

/// A running broker. Dropping it without [`stop`](Self::stop) is like a crash.
pub struct Broker {
    address: String,
    tasks: JoinSet<()>,
    workers: Workers,
    parts: Arc<Capabilities>,
}

impl Broker {
    /// Returns once the broker serves, and its name servers have had a chance to hear of it.
    pub async fn start(config: BrokerConfig) -> Result<Self, StartError> {
        Self::start_with(config, |_| {}).await
    }

    /// Lets `adjust` set what no key does, such as the disk.
    pub async fn start_with(
        config: BrokerConfig,
        adjust: impl FnOnce(&mut Options),
    ) -> Result<Self, StartError> {
        config.check()?;
        let listeners = listen(&config)?;
        let port = listeners[0].address().port();
        let host = resolve(&config.broker_ip1, port).await?;
        if config.bind_address.is_loopback() && !host.ip().is_loopback() {
            tracing::warn!(
                "clients will be sent to {host}, but the broker listens on loopback only; \
                 unless that port is forwarded, set brokerIP1 or bindAddress"
            );
        }
        let mut options = store_options(&config, host);
        adjust(&mut options);
        // Nothing else runs yet, so blocking costs nobody.
        let store = Arc::new(Store::open(options)?);
        store.open_epoch()?;
        let workers = Workers::start(&store)?;

        let address = |port| match config.broker_ip1.contains(':') {
            true => SocketAddr::new(host.ip(), port).to_string(),
            false => format!("{}:{port}", config.broker_ip1),
        };
        let (address, ha_address) = (address(port), address(port.wrapping_add(1)));
        let parts = Arc::new(assemble(config, &store, address.clone(), ha_address)?);
        let mut tasks = JoinSet::new();
        for listener in listeners {
            let parts = parts.clone();
            let max_idle = parts.config.server_channel_max_idle_time;
            tasks.spawn(listener.serve(max_idle, move |peer| Session::new(parts.clone(), peer)));
        }
        tasks.spawn(parts.routes.clone().keep_current(parts.topics.clone()));
        tasks.spawn(parts.offsets.clone().keep_writing());
        let (enabled, groups) = (parts.config.notify_consumer_ids_changed_enable, store.clone());
        tasks.spawn(parts.members.clone().keep_notifying(move |group| {
            enabled && groups.group(group).is_none_or(|settings| settings.notify_members)
        }));
        tasks.spawn(parts.timers.clone().keep_firing());
        tasks.spawn(parts.transactions.clone().keep_checking());
        tasks.spawn(parts.pops.clone().keep_burying());
        tasks.spawn(sweep(parts.clone()));
        parts.routes.announced(&parts.topics).await;
        Ok(Self { address, tasks, workers, parts })
    }

    /// Where clients are told to connect, as `host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Leaves the routes, closes all connections, and puts everything on disk.
    pub async fn stop(mut self) -> Result<(), WriteError> {
        self.parts.routes.withdraw().await;
        self.tasks.shutdown().await;
        // A connection on another thread finishes its turn, and may answer commits in it. So does
        // a round of background work.
        let Capabilities { timers, transactions, pops, .. } = &*self.parts;
        let users = || {
            let background = [
                Arc::strong_count(timers),
                Arc::strong_count(transactions),
                Arc::strong_count(pops),
            ];
            background.into_iter().fold(Arc::strong_count(&self.parts), usize::max)
        };
        while users() > 1 {
            tokio::time::sleep(STOP_POLL).await;
        }
        let offsets_written = self.parts.offsets.write();
        drop(self.workers);
        self.parts.store.close().and(offsets_written)
    }
}

fn assemble(
    config: BrokerConfig,
    store: &Arc<Store>,
    address: String,
    ha_address: String,
) -> Result<Capabilities, WriteError> {
    let config = Arc::new(config);
    let offsets = Arc::new(Offsets::new(store.clone()));
    let topics = Arc::new(Topics::open(store.clone(), offsets.clone(), config.clone())?);
    let groups = Arc::new(Groups::new(store.clone(), config.auto_create_subscription_group));
    let members = Arc::new(Members::new(config.channel_expired_timeout));
    let traffic = Arc::new(Traffic::default());
    let pulls = Arc::new(Pulls::new(
        store.clone(),
        topics.clone(),
        groups.clone(),
        offsets.clone(),
        members.clone(),
        traffic.clone(),
        &config,
    ));
    let delays = Delays::new(&config);
    let retries =
        Arc::new(Retries::new(store.clone(), topics.clone(), groups.clone(), delays.clone()));
    let registration = RegistrarConfig {
        name_servers: config.namesrv_addr.clone(),
        cluster: config.broker_cluster_name.clone(),
        broker_name: config.broker_name.clone(),
        broker_id: config.broker_id,
        address,
        ha_address,
        period: config.register_name_server_period,
        limit: config.register_broker_timeout,
    };
    Ok(Capabilities {
        routes: Arc::new(Routes::start(registration, &topics)),
        produce: Produce::new(store.clone(), topics.clone(), traffic.clone(), &config),
        pops: Arc::new(Pops::new(
            store.clone(),
            topics.clone(),
            offsets.clone(),
            pulls.clone(),
            retries.clone(),
            delays.clone(),
        )),
        timers: Arc::new(Timers::new(store.clone(), delays)),
        transactions: Arc::new(Transactions::new(store.clone(), members.clone(), config.clone())),
        cluster: Client::new(config.namesrv_addr.clone(), ROUTE_PATIENCE),
        peers: Default::default(),
        started: Instant::now(),
        locks: Locks::new(store.clone(), config.queue_lock_lease),
        store: store.clone(),
        config,
        topics,
        groups,
        offsets,
        members,
        pulls,
        retries,
        traffic,
    })
}

async fn sweep(parts: Arc<Capabilities>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD.min(parts.config.channel_expired_timeout / 4)).await;
        parts.members.expire();
        parts.locks.sweep();
        parts.traffic.sweep();
    }
}

/// Binds the main port, then the VIP port.
fn listen(config: &BrokerConfig) -> Result<[Listener; 2], ListenError> {
    let bind = |port| Listener::bind(SocketAddr::new(config.bind_address, port));
    let pair = || {
        let main = bind(config.listen_port)?;
        let vip = bind(main.address().port().saturating_sub(VIP_DISTANCE))?;
        Ok([main, vip])
    };
    // A port that the kernel picks may have a taken one below it.
    let retries = if config.listen_port == 0 { 20 } else { 0 };
    (0..retries).fold(pair(), |bound, _| bound.or_else(|_| pair()))
}

/// The address for message ids. IPv4 if there is one, because C++ clients misread the other.
async fn resolve(host: &str, port: u16) -> Result<SocketAddr, StartError> {
    let addresses = lookup_host((host.trim_matches(['[', ']']), port)).await.into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| StartError::Host(host.into()))
}
