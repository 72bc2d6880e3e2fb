//! A connection to a name server, and the requests that depend on it or wait for the disk.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use apogee_remoting::{
    frame::{Frame, Frames, Head},
    json,
    protocol::{
        Table, code, config,
        kv::{KvKey, ORDERED_TOPICS, PutKv},
        registration::{RegisterBroker, Registration},
        status,
    },
    server::{Peer, PeerId, Refusal, Replies, Reply, Session},
};
use tokio::task::spawn_blocking;

use crate::{
    access,
    tables::{Tables, log_departures},
};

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
        replies.answer_each(frames, |frame, replies| self.dispatch(frame, replies));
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
                replies.defer_answer(frame.head(), frame.body.len(), async {
                    change.await.map_err(|it| Refusal::new(status::SYSTEM_ERROR, it))??;
                    Ok(((), Vec::new()))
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
        replies.defer_answer(request, held, async {
            change.await.map_err(|error| Refusal::new(status::SYSTEM_ERROR, error))?;
            Ok(((), Vec::new()))
        });
    }
}
