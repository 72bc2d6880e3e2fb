//! Where a session puts its answers.

use std::{fmt::Display, pin::Pin};

use futures_util::stream::FuturesUnordered;

use crate::{
    frame::{Frame, Frames, Head, MAX_FRAME_LEN, Outgoing},
    header::{Header, HeaderError},
    protocol::status,
};

/// With this much unsent, a connection takes on no more work.
const MAX_UNSENT_BYTES: usize = 256 << 10;
const MAX_DEFERRED_BYTES: usize = 64 << 20;
/// About what a waiting future holds, apart from what its caller declares.
const DEFERRED_OVERHEAD: usize = 1024;
/// Leaves room in a frame for any header of ours.
const MAX_BODY_LEN: usize = MAX_FRAME_LEN - (256 << 10);

/// A request's failure, as the client will see it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub code: i32,
    pub remark: String,
}

impl Refusal {
    pub fn new(code: i32, cause: impl Display) -> Self {
        Self { code, remark: cause.to_string() }
    }

    pub fn unsupported(code: i32) -> Self {
        Self::new(status::UNSUPPORTED, format_args!("request code {code} is not supported"))
    }
}

impl From<HeaderError> for Refusal {
    fn from(error: HeaderError) -> Self {
        Self::new(status::INVALID_PARAMETER, error)
    }
}

/// Writes the reply to one request, or nothing if that was one-way.
pub struct Reply<'a> {
    request: Head,
    out: &'a mut Vec<u8>,
}

impl<'a> Reply<'a> {
    #[inline]
    pub fn new(request: Head, out: &'a mut Vec<u8>) -> Self {
        Self { request, out }
    }

    #[inline]
    pub fn ok<'h>(self, header: &impl Header<'h>, body: &[u8]) {
        self.send(status::SUCCESS, "", header, &[body]);
    }

    pub fn refuse(self, refusal: &Refusal) {
        self.send(refusal.code, &refusal.remark, &(), &[]);
    }

    /// The general form. The body is given in parts, which are sent end to end.
    #[inline]
    pub fn send<'h>(self, code: i32, remark: &str, header: &impl Header<'h>, body: &[&[u8]]) {
        if self.request.is_one_way() {
            return;
        }
        let len = body.iter().map(|part| part.len()).sum();
        if len > MAX_BODY_LEN {
            let cause = format_args!("the reply has {len} bytes, more than a client can receive");
            return self.refuse(&Refusal::new(status::SYSTEM_ERROR, cause));
        }
        Outgoing { head: self.request.reply(code), remark, header }.write_head(len, self.out);
        self.out.reserve(len);
        body.iter().for_each(|part| self.out.extend_from_slice(part));
    }
}

type Deferred = Pin<Box<dyn Future<Output = (usize, Vec<u8>)> + Send>>;

#[derive(Default)]
pub struct Replies {
    pub(super) unsent: Vec<u8>,
    pub(super) deferred: FuturesUnordered<Deferred>,
    pub(super) deferred_bytes: usize,
    pub(super) hung_up: bool,
}

impl Replies {
    /// Answers `request` in the connection's next write.
    #[inline]
    pub fn to(&mut self, request: Head) -> Reply<'_> {
        Reply::new(request, &mut self.unsent)
    }

    /// Sends the frames that `reply` resolves to. It holds about `bytes` while it waits, and is
    /// dropped if the connection closes first.
    pub fn defer(&mut self, bytes: usize, reply: impl Future<Output = Vec<u8>> + Send + 'static) {
        let bytes = bytes + DEFERRED_OVERHEAD;
        self.deferred_bytes += bytes;
        self.deferred.push(Box::pin(async move { (bytes, reply.await) }));
    }

    /// The same for the header and body of one reply, or its refusal.
    pub fn defer_answer<H: for<'h> Header<'h>>(
        &mut self,
        request: Head,
        bytes: usize,
        answer: impl Future<Output = Result<(H, Vec<u8>), Refusal>> + Send + 'static,
    ) {
        self.defer(bytes, async move {
            let (outcome, mut frame) = (answer.await, Vec::new());
            let reply = Reply::new(request, &mut frame);
            match outcome {
                Ok((header, body)) => reply.ok(&header, &body),
                Err(refusal) => reply.refuse(&refusal),
            }
            frame
        });
    }

    /// Has `dispatch` answer requests one by one, while there is room.
    pub fn answer_each(
        &mut self,
        frames: &mut Frames<'_>,
        mut dispatch: impl FnMut(&Frame<'_>, &mut Self) -> Result<(), Refusal>,
    ) {
        while !self.is_full()
            && let Some(frame) = frames.next()
        {
            if !frame.head().is_reply()
                && let Err(refusal) = dispatch(&frame, self)
            {
                self.to(frame.head()).refuse(&refusal);
            }
        }
    }

    /// Closes the connection, for when any reply would be misread.
    pub fn hang_up(&mut self) {
        self.hung_up = true;
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_backed_up() || self.deferred_bytes >= MAX_DEFERRED_BYTES
    }

    #[inline]
    pub(super) fn is_backed_up(&self) -> bool {
        self.unsent.len() >= MAX_UNSENT_BYTES
    }
}
