//! The requests that a name server answers.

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
    frame::{Frame, Frames, Head},
    json,
    protocol::{
        DataVersion, Table, code, config,
        kv::{KvKey, KvValue, ListKv, ORDERED_TOPICS, PutKv},
        registration::{
            BrokerIdentity, GetReplicas, RegisterBroker, Registration, Replicas, VersionChecked,
        },
        route::{
            AddRoute, BrokerGroup, ChangeWritePermission, DeleteRoute, GetRoute, ListClusterTopics,
            Route, STANDARD_JSON_VERSION, WriteAdded, WriteWiped,
        },
        status,
    },
    server::{Peer, PeerId, Refusal, Replies, Reply, Session},
};
use parking_lot::RwLock;
use serde::Serialize;
use tokio::task::spawn_blocking;

use crate::{
    NameServerConfig, access,
    kv::Kv,
    routes::{Departure, RegisterError, Routes},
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

pub struct NameSession {
    tables: Arc<Tables>,
    /// That of the port which it came in at.
    listener: Option<Arc<str>>,
    connection: PeerId,
    address: SocketAddr,
    /// Spares the table a write lock each time that a mere client leaves.
    has_registered: bool,
}

impl Session for NameSession {
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        while !replies.is_full()
            && let Some(frame) = frames.next()
        {
            if !frame.head().is_reply()
                && let Err(refusal) = self.dispatch(&frame, replies)
            {
                replies.to(frame.head()).refuse(&refusal);
            }
        }
    }
}

impl Drop for NameSession {
    fn drop(&mut self) {
        if self.has_registered {
            let departures = self.tables.routes.write().disconnect(self.connection);
            log_departures(departures, "its connection closed");
        }
    }
}

impl NameSession {
    pub fn new(tables: Arc<Tables>, listener: Option<Arc<str>>, peer: &Peer) -> Self {
        let (connection, address) = (peer.id(), peer.address());
        Self { tables, listener, connection, address, has_registered: false }
    }

    fn dispatch(&mut self, frame: &Frame<'_>, replies: &mut Replies) -> Result<(), Refusal> {
        if let Some(guard) = &self.tables.guard {
            access::authorise(guard, self.address, frame)?;
        }
        match frame.head().code {
            code::PUT_KV => {
                let PutKv { namespace, key, value } = frame.header()?;
                self.change_kv(frame.head(), KvKey { namespace, key }, Some(value), replies);
            }
            code::DELETE_KV => self.change_kv(frame.head(), frame.header()?, None, replies),
            code::REGISTER_BROKER => {
                self.register(frame.header()?, frame.body, replies.to(frame.head()))?
            }
            code::UPDATE_NAMESRV_CONFIG => {
                let (tables, entries) = (self.tables.clone(), config::parse(frame.body)?);
                let change = spawn_blocking(move || tables.config.change(&entries, |_| ()));
                defer(frame.head(), frame.body.len(), replies, async {
                    Ok(change.await.map_err(|it| Refusal::new(status::SYSTEM_ERROR, it))??)
                });
            }
            _ => self.tables.answer(frame, self.listener.as_deref(), replies.to(frame.head()))?,
        }
        Ok(())
    }

    fn register(
        &mut self,
        mut broker: RegisterBroker,
        body: &[u8],
        reply: Reply<'_>,
    ) -> Result<(), Refusal> {
        let Tables { config, routes, kv, listeners, .. } = &*self.tables;
        let table = Registration::decode(&broker, body)?.topics;
        broker.complete |= config.read().registrations_are_complete;
        self.has_registered = true;
        // With an epoch it was elected, and is meant to take the place.
        let holder = routes.read().holder(&broker).filter(|_| table.version.state_version == 0);
        if routes.write().register(&broker, table, self.connection, Instant::now())? {
            let RegisterBroker { cluster, broker_name, broker_id, address, .. } = &broker;
            tracing::info!(cluster, broker_name, broker_id, address, "a broker joined");
            for (name, _) in listeners.iter().filter(|it| broker.listeners.get(&it.0).is_none()) {
                tracing::warn!(
                    "{address} has no listener {name}, so those clients get that address; \
                     see its advertisedListeners"
                );
            }
            // The default name is the host's, so a second master on one machine does this.
            if let Some(holder) = holder {
                tracing::warn!(
                    "{address} took the place of {holder} as {broker_name}; \
                     if both are running, give each its own brokerName"
                );
            }
        }
        let ordered = kv.list(ORDERED_TOPICS).map(|table| json::to_vec(&Table { table }));
        reply.ok(&routes.read().master_of(&broker), &ordered.unwrap_or_default());
        Ok(())
    }

    /// Answers once the change is on disk.
    fn change_kv(&self, request: Head, at: KvKey, value: Option<String>, replies: &mut Replies) {
        let held = at.namespace.len() + at.key.len() + value.as_ref().map_or(0, String::len);
        let change = self.tables.kv.clone().change(at.namespace, at.key, value);
        defer(request, held, replies, async {
            change.await.map_err(|error| Refusal::new(status::SYSTEM_ERROR, error))
        });
    }
}

fn defer(
    request: Head,
    held: usize,
    replies: &mut Replies,
    change: impl Future<Output = Result<(), Refusal>> + Send + 'static,
) {
    replies.defer(held, async move {
        let (outcome, mut frame) = (change.await, Vec::new());
        let reply = Reply::new(request, &mut frame);
        match outcome {
            Ok(()) => reply.ok(&(), &[]),
            Err(refusal) => reply.refuse(&refusal),
        }
        frame
    });
}

impl Tables {
    /// The requests that do not depend on who sends them.
    fn answer(
        &self,
        frame: &Frame<'_>,
        listener: Option<&str>,
        reply: Reply<'_>,
    ) -> Result<(), Refusal> {
        let routes = &self.routes;
        match frame.head().code {
            code::GET_ROUTE => {
                reply.ok(&(), &self.route(frame.header()?, listener, frame.head().version)?)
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
    ) -> Result<Vec<u8>, Refusal> {
        let route = self.read(|routes| routes.route(request.topic, listener));
        self.lookups[usize::from(route.is_some())].fetch_add(1, Ordering::Relaxed);
        let mut route = route.ok_or_else(|| {
            // Applications and RocketMQ's own tools look for the first words.
            let cause = format_args!(
                "No topic route info in name server for the topic: {:.255}",
                request.topic
            );
            Refusal::new(status::NO_TOPIC, cause)
        })?;
        if self.config.read().ordered_routes {
            route.ordered_queues = self.kv.get(ORDERED_TOPICS, request.topic);
        }
        let standard = request.standard_json || version >= STANDARD_JSON_VERSION;
        Ok(if standard { json::to_standard_vec(&route) } else { json::to_vec(&route) })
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
