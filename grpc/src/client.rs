//! The clients on one connection. Python's SDK, and a balancer, put several there.

use std::{
    hash::Hash,
    net::SocketAddr,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use apogee_common::{GroupName, GroupSettings, TopicName};
use apogee_remoting::frame::Language;
use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, interval},
};

use crate::{
    Entry,
    lines::Lines,
    loans::Loans,
    presence::Presence,
    proto::{Code, MessageType, Status},
    telemetry::Checks,
};

const MAX_CLIENTS: usize = 1024;
/// SDKs send a heartbeat every 10 s.
const MAX_SILENCE: Duration = Duration::from_secs(90);
/// How long a topic's type or a group's settings are taken to be as they were.
const MEMO_LIFE: Duration = Duration::from_secs(2);
/// Of one client's receives, how many may have messages that it has yet to read.
const MAX_DELIVERIES: usize = 64;

pub struct Client {
    pub entry: Arc<Entry>,
    pub id: String,
    pub language: Language,
    pub lines: Lines,
    pub presence: Mutex<Presence>,
    pub checks: Arc<Checks>,
    pub loans: Loans,
    pub types: Memo<TopicName, Option<MessageType>>,
    pub groups: Memo<GroupName, Arc<GroupSettings>>,
    /// Counts through the queues.
    pub turn: AtomicUsize,
    pub deliveries: Semaphore,
    /// Ends its open receives.
    pub farewell: Notify,
}

/// The id, and the access key: one account must not speak for another's client.
type Name = (String, Option<String>);

pub struct Clients {
    pub entry: Arc<Entry>,
    pub peer: SocketAddr,
    /// Each with the time of its last call.
    all: Mutex<HashMap<Name, (Arc<Client>, Instant)>>,
}

impl Clients {
    pub fn new(entry: Arc<Entry>, peer: SocketAddr) -> Self {
        Self { entry, peer, all: Mutex::default() }
    }

    pub fn get(
        &self,
        id: &str,
        access_key: Option<&str>,
        language: impl FnOnce() -> Language,
    ) -> Result<Arc<Client>, Status> {
        let (name, mut all) = ((id.into(), access_key.map(Into::into)), self.all.lock());
        if let Some((client, called_at)) = all.get_mut(&name) {
            *called_at = Instant::now();
            return Ok(client.clone());
        }
        if all.len() == MAX_CLIENTS {
            let cause = format_args!("a connection may carry up to {MAX_CLIENTS} clients");
            return Err(Status::new(Code::TooManyRequests, cause));
        }
        let (language, checks) = (language(), Arc::<Checks>::default());
        let client = Arc::new(Client {
            entry: self.entry.clone(),
            id: id.into(),
            language,
            lines: Lines::new(self.entry.clone(), self.peer, language, checks.clone()),
            presence: Mutex::default(),
            checks,
            loans: Loans::default(),
            types: Memo(Mutex::default()),
            groups: Memo(Mutex::default()),
            turn: fastrand::usize(..1 << 20).into(),
            deliveries: Semaphore::new(MAX_DELIVERIES),
            farewell: Notify::new(),
        });
        all.insert(name, (client.clone(), Instant::now()));
        Ok(client)
    }

    /// Renews the loans of the clients that still call, and forgets the others.
    pub async fn keep_tending(&self) {
        let mut ticks = interval(Loans::period(&self.entry.config).min(MAX_SILENCE));
        loop {
            ticks.tick().await;
            self.all.lock().retain(|_, (client, called_at)| {
                let is_silent = called_at.elapsed() >= MAX_SILENCE;
                if is_silent {
                    client.loans.forget();
                }
                // It may only be paused, and its stream would go on without it.
                !is_silent || client.checks.are_heard()
            });
            let all = Vec::from_iter(self.all.lock().values().map(|(client, _)| client.clone()));
            join_all(all.iter().map(Client::renew_loans)).await;
        }
    }
}

/// What brokers have said lately.
pub struct Memo<K, V>(Mutex<HashMap<K, (V, Instant)>>);

impl<K: Hash + Eq + Clone, V: Clone> Memo<K, V> {
    /// An old value serves while another call asks anew, and while brokers cannot be reached.
    pub async fn get<F>(&self, key: &K, ask: impl FnOnce() -> F) -> Result<V, Status>
    where
        F: Future<Output = Result<V, Status>>,
    {
        let old = match self.0.lock().get_mut(key) {
            Some((value, at)) if at.elapsed() < MEMO_LIFE => return Ok(value.clone()),
            Some((value, at)) => {
                *at = Instant::now();
                Some(value.clone())
            }
            None => None,
        };
        match Box::pin(ask()).await {
            Ok(value) => {
                self.0.lock().insert(key.clone(), (value.clone(), Instant::now()));
                Ok(value)
            }
            Err(status) if status.is_outage() => old.ok_or(status),
            Err(status) => {
                self.0.lock().remove(key);
                Err(status)
            }
        }
    }
}
