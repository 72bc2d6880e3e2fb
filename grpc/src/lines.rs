//! One client's remoting connections, one for each broker group that it uses.

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use apogee_common::TopicName;
use apogee_remoting::{
    Dialer,
    client::{CallError, Connection, Manner},
    frame::{Head, Language, Outgoing},
    protocol::{code, replication::Relayed, route::BrokerGroup},
    tls::Stream,
};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{io::AsyncWriteExt, task::JoinSet, time::Instant};

use crate::{
    Entry,
    proto::{Code, Status},
    telemetry::Checks,
};

const CONNECT_LIMIT: Duration = Duration::from_millis(500);
/// After no replica could be reached, calls fail at once for so long.
const REDIAL_PAUSE: Duration = Duration::from_millis(200);
/// So long a line stays with a replica that routes do not name as the master.
const DETOUR: Duration = Duration::from_secs(2);
/// So long the messages that can go elsewhere avoid a group that failed one.
const AVOIDANCE: Duration = Duration::from_secs(3);
const QUEUED_FRAMES: usize = 256;

/// A broker group, and a topic whose route tells where that is.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub topic: &'a TopicName,
    pub broker: &'a str,
}

pub struct Line {
    pub connection: Connection,
    /// Whether the broker has had the client's heartbeat.
    pub is_introduced: AtomicBool,
    /// Empty for the host's own.
    address: String,
    opened_at: Instant,
    _served: JoinSet<()>,
}

#[derive(Default)]
struct Slot {
    line: Option<Arc<Line>>,
    failed_at: Option<Instant>,
    /// Held while dialing. It keeps the last failure to dial.
    dialing: Arc<tokio::sync::Mutex<Option<(Instant, Status)>>>,
}

pub struct Lines {
    entry: Arc<Entry>,
    client: SocketAddr,
    language: Language,
    checks: Arc<Checks>,
    /// By broker name.
    slots: Mutex<HashMap<String, Slot>>,
}

impl Lines {
    pub fn new(
        entry: Arc<Entry>,
        client: SocketAddr,
        language: Language,
        checks: Arc<Checks>,
    ) -> Self {
        Self { entry, client, language, checks, slots: Mutex::default() }
    }

    pub async fn get(&self, target: Target<'_>) -> Result<Arc<Line>, Status> {
        let group = match self.entry.config.own_group.as_deref() == Some(target.broker) {
            true => None,
            false => Some(self.entry.group(target.topic, target.broker).await?),
        };
        match self.usable(target.broker, group.as_deref()) {
            Some(line) => Ok(line),
            None => Box::pin(self.open(target, group.as_deref())).await,
        }
    }

    pub fn note_failure(&self, broker: &str) {
        self.slots.lock().entry(broker.into()).or_default().failed_at = Some(Instant::now());
    }

    pub fn has_failed_lately(&self, broker: &str) -> bool {
        let failed_at = self.slots.lock().get(broker).and_then(|slot| slot.failed_at);
        failed_at.is_some_and(|at| at.elapsed() < AVOIDANCE)
    }

    /// Each closes once its calls have ended.
    pub fn take_all(&self) -> Vec<Arc<Line>> {
        self.slots.lock().drain().filter_map(|(_, slot)| slot.line).collect()
    }

    fn usable(&self, broker: &str, group: Option<&BrokerGroup>) -> Option<Arc<Line>> {
        let line = self.slots.lock().get(broker)?.line.clone()?;
        let is_astray = group.and_then(BrokerGroup::master).is_some_and(|it| it != line.address);
        let is_over = line.connection.is_closed() || is_astray && line.opened_at.elapsed() > DETOUR;
        (!is_over).then_some(line)
    }

    async fn open(
        &self,
        target: Target<'_>,
        group: Option<&BrokerGroup>,
    ) -> Result<Arc<Line>, Status> {
        let Target { broker, .. } = target;
        let dialing = self.slots.lock().entry(broker.into()).or_default().dialing.clone();
        let mut failure = dialing.lock().await;
        if let Some(line) = self.usable(broker, group) {
            return Ok(line);
        }
        if let Some((_, status)) = failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_PAUSE) {
            return Err(status.clone());
        }
        let mut served = JoinSet::new();
        let (stream, address) = match group {
            Some(group) => {
                let dialed = self.dial_any(group).await;
                dialed.inspect_err(|status| *failure = Some((Instant::now(), status.clone())))?
            }
            None => {
                let (stream, serve) = self.entry.host.connect(self.client);
                served.spawn(serve);
                (stream, String::new())
            }
        };
        let (checks, name) = (self.checks.clone(), Arc::<str>::from(broker));
        let manner = Manner {
            language: self.language,
            queued_frames: QUEUED_FRAMES,
            on_notice: Box::new(move |notice| checks.offer(&name, notice)),
        };
        let line = Arc::new(Line {
            // Requests bear the client's proof, not this broker's signature.
            connection: Connection::new(stream, Dialer::default(), manner),
            is_introduced: false.into(),
            address,
            opened_at: Instant::now(),
            _served: served,
        });
        self.slots.lock().entry(broker.into()).or_default().line = Some(line.clone());
        Ok(line)
    }

    /// The master first. In controller mode any other replica relays to it, or to its successor.
    async fn dial_any(&self, group: &BrokerGroup) -> Result<(Stream, String), Status> {
        let (cluster, mut opening) = (self.entry.host.cluster(), Vec::new());
        let relayed = Relayed { client: self.client.to_string(), epoch: 0, is_hearsay: false };
        Outgoing::new(Head::request(code::RELAYED, 0).one_way(), &relayed).write(&[], &mut opening);
        cluster.dialer().sign(&mut opening, 0);
        let mut failure = Status::new(Code::HaNotAvailable, "the broker has no address");
        for address in group.addresses.values() {
            let dial = async {
                let mut stream = cluster.dialer().connect(address, CONNECT_LIMIT).await?;
                stream.write_all(&opening).await?;
                stream.flush().await.map(|()| stream)
            };
            match dial.await {
                Ok(stream) => return Ok((stream, address.clone())),
                Err(error) => failure = CallError::Connect(error).into(),
            }
        }
        Err(failure)
    }
}
