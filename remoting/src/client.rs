//! The calling side: many calls at once on one connection, matched to replies by `opaque`.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{
    net::ToSocketAddrs,
    sync::{Semaphore, mpsc, oneshot},
    task::AbortHandle,
    time::timeout,
};

use crate::{
    Dialer,
    frame::{Frame, FrameError, Frames, Head, MAX_FRAME_LEN, Outgoing},
    header::{Header, HeaderError},
    json::{self, BodyError},
    server::{Refusal, Reply},
    tls::{self, ReadHalf, Stream, WriteHalf},
};

/// Further calls wait their turn, within their time limit.
const MAX_CALLS: usize = 1024;
const MAX_QUEUED_FRAMES: usize = 4;
const READ_LEN: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    /// The request may have been carried out.
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    /// The request may have been carried out.
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error("the request has {0} bytes; the limit is {MAX_FRAME_LEN}")]
    TooLong(usize),
}

/// Why a connection ended.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Closed {
    #[error("the server closed the connection")]
    ByServer,
    #[error("the connection failed: {0}")]
    Io(Arc<io::Error>),
    #[error("the server does not speak RocketMQ's protocol: {0}")]
    Malformed(#[from] FrameError),
}

impl From<io::Error> for Closed {
    fn from(error: io::Error) -> Self {
        Self::Io(error.into())
    }
}

