//! A real name server, and brokers with one queue of fixed messages.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use apogee_admin::commands::Command;
use apogee_client::{Listing, Registrar, RegistrarConfig};
use apogee_common::{
    LogOffset, MessageId, Permission, QueueId, QueueOffset, Timestamp, TopicSettings,
    record::{Draft, Placement},
};
use apogee_namesrv::{NameServer, NameServerConfig};
use apogee_remoting::{
    frame::{Frame, Frames},
    json,
    protocol::{
        MessageQueue, code, groups::AllGroups, lookup::*, offsets::*, pull::*, send::*, stats::*,
        status,
    },
    server::{Listener, Refusal, Replies, Reply, Session},
};
use tempfile::TempDir;
use tokio::{net::TcpSocket, sync::watch};

use crate::backlog::Backlog;

/// The offsets of the topic `t`; earlier ones have expired. Message `n` was stored at `n` seconds,
/// and has the key `k{n}` and the body `m{n}`.
const HELD: Range<u64> = 10..100;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Cluster {
    name_server: NameServer,
    /// By broker name and id.
    brokers: BTreeMap<(String, u64), Registrar>,
}

impl Cluster {
    pub async fn start() -> Self {
        let mut cluster = Self::empty().await;
        cluster.add("sound", true).await;
        cluster
    }

    pub async fn empty() -> Self {
        let config = NameServerConfig {
            bind_address: [127, 0, 0, 1].into(),
            listen_port: 0,
            kv_config_path: TempDir::new().expect("a folder").path().join("unused"),
            ..NameServerConfig::default()
        };
        let name_server = NameServer::start(config).await.expect("a start");
        Self { name_server, brokers: BTreeMap::new() }
    }

    /// A broker that is not `available` refuses everything.
    pub async fn add(&mut self, name: &'static str, available: bool) {
        self.add_with(name, available, &[]).await;
    }

    /// A broker whose [`Backlog`] has these messages. Returns its address.
    pub async fn add_with(
        &mut self,
        name: &'static str,
        available: bool,
        backlog: &[u64],
    ) -> SocketAddr {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into()).expect("a free port");
        let address = listener.address();
        let topics: &[_] = if backlog.is_empty() { &["t"] } else { &["t", "%DLQ%g"] };
        let backlog = Mutex::new(Backlog::new(name, address, backlog));
        let broker = Broker { name, address, available, backlog };
        serve(listener, move |frame, reply| broker.answer(frame, reply));
        self.register(name, 0, address, topics).await;
        address
    }

    pub async fn register(&mut self, name: &str, id: u64, address: SocketAddr, topics: &[&str]) {
        let config = RegistrarConfig {
            dialer: Default::default(),
            name_servers: vec![self.name_server.address().to_string()],
            cluster: "c".into(),
            broker_name: name.into(),
            address: address.to_string(),
            listeners: Default::default(),
            ha_address: String::new(),
            period: PATIENCE,
            limit: PATIENCE,
        };
        let topics = topics.iter().map(|name| {
            (name.parse().expect("a name"), TopicSettings::new(1, Permission::READ_WRITE))
        });
        let listing = Listing { topics: Arc::new(topics.collect()), broker_id: id, epoch: 0 };
        let registrar = Registrar::start(config, watch::channel(listing).1);
        assert!(registrar.announced(PATIENCE).await);
        self.brokers.insert((name.into(), id), registrar);
    }

    /// Takes a broker out of the routes.
    pub async fn lose(&mut self, name: &str, id: u64) {
        self.brokers.remove(&(name.into(), id)).expect("a broker").stop().await;
    }

    /// What the command printed, with columns one space apart, and its error.
    pub async fn mqadmin(&self, args: &str) -> (Vec<String>, Option<String>) {
        let (text, error) = self.verbatim(args).await;
        let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        (text.lines().map(squeeze).collect(), error)
    }

    pub async fn verbatim(&self, args: &str) -> (String, Option<String>) {
        let line = format!("mqadmin {args} -n {}", self.name_server.address());
        let mut out = Vec::new();
        let outcome = apogee_admin::commands::parse::<Command>(line.split(' '))
            .expect("valid flags")
            .run(&mut out)
            .await;
        (String::from_utf8_lossy(&out).into(), outcome.err().map(|error| error.to_string()))
    }
}

/// Starts a server that answers as the test says.
pub fn scripted(
    answer: impl Fn(&Frame<'_>, Reply<'_>) -> Result<(), Refusal> + Send + Sync + 'static,
) -> SocketAddr {
    serve(Listener::bind(([127, 0, 0, 1], 0).into()).expect("a free port"), answer)
}

fn serve(
    listener: Listener,
    answer: impl Fn(&Frame<'_>, Reply<'_>) -> Result<(), Refusal> + Send + Sync + 'static,
) -> SocketAddr {
    let (address, answer) = (listener.address(), Arc::new(answer));
    tokio::spawn(listener.serve(PATIENCE, move |_| Scripted(answer.clone())));
    address
}

/// A port that refuses connections, and that nothing else can take while the socket is kept.
pub fn dead() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.bind(([127, 0, 0, 1], 0).into()).expect("a free port");
    let address = socket.local_addr().expect("an address");
    (socket, address)
}

/// A broker with the messages that the master at `origin` stored.
pub fn replica_of(name: &'static str, origin: SocketAddr) -> SocketAddr {
    let backlog = Mutex::new(Backlog::new(name, origin, &[]));
    let broker = Broker { name, address: origin, available: true, backlog };
    scripted(move |frame, reply| broker.answer(frame, reply))
}

