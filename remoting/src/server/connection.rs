//! The loop of one connection: one read, every frame in it served, one write.

use std::{
    future::poll_fn,
    io, mem,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::{Semaphore, mpsc},
    task::yield_now,
};

use super::{
    Refusal, Replies, Session,
    buffers::{self, Exhausted, Input},
    peer::Push,
    rally::Rally,
};
use crate::{
    frame::{Frame, FrameError, Frames},
    protocol::status,
    tls::{Incoming, Stream},
};

/// Idleness is sampled, so that no request pays for resetting a timer.
const IDLE_SAMPLES: u32 = 4;
/// The kernel would queue megabytes for a slow reader, in pages that have left the cache by the
/// time it fills them again. This does not limit the bytes in flight.
const MAX_KERNEL_UNSENT: u32 = 128 << 10;
/// A turn ends after writing so much. A consumer that reads as fast as we write would else keep the
/// thread for milliseconds.
const MAX_TURN_BYTES: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] FrameError),
    #[error("it was idle for too long")]
    Idle,
}

impl Closed {
    pub fn log(&self, peer: SocketAddr) {
        match self {
            Self::Malformed(_) => tracing::warn!(%peer, "closed a connection: {self}"),
            _ => tracing::debug!(%peer, "closed a connection: {self}"),
        }
    }
}

pub(super) async fn run(
    incoming: Incoming,
    session: impl Session,
    pushes: mpsc::UnboundedReceiver<Push>,
    budget: Arc<Semaphore>,
    max_idle: Duration,
) -> Result<(), Closed> {
    SockRef::from(&incoming.socket).set_tcp_notsent_lowat(MAX_KERNEL_UNSENT)?;
    let max_idle = if max_idle.is_zero() { Duration::MAX } else { max_idle };
    let Some(stream) = incoming.open(max_idle).await else { return Ok(()) };
    serve(stream, session, pushes, budget, Rally::default(), max_idle).await
}

pub(super) async fn serve(
    stream: Stream,
    session: impl Session,
    pushes: mpsc::UnboundedReceiver<Push>,
    budget: Arc<Semaphore>,
    rally: Rally,
    max_idle: Duration,
) -> Result<(), Closed> {
    let mut connection = Connection {
        stream,
        session,
        pushes,
        input: Input::new(budget),
        replies: Replies::default(),
        written: 0,
        active: false,
        served: 0,
        sent: 0,
        rally,
    };
    let mut idle_samples = 0;
    while idle_samples < IDLE_SAMPLES {
        let period = max_idle / IDLE_SAMPLES;
        if let Ok(result) = tokio::time::timeout(period, poll_fn(|cx| connection.poll(cx))).await {
            return result;
        }
        idle_samples = if mem::take(&mut connection.active) { 0 } else { idle_samples + 1 };
    }
    Err(Closed::Idle)
}

struct Connection<S> {
    stream: Stream,
    session: S,
    pushes: mpsc::UnboundedReceiver<Push>,
    input: Input,
    replies: Replies,
    /// How much of `replies.unsent` the socket has taken.
    written: usize,
    active: bool,
    /// The requests of this turn.
    served: usize,
    /// The bytes written in this turn.
    sent: usize,
    rally: Rally,
}

#[derive(PartialEq)]
enum Step {
    Worked,
    Blocked,
    Finished,
}