/// A reply, whatever its code.
#[derive(Debug, Clone)]
pub struct Response {
    pub code: i32,
    pub remark: String,
    fields: Vec<(Vec<u8>, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Response {
    fn new(frame: &Frame<'_>) -> Self {
        Self {
            code: frame.head().code,
            remark: String::from_utf8_lossy(frame.remark()).into_owned(),
            fields: frame.fields().map(|(key, value)| (key.into(), value.into())).collect(),
            body: frame.body.into(),
        }
    }

    pub fn header<'a, H: Header<'a>>(&'a self) -> Result<H, HeaderError> {
        H::decode(self.fields.iter().map(|(key, value)| (key.as_slice(), value.as_slice())))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, BodyError> {
        json::from_slice(&self.body)
    }
}

#[derive(Default)]
struct Calls {
    last_opaque: i32,
    waiting: HashMap<i32, oneshot::Sender<Response>>,
    closed: Option<Closed>,
}

impl Calls {
    fn reason(&self) -> Closed {
        self.closed.clone().unwrap_or(Closed::ByServer)
    }
}

/// Dropping it closes the socket.
pub struct Connection {
    calls: Arc<Mutex<Calls>>,
    turns: Semaphore,
    outgoing: mpsc::Sender<Vec<u8>>,
    task: AbortHandle,
    dialer: Dialer,
}

impl Connection {
    /// Without a signature or TLS.
    pub async fn open(address: impl ToSocketAddrs, limit: Duration) -> Result<Self, CallError> {
        Dialer::default().open(address, limit).await
    }

    pub(crate) fn new(stream: Stream, dialer: Dialer) -> Self {
        let calls = Arc::default();
        let (outgoing, queued) = mpsc::channel(MAX_QUEUED_FRAMES);
        let task = tokio::spawn(run(stream, Arc::clone(&calls), outgoing.clone(), queued));
        let (turns, task) = (Semaphore::new(MAX_CALLS), task.abort_handle());
        Self { calls, turns, outgoing, task, dialer }
    }

    /// Sends a request and waits for its reply. Giving up on it leaves the connection usable.
    pub async fn call<'h>(
        &self,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
        limit: Duration,
    ) -> Result<Response, CallError> {
        let call = async {
            let _turn = self.turns.acquire().await;
            self.start(code, header, body).await?.reply().await
        };
        timeout(limit, call).await.map_err(|_| CallError::Timeout(limit))?
    }

    /// Returns once the request has its place in the order of sending. The caller bounds the time,
    /// and the number of such calls.
    pub async fn start<'h>(
        &self,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
    ) -> Result<Call, CallError> {
        let (call, mut frame) = (self.begin()?, Vec::new());
        Outgoing::new(Head::request(code, call.opaque), header).write(body, &mut frame);
        if frame.len() <= MAX_FRAME_LEN {
            self.dialer.sign(&mut frame, 0);
        }
        if frame.len() > MAX_FRAME_LEN {
            return Err(CallError::TooLong(frame.len()));
        }
        self.outgoing.send(frame).await.map_err(|_| self.reason())?;
        Ok(call)
    }

    pub fn is_closed(&self) -> bool {
        self.calls.lock().closed.is_some()
    }

    /// Waits until the connection has ended.
    pub async fn closed(&self) -> Closed {
        self.outgoing.closed().await;
        self.reason()
    }

    fn reason(&self) -> Closed {
        self.calls.lock().reason()
    }

    fn begin(&self) -> Result<Call, Closed> {
        let mut calls = self.calls.lock();
        if let Some(reason) = &calls.closed {
            return Err(reason.clone());
        }
        let (opaque, (sender, reply)) = (calls.last_opaque.wrapping_add(1), oneshot::channel());
        calls.last_opaque = opaque;
        calls.waiting.insert(opaque, sender);
        Ok(Call { calls: self.calls.clone(), opaque, reply })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A request that awaits its reply. It is forgotten however it ends.
pub struct Call {
    calls: Arc<Mutex<Calls>>,
    opaque: i32,
    reply: oneshot::Receiver<Response>,
}

impl Call {
    pub async fn reply(mut self) -> Result<Response, CallError> {
        Ok((&mut self.reply).await.map_err(|_| self.calls.lock().reason())?)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.calls.lock().waiting.remove(&self.opaque);
    }
}

async fn run(
    stream: Stream,
    calls: Arc<Mutex<Calls>>,
    outgoing: mpsc::Sender<Vec<u8>>,
    mut queued: mpsc::Receiver<Vec<u8>>,
) {
    let (reader, writer) = tokio::io::split(stream);
    let ended = tokio::select! {
        ended = read(reader, &calls, &outgoing) => ended,
        ended = write(writer, &mut queued) => ended,
    };
    // The reason is set before `queued` is dropped, which is what wakes those who ask for it.
    let mut calls = calls.lock();
    calls.closed = Some(ended.err().unwrap_or(Closed::ByServer));
    calls.waiting.clear();
}

async fn write(mut writer: WriteHalf, queued: &mut mpsc::Receiver<Vec<u8>>) -> Result<(), Closed> {
    while let Some(frame) = queued.recv().await {
        tls::send(&mut writer, &frame).await?;
    }
    Ok(())
}

async fn read(
    mut reader: ReadHalf,
    calls: &Mutex<Calls>,
    outgoing: &mpsc::Sender<Vec<u8>>,
) -> Result<(), Closed> {
    let mut buffer = Vec::new();
    loop {
        buffer.reserve(READ_LEN);
        if tls::receive(&mut reader, &mut buffer).await? == 0 {
            return Ok(());
        }
        let mut frames = Frames::new(&mut buffer);
        frames.by_ref().for_each(|frame| deliver(&frame, calls, outgoing));
        let left = frames.finish()?;
        buffer.drain(..buffer.len() - left);
        if buffer.is_empty() {
            buffer.shrink_to(READ_LEN);
        }
    }
}

fn deliver(frame: &Frame<'_>, calls: &Mutex<Calls>, outgoing: &mpsc::Sender<Vec<u8>>) {
    let head = frame.head();
    if head.is_reply() {
        let caller = calls.lock().waiting.remove(&head.opaque);
        if let Some(caller) = caller {
            _ = caller.send(Response::new(frame));
        }
    } else if !head.is_one_way() {
        let mut refusal = Vec::new();
        Reply::new(head, &mut refusal).refuse(&Refusal::unsupported(head.code));
        // Waiting for room would stop the reading that the server may be waiting for.
        _ = outgoing.try_send(refusal);
    }
}
