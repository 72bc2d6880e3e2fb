//! Frames: `length:4 form:1 header-length:3 header body`.
//!
//! Decoding borrows from the receive buffer and allocates nothing for an ordinary request.

mod binary;
mod encode;
mod json;

use std::ops::Range;

pub use encode::{FieldWriter, Outgoing};
use smallvec::SmallVec;

use crate::header::{Header, HeaderError};

/// Java's decoder refuses more, in replies too.
pub const MAX_FRAME_LEN: usize = 16 << 20;
const MAX_FIELDS: usize = 128;
const PREFIX_LEN: usize = 8;

/// The RocketMQ release that we present ourselves as: 5.3.3.
pub const VERSION: i32 = 479;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {0} bytes is past the limit of {MAX_FRAME_LEN}")]
    TooLong(usize),
    #[error("the header is longer than its frame")]
    HeaderLength,
    #[error("header form {0} is neither JSON (0) nor ROCKETMQ (1)")]
    Form(u8),
    #[error("the header is malformed at byte {0}")]
    Syntax(usize),
    #[error("the header has more than {MAX_FIELDS} fields")]
    TooManyFields,
}

/// How a header is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Json = 0,
    Binary = 1,
}

/// The sender's language, by RocketMQ's ordinal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Language(u8);

impl Language {
    pub const JAVA: Self = Self(0);
    /// What we send: unlike `RUST`, every client release knows it.
    pub const OTHER: Self = Self(7);
    pub const NODE_JS: Self = Self(13);
    const NAMES: [&str; 14] = [
        "JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO",
        "PHP", "OMS", "RUST", "NODE_JS",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.get(usize::from(self.0)).unwrap_or(&"OTHER")
    }

    pub fn named(name: &[u8]) -> Self {
        let ordinal = Self::NAMES.iter().position(|known| known.as_bytes() == name);
        ordinal.map_or(Self::OTHER, |ordinal| Self(ordinal as u8))
    }
}

/// The part of a header that every frame has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    pub form: Form,
    pub code: i32,
    pub language: Language,
    pub version: i32,
    /// Pairs a reply with its request.
    pub opaque: i32,
    pub flag: i32,
}

impl Head {
    const REPLY: i32 = 1;
    const ONE_WAY: i32 = 2;

    /// A request of ours. It is JSON, the only form that C++ clients read.
    pub fn request(code: i32, opaque: i32) -> Self {
        Self { code, opaque, language: Language::OTHER, version: VERSION, ..Self::default() }
    }

    pub fn one_way(self) -> Self {
        Self { flag: self.flag | Self::ONE_WAY, ..self }
    }

    /// The head of the reply to this request, in the request's form.
    pub fn reply(self, code: i32) -> Self {
        Self { form: self.form, flag: Self::REPLY, ..Self::request(code, self.opaque) }
    }

    pub fn is_reply(self) -> bool {
        self.flag & Self::REPLY != 0
    }

    pub fn is_one_way(self) -> bool {
        self.flag & Self::ONE_WAY != 0
    }
}

/// A place in a header's bytes.
type Span = Range<u32>;

/// A parsed header, apart from the bytes that its spans point into.
#[derive(Debug, Clone, Default)]
struct Parsed {
    head: Head,
    remark: Span,
    fields: SmallVec<[(Span, Span); 20]>,
}

impl Parsed {
    #[inline]
    fn push(&mut self, key: Span, value: Span) -> Result<(), FrameError> {
        if self.fields.len() == MAX_FIELDS {
            return Err(FrameError::TooManyFields);
        }
        self.fields.push((key, value));
        Ok(())
    }
}

