//! A replica's heartbeats to the controllers. They have a thread of their own, so that no load on
//! the broker can pass for its death.

use std::{
    io,
    path::Path,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    thread,
    time::{Duration, Instant},
};

use apogee_common::LogOffset;
use apogee_remoting::{
    client::Connection,
    json,
    protocol::{
        code,
        roster::{Condition, Member, Replica, Report, View, Wish},
        status,
    },
};
use apogee_store::Store;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    runtime,
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    Node, NoteError,
    notes::Note,
    rules::{Identity, Seat},
    wire::CONNECT_LIMIT,
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_STUCK: Duration = Duration::from_secs(3);
const WATCH_PERIOD: Duration = Duration::from_millis(250);
/// A controller that has just started, or lags behind its leader, is not worth a line in the log.
const COMPLAINT_DELAY: Duration = Duration::from_secs(2);

/// What the config says about this replica.
pub struct Candidacy {
    pub controllers: Vec<String>,
    pub cluster: String,
    pub address: String,
    pub priority: i32,
    pub is_learner: bool,
    pub allows_unclean: bool,
    pub period: Duration,
    pub timeout: Duration,
    /// Whether it flushes before it acknowledges.
    pub is_durable: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Saved {
    #[serde(flatten)]
    identity: Identity,
    /// How far the log was flushed. A shorter one is not the log that this identity stood for.
    flushed: LogOffset,
}

impl Note for Saved {
    const FILE: &str = "identity.json";
    const LOSS: &str = "this replica's place in its group, which it then joins anew";
}

#[derive(Clone, PartialEq)]
struct Mood {
    condition: Condition,
    is_stuck: bool,
    wish: Option<Wish>,
}

/// Dropping it closes the connections, which controllers take for a crash.
pub struct Reporter {
    shared: Arc<Shared>,
    stop: oneshot::Sender<()>,
    thread: thread::JoinHandle<()>,
}

struct Shared {
    node: Arc<Node>,
    candidacy: Candidacy,
    /// As this run began.
    identity: Identity,
    /// Held while the file is written.
    saving: Mutex<()>,
    mood: watch::Sender<Mood>,
    seat: watch::Sender<Seat>,
}

impl Reporter {
    /// Begins a new run of this replica. Blocks.
    pub fn start(node: Arc<Node>, root: &Path, candidacy: Candidacy) -> Result<Self, NoteError> {
        let store = &node.store;
        // An election may go by the length of the log, so that must outlast a loss of power.
        store.flush().map_err(|error| NoteError::Write(io::Error::other(error)))?;
        let end = store.positions().appended;
        let last = Saved::load(root)?.filter(|last| end > LogOffset(0) || last.flushed == end);
        let last = last.map(|Saved { identity, flushed }| {
            let is_whole = end >= flushed && !store.has_lost_records();
            Identity { is_durable: identity.is_durable && is_whole, ..identity }
        });
        let identity = Identity::next(last, fastrand::u64(..1 << 53), candidacy.is_durable);
        node.replica_id.store(identity.id, Ordering::Relaxed);
        let shared = Arc::new(Shared {
            mood: watch::Sender::new(Mood {
                condition: Condition::Fit,
                is_stuck: false,
                wish: None,
            }),
            seat: watch::Sender::new(Seat::new(identity.member, identity.known)),
            saving: Mutex::new(()),
            node,
            candidacy,
            identity,
        });
        shared.save(shared.identity.is_durable)?;
        let ((stop, stopped), own) = (oneshot::channel(), shared.clone());
        let spawn = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
            thread::Builder::new().name("heartbeat".into()).spawn(move || {
                runtime.block_on(own.run(stopped));
                runtime.shutdown_background();
            })
        };
        Ok(Self { thread: spawn().map_err(NoteError::Write)?, shared, stop })
    }

    pub fn member(&self) -> Member {
        self.shared.identity.member
    }

    pub fn seat(&self) -> watch::Receiver<Seat> {
        self.shared.seat.subscribe()
    }

