//! A handle on the other end of a connection.

use std::{
    collections::HashMap,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicI32, AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::{
    frame::{Frame, Head, MAX_FRAME_LEN, Outgoing},
    header::Header,
};

/// Of our requests that wait for a peer to read them. Each counts as at least `MIN_COST`.
const MAX_QUEUED_BYTES: usize = MAX_FRAME_LEN;
const MIN_COST: usize = 1 << 10;

/// Tells connections apart within one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u64);

pub(super) enum Push {
    /// For the peer, with its share of the bound.
    Frame(Vec<u8>, OwnedSemaphorePermit),
    Wake,
    Close,
}

/// A peer's reply to our request.
#[derive(Debug)]
pub struct PeerReply {
    pub code: i32,
    pub remark: String,
    pub body: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Peer {
    id: PeerId,
    address: SocketAddr,
    pushes: mpsc::UnboundedSender<Push>,
    room: Arc<Semaphore>,
    /// Those who wait for the peer's replies, by `opaque`.
    callers: Arc<Mutex<HashMap<i32, oneshot::Sender<PeerReply>>>>,
}

impl Peer {
    pub(super) fn new(address: SocketAddr) -> (Self, mpsc::UnboundedReceiver<Push>) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = PeerId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        // A dual-stack socket shows IPv4 clients as IPv6, which C++ clients misread in records.
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let (pushes, receiver) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(MAX_QUEUED_BYTES));
        (Self { id, address, pushes, room, callers: Arc::default() }, receiver)
    }

    pub fn id(&self) -> PeerId {
        self.id
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sends a one-way request. Returns false if the connection is closed or the peer has stopped
    /// reading.
    pub fn notify<'a>(&self, code: i32, header: &impl Header<'a>, body: &[u8]) -> bool {
        self.push(Head::request(code, 0).one_way(), header, body)
    }

    /// Sends a request now, and resolves to its reply, or to `None` if none can come.
    pub fn call<'a, H: Header<'a>>(
        &self,
        code: i32,
        header: &H,
        body: &[u8],
    ) -> Pin<Box<dyn Future<Output = Option<PeerReply>> + Send>> {
        // Go answers notices too, with their `opaque` of 0, which an odd number never is.
        static NEXT_OPAQUE: AtomicI32 = AtomicI32::new(1);
        let opaque = NEXT_OPAQUE.fetch_add(2, Ordering::Relaxed);
        let ((sender, reply), pushes) = (oneshot::channel(), self.pushes.clone());
        let mut callers = self.callers.lock();
        if callers.len() == callers.capacity() {
            callers.retain(|_, caller| !caller.is_closed());
        }
        if self.push(Head::request(code, opaque), header, body) {
            callers.insert(opaque, sender);
        }
        Box::pin(async move {
            tokio::select! {
                biased;
                reply = reply => reply.ok(),
                () = pushes.closed() => None,
            }
        })
    }

    /// A session passes on the replies that it receives.
    pub fn answered(&self, reply: &Frame<'_>) {
        let Head { code, opaque, .. } = reply.head();
        let Some(caller) = self.callers.lock().remove(&opaque) else { return };
        let remark = String::from_utf8_lossy(reply.remark()).into_owned();
        // One that gave up waiting is not an error.
        caller.send(PeerReply { code, remark, body: reply.body.into() }).ok();
    }

    /// Sends a frame as it is, once the peer has read enough of the earlier ones.
    pub async fn pass_on(&self, frame: Vec<u8>) {
        let cost = frame.len().clamp(MIN_COST, MAX_QUEUED_BYTES) as u32;
        if let Ok(share) = self.room.clone().acquire_many_owned(cost).await {
            // A closed connection has no more use for it.
            self.pushes.send(Push::Frame(frame, share)).ok();
        }
    }

    /// Has the connection ask its session again whether it is ready.
    pub fn wake(&self) {
        self.pushes.send(Push::Wake).ok();
    }

    /// Closes the connection, after the frames that are queued for it.
    pub fn close(&self) {
        self.pushes.send(Push::Close).ok();
    }

    fn push<'a>(&self, head: Head, header: &impl Header<'a>, body: &[u8]) -> bool {
        let mut frame = Vec::new();
        Outgoing::new(head, header).write(body, &mut frame);
        let share = self.room.clone().try_acquire_many_owned(frame.len().max(MIN_COST) as u32);
        let is_sent = share.is_ok_and(|share| self.pushes.send(Push::Frame(frame, share)).is_ok());
        if !is_sent {
            tracing::debug!(peer = %self.address, code = head.code, "dropped a request");
        }
        is_sent
    }
}
