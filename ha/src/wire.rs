//! What replicas say to each other.
//!
//! A connection starts with [`GREETING`]. Then come frames: the lengths of a message and of its
//! payload (4 bytes each), the message in `postcard`'s encoding, and the payload. That encoding is
//! positional, so variants and fields are only ever added, at the end.

use std::{io, time::Duration};

use apogee_common::LogOffset;
use apogee_remoting::{
    Dialer,
    protocol::roster::Member,
    tls::{self, ReadHalf, Stream, WriteHalf},
};
use apogee_store::{
    FileError, Inherited, OpenError, Part, ReadError, ReplicateError, TruncateError, Wanted,
    WriteError,
};
use serde::{Deserialize, Serialize};
use tokio::{task::JoinError, time::timeout};

use crate::{
    Commit,
    rules::{Mismatch, Outline},
};

pub const GREETING: &[u8; 8] = b"APOGEEHA";
/// Small enough to stay in the processor's cache from the socket to the log.
pub const CHUNK_LEN: usize = 256 << 10;
/// A source sends something this often, and a follower answers it.
pub const PING_PERIOD: Duration = Duration::from_millis(250);
pub const MAX_SILENCE: Duration = Duration::from_secs(5);
/// For the other end's work on its disk, such as cutting its log.
pub const MAX_WORK: Duration = Duration::from_secs(120);
pub const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const MAX_OPENING_LEN: usize = 8 << 10;
const MAX_FRAME_LEN: usize = 16 << 20;
const PREFIX_LEN: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The first, from whoever connects. The payload is its [`Proof`].
    Open {
        broker_name: String,
        request: Request,
    },
    Refused(String),
    /// The answer to [`Request::Follow`] and [`Request::Reclaim`].
    Outline {
        log: Outline,
        format: u32,
    },
    /// The follower holds the log up to here, and wants the rest.
    Start(LogOffset),
    /// The follower wants [`Part`](Self::Part)s instead, up to [`End`](Self::End).
    Seed,
    /// The payload is the log's bytes from `at` on.
    Data {
        at: LogOffset,
        confirmed: LogOffset,
    },
    Part {
        part: Part,
        at: u64,
    },
    End,
    Ack(LogOffset),
    /// What was committed to a slave, up to its change of this number.
    Progress {
        serial: u64,
        commits: Vec<Commit>,
    },
    /// The data so far has those commits, or later ones.
    Taken(u64),
    /// Precedes the outline of a log that RocketMQ began.
    Inherited(Inherited),
    /// [`Seed`](Self::Seed), from one that has the same log from RocketMQ, and from `start` on.
    SeedAround {
        start: LogOffset,
        held: Inherited,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Follow(Hello),
    /// A starting master asks a slave. The data ends where the log does.
    Reclaim,
    /// Answered by the bare record, or by nothing.
    Fetch(Wanted),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub ha_address: String,
    /// The newest format that it can apply.
    pub format: u32,
    /// In controller mode, the epoch whose master it wants.
    pub epoch: Option<u32>,
    /// Who it is, if it may join the in-sync set.
    pub member: Option<Member>,
}

/// The fields that sign [`GREETING`].
pub type Proof = Vec<(String, String)>;

/// What a replica says of itself when it calls another.
#[derive(Debug, Clone)]
pub struct Card {
    pub broker_name: String,
    pub dialer: Dialer,
}

