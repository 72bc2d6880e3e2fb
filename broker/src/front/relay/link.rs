//! One client's connection to the master, kept by a task.

use std::{
    io, mem,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use apogee_common::QueueOffset;
use apogee_remoting::{
    Dialer,
    frame::{Frame, Head},
    protocol::{
        code,
        pop::Available,
        pull::{Pull, Pulled},
        route::MASTER_ID,
        status,
    },
    server::{Peer, Refusal, Replies, Reply},
    tls::{self, ReadHalf, Stream, WriteHalf},
};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use super::MAX_HOLD;

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a former master gets at least to answer what it was sent.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
const MAX_UNSENT_BYTES: usize = 256 << 10;
const MAX_AWAITED: usize = 1 << 16;
const READ_LEN: usize = 16 << 10;

/// Dropping it closes it.
pub struct Link {
    pub epoch: u32,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// For the task: there is more to send, or it may be time to end.
    to_send: Notify,
    to_end: Notify,
}

#[derive(Default)]
struct State {
    is_connected: bool,
    is_introduced: bool,
    is_closing: bool,
    has_ended: bool,
    unsent: Vec<u8>,
    /// By `opaque`, each with when it was sent.
    awaited: HashMap<i32, (Head, Fallback, Instant)>,
    session: Option<Waker>,
}

impl State {
    /// When the requests were sent whose answers are worth waiting for.
    fn owed(&self) -> impl Iterator<Item = Instant> {
        self.awaited.values().filter(|(_, it, _)| !it.is_poll()).map(|&(.., sent)| sent)
    }
}

/// What a client is told if the master's answer does not come.
#[derive(Clone, Copy, PartialEq)]
enum Fallback {
    Refusal,
    /// Clients take any refusal of this for "nothing committed", but not a timeout.
    Silence,
    /// These three wait for messages, so they are not waited for. The client just asks again.
    NothingNew(QueueOffset),
    NothingToPop,
    NothingAvailable,
}

impl Fallback {
    fn of(code: i32, frame: &Frame<'_>) -> Self {
        let offset = || frame.header::<Pull>().ok()?.offset.try_into().ok().map(QueueOffset);
        match code {
            code::GET_COMMITTED_OFFSET => Self::Silence,
            code::PULL | code::LITE_PULL => offset().map_or(Self::Refusal, Self::NothingNew),
            code::POP => Self::NothingToPop,
            code::AWAIT_AVAILABLE => Self::NothingAvailable,
            _ => Self::Refusal,
        }
    }

    fn is_poll(self) -> bool {
        matches!(self, Self::NothingNew(_) | Self::NothingToPop | Self::NothingAvailable)
    }

    fn answer(self, reply: Reply<'_>) {
        match self {
            Self::Refusal => {
                reply.refuse(&Refusal::new(status::UNAVAILABLE, "the master did not answer"))
            }
            Self::Silence => {}
            Self::NothingNew(at) => {
                let min_offset = QueueOffset(0);
                let header =
                    Pulled { next_offset: at, min_offset, max_offset: at, broker_id: MASTER_ID };
                reply.send(status::PULL_NOTHING_NEW, "", &header, &[]);
            }
            Self::NothingToPop => reply.send(status::POP_NOTHING_NEW, "", &(), &[]),
            Self::NothingAvailable => reply.ok(&Available { any: false }, &[]),
        }
    }
}

impl Link {
    /// It keeps trying to connect until it is closed.
    pub fn open(
        dialer: Dialer,
        master: Arc<str>,
        epoch: u32,
        opening: Vec<u8>,
        client: Peer,
    ) -> Self {
        let shared = Arc::new(Shared {
            state: State { unsent: opening, ..State::default() }.into(),
            ..Shared::default()
        });
        tokio::spawn(shared.clone().run(dialer, master, client));
        Self { epoch, shared }
    }

    pub fn has_ended(&self) -> bool {
        self.shared.state.lock().has_ended
    }

    pub fn poll_connected(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(cx, |state| state.is_connected)
    }

    /// The first call also sends the client's `introduction`.
    pub fn poll_room(&self, introduction: &[u8], cx: &mut Context<'_>) -> Poll<()> {
        self.poll(cx, |state| {
            if !mem::replace(&mut state.is_introduced, true) {
                state.unsent.extend_from_slice(introduction);
                self.shared.to_send.notify_one();
            }
            state.has_ended
                || state.unsent.len() < MAX_UNSENT_BYTES && state.awaited.len() < MAX_AWAITED
        })
    }

    /// Ready once the client has an answer to all that was sent.
    pub fn poll_close(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.close();
        self.poll(cx, |state| state.has_ended)
    }

    pub fn send(&self, code: i32, frame: &Frame<'_>, replies: &mut Replies) {
        let (head, mut state) = (frame.head(), self.shared.state.lock());
        let awaited = (!head.is_reply() && !head.is_one_way()).then(|| Fallback::of(code, frame));
        if state.has_ended {
            return awaited.into_iter().for_each(|fallback| fallback.answer(replies.to(head)));
        }
        state
            .awaited
            .extend(awaited.map(|fallback| (head.opaque, (head, fallback, Instant::now()))));
        frame.write_as(head, &mut state.unsent);
        self.shared.to_send.notify_one();
    }

    fn close(&self) {
        self.shared.state.lock().is_closing = true;
        self.shared.to_end.notify_one();
    }

    /// The session is woken by every later change, ready or not.
    fn poll(&self, cx: &mut Context<'_>, is_ready: impl FnOnce(&mut State) -> bool) -> Poll<()> {
        let mut state = self.shared.state.lock();
        state.session = Some(cx.waker().clone());
        if is_ready(&mut state) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    async fn run(self: Arc<Self>, dialer: Dialer, master: Arc<str>, client: Peer) {
        let stream = tokio::select! {
            stream = connect(&dialer, &master) => Some(stream),
            () = self.until(|state| state.is_closing) => None,
        };
        if let Some((reader, writer)) = stream.map(tokio::io::split) {
            self.change(|state| state.is_connected = true);
            let drained = async {
                self.until(|state| state.is_closing).await;
                let is_done =
                    |state: &State| state.unsent.is_empty() && state.owed().next().is_none();
                // It may be holding them up itself, until its successor serves.
                let (oldest, least) =
                    (self.state.lock().owed().min(), Instant::now() + DRAIN_LIMIT);
                let deadline = oldest.map_or(least, |sent| least.max(sent + MAX_HOLD));
                timeout_at(deadline, self.until(is_done)).await.ok();
            };
            let opened = Instant::now();
            tokio::select! {
                biased;
                _ = self.write(writer) => {}
                _ = self.read(reader, &client) => {}
                () = drained => {}
            }
            // A proxy in front of a dead master accepts and closes, which must not make a busy loop.
            timeout_at(opened + RETRY_PAUSE, self.until(|state| state.is_closing)).await.ok();
        }
        let awaited = self.change(|state| {
            state.has_ended = true;
            mem::take(&mut state.awaited)
        });
        for (head, fallback, _) in awaited.into_values() {
            let mut frame = Vec::new();
            fallback.answer(Reply::new(head, &mut frame));
            client.pass_on(frame).await;
        }
    }

    async fn write(&self, mut writer: WriteHalf) -> io::Result<()> {
        loop {
            tls::send(&mut writer, &self.change(|state| mem::take(&mut state.unsent))).await?;
            self.to_send.notified().await;
        }
    }

    async fn read(&self, mut reader: ReadHalf, client: &Peer) -> io::Result<()> {
        let mut buffer = Vec::new();
        loop {
            buffer.reserve(READ_LEN);
            if tls::receive(&mut reader, &mut buffer).await? == 0 {
                return Ok(());
            }
            while let Some(len) = Frame::wire_len(&buffer).map_err(io::Error::other)?
                && len <= buffer.len()
            {
                let frame: Vec<_> = buffer.drain(..len).collect();
                let head = Frame::head_of(&frame).map_err(io::Error::other)?;
                client.pass_on(frame).await;
                if head.is_reply() {
                    self.change(|state| state.awaited.remove(&head.opaque));
                }
            }
            if buffer.is_empty() {
                buffer.shrink_to(READ_LEN);
            }
        }
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        state.session.take().into_iter().for_each(Waker::wake);
        if state.is_closing {
            self.to_end.notify_one();
        }
        result
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        while !condition(&self.state.lock()) {
            self.to_end.notified().await;
        }
    }
}

async fn connect(dialer: &Dialer, master: &str) -> Stream {
    loop {
        if let Ok(stream) = dialer.connect(master, CONNECT_LIMIT).await {
            return stream;
        }
        sleep(RETRY_PAUSE).await;
    }
}
