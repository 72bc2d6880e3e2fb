//! The remoting front door: decodes each request, calls a capability and encodes the result.

mod access;
mod accounts;
mod acks;
mod answer;
mod assignments;
mod brake;
mod catalog;
mod consumers;
mod dispatch;
mod figures;
mod links;
mod lists;
mod lookup;
mod offsets;
mod orphans;
mod parked;
mod placement;
mod pop;
mod pull;
mod refusal;
mod relay;
mod replicas;
mod reply;
mod reset;
mod resources;
mod retries;
mod running;
mod send;
mod settings;
mod settle;
mod stats;
mod timers;
mod transactions;
mod upkeep;

use std::{
    mem,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use access::Access;
use acks::Acks;
use apogee_remoting::{
    frame::{Form, Frames, Head},
    protocol::code,
    server::{self, Peer, Replies},
};
use apogee_store::Tenure;
use links::Inbox;
use parked::Lines;
use relay::Way;
use tokio::{
    sync::Semaphore,
    time::{Instant, Sleep, sleep},
};

use crate::{members::ConnectionId, parts::Capabilities, produce::Sends};

/// How many of one connection's requests may wait for the disk at once, each with its reply.
const BLOCKING_PER_CONNECTION: usize = 4;
/// How long a sender is held up for a congested store before its sends are let through to be
/// refused. Clients give a send 3 s, retries included.
const MAX_HOLD_UP: Duration = Duration::from_secs(2);
const CONGESTION_POLL: Duration = Duration::from_millis(2);

/// One client connection.
pub struct Session {
    parts: Arc<Capabilities>,
    peer: Peer,
    /// The client's, also where another broker relays it.
    address: SocketAddr,
    way: Way,
    access: Access,
    /// The store's, when this turn's requests were taken up.
    tenure: Tenure,
    blocking: Arc<Semaphore>,
    /// Whether the last requests included a send.
    is_sending: bool,
    /// Since when the store has been congested, and the timer to look again.
    held_up: Option<(Instant, Pin<Box<Sleep>>)>,
    lines: Lines,
    inbox: Inbox,
    brake: brake::Brake,
}

impl Session {
    pub fn new(parts: Arc<Capabilities>, peer: Peer) -> Self {
        let blocking = Arc::new(Semaphore::new(BLOCKING_PER_CONNECTION));
        parts.peers.lock().insert(ConnectionId(peer.id().0), peer.clone());
        let (address, tenure) = (peer.address(), parts.store.tenure());
        let (way, access, lines, inbox, brake) = Default::default();
        Self {
            parts,
            peer,
            address,
            way,
            access,
            tenure,
            blocking,
            is_sending: false,
            held_up: None,
            lines,
            inbox,
            brake,
        }
    }

    fn connection(&self) -> ConnectionId {
        ConnectionId(self.peer.id().0)
    }
}

/// The binary header has 16 bits for a code, which cuts POP's short.
#[inline]
fn full_code(head: Head) -> i32 {
    const LONG: [i32; 5] =
        [code::POP, code::ACK, code::EXTEND, code::AWAIT_AVAILABLE, code::BATCH_ACK];
    let is_meant = |long: &i32| head.form == Form::Binary && long & 0xFFFF == head.code;
    LONG.into_iter().find(is_meant).unwrap_or(head.code)
}

impl Session {
    #[inline]
    fn take_turn(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        let (mut sends, mut acks) = (Sends::default(), Acks::default());
        (self.is_sending, self.tenure) = (false, self.parts.store.tenure());
        while !replies.is_full()
            && let Some(frame) = frames.next()
        {
            let (head, code) = (frame.head(), full_code(frame.head()));
            if let Err(refusal::Refused(refusal)) = self.authorise(code, &frame) {
                replies.to(head).refuse(&refusal);
                // What follows would be served with the rights of the relay's own address.
                if code == code::RELAYED {
                    replies.hang_up();
                    break;
                }
                continue;
            }
            if matches!(code, code::HEARTBEAT | code::UNREGISTER_CLIENT) && !head.is_reply() {
                self.remember(code, &frame);
            }
            if self.relay(code, &frame, replies) {
                continue;
            }
            let is_send = matches!(code, code::SEND | code::SEND_SHORT | code::SEND_BATCH);
            // Any other request must see the sends or acks that came before it. A verdict need
            // not, since it answers a send that has been answered.
            if !sends.is_empty() && (!is_send && code != code::END_TRANSACTION || sends.is_full()) {
                self.store_sends(mem::take(&mut sends), replies);
            }
            if !acks.is_empty() && (code != code::ACK || acks.is_full()) {
                self.store_acks(&mut acks, replies);
            }
            let served = match code {
                _ if head.is_reply() => {
                    self.peer.answered(&frame);
                    Ok(())
                }
                _ if is_send => self.add_send(&frame, &mut sends, replies),
                code::PULL | code::LITE_PULL => self.pull(&frame, replies),
                code::POP => self.pop(&frame, replies),
                code::ACK => acks.add(&frame),
                code::END_TRANSACTION => self.end_transaction(&frame, replies),
                code::SEND_REPLY | code::SEND_REPLY_SHORT => self.reply(&frame, replies),
                code::RELAYED => self.take_relayed(&frame),
                code::OPEN_LINK
                | code::COPY_MESSAGES
                | code::COPY_PROGRESS
                | code::RECALL_COPIES => self.on_link(code, &frame, replies),
                _ => self.dispatch(code, &frame, replies),
            };
            if let Err(refusal::Refused(refusal)) = served {
                replies.to(head).refuse(&refusal);
            }
            self.is_sending |= is_send || code == code::COPY_MESSAGES;
            if code == code::RELAYED || self.brake.ends_the_turn() {
                break;
            }
        }
        if !sends.is_empty() {
            self.store_sends(sends, replies);
        }
        if !acks.is_empty() {
            self.store_acks(&mut acks, replies);
        }
    }
}

impl server::Session for Session {
    /// A master that hands over waits for the turns that have begun, however long their threads are
    /// kept from running. Any other turn leaves its requests for another look at the way.
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        self.parts.role.begin_turn();
        if self.knows_its_way(frames) {
            self.take_turn(frames, replies);
        }
        self.parts.role.end_turn();
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        ready!(self.poll_way(cx));
        ready!(self.brake.poll_released(cx));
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
        self.parts.peers.lock().remove(&self.connection());
    }
}
