//! A server whose requests do one simple thing each, and a client that works on bytes.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use apogee_remoting::{
    frame::{Frame, Frames, Head, Outgoing},
    server::{Listener, Peer, Replies, Reply, Session},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Semaphore,
    task::JoinHandle,
    time::timeout,
};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const ECHO: i32 = 1;
/// Answered with [`LARGE_LEN`] bytes.
pub const LARGE: i32 = 2;
pub const LARGE_LEN: usize = 1 << 20;
/// Echoed once the test adds a permit to [`Shared::gate`].
pub const WAIT: i32 = 3;
pub const HANG_UP: i32 = 4;
/// Echoed, and followed by a one-way request with this code.
pub const NOTIFY: i32 = 5;

pub struct Shared {
    pub gate: Semaphore,
    pub served: AtomicUsize,
}

pub struct Toy {
    pub address: SocketAddr,
    pub shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Toy {
    pub fn start() -> Self {
        Self::closing_after(Duration::ZERO)
    }

    pub fn closing_after(max_idle: Duration) -> Self {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into()).expect("a free port");
        let shared = Arc::new(Shared { gate: Semaphore::new(0), served: 0.into() });
        let (address, for_sessions) = (listener.address(), shared.clone());
        let open = move |peer| ToySession(for_sessions.clone(), peer);
        Self { address, shared, task: tokio::spawn(listener.serve(max_idle, open)) }
    }

    pub fn served(&self) -> usize {
        self.shared.served.load(Ordering::Relaxed)
    }

    pub async fn connect(&self) -> Wire {
        let stream = TcpStream::connect(self.address).await.expect("a connection");
        stream.set_nodelay(true).expect("an open socket");
        Wire(stream)
    }
}

impl Drop for Toy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct ToySession(Arc<Shared>, Peer);

impl Session for ToySession {
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        while !replies.is_full()
            && let Some(frame) = frames.next()
        {
            self.0.served.fetch_add(1, Ordering::Relaxed);
            let head = frame.head();
            match head.code {
                LARGE => replies.to(head).ok(&(), &vec![0; LARGE_LEN]),
                HANG_UP => replies.hang_up(),
                WAIT => {
                    let (shared, body) = (self.0.clone(), frame.body.to_vec());
                    replies.defer(body.len(), async move {
                        shared.gate.acquire().await.expect("an open gate").forget();
                        let mut out = Vec::new();
                        Reply::new(head, &mut out).ok(&(), &body);
                        out
                    });
                }
                _ => replies.to(head).ok(&(), frame.body),
            }
            if head.code == NOTIFY {
                self.1.notify(NOTIFY, &(), &[]);
            }
        }
    }
}

pub fn request(code: i32, opaque: i32, body: &[u8]) -> Vec<u8> {
    frame(Head::request(code, opaque), body)
}

pub fn frame(head: Head, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    Outgoing::new(head, &()).write(body, &mut out);
    out
}

pub struct Wire(pub TcpStream);

impl Wire {
    pub async fn send(&mut self, bytes: &[u8]) {
        timeout(PATIENCE, self.0.write_all(bytes)).await.expect("a reader").expect("a write");
    }

    /// The next frame, or None once the other end has closed.
    pub async fn receive(&mut self) -> Option<(Head, Vec<u8>)> {
        let receive = async {
            let mut bytes = vec![0; 4 + self.0.read_u32().await.ok()? as usize];
            self.0.read_exact(&mut bytes[4..]).await.ok()?;
            let frame = Frame::decode(&mut bytes).expect("a well-formed frame");
            Some((frame.head(), frame.body.to_vec()))
        };
        timeout(PATIENCE, receive).await.expect("a frame or a close")
    }

    pub async fn opaque(&mut self) -> Option<i32> {
        self.receive().await.map(|(head, _)| head.opaque)
    }

    /// A round trip, which gives each task of a single-threaded runtime a turn.
    pub async fn ping(&mut self) {
        self.send(&request(ECHO, -1, b"")).await;
        assert_eq!(self.opaque().await, Some(-1));
    }
}