impl Card {
    /// The bytes that open a connection.
    pub(crate) fn opening(&self, request: Request) -> Vec<u8> {
        let (mut bytes, proof) = (GREETING.to_vec(), self.dialer.signature(GREETING));
        let open = Message::Open { broker_name: self.broker_name.clone(), request };
        open.encode(&mut bytes, |out| {
            out.extend(postcard::to_allocvec(&proof).unwrap_or_default())
        });
        bytes
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it closed the connection")]
    Closed,
    #[error("it was silent for {0:?}")]
    Silent(Duration),
    #[error("it does not speak Apogee's replication protocol; a group cannot mix with RocketMQ")]
    Protocol,
    #[error("it refuses: {0:?}")]
    Refused(String),
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error(transparent)]
    Replicate(#[from] ReplicateError),
    #[error(transparent)]
    Truncate(#[from] TruncateError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Task(#[from] JoinError),
}

impl Message {
    /// Appends the frame, with whatever `payload` appends.
    pub fn encode<R>(&self, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let start = out.len();
        out.extend([0; PREFIX_LEN]);
        // Only a list of unknown length could fail, and a message has none.
        postcard::to_io(self, &mut *out).expect("a message can be encoded");
        let (middle, result) = (out.len(), payload(out));
        let lens = [middle - start - PREFIX_LEN, out.len() - middle].map(|len| len as u32);
        out[start..start + PREFIX_LEN].copy_from_slice(lens.map(u32::to_be_bytes).as_flattened());
        result
    }

    /// The error for a message that was not the one expected.
    pub fn unexpected(self) -> LinkError {
        if let Self::Refused(cause) = self {
            LinkError::Refused(cause)
        } else {
            LinkError::Protocol
        }
    }
}

pub struct Reader {
    socket: ReadHalf,
    buffer: Vec<u8>,
    start: usize,
}

pub struct Writer {
    socket: WriteHalf,
    /// Frames for the next [`flush`](Self::flush).
    pub unsent: Vec<u8>,
}

pub fn split(stream: Stream) -> (Reader, Writer) {
    let (read, write) = tokio::io::split(stream);
    let reader = Reader { socket: read, buffer: Vec::new(), start: 0 };
    (reader, Writer { socket: write, unsent: Vec::new() })
}

pub async fn connect(
    address: &str,
    card: &Card,
    request: Request,
) -> Result<(Reader, Writer), LinkError> {
    let stream = card.dialer.connect(address, CONNECT_LIMIT).await;
    let (reader, mut writer) = split(stream.map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut => LinkError::Silent(CONNECT_LIMIT),
        _ => error.into(),
    })?);
    writer.unsent = card.opening(request);
    writer.flush().await.map(|()| (reader, writer))
}

impl Reader {
    /// A stranger's first message, for which it gets little memory and little time.
    pub async fn opening(&mut self) -> Result<(Message, &[u8]), LinkError> {
        let read = async move {
            if self.take(GREETING.len(), MAX_SILENCE).await? != GREETING {
                return Err(LinkError::Protocol);
            }
            self.next_up_to(MAX_OPENING_LEN, MAX_SILENCE).await
        };
        timeout(MAX_SILENCE, read).await.map_err(|_| LinkError::Silent(MAX_SILENCE))?
    }

    /// The next message, with its payload. It gives up if no byte comes for `patience`.
    pub async fn next(&mut self, patience: Duration) -> Result<(Message, &[u8]), LinkError> {
        self.next_up_to(MAX_FRAME_LEN, patience).await
    }

    async fn next_up_to(
        &mut self,
        max_len: usize,
        patience: Duration,
    ) -> Result<(Message, &[u8]), LinkError> {
        let prefix = self.take(PREFIX_LEN, patience).await?.as_chunks().0;
        let [own, payload] = [0, 1].map(|n| u32::from_be_bytes(prefix[n]) as usize);
        if own + payload > max_len {
            return Err(LinkError::Protocol);
        }
        let (message, payload) = self.take(own + payload, patience).await?.split_at(own);
        Ok((postcard::from_bytes(message).map_err(|_| LinkError::Protocol)?, payload))
    }

    async fn take(&mut self, len: usize, patience: Duration) -> Result<&[u8], LinkError> {
        while self.buffer.len() - self.start < len {
            self.buffer.drain(..std::mem::take(&mut self.start));
            // It grows with the bytes that arrive, not with what a frame claims.
            self.buffer.reserve(len.clamp(1 << 10, 2 * CHUNK_LEN));
            let read = timeout(patience, tls::receive(&mut self.socket, &mut self.buffer)).await;
            if read.map_err(|_| LinkError::Silent(patience))?? == 0 {
                return Err(LinkError::Closed);
            }
        }
        self.start += len;
        Ok(&self.buffer[self.start - len..self.start])
    }
}

impl Writer {
    pub async fn send(&mut self, message: &Message) -> Result<(), LinkError> {
        message.encode(&mut self.unsent, |_| ());
        self.flush().await
    }

    pub async fn flush(&mut self) -> Result<(), LinkError> {
        let written = timeout(MAX_WORK, tls::send(&mut self.socket, &self.unsent)).await;
        self.unsent.clear();
        Ok(written.map_err(|_| LinkError::Silent(MAX_WORK))??)
    }
}