impl<S: Session> Connection<S> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Closed>> {
        let started = Instant::now();
        buffers::borrow_output(&mut self.replies.unsent);
        self.sent = 0;
        let has_more = loop {
            let was_full = self.replies.is_full();
            let step = self.take_requests(cx);
            let was_woken = self.collect(cx);
            let was_backed_up = self.replies.is_backed_up();
            // Even before closing: the requests ahead of a bad frame were carried out.
            let wrote = self.write(cx)?;
            match step? {
                Step::Finished => return Poll::Ready(Ok(())),
                _ if self.replies.hung_up => return Poll::Ready(Ok(())),
                Step::Worked => {}
                // Room was made, so what waited for it gets another turn.
                Step::Blocked if wrote && was_backed_up => {}
                Step::Blocked if was_full && !self.replies.is_full() => {}
                // The reason may have come after the session was asked.
                Step::Blocked if was_woken => {}
                Step::Blocked => break false,
            }
            if self.sent >= MAX_TURN_BYTES {
                break true;
            }
        };
        self.input.release();
        buffers::return_output(&mut self.replies.unsent);
        if let served @ 1.. = mem::take(&mut self.served) {
            self.rally.served(served, started, Instant::now());
        }
        if has_more || self.rally.expects_more(started) {
            // The runtime then looks at all sockets without sleeping, and comes back.
            _ = pin!(yield_now()).poll(cx);
        }
        Poll::Pending
    }

    fn take_requests(&mut self, cx: &mut Context<'_>) -> Result<Step, Closed> {
        if self.replies.is_full() || self.session.poll_ready(cx).is_pending() {
            return Ok(Step::Blocked);
        }
        if !self.input.has_frame()? {
            let step = self.read(cx)?;
            if step != Step::Worked {
                return Ok(step);
            }
        }
        let mut frames = Frames::new(self.input.unserved());
        self.session.serve(&mut frames, &mut self.replies);
        self.served += frames.taken();
        let left = frames.finish()?;
        self.input.keep_last(left);
        Ok(if self.replies.hung_up { Step::Finished } else { Step::Worked })
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Result<Step, Closed> {
        let mut room = match self.input.room() {
            Ok(room) => ReadBuf::new(room),
            Err(Exhausted) => return self.refuse_large_frame(),
        };
        if Pin::new(&mut self.stream).poll_read(cx, &mut room)?.is_pending() {
            return Ok(Step::Blocked);
        }
        let len = room.filled().len();
        self.input.received(len);
        self.active = true;
        Ok(if len == 0 { Step::Finished } else { Step::Worked })
    }

    fn refuse_large_frame(&mut self) -> Result<Step, Closed> {
        let request = Frame::decode(self.input.unserved())?.head();
        let cause = "the memory for receiving large requests is used up; try again";
        self.replies.to(request).refuse(&Refusal::new(status::UNAVAILABLE, cause));
        self.input.discard_frame();
        Ok(Step::Worked)
    }

    /// Gathers the deferred replies that are ready, and notices for the peer. Returns whether a
    /// call of [`Peer::wake`](super::Peer::wake) was among them.
    fn collect(&mut self, cx: &mut Context<'_>) -> bool {
        let (replies, mut was_woken) = (&mut self.replies, false);
        while !replies.deferred.is_empty()
            && !replies.is_backed_up()
            && let Poll::Ready(Some((held, frames))) = replies.deferred.poll_next_unpin(cx)
        {
            replies.deferred_bytes -= held;
            replies.unsent.extend_from_slice(&frames);
        }
        while !replies.is_backed_up()
            && let Poll::Ready(Some(push)) = self.pushes.poll_recv(cx)
        {
            match push {
                Push::Frame(frame, _share) => replies.unsent.extend_from_slice(&frame),
                Push::Wake => was_woken = true,
                Push::Close => replies.hang_up(),
            }
        }
        was_woken
    }

    /// Returns whether that emptied the send buffer.
    fn write(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let unsent = &mut self.replies.unsent;
        while self.written < unsent.len() {
            match Pin::new(&mut self.stream).poll_write(cx, &unsent[self.written..])? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(len) => {
                    (self.written, self.sent) = (self.written + len, self.sent + len);
                    self.active = true;
                }
                Poll::Pending => return Ok(false),
            }
        }
        unsent.clear();
        // What TLS still holds goes with a later turn.
        _ = Pin::new(&mut self.stream).poll_flush(cx)?;
        Ok(mem::take(&mut self.written) > 0)
    }
}
