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
    frame::{Frame, FrameError, Frames, Head, Language, MAX_FRAME_LEN, Outgoing},
    header::{Header, HeaderError},
    json::{self, BodyError},
    server::{Refusal, Reply},
    tls::{self, ReadHalf, Stream, WriteHalf},
};

/// Further calls wait their turn, within their time limit.
const MAX_CALLS: usize = 1024;
/// Past this, no further frame joins a write.
const WRITE_LEN: usize = 64 << 10;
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
    /// Keys and values, end to end, and the length of each.
    fields: (Vec<u8>, Vec<(usize, usize)>),
    pub body: Vec<u8>,
}

impl Response {
    fn new(frame: &Frame<'_>) -> Self {
        let lens = Vec::from_iter(frame.fields().map(|(key, value)| (key.len(), value.len())));
        let mut text = Vec::with_capacity(lens.iter().map(|(key, value)| key + value).sum());
        frame.fields().flat_map(<[_; 2]>::from).for_each(|part| text.extend_from_slice(part));
        Self {
            code: frame.head().code,
            remark: String::from_utf8_lossy(frame.remark()).into_owned(),
            fields: (text, lens),
            body: frame.body.into(),
        }
    }

    pub fn header<'a, H: Header<'a>>(&'a self) -> Result<H, HeaderError> {
        let (mut text, lens) = (&self.fields.0[..], self.fields.1.iter());
        H::decode(
            lens.map_while(|&(key, value)| text.split_off(..key).zip(text.split_off(..value))),
        )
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

/// How a connection behaves.
pub struct Manner {
    /// What the server is told about the caller.
    pub language: Language,
    /// How many requests may wait to be written. Those that wait together go in one write.
    pub queued_frames: usize,
    /// Gets the server's one-way requests.
    pub on_notice: Box<dyn Fn(&Frame<'_>) + Send + Sync>,
}

impl Default for Manner {
    fn default() -> Self {
        Self { language: Language::OTHER, queued_frames: 4, on_notice: Box::new(|_| ()) }
    }
}

/// Dropping it closes the socket.
pub struct Connection {
    calls: Arc<Mutex<Calls>>,
    turns: Semaphore,
    outgoing: mpsc::Sender<Vec<u8>>,
    task: AbortHandle,
    dialer: Dialer,
    language: Language,
}

impl Connection {
    /// Without a signature or TLS.
    pub async fn open(address: impl ToSocketAddrs, limit: Duration) -> Result<Self, CallError> {
        Dialer::default().open(address, limit).await
    }

    /// The dialer signs each call.
    pub fn new(stream: Stream, dialer: Dialer, manner: Manner) -> Self {
        let (calls, language) = (Arc::default(), manner.language);
        let (outgoing, queued) = mpsc::channel(manner.queued_frames);
        let task = tokio::spawn(run(stream, manner, Arc::clone(&calls), outgoing.clone(), queued));
        let (turns, task) = (Semaphore::new(MAX_CALLS), task.abort_handle());
        Self { calls, turns, outgoing, task, dialer, language }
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
        within(limit, call).await
    }

    /// The same, for a request that the server holds. The caller bounds the number of such calls.
    pub async fn call_out_of_turn<'h>(
        &self,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
        limit: Duration,
    ) -> Result<Response, CallError> {
        within(limit, async { self.start(code, header, body).await?.reply().await }).await
    }

    /// Returns once the request has its place in the order of sending. The caller bounds the time,
    /// and the number of such calls.
    pub async fn start<'h>(
        &self,
        code: i32,
        header: &impl Header<'h>,
        body: &[u8],
    ) -> Result<Call, CallError> {
        let (call, mut frame) = (self.begin()?, Vec::with_capacity(512 + body.len()));
        let head = Head { language: self.language, ..Head::request(code, call.opaque) };
        Outgoing::new(head, header).write(body, &mut frame);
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

async fn within(
    limit: Duration,
    call: impl Future<Output = Result<Response, CallError>>,
) -> Result<Response, CallError> {
    timeout(limit, call).await.map_err(|_| CallError::Timeout(limit))?
}

async fn run(
    stream: Stream,
    manner: Manner,
    calls: Arc<Mutex<Calls>>,
    outgoing: mpsc::Sender<Vec<u8>>,
    mut queued: mpsc::Receiver<Vec<u8>>,
) {
    let (reader, writer) = tokio::io::split(stream);
    let ended = tokio::select! {
        ended = read(reader, &manner, &calls, &outgoing) => ended,
        ended = write(writer, &mut queued) => ended,
    };
    // The reason is set before `queued` is dropped, which is what wakes those who ask for it.
    let mut calls = calls.lock();
    calls.closed = Some(ended.err().unwrap_or(Closed::ByServer));
    calls.waiting.clear();
}

async fn write(mut writer: WriteHalf, queued: &mut mpsc::Receiver<Vec<u8>>) -> Result<(), Closed> {
    while let Some(mut frames) = queued.recv().await {
        while frames.len() < WRITE_LEN
            && let Ok(frame) = queued.try_recv()
        {
            frames.extend_from_slice(&frame);
        }
        tls::send(&mut writer, &frames).await?;
    }
    Ok(())
}

async fn read(
    mut reader: ReadHalf,
    manner: &Manner,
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
        frames.by_ref().for_each(|frame| deliver(&frame, manner, calls, outgoing));
        let left = frames.finish()?;
        buffer.drain(..buffer.len() - left);
        if buffer.is_empty() {
            buffer.shrink_to(READ_LEN);
        }
    }
}

fn deliver(
    frame: &Frame<'_>,
    manner: &Manner,
    calls: &Mutex<Calls>,
    outgoing: &mpsc::Sender<Vec<u8>>,
) {
    let head = frame.head();
    if head.is_reply() {
        let caller = calls.lock().waiting.remove(&head.opaque);
        if let Some(caller) = caller {
            _ = caller.send(Response::new(frame));
        }
    } else if head.is_one_way() {
        (manner.on_notice)(frame);
    } else {
        let mut refusal = Vec::new();
        Reply::new(head, &mut refusal).refuse(&Refusal::unsupported(head.code));
        // Waiting for room would stop the reading that the server may be waiting for.
        _ = outgoing.try_send(refusal);
    }
}
