//! The capabilities of one broker, and which of them uses which.

use std::{sync::Arc, time::Duration};

use apogee_client::{Client, RegistrarConfig};
use apogee_ha::Node;
use apogee_remoting::server::Peer;
use apogee_store::Store;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{
    config::BrokerConfig,
    groups::{Groups, Locks, Offsets},
    members::{ConnectionId, Members},
    pop::Pops,
    produce::Produce,
    pull::Pulls,
    retries::Retries,
    role::{Post, Role},
    timers::{Timers, delay::Delays},
    topics::{Routes, Topics},
    traffic::Traffic,
    transactions::Transactions,
};

/// Clients give a request for their assignment 3 s.
const ROUTE_PATIENCE: Duration = Duration::from_secs(1);

/// What the front door and the role can call. Capabilities get only the parts that they use.
pub struct Capabilities {
    pub config: Arc<BrokerConfig>,
    pub store: Arc<Store>,
    pub node: Arc<Node>,
    pub role: Arc<Role>,
    pub topics: Arc<Topics>,
    pub routes: Arc<Routes>,
    pub groups: Arc<Groups>,
    pub offsets: Arc<Offsets>,
    pub locks: Locks,
    pub members: Arc<Members>,
    pub produce: Produce,
    pub pulls: Arc<Pulls>,
    pub pops: Arc<Pops>,
    pub retries: Arc<Retries>,
    pub timers: Arc<Timers>,
    pub transactions: Arc<Transactions>,
    pub traffic: Arc<Traffic>,
    /// For the routes of other brokers.
    pub cluster: Client,
    /// The open connections, for requests that one client's causes us to make of another.
    pub peers: Mutex<HashMap<ConnectionId, Peer>>,
}

impl Capabilities {
    pub fn assemble(config: BrokerConfig, store: Arc<Store>, node: Arc<Node>) -> Self {
        let config = Arc::new(config);
        let traffic = Arc::new(Traffic::default());
        let offsets = Arc::new(Offsets::new(store.clone(), node.side.clone(), traffic.clone()));
        let topics = Arc::new(Topics::new(store.clone(), offsets.clone(), config.clone()));
        let groups = Arc::new(Groups::new(store.clone(), config.auto_create_subscription_group));
        let members = Arc::new(Members::new(config.channel_expired_timeout));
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
            Arc::new(Retries::new(store.clone(), topics.clone(), groups.clone(), traffic.clone(), delays.clone()));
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
            produce: Produce::new(store.clone(), topics.clone(), traffic.clone(), &config),
            pops: Arc::new(Pops::new(
                store.clone(),
                topics.clone(),
                offsets.clone(),
                pulls.clone(),
                retries.clone(),
                traffic.clone(),
                delays.clone(),
            )),
            timers: Arc::new(Timers::new(store.clone(), traffic.clone(), delays)),
            transactions: Arc::new(Transactions::new(
                store.clone(),
                members.clone(),
                traffic.clone(),
                config.clone(),
            )),
            cluster: Client::new(config.namesrv_addr.clone(), ROUTE_PATIENCE)
                .with_dialer(node.card.dialer.clone()),
            peers: Default::default(),
            locks: Locks::new(store.clone(), config.queue_lock_lease),
            role: Arc::new(Role::new()),
            store,
            node,
            config,
            topics,
            groups,
            offsets,
            members,
            pulls,
            retries,
            traffic,
        }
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
