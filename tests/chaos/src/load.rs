//! The clients. They never retry a send, so each body is sent once.

use std::{sync::Arc, time::Duration};

use apogee_client::Client;
use apogee_common::{QueueId, QueueOffset, Timestamp, TopicName, record::Records};
use apogee_remoting::{
    client::{CallError, Connection, Response},
    header::{Header, Value},
    protocol::{
        code,
        offsets::CommitOffset,
        pop::{Ack, Handle, Pop, Popped},
        pull::{Pull, Pulled},
        send::{SendMessage, Sent},
        status,
    },
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    history::{History, Outcome, Place, PopEvent, Read, Seen, Send},
    network::{Host, REPLICAS},
    operator::BROKER_NAME,
};

pub const TOPIC: &str = "orders";
pub const QUEUES: u32 = 2;
pub const SENDERS: usize = REPLICAS.len() + 1;

/// What stock clients give a request.
const LIMIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(50);
const MAX_BURST: u32 = 3;
const INVISIBLE_MILLIS: u64 = 5000;

pub type Shared = Arc<Mutex<History>>;

pub fn topic() -> TopicName {
    TOPIC.parse().expect("the name is valid")
}

/// Each replica has clients that never leave it, as if their route were old. Others ask the name
/// server for the master after each failure.
fn homes() -> impl Iterator<Item = Option<Host>> {
    REPLICAS.map(Some).into_iter().chain([None])
}

pub fn start_senders(history: &Shared, rate: u32) -> JoinSet<()> {
    let pause = Duration::from_secs(SENDERS as u64) / rate;
    let sender = |(n, home)| keep_sending(n, Line::new(home), pause, history.clone());
    homes().enumerate().map(sender).collect()
}

pub fn start_consumers(history: &Shared) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for (n, home) in homes().enumerate() {
        tasks.spawn(keep_pulling(format!("reader-{n}"), Line::new(home), history.clone()));
    }
    tasks.spawn(keep_popping(Line::new(None), history.clone()));
    tasks
}

/// A client's connection.
struct Line {
    home: Option<Host>,
    host: Host,
    connection: Option<Connection>,
}

impl Line {
    fn new(home: Option<Host>) -> Self {
        Self { home, host: home.unwrap_or(REPLICAS[0]), connection: None }
    }

    async fn open(&mut self) -> &Connection {
        loop {
            if let Some(open) = self.connection.take().filter(|it| !it.is_closed()) {
                return self.connection.insert(open);
            }
            if self.home.is_none() {
                self.host = routed_master().await.unwrap_or(self.host);
            }
            self.connection = Connection::open(self.host.address(), LIMIT).await.ok();
            if self.connection.is_none() {
                sleep(PAUSE).await;
            }
        }
    }

    async fn call<'h>(&mut self, code: i32, header: &impl Header<'h>) -> Option<Response> {
        let reply = self.open().await.call(code, header, &[], LIMIT).await;
        self.note(&reply);
        reply.ok()
    }

    fn note(&mut self, reply: &Result<Response, CallError>) {
        if reply.as_ref().map_or(true, |it| self.home.is_none() && it.code == status::UNAVAILABLE) {
            self.connection = None;
        }
    }
}

async fn routed_master() -> Option<Host> {
    let route = Client::new(vec![Host::NameServer.address()], LIMIT).route(TOPIC).await.ok()?;
    Host::at(route.broker(BROKER_NAME)?.master()?)
}

/// Sends a few at once, so that their order on one connection is tested too.
async fn keep_sending(sender: usize, mut line: Line, pause: Duration, history: Shared) {
    loop {
        let (queue, burst) = (QueueId(fastrand::u32(..QUEUES)), fastrand::u32(1..=MAX_BURST));
        line.open().await;
        let (via, connection) = (line.host, line.open().await);
        let send = async |_| {
            let (number, body) = history.lock().begin(sender, via);
            let reply =
                connection.call(code::SEND_SHORT, &send_to(queue), body.as_bytes(), LIMIT).await;
            let send: &mut Send = &mut history.lock().sends[number];
            (send.outcome, send.ended) = (outcome(&reply), Instant::now());
            reply
        };
        join_all((0..burst).map(send)).await.iter().for_each(|reply| line.note(reply));
        sleep(pause * burst).await;
    }
}