    pub fn set_condition(&self, condition: Condition) {
        self.shared.change_mood(|mood| mood.condition = condition);
    }

    pub fn set_wish(&self, wish: Option<Wish>) {
        self.shared.change_mood(|mood| mood.wish = wish);
    }

    /// Saves which roster was seen last, whenever that changes.
    pub fn keep_saving(&self) -> impl Future<Output = ()> + use<> {
        let (shared, mut seat) = (self.shared.clone(), self.seat());
        let mut saved = shared.identity.known;
        async move {
            while let Ok(known) = seat.wait_for(|it| it.known != saved).await.map(|it| it.known) {
                let shared = shared.clone();
                if let Ok(Err(error)) =
                    tokio::task::spawn_blocking(move || shared.save(shared.identity.is_durable))
                        .await
                {
                    tracing::error!("{error}");
                }
                saved = known;
            }
        }
    }

    /// Ends this run. `is_whole` says that all of its log is on disk for good. Blocks.
    pub fn stop(self, is_whole: bool) -> Result<(), NoteError> {
        drop(self.stop);
        // A panic has been printed already.
        self.thread.join().ok();
        self.shared.save(is_whole)
    }
}

impl Shared {
    fn save(&self, is_durable: bool) -> Result<(), NoteError> {
        let (_saving, store) = (self.saving.lock(), &self.node.store);
        let (seat, first) = (self.seat.borrow().clone(), self.identity.clone());
        let id = self.node.replica_id().unwrap_or(0);
        let identity = Identity { id, is_durable, known: seat.known, ..first };
        // What is not confirmed may rightly be cut later.
        let positions = store.positions();
        Saved { identity, flushed: positions.flushed.min(positions.confirmed) }.save(store)
    }

    fn change_mood(&self, change: impl FnOnce(&mut Mood)) {
        self.mood.send_if_modified(|mood| {
            let old = mood.clone();
            change(mood);
            *mood != old
        });
    }

    async fn run(&self, stopped: oneshot::Receiver<()>) {
        let reporting =
            join_all(self.candidacy.controllers.iter().map(|it| self.keep_reporting(it)));
        tokio::select! {
            _ = stopped => {}
            _ = reporting => {}
            () = self.watch_the_log() => {}
        }
    }

    async fn watch_the_log(&self) {
        let mut work = [(None, Duration::ZERO); 2];
        loop {
            // An election is likely now, and goes best by where each log really ends.
            if timeout(WATCH_PERIOD, self.node.orphaned.notified()).await.is_ok() {
                self.mood.send_modify(|_| ());
                continue;
            }
            let store: &Store = &self.node.store;
            for ((last, age), now) in work.iter_mut().zip(store.work_in_hand()) {
                *age = if now.is_some() && now == *last {
                    *age + WATCH_PERIOD
                } else {
                    Duration::ZERO
                };
                *last = now;
            }
            let is_stuck = store.health().is_err() || work.iter().any(|&(_, age)| age >= MAX_STUCK);
            if is_stuck && !self.mood.borrow().is_stuck {
                tracing::error!("the log is stuck, so this replica asks not to be the master");
            }
            self.change_mood(|mood| mood.is_stuck = is_stuck);
        }
    }

