//! One client's remoting connections, one for each broker group that it uses.

use std::{
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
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
use tokio::{
    io::AsyncWriteExt,
    task::JoinSet,
    time::{Instant, timeout},
};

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
/// The same, if it has not answered since.
const LONG_AVOIDANCE: Duration = Duration::from_secs(30);
/// A call that takes so long has its line looked into.
const OVERDUE: Duration = Duration::from_millis(400);
/// The same, for one that is meant to wait.
const LOOK_PERIOD: Duration = Duration::from_secs(1);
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
    /// Since a call was overdue.
    is_silent: AtomicBool,
    /// `None` for the host's own.
    far_end: Option<FarEnd>,
    opened_at: Instant,
    _served: JoinSet<()>,
}

struct FarEnd {
    broker: String,
    /// Its route tells who the master is.
    topic: TopicName,
    address: String,
}

impl Line {
    fn is_astray(&self, group: &BrokerGroup) -> bool {
        let ends = group.master().zip(self.far_end.as_ref());
        ends.is_some_and(|(master, end)| master != end.address) && self.opened_at.elapsed() > DETOUR
    }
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
        let slots = self.slots.lock();
        let Some(Slot { failed_at: Some(at), line, .. }) = slots.get(broker) else { return false };
        let is_silent = line.as_ref().is_some_and(|line| line.is_silent.load(Relaxed));
        at.elapsed() < if is_silent { LONG_AVOIDANCE } else { AVOIDANCE }
    }

    /// Awaits a reply, but not from a master that has been replaced: one that hangs closes nothing.
    pub async fn watch<T>(
        &self,
        line: &Line,
        may_wait: bool,
        reply: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, Status> {
        let Some(FarEnd { broker, topic, .. }) = &line.far_end else { return Ok(reply.await?) };
        let (mut reply, period) = (pin!(reply), if may_wait { LOOK_PERIOD } else { OVERDUE });
        loop {
            if let Ok(reply) = timeout(period, &mut reply).await {
                return Ok(reply.inspect(|_| line.is_silent.store(false, Relaxed))?);
            }
            if !may_wait {
                line.is_silent.store(true, Relaxed);
                self.note_failure(broker);
                self.entry.route_renewed_after(OVERDUE / 2, topic).await.ok();
            }
            if self.entry.group(topic, broker).await.is_ok_and(|group| line.is_astray(&group)) {
                let cause = format_args!("{broker} has a new master");
                return Err(Status::new(Code::HaNotAvailable, cause));
            }
        }
    }

    /// Each closes once its calls have ended.
    pub fn take_all(&self) -> Vec<Arc<Line>> {
        self.slots.lock().drain().filter_map(|(_, slot)| slot.line).collect()
    }

    fn usable(&self, broker: &str, group: Option<&BrokerGroup>) -> Option<Arc<Line>> {
        let line = self.slots.lock().get(broker)?.line.clone()?;
        let is_over = line.connection.is_closed() || group.is_some_and(|it| line.is_astray(it));
        (!is_over).then_some(line)
    }

    async fn open(
        &self,
        target: Target<'_>,
        group: Option<&BrokerGroup>,
    ) -> Result<Arc<Line>, Status> {
        let Target { broker, topic } = target;
        let dialing = self.slots.lock().entry(broker.into()).or_default().dialing.clone();
        let mut failure = dialing.lock().await;
        if let Some(line) = self.usable(broker, group) {
            return Ok(line);
        }
        if let Some((_, status)) = failure.as_ref().filter(|(at, _)| at.elapsed() < REDIAL_PAUSE) {
            return Err(status.clone());
        }
        let mut served = JoinSet::new();
        let (stream, far_end) = match group {
            Some(group) => {
                let dialed = self.dial_any(group).await;
                let (stream, address) = dialed
                    .inspect_err(|status| *failure = Some((Instant::now(), status.clone())))?;
                (stream, Some(FarEnd { broker: broker.into(), topic: topic.clone(), address }))
            }
            None => {
                let (stream, serve) = self.entry.host.connect(self.client);
                served.spawn(serve);
                (stream, None)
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
            is_silent: false.into(),
            far_end,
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
