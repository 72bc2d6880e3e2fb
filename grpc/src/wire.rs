//! gRPC on one HTTP/2 stream: messages after a flag and a length, and a status in the trailers.

use std::{future::poll_fn, mem};

use bytes::{Buf, Bytes};
use h2::{RecvStream, SendStream, server::SendResponse};
use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::proto::{Code, Status};

/// For the large requests of all connections.
pub const MAX_HELD_BYTES: usize = 256 << 20;
/// The number of streams bounds the memory for anything up to this.
const SMALL_LEN: usize = 16 << 10;
const PREFIX_LEN: usize = 5;
const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// gRPC's own status. SDKs look for the outcome in the reply, so this is `Ok` whenever there is one.
pub enum Ending {
    Ok,
    Denied(String),
    Unimplemented(String),
    Unavailable(String),
}

/// A share of the memory for large requests. To wait for it would hold up the streams that have
/// theirs, in the shared window.
pub fn hold(memory: &Semaphore, len: usize) -> Result<Option<SemaphorePermit<'_>>, Status> {
    let held = (len > SMALL_LEN).then(|| memory.try_acquire_many(len as u32)).transpose();
    held.map_err(|_| Status::new(Code::TooManyRequests, "the memory for large requests is used up"))
}

pub struct Reader<'a> {
    stream: RecvStream,
    unread: Bytes,
    memory: &'a Semaphore,
    /// For the last message.
    held: Option<SemaphorePermit<'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(stream: RecvStream, memory: &'a Semaphore) -> Self {
        Self { stream, unread: Bytes::new(), memory, held: None }
    }

    /// `None` once the client has no more.
    pub async fn next<M: Message + Default>(&mut self, limit: usize) -> Result<Option<M>, Status> {
        self.held = None;
        let Some(mut prefix) = self.take(PREFIX_LEN).await? else { return Ok(None) };
        let (is_compressed, len) = (prefix.get_u8() != 0, prefix.get_u32() as usize);
        if is_compressed {
            return Err(Status::new(Code::Unsupported, "gRPC's compression is not supported"));
        }
        if len > limit {
            let cause = format_args!("the request has {len} bytes; the limit is {limit}");
            return Err(Status::new(Code::PayloadTooLarge, cause));
        }
        self.held = hold(self.memory, len)?;
        Ok(self.take(len).await?.map(M::decode).transpose()?)
    }

    async fn take(&mut self, len: usize) -> Result<Option<Bytes>, Status> {
        let mut joined = Vec::new();
        loop {
            if joined.is_empty() && self.unread.len() >= len {
                return Ok(Some(self.unread.split_to(len)));
            }
            let count = self.unread.len().min(len - joined.len());
            joined.extend_from_slice(&self.unread.split_to(count));
            if joined.len() == len {
                return Ok(Some(joined.into()));
            }
            let Some(chunk) = self.stream.data().await else { return Ok(None) };
            self.unread = chunk.map_err(|error| Status::new(Code::BadRequest, error))?;
            self.stream.flow_control().release_capacity(self.unread.len()).ok();
        }
    }

    /// Reads on to the end. Otherwise the stream would be reset, and the reply might be lost.
    pub async fn finish(&mut self) {
        while let Some(Ok(chunk)) = self.stream.data().await {
            self.stream.flow_control().release_capacity(chunk.len()).ok();
        }
    }
}

/// What it cannot write is dropped: the client has then given up on the call.
pub struct Writer {
    respond: SendResponse<Bytes>,
    stream: Option<SendStream<Bytes>>,
    unsent: Vec<u8>,
}

impl Writer {
    pub fn new(respond: SendResponse<Bytes>) -> Self {
        Self { respond, stream: None, unsent: Vec::new() }
    }

    pub fn push(&mut self, message: &impl Message) {
        let len = message.encoded_len();
        self.unsent.reserve(PREFIX_LEN + len);
        self.unsent.push(0);
        self.unsent.extend((len as u32).to_be_bytes());
        // A vector has room.
        message.encode(&mut self.unsent).ok();
    }

    pub fn unsent_len(&self) -> usize {
        self.unsent.len()
    }

    /// Waits for the client to make room, so that one which reads nothing piles up nothing.
    /// `None` if it has given up.
    pub async fn flush(&mut self) -> Option<()> {
        let mut unsent = Bytes::from(mem::take(&mut self.unsent));
        let stream = self.stream()?;
        while !unsent.is_empty() {
            stream.reserve_capacity(unsent.len());
            while stream.capacity() == 0 {
                poll_fn(|cx| stream.poll_capacity(cx)).await?.ok()?;
            }
            stream.send_data(unsent.split_to(stream.capacity().min(unsent.len())), false).ok()?;
        }
        Some(())
    }

    /// Resolves when the client gives up on the call.
    pub async fn cancelled(&mut self) {
        let reset = poll_fn(|cx| match &mut self.stream {
            Some(stream) => stream.poll_reset(cx),
            None => self.respond.poll_reset(cx),
        });
        reset.await.ok();
    }

    pub async fn end(mut self, ending: Ending) {
        self.flush().await;
        let (number, cause) = match ending {
            Ending::Ok => ("0", None),
            Ending::Denied(cause) => ("7", Some(cause)),
            Ending::Unimplemented(cause) => ("12", Some(cause)),
            Ending::Unavailable(cause) => ("14", Some(cause)),
        };
        let mut trailers = HeaderMap::from_iter([(GRPC_STATUS, HeaderValue::from_static(number))]);
        let escape = |cause| utf8_percent_encode(&format!("{cause:.500}"), ESCAPED).to_string();
        trailers.extend(cause.and_then(|it| Some((GRPC_MESSAGE, escape(it).try_into().ok()?))));
        self.stream().map(|stream| stream.send_trailers(trailers));
    }

    fn stream(&mut self) -> Option<&mut SendStream<Bytes>> {
        if self.stream.is_none() {
            let mut head = Response::new(());
            head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            self.stream = self.respond.send_response(head, false).ok();
        }
        self.stream.as_mut()
    }
}