    async fn keep_reporting(&self, controller: &str) {
        let (mut mood, mut complaint) = (self.mood.subscribe(), Complaint::default());
        // A closed connection reads as a crash, so an old one is kept until the next is open.
        let mut _kept = None;
        loop {
            match self.node.card.dialer.open(controller, CONNECT_LIMIT).await {
                Ok(connection) => {
                    let (connection, opened) = (_kept.insert(connection), Instant::now());
                    let trouble =
                        self.report_on(connection, &mut mood, |it| complaint.note(controller, it));
                    let trouble = trouble.await;
                    complaint.note(controller, Some(trouble));
                    // After a reset it must be back before the controller takes that for a crash.
                    if opened.elapsed() >= RETRY_PAUSE {
                        continue;
                    }
                }
                Err(error) => complaint.note(controller, Some(error.to_string())),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns why the connection is of no more use.
    async fn report_on(
        &self,
        connection: &Connection,
        mood: &mut watch::Receiver<Mood>,
        mut note: impl FnMut(Option<String>),
    ) -> String {
        let Candidacy { period, timeout, .. } = self.candidacy;
        let (limit, mut seen, mut answered) = (period + timeout / 2, None, Instant::now());
        loop {
            let report = json::to_standard_vec(&self.report(&mood.borrow_and_update(), seen));
            let mut call = pin!(connection.call(code::REPORT, &(), &report, limit));
            let reply = tokio::select! {
                reply = &mut call => reply,
                // More reports from a master that cannot hear would only delay its successor.
                _ = mood.changed() => match answered.elapsed() < period + timeout / 4 {
                    true => continue,
                    false => call.await,
                },
            };
            answered = Instant::now();
            let view = match reply {
                Ok(reply) if reply.code == status::SUCCESS => {
                    reply.json::<View>().map_err(|it| it.to_string())
                }
                Ok(reply) => Err(format!("it refuses: {:?}", reply.remark)),
                Err(error) => return error.to_string(),
            };
            match view {
                Ok(view) => {
                    seen = Some(view.tag);
                    note(self.hear(view));
                }
                Err(trouble) => {
                    note(Some(trouble));
                    sleep(period).await;
                }
            }
        }
    }

    fn hear(&self, view: View) -> Option<String> {
        let (mut heard, is_leader) = (Ok(()), view.advice.is_some());
        self.seat.send_if_modified(|seat| {
            let old = seat.clone();
            heard = seat.hear(view);
            seat.id().into_iter().for_each(|id| self.node.replica_id.store(id, Ordering::Relaxed));
            if let Some(roster) = seat.roster.as_ref().filter(|_| seat.roster != old.roster) {
                let others =
                    roster.replicas.iter().filter(|(key, _)| **key != self.identity.member.replica);
                self.node.peers.set(others.map(|(_, it)| (it.ha_address.clone(), it.format)));
            }
            *seat != old
        });
        // A node that is cut off or catching up is behind too, and needs no repair.
        heard.err().filter(|_| is_leader).map(|outdated| outdated.to_string())
    }

    fn report(&self, mood: &Mood, seen: Option<u64>) -> Report {
        let Self { node, candidacy, identity, .. } = self;
        let (tip, seat) = (node.tip(), self.seat.borrow());
        Report {
            cluster: candidacy.cluster.clone(),
            broker_name: node.card.broker_name.clone(),
            member: identity.member,
            heir_of: identity.heir_of.clone(),
            replica: Replica {
                id: node.replica_id().unwrap_or(0),
                address: candidacy.address.clone(),
                ha_address: node.ha_address.clone(),
                format: node.store.known_format(),
            },
            tip,
            known: seat.known,
            condition: if mood.is_stuck { Condition::Stuck } else { mood.condition },
            wish: mood.wish.clone(),
            priority: candidacy.priority,
            is_learner: candidacy.is_learner,
            allows_unclean: candidacy.allows_unclean,
            timeout_millis: candidacy.timeout.as_millis() as u64,
            wait_millis: candidacy.period.as_millis() as u64,
            seen,
        }
    }
}

/// Logs trouble with one controller once, and only if it lasts.
#[derive(Default)]
struct Complaint {
    since: Option<Instant>,
    logged: Option<String>,
}

impl Complaint {
    fn note(&mut self, controller: &str, trouble: Option<String>) {
        let Some(cause) = &trouble else {
            if self.logged.is_some() {
                tracing::info!(controller, "the controller is heard again");
            }
            return *self = Self::default();
        };
        let lasts = self.since.get_or_insert_with(Instant::now).elapsed() >= COMPLAINT_DELAY;
        if lasts && self.logged != trouble {
            tracing::warn!(controller, "no use of a controller: {cause}");
            self.logged = trouble;
        }
    }
}