struct Scripted<F>(Arc<F>);

impl<F> Session for Scripted<F>
where
    F: Fn(&Frame<'_>, Reply<'_>) -> Result<(), Refusal> + Send + Sync + 'static,
{
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        for frame in frames {
            if let Err(refusal) = self.0(&frame, replies.to(frame.head())) {
                replies.to(frame.head()).refuse(&refusal);
            }
        }
    }
}

struct Broker {
    name: &'static str,
    address: SocketAddr,
    available: bool,
    backlog: Mutex<Backlog>,
}

impl Broker {
    fn answer(&self, frame: &Frame<'_>, reply: Reply<'_>) -> Result<(), Refusal> {
        let at = |offset| Offset { offset: QueueOffset(offset) };
        match frame.head().code {
            _ if !self.available => return Err(Refusal::new(status::UNAVAILABLE, "disk full")),
            code::GET_MIN_OFFSET => reply.ok(&at(HELD.start), &[]),
            code::GET_MAX_OFFSET => reply.ok(&at(HELD.end), &[]),
            code::SEARCH_OFFSET => {
                let millis = frame.header::<SearchOffset>()?.millis.cast_unsigned();
                reply.ok(&at(millis.div_ceil(1000).clamp(HELD.start, HELD.end)), &[]);
            }
            code::PULL => self.pull(frame.header()?, reply),
            code::FIND_BY_KEY => {
                let index = FoundByKey { indexed_at: Timestamp(0), indexed_offset: LogOffset(0) };
                // As if all keys had one hash.
                reply.ok(&index, &self.records(HELD));
            }
            code::FIND_BY_OFFSET => {
                let LogOffset(n) = frame.header::<FindByOffset>()?.offset;
                reply.ok(&(), &self.records(n..n + 1));
            }
            code::SEND_SHORT => {
                let id = MessageId { broker: self.address, offset: LogOffset(0) };
                let (queue, offset) = (QueueId(0), QueueOffset(HELD.end));
                reply.ok(&Sent { id, queue, offset, region: DEFAULT_REGION, trace: true }, &[]);
            }
            code::GET_GROUP_STATS => reply.ok(&(), &json::to_vec(&self.group_stats())),
            code::GET_ALL_GROUPS => {
                let (name, settings) = ("healthy".parse().expect("a name"), Default::default());
                reply.ok(
                    &(),
                    &json::to_vec(&AllGroups::new(Default::default(), [(&name, &settings)])),
                )
            }
            code::GET_CONSUMERS => return Err(Refusal::new(status::CONSUMER_OFFLINE, "offline")),
            code::DELETE_TOPIC | code::SET_CONSUME_MODE => reply.ok(&(), &[]),
            code::RESET_OFFSETS => {
                let ResetOffsets { millis, offset, .. } = frame.header()?;
                // -1 becomes the end.
                let offset = offset.map_or(millis.cast_unsigned() / 1000, i64::cast_unsigned);
                let queues = [(self.queue(), QueueOffset(offset.min(HELD.end)))].into();
                reply.ok(&(), &json::to_vec(&NewOffsets { queues }));
            }
            _ => self.backlog.lock().expect("no panic").answer(frame, reply)?,
        }
        Ok(())
    }

    fn pull(&self, request: Pull<'_>, reply: Reply<'_>) {
        let start = request.offset.cast_unsigned();
        let end = HELD.end.min(start + u64::from(request.max_messages.cast_unsigned()));
        let (code, next, body) = if start < HELD.start {
            (status::PULL_OFFSET_MOVED, HELD.start, Vec::new())
        } else {
            (status::SUCCESS, end, self.records(start..end))
        };
        let [next_offset, min_offset, max_offset] = [next, HELD.start, HELD.end].map(QueueOffset);
        reply.send(
            code,
            "",
            &Pulled { next_offset, min_offset, max_offset, broker_id: 0 },
            &[&body],
        );
    }

    fn queue(&self) -> MessageQueue {
        let topic = "t".parse().expect("a name");
        MessageQueue { topic, broker_name: self.name.into(), queue: QueueId(0) }
    }

    /// The group last committed an offset that has since expired, and acked one message past it.
    fn group_stats(&self) -> GroupStats {
        let [max_offset, committed, pulled] = [HELD.end, 5, 6].map(QueueOffset);
        let progress = QueueProgress {
            max_offset,
            committed,
            pulled,
            acked_ahead: 1,
            last_consumed_millis: 0,
        };
        GroupStats { queues: [(self.queue(), progress)].into(), ..GroupStats::default() }
    }

    fn records(&self, offsets: Range<u64>) -> Vec<u8> {
        let record = |n: u64| {
            let (body, properties) =
                (format!("m{n}"), format!("KEYS\x01k{n}\x02UNIQ_KEY\x01U{n}\x02"));
            let draft = Draft {
                properties: properties.as_bytes(),
                ..Draft::new("t", QueueId(0), body.as_bytes(), self.address)
            };
            let placement = Placement {
                log_offset: LogOffset(n),
                queue_offset: QueueOffset(n),
                stored_at: Timestamp(n * 1000),
                store_host: self.address,
            };
            let mut bytes = Vec::new();
            draft.write(&placement, &mut bytes);
            bytes
        };
        offsets.flat_map(record).collect()
    }
}
