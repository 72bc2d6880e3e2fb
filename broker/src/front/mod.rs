//! The remoting front door: decodes each request, calls a capability and encodes the result.

mod answer;
mod consumers;
mod dispatch;
mod lookup;
mod offsets;
mod pull;
mod refusal;
mod send;
mod settings;
mod stats;

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use apogee_remoting::{
    frame::Frames,
    protocol::code,
    server::{self, Peer, Replies},
};
use apogee_store::Store;
use tokio::{
    sync::Semaphore,
    time::{Instant, Sleep, sleep},
};

use crate::{
    config::BrokerConfig,
    groups::{Groups, Locks, Offsets},
    members::{ConnectionId, Members},
    produce::{Produce, Sends},
    pull::Pulls,
    topics::{Routes, Topics},
    traffic::Traffic,
};

/// How many of one connection's requests may wait for the disk at once, each with its reply.
const BLOCKING_PER_CONNECTION: usize = 4;
/// How long a sender is held up for a congested store before its sends are let through to be
/// refused. Clients give a send 3 s, retries included.
const MAX_HOLD_UP: Duration = Duration::from_secs(2);
const CONGESTION_POLL: Duration = Duration::from_millis(2);

/// What the front door can call. Capabilities get only the parts that they use.
pub struct Capabilities {
    pub config: Arc<BrokerConfig>,
    pub store: Arc<Store>,
    pub topics: Arc<Topics>,
    pub routes: Arc<Routes>,
    pub groups: Arc<Groups>,
    pub offsets: Arc<Offsets>,
    pub locks: Locks,
    pub members: Arc<Members>,
    pub produce: Produce,
    pub pulls: Pulls,
    pub traffic: Arc<Traffic>,
}

/// One client connection.
pub struct Session {
    parts: Arc<Capabilities>,
    peer: Peer,
    blocking: Arc<Semaphore>,
    /// Whether the last requests included a send.
    is_sending: bool,
    /// Since when the store has been congested, and the timer to look again.
    held_up: Option<(Instant, Pin<Box<Sleep>>)>,
}

impl Session {
    pub fn new(parts: Arc<Capabilities>, peer: Peer) -> Self {
        let blocking = Arc::new(Semaphore::new(BLOCKING_PER_CONNECTION));
        Self { parts, peer, blocking, is_sending: false, held_up: None }
    }

    fn connection(&self) -> ConnectionId {
        ConnectionId(self.peer.id().0)
    }
}

impl server::Session for Session {
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        let mut sends = Sends::default();
        self.is_sending = false;
        while !replies.is_full()
            && let Some(frame) = frames.next()
        {
            let head = frame.head();
            let is_send = matches!(head.code, code::SEND | code::SEND_SHORT | code::SEND_BATCH);
            // Any other request must see the sends that came before it.
            if !sends.is_empty() && (!is_send || sends.is_full()) {
                self.store_sends(mem::take(&mut sends), replies);
            }
            let served = match head.code {
                // Go answers one-way notices.
                _ if head.is_reply() => Ok(()),
                _ if is_send => self.add_send(&frame, &mut sends),
                code::PULL | code::LITE_PULL => self.pull(&frame, replies),
                _ => self.dispatch(&frame, replies),
            };
            if let Err(refusal::Refused(refusal)) = served {
                replies.to(head).refuse(&refusal);
            }
            self.is_sending |= is_send;
        }
        if !sends.is_empty() {
            self.store_sends(sends, replies);
        }
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.is_sending && self.parts.store.is_congested() {
            let (since, timer) = self
                .held_up
                .get_or_insert_with(|| (Instant::now(), Box::pin(sleep(CONGESTION_POLL))));
            if since.elapsed() >= MAX_HOLD_UP {
                return Poll::Ready(());
            }
            ready!(timer.as_mut().poll(cx));
            timer.set(sleep(CONGESTION_POLL));
        }
        self.held_up = None;
        Poll::Ready(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.parts.members.disconnected(self.connection());
    }
}
