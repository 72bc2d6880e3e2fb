//! What a name server knows, and the requests that it answers from that at once.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use apogee_acl::Guard;
use apogee_common::config::{Live, Settings};
use apogee_remoting::{
    frame::Frame,
    json,
    protocol::{
        DataVersion, Table, code,
        kv::{KvKey, KvValue, ListKv, ORDERED_TOPICS},
        registration::{BrokerIdentity, GetReplicas, Replicas, VersionChecked},
        route::{
            AddRoute, BrokerGroup, ChangeWritePermission, DeleteRoute, GetRoute, ListClusterTopics,
            Route, STANDARD_JSON_VERSION, WriteAdded, WriteWiped,
        },
        status,
    },
    server::{Refusal, Reply},
};
use parking_lot::RwLock;
use serde::Serialize;

use crate::{
    NameServerConfig,
    kv::Kv,
    routes::{Departure, RegisterError, Routes, encode},
};

pub struct Tables {
    pub config: Live<NameServerConfig>,
    pub address: SocketAddr,
    pub listeners: Vec<(String, SocketAddr)>,
    pub routes: RwLock<Routes>,
    /// The requests for a route that found none, and those that found one.
    pub lookups: [AtomicU64; 2],
    pub kv: Kv,
    pub guard: Option<Arc<Guard>>,
}

impl Tables {
    /// The requests that do not depend on who sends them.
    pub fn answer(
        &self,
        frame: &Frame<'_>,
        listener: Option<&str>,
        reply: Reply<'_>,
    ) -> Result<(), Refusal> {
        let routes = &self.routes;
        match frame.head().code {
            code::GET_ROUTE => {
                self.route(frame.header()?, listener, frame.head().version, reply)?
            }
            code::GET_CLUSTERS => send_json(reply, self.read(|routes| routes.clusters(listener))),
            code::LIST_TOPICS => send_json(reply, self.read(|routes| routes.topics(None))),
            code::LIST_SYSTEM_TOPICS => {
                send_json(reply, self.read(|it| it.system_topics(listener)))
            }
            code::LIST_CLUSTER_TOPICS => {
                let ListClusterTopics { cluster } = frame.header()?;
                send_json(reply, self.read(|routes| routes.topics(Some(&cluster))));
            }
            code::GET_REPLICAS => send_json(reply, self.replicas(frame.header()?)),
            code::BROKER_HEARTBEAT => {
                routes.write().hear(&frame.header()?, Instant::now());
                reply.ok(&(), &[]);
            }
            code::CHECK_DATA_VERSION => {
                let theirs: DataVersion = json::from_slice(frame.body)?;
                let ours = routes.write().hear(&frame.header()?, Instant::now());
                let body = ours.map(|version| json::to_vec(&version)).unwrap_or_default();
                reply.ok(&VersionChecked { changed: ours != Some(theirs) }, &body);
            }
            code::UNREGISTER_BROKER => {
                let departures = routes.write().unregister(&frame.header::<BrokerIdentity>()?);
                log_departures(departures, "it unregistered");
                reply.ok(&(), &[]);
            }
            code::WIPE_WRITE_PERMISSION => {
                reply.ok(&WriteWiped { topics: self.set_write_wiped(frame.header()?, true) }, &[]);
            }
            code::ADD_WRITE_PERMISSION => {
                reply.ok(&WriteAdded { topics: self.set_write_wiped(frame.header()?, false) }, &[]);
            }
            code::ADD_ROUTE => {
                let route: Route = json::from_slice(frame.body)?;
                routes.write().add_topic(&frame.header::<AddRoute>()?.topic, &route.queues)?;
                reply.ok(&(), &[]);
            }
            code::DELETE_ROUTE => {
                let DeleteRoute { topic, cluster } = frame.header()?;
                routes.write().delete_topic(&topic, cluster.as_deref().filter(|c| !c.is_empty()));
                reply.ok(&(), &[]);
            }
            code::GET_KV => {
                let KvKey { namespace, key } = frame.header()?;
                let value = self.kv.get(&namespace, &key).ok_or_else(|| no_kv("key"))?;
                reply.ok(&KvValue { value }, &[]);
            }
            code::LIST_KV => {
                let table = self.kv.list(&frame.header::<ListKv>()?.namespace);
                send_json(reply, Table { table: table.ok_or_else(|| no_kv("namespace"))? });
            }
            code::GET_NAMESRV_CONFIG => {
                let listen_port = self.address.port();
                let config = NameServerConfig { listen_port, ..self.config.read().clone() };
                reply.ok(&(), config.to_properties().as_bytes());
            }
            code => return Err(Refusal::unsupported(code)),
        }
        Ok(())
    }

    /// Holds the lock for the query alone, not while its result is encoded.
    fn read<T>(&self, query: impl FnOnce(&Routes) -> T) -> T {
        query(&self.routes.read())
    }

    fn route(
        &self,
        request: GetRoute<'_>,
        listener: Option<&str>,
        version: i32,
        reply: Reply<'_>,
    ) -> Result<(), Refusal> {
        let GetRoute { topic, standard_json } = request;
        let is_standard = standard_json || version >= STANDARD_JSON_VERSION;
        let ordered_routes = self.config.read().ordered_routes;
        let ordered_queues = ordered_routes.then(|| self.kv.get(ORDERED_TOPICS, topic)).flatten();
        let sent = if listener.is_none() && ordered_queues.is_none() {
            self.routes.read().encoded(topic, is_standard).map(|body| reply.ok(&(), body))
        } else {
            let route = self.read(|routes| routes.route(topic, listener));
            route.map(|it| reply.ok(&(), &encode(&Route { ordered_queues, ..it }, is_standard)))
        };
        self.lookups[usize::from(sent.is_some())].fetch_add(1, Ordering::Relaxed);
        sent.ok_or_else(|| {
            // Applications and RocketMQ's own tools look for the first words.
            let cause =
                format_args!("No topic route info in name server for the topic: {topic:.255}");
            Refusal::new(status::NO_TOPIC, cause)
        })
    }

    /// A broker asks this before it first registers, so an unknown group is an empty one.
    fn replicas(&self, GetReplicas { cluster, broker_name }: GetReplicas) -> Replicas {
        let known = self.read(|routes| routes.group(&broker_name, None));
        let empty = BrokerGroup { addresses: Default::default(), name: broker_name, cluster };
        Replicas { group: known.unwrap_or(empty) }
    }

    fn set_write_wiped(&self, request: ChangeWritePermission, wiped: bool) -> u64 {
        let topics = self.routes.write().set_write_wiped(&request.broker_name, wiped);
        if topics > 0 {
            tracing::info!(broker_name = request.broker_name, wiped, "write permission changed");
        }
        topics as u64
    }
}

fn send_json(reply: Reply<'_>, body: impl Serialize) {
    reply.ok(&(), &json::to_vec(&body));
}

fn no_kv(what: &str) -> Refusal {
    Refusal::new(status::NOT_FOUND, format_args!("the KV config has no such {what}"))
}

impl From<RegisterError> for Refusal {
    fn from(error: RegisterError) -> Self {
        Self::new(status::SYSTEM_ERROR, error)
    }
}

pub fn log_departures(departures: Vec<Departure>, why: &str) {
    for Departure { broker_name, address } in departures {
        tracing::info!(broker_name, address, "a broker left: {why}");
    }
}
