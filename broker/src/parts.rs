//! The capabilities of one broker, and which of them uses which.

use std::{sync::Arc, time::Duration};

use apogee_client::{Client, RegistrarConfig};
use apogee_common::config::{ChangeError, Live};
use apogee_ha::Node;
use apogee_remoting::server::Peer;
use apogee_store::Store;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{
    catalog::Catalog,
    config::BrokerConfig,
    groups::{Groups, Holders, Locks, Offsets},
    lifetimes::Lifetimes,
    links::Links,
    members::{ConnectionId, Members},
    pop::Pops,
    produce::Produce,
    pull::Pulls,
    retries::Retries,
    role::{Post, Role},
    store_options::set_expiry,
    timers::{Timers, delay::Delays},
    topics::{Routes, Topics},
    traffic::Traffic,
    transactions::Transactions,
};

/// Clients give a request for their assignment 3 s.
const ROUTE_PATIENCE: Duration = Duration::from_secs(1);

/// What the front door and the role can call. Capabilities get only the parts that they use.
pub struct Capabilities {
    /// As it was at the start. The keys that can change are read from `live`.
    pub config: Arc<BrokerConfig>,
    pub live: Arc<Live<BrokerConfig>>,
    pub store: Arc<Store>,
    pub node: Arc<Node>,
    pub role: Arc<Role>,
    pub catalog: Arc<Catalog>,
    pub lifetimes: Arc<Lifetimes>,
    pub topics: Arc<Topics>,
    pub routes: Arc<Routes>,
    pub groups: Arc<Groups>,
    pub offsets: Arc<Offsets>,
    pub holders: Arc<Holders>,
    pub locks: Locks,
    pub members: Arc<Members>,
    pub produce: Arc<Produce>,
    pub links: Arc<Links>,
    pub pulls: Arc<Pulls>,
    pub pops: Arc<Pops>,
    pub retries: Arc<Retries>,
    pub timers: Arc<Timers>,
    pub transactions: Arc<Transactions>,
    pub traffic: Arc<Traffic>,
    /// For the routes of other brokers.
    pub cluster: Mutex<Arc<Client>>,
    /// The open connections, for requests that one client's causes us to make of another.
    pub peers: Mutex<HashMap<ConnectionId, Peer>>,
}

impl Capabilities {
    pub fn assemble(
        live: Arc<Live<BrokerConfig>>,
        store: Arc<Store>,
        node: Arc<Node>,
        catalog: Arc<Catalog>,
    ) -> Self {
        let config = Arc::new(live.read().clone());
        let role = Arc::new(Role::new());
        let traffic = Arc::new(Traffic::default());
        let offsets = Arc::new(Offsets::new(store.clone(), node.side.clone(), traffic.clone()));
        let topics =
            Arc::new(Topics::new(store.clone(), offsets.clone(), catalog.clone(), live.clone()));
        let groups = Arc::new(Groups::new(store.clone(), catalog.clone(), live.clone()));
        let members = Arc::new(Members::new(config.channel_expired_timeout));
        let holders = Arc::new(Holders { offsets: offsets.clone(), members: members.clone() });
        let lifetimes = Arc::new(Lifetimes::new(
            store.clone(),
            catalog.clone(),
            holders.clone(),
            traffic.clone(),
            role.clone(),
            node.clone(),
        ));
        let pulls = Arc::new(Pulls::new(
            store.clone(),
            topics.clone(),
            groups.clone(),
            &holders,
            lifetimes.clone(),
            traffic.clone(),
            &config,
        ));
        let delays = Delays::new(&config);
        let retries = Arc::new(Retries::new(
            store.clone(),
            topics.clone(),
            groups.clone(),
            traffic.clone(),
            delays.clone(),
        ));
        let produce = Arc::new(Produce::new(
            store.clone(),
            topics.clone(),
            holders.clone(),
            lifetimes.clone(),
            traffic.clone(),
            &config,
        ));
        let timers = Arc::new(Timers::new(store.clone(), traffic.clone(), delays.clone()));
        let links = Links {
            store: store.clone(),
            config: config.clone(),
            topics: topics.clone(),
            groups: groups.clone(),
            holders: holders.clone(),
            produce: produce.clone(),
            timers: timers.clone(),
            lifetimes: lifetimes.clone(),
            traffic: traffic.clone(),
        };
        let registration = RegistrarConfig {
            name_servers: config.namesrv_addr.clone(),
            cluster: config.broker_cluster_name.clone(),
            broker_name: config.broker_name.clone(),
            address: config.address(),
            listeners: config.advertised_listeners.clone(),
            ha_address: config.ha_address(),
            period: config.register_name_server_period,
            limit: config.register_broker_timeout,
            dialer: node.card.dialer.clone(),
        };
        Self {
            routes: Arc::new(Routes::new(registration)),
            produce,
            links: links.into(),
            pops: Arc::new(Pops::new(
                store.clone(),
                topics.clone(),
                offsets.clone(),
                pulls.clone(),
                retries.clone(),
                traffic.clone(),
                delays,
            )),
            timers,
            transactions: Arc::new(Transactions::new(
                store.clone(),
                members.clone(),
                traffic.clone(),
                config.clone(),
            )),
            cluster: Mutex::new(cluster(&config, &node)),
            peers: Default::default(),
            locks: Locks::new(store.clone(), config.queue_lock_lease),
            role,
            catalog,
            lifetimes,
            store,
            node,
            config,
            live,
            topics,
            groups,
            offsets,
            holders,
            members,
            pulls,
            retries,
            traffic,
        }
    }

    /// Changes keys, for good. Blocks.
    pub fn reconfigure(&self, entries: &[(String, String)]) -> Result<(), ChangeError> {
        self.live.change(entries, |config| {
            self.store.change_retention(|rules| set_expiry(rules, config));
            self.catalog.follow_config(config);
            self.topics.follow_config(config.broker_permission);
            self.routes.set_name_servers(&config.namesrv_addr);
            *self.cluster.lock() = cluster(config, &self.node);
        })
    }

    /// Asks the name servers which topics the other brokers have.
    pub async fn count_topics(&self) {
        let cluster = self.cluster.lock().clone();
        self.topics.take_census(&cluster).await;
    }

    pub fn list_as(&self, broker_id: u64, epoch: u32) {
        self.routes.list_as(&self.topics, broker_id, epoch);
    }

    /// Changes where requests go, for idle connections too.
    pub fn stand(&self, post: Post, epoch: u32) {
        if self.role.set(post, epoch) {
            self.peers.lock().values().for_each(Peer::wake);
        }
    }
}

fn cluster(config: &BrokerConfig, node: &Node) -> Arc<Client> {
    let client = Client::new(config.namesrv_addr.clone(), ROUTE_PATIENCE);
    Arc::new(client.with_dialer(node.card.dialer.clone()))
}
