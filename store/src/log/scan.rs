//! Reading the log in order.

use std::ops::Range;

use apogee_common::{
    LogOffset,
    record::{Record, RecordError},
};

use super::{FILLER_LEN, FILLER_MAGIC, Log};
use crate::{
    MAX_RECORD_LEN,
    disk::{self, FileError},
};

const CHUNK_LEN: usize = 1 << 20;
/// The first three bytes of both magic numbers, which follow a record's size.
const MAGIC_PREFIX: [u8; 3] = [0xDA, 0xA3, 0x20];

pub enum Found<'a> {
    Record(&'a Record<'a>),
    /// Bytes that are no record, with the start of what they hold.
    Damage(Range<LogOffset>, &'a [u8]),
}

/// What the bytes at some offset start with.
#[derive(PartialEq)]
pub(crate) enum Next {
    Filler,
    /// A record of this length, or too few bytes to tell.
    Needs(usize),
}

/// Why the records in a chunk end.
enum Stop {
    /// At least this many bytes are needed to go on.
    Short(usize),
    Filler,
    Invalid(RecordError),
}

impl Log {
    /// Visits what lies in `range`, and returns where the log's valid records end.
    ///
    /// Before `durable` the log was once whole, so bytes that are no record are damage, and the
    /// scan goes on at the next record. From there on they are where a crash tore the log.
    pub fn scan<E: From<FileError>>(
        &self,
        range: Range<LogOffset>,
        durable: LogOffset,
        mut visit: impl FnMut(Found<'_>) -> Result<(), E>,
    ) -> Result<LogOffset, E> {
        let (mut at, mut buffer, mut wanted) = (range.start, Vec::new(), CHUNK_LEN);
        while at < range.end {
            let hot = self.hot();
            let stop = match hot.from(at) {
                // These bytes have not left memory since their checksum was made.
                Some(bytes) => {
                    let bytes = &bytes[..bytes.len().min(wanted)];
                    self.visit_chunk(bytes, false, &mut at, range.end, &mut visit)?
                }
                None => {
                    drop(hot);
                    self.read_chunk(at, wanted, &mut buffer)?;
                    self.visit_chunk(&buffer, true, &mut at, range.end, &mut visit)?
                }
            };
            wanted = CHUNK_LEN;
            match stop {
                Stop::Short(needed) => wanted = wanted.max(needed),
                Stop::Filler => at = self.base(at) + self.segment_len,
                Stop::Invalid(cause) => {
                    // A record that starts at `durable` follows the damage without a gap.
                    let Some(next) = self.next_record(at + 1..durable + 1)? else { break };
                    tracing::error!("{}; the next record is at {next}", self.damage(at, cause));
                    self.read_chunk(at, MAX_RECORD_LEN.min((next - at) as usize), &mut buffer)?;
                    visit(Found::Damage(at..next, &buffer))?;
                    at = next;
                }
            }
        }
        Ok(at)
    }

    fn visit_chunk<E>(
        &self,
        mut bytes: &[u8],
        verify: bool,
        at: &mut LogOffset,
        end: LogOffset,
        visit: &mut impl FnMut(Found<'_>) -> Result<(), E>,
    ) -> Result<Stop, E> {
        let first = *at;
        while *at < end {
            let needed = match self.next(bytes, *at) {
                Ok(Next::Needs(len)) => len,
                Ok(Next::Filler) => return Ok(Stop::Filler),
                Err(cause) => return Ok(Stop::Invalid(cause)),
            };
            if bytes.len() < needed {
                // A chunk that is short of what was asked for has met the end of the data.
                let more_may_follow = *at > first || bytes.len() == CHUNK_LEN;
                return Ok(if more_may_follow {
                    Stop::Short(needed)
                } else {
                    Stop::Invalid(RecordError::Layout)
                });
            }
            let checked = if verify { self.verify(&bytes[..needed], *at) } else { Ok(()) };
            match checked.and_then(|()| Record::parse(bytes)) {
                Ok(record) => visit(Found::Record(&record))?,
                Err(cause) => return Ok(Stop::Invalid(cause)),
            }
            (*at, bytes) = (*at + needed as u64, &bytes[needed..]);
        }
        Ok(Stop::Short(0))
    }

    #[inline]
    pub fn next(&self, bytes: &[u8], at: LogOffset) -> Result<Next, RecordError> {
        let Some(head) = bytes.first_chunk() else { return Ok(Next::Needs(FILLER_LEN as usize)) };
        let left = self.segment_len - (at - self.base(at));
        if *head == (left << 32 | u64::from(FILLER_MAGIC)).to_be_bytes() {
            return Ok(Next::Filler);
        }
        let len = Record::claimed_size(head)?;
        let fits = len <= MAX_RECORD_LEN && len as u64 + FILLER_LEN <= left;
        if fits { Ok(Next::Needs(len)) } else { Err(RecordError::Layout) }
    }

    /// The next segment's start if this one's filler is at `at`, or else `at`.
    pub fn past_filler(&self, at: LogOffset) -> Result<LogOffset, FileError> {
        let mut head = Vec::new();
        self.read_chunk(at, FILLER_LEN as usize, &mut head)?;
        let is_filler = matches!(self.next(&head, at), Ok(Next::Filler));
        Ok(if is_filler { self.base(at) + self.segment_len } else { at })
    }

    /// Reads up to `len` bytes of one segment; none if that is missing.
    fn read_chunk(&self, at: LogOffset, len: usize, into: &mut Vec<u8>) -> Result<(), FileError> {
        let Some(file) = disk::found(self.file(at))? else {
            into.clear();
            return Ok(());
        };
        let at = at - self.base(at);
        into.resize(len.min((self.segment_len - at) as usize), 0);
        file.read_at(into, at)
    }

    /// The first intact record that starts in `range`. A record names its own offset, so the
    /// copy of one inside a message body is not taken for it.
    fn next_record(&self, range: Range<LogOffset>) -> Result<Option<LogOffset>, FileError> {
        let (mut at, mut chunk, mut candidate) = (range.start, Vec::new(), Vec::new());
        while at < range.end {
            self.read_chunk(at, CHUNK_LEN + FILLER_LEN as usize, &mut chunk)?;
            for hit in memchr::memmem::find_iter(chunk.get(4..).unwrap_or_default(), &MAGIC_PREFIX)
            {
                let start = at + hit as u64;
                let named =
                    chunk.get(hit + 28..hit + 36).is_none_or(|own| own == start.0.to_be_bytes());
                if let (true, Ok(len @ ..=MAX_RECORD_LEN)) =
                    (named, Record::claimed_size(&chunk[hit..]))
                {
                    self.read_chunk(start, len, &mut candidate)?;
                    if self.verify(&candidate, start).is_ok() {
                        return Ok(Some(start).filter(|&start| start < range.end));
                    }
                }
            }
            at = (at + CHUNK_LEN as u64).min(self.base(at) + self.segment_len);
        }
        Ok(None)
    }
}