fn send_to(queue: QueueId) -> SendMessage<'static> {
    SendMessage {
        producer_group: "senders",
        topic: TOPIC,
        template: "",
        template_queues: 0,
        queue: queue.0.cast_signed(),
        sys_flag: 0,
        born_at: Timestamp::now(),
        flag: 0,
        properties: &[],
        reconsume_times: 0,
        batch: false,
    }
}

fn outcome(reply: &Result<Response, CallError>) -> Outcome {
    match reply.as_ref().map(|reply| (reply, reply.header::<Sent>())) {
        Ok((reply, Ok(Sent { queue, offset, .. }))) if reply.code == status::SUCCESS => {
            Outcome::Acknowledged(Place { queue, offset })
        }
        Ok((reply, _)) => Outcome::Refused(reply.code, reply.remark.clone()),
        Err(error) => Outcome::Unanswered(error.to_string()),
    }
}

/// One with a home is served from that replica's log. The other commits in its pulls, which takes
/// them to the master.
async fn keep_pulling(group: String, mut line: Line, history: Shared) {
    let flags = Pull::HAS_SUBSCRIPTION | if line.home.is_none() { Pull::COMMIT } else { 0 };
    let mut offsets = [QueueOffset(0); QUEUES as usize];
    for queue in (0..QUEUES).map(QueueId).cycle() {
        sleep(PAUSE).await;
        let offset = &mut offsets[queue.0 as usize];
        let from = Place { queue, offset: *offset };
        let Some(reply) = line.call(code::PULL, &pull(&group, from, flags)).await else { continue };
        let Ok(Pulled { next_offset: next, .. }) = reply.header() else { continue };
        history.lock().reads.push(Read { via: line.host, from, messages: seen(&reply), next });
        *offset = next;
        if line.home.is_some() && fastrand::u8(..10) == 0 {
            let (group, offset) = (group.parse().expect("the name is valid"), next.0.cast_signed());
            line.call(code::COMMIT_OFFSET, &CommitOffset { group, topic: topic(), queue, offset })
                .await;
        }
    }
}

fn pull(group: &str, from: Place, flags: i32) -> Pull<'_> {
    Pull {
        group,
        topic: TOPIC,
        queue: from.queue,
        offset: from.offset.0.cast_signed(),
        max_messages: 1024,
        max_bytes: None,
        flags,
        commit_offset: from.offset.0.cast_signed(),
        wait_millis: 0,
        expression: Some("*"),
        expression_type: Some("TAG"),
        subscription_version: 0,
    }
}

async fn keep_popping(mut line: Line, history: Shared) {
    loop {
        let reply = line.call(code::POP, &pop()).await;
        let messages = reply.as_ref().map(seen).unwrap_or_default();
        history.lock().pops.extend(messages.iter().cloned().map(PopEvent::Delivered));
        if let Some(Ok(Popped { popped_at, .. })) = reply.as_ref().map(Response::header) {
            let connection = line.open().await;
            let ack = async |&Seen { place, .. }: &Seen| {
                let Place { queue, offset } = place;
                let handle =
                    format!("0 {popped_at} {INVISIBLE_MILLIS} 0 0 {BROKER_NAME} {queue} {offset}");
                let handle = Handle::parse(handle.as_bytes()).expect("the handle is valid");
                let request = Ack { group: "poppers", topic: TOPIC, queue, handle, offset };
                let reply = connection.call(code::ACK, &request, &[], LIMIT).await;
                if reply.is_ok_and(|reply| reply.code == status::SUCCESS) {
                    history.lock().pops.push(PopEvent::Acked(place));
                }
            };
            join_all(messages.iter().map(ack)).await;
        }
        if messages.len() < pop().max_messages as usize {
            sleep(PAUSE).await;
        }
    }
}

fn pop() -> Pop<'static> {
    Pop {
        group: "poppers",
        topic: TOPIC,
        queue: -1,
        max_messages: 32,
        invisible_millis: INVISIBLE_MILLIS,
        wait_millis: 0,
        born_at: Timestamp::now(),
        init_mode: Pop::FROM_FIRST,
        expression_type: Some("TAG"),
        expression: Some("*"),
        ordered: false,
        attempt: None,
    }
}

/// It stops at a damaged record, which then counts as skipped.
fn seen(reply: &Response) -> Vec<Seen> {
    Records(&reply.body).map_while(Result::ok).map(|record| Seen::of(&record)).collect()
}