/// One received frame.
#[derive(Debug, Clone)]
pub struct Frame<'a> {
    parsed: Parsed,
    header: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The length on the wire of the frame that `bytes` start with, once its prefix is there.
    #[inline]
    pub fn wire_len(bytes: &[u8]) -> Result<Option<usize>, FrameError> {
        let Some(len) = bytes.first_chunk().map(|len| u32::from_be_bytes(*len) as usize + 4) else {
            return Ok(None);
        };
        match bytes.get(4) {
            _ if len > MAX_FRAME_LEN => Err(FrameError::TooLong(len)),
            _ if len < PREFIX_LEN => Err(FrameError::HeaderLength),
            Some(&form) if form > Form::Binary as u8 => Err(FrameError::Form(form)),
            _ => Ok(Some(len)),
        }
    }

    /// Decodes one whole frame. JSON escapes are undone in place, so bytes decode only once.
    #[inline]
    pub fn decode(bytes: &'a mut [u8]) -> Result<Self, FrameError> {
        let (&mut [.., form, high, middle, low], rest) =
            bytes.split_first_chunk_mut::<PREFIX_LEN>().ok_or(FrameError::HeaderLength)?;
        let header_len = u32::from_be_bytes([0, high, middle, low]) as usize;
        let (header, body) =
            rest.split_at_mut_checked(header_len).ok_or(FrameError::HeaderLength)?;
        let mut parsed = Parsed::default();
        match form {
            0 => json::parse(header, &mut parsed)?,
            1 => binary::parse(header, &mut parsed)?,
            _ => return Err(FrameError::Form(form)),
        }
        Ok(Self { parsed, header, body })
    }

    /// The head of one whole frame, which stays as it is.
    pub fn head_of(bytes: &[u8]) -> Result<Head, FrameError> {
        let &[.., high, middle, low] =
            bytes.first_chunk::<PREFIX_LEN>().ok_or(FrameError::HeaderLength)?;
        let len = PREFIX_LEN + u32::from_be_bytes([0, high, middle, low]) as usize;
        Ok(Frame::decode(&mut bytes[..len.min(bytes.len())].to_vec())?.head())
    }

    #[inline]
    pub fn head(&self) -> Head {
        self.parsed.head
    }

    pub fn remark(&self) -> &'a [u8] {
        self.slice(&self.parsed.remark)
    }

    /// The `extFields`, as `(key, value)`.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.parsed.fields.iter().map(|(key, value)| (self.slice(key), self.slice(value)))
    }

    #[inline]
    pub fn header<H: Header<'a>>(&self) -> Result<H, HeaderError> {
        H::decode(self.fields())
    }

    #[inline]
    fn slice(&self, span: &Span) -> &'a [u8] {
        &self.header[span.start as usize..span.end as usize]
    }
}

/// Takes whole frames off the front of a receive buffer.
pub struct Frames<'a> {
    rest: &'a mut [u8],
    taken: usize,
    error: Option<FrameError>,
}

impl<'a> Frames<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { rest: buffer, taken: 0, error: None }
    }

    pub fn taken(&self) -> usize {
        self.taken
    }

    /// The head of the next frame, which stays. `None` until that is whole, or if it is malformed.
    pub fn peek(&mut self) -> Option<Head> {
        let len = Frame::wire_len(self.rest).map(|len| len.filter(|&len| len <= self.rest.len()));
        let head = len.and_then(|len| len.map(|_| Frame::head_of(self.rest)).transpose());
        head.map_err(|error| (self.rest, self.error) = (&mut [], Some(error))).ok()?
    }

    /// How many bytes were not taken, or why the stream cannot be read further.
    pub fn finish(self) -> Result<usize, FrameError> {
        self.error.map_or(Ok(self.rest.len()), Err)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        let frame = match Frame::wire_len(self.rest) {
            Ok(Some(len)) if len <= self.rest.len() => {
                self.taken += 1;
                Frame::decode(self.rest.split_off_mut(..len)?)
            }
            Ok(_) => return None,
            Err(error) => Err(error),
        };
        frame.map_err(|error| (self.rest, self.error) = (&mut [], Some(error))).ok()
    }
}

#[cfg(test)]
mod tests;
