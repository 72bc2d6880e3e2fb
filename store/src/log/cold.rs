//! Reading single records that may be on the disk only.

use std::num::NonZero;

use apogee_common::{
    LogOffset,
    record::{Record, RecordError},
};
use rustix::fs::Advice;

use super::{FILLER_LEN, Log};
use crate::{FileError, ReadError, RecordSource};

const CHUNK_LEN: u64 = 2 << 20;
/// Cold reads keep at most this many chunks in the page cache, so the hot tail stays in it.
const MAX_CHUNKS: usize = 128;

/// A stretch of the log that cold reads have touched lately.
pub(super) struct Chunk {
    start: LogOffset,
    prefetched: bool,
}

impl RecordSource for Log {
    fn holds(&self, offset: LogOffset) -> bool {
        offset >= self.start()
    }

    fn read(
        &self,
        offset: LogOffset,
        len: Option<u32>,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        let (file, at) = (self.file(offset)?, offset - self.base(offset));
        let damage = |cause| ReadError::from(self.damage(offset, cause));
        let mut len = len.map(|len| len as usize);
        if len.is_none() && at + FILLER_LEN <= self.segment_len {
            let mut head = [0; FILLER_LEN as usize];
            file.read_at(&mut head, at)?;
            len = Some(Record::claimed_size(&head).map_err(damage)?);
        }
        let len =
            len.filter(|&len| at + len as u64 <= self.segment_len && len <= crate::MAX_RECORD_LEN);
        let start = out.len();
        self.read_bytes(offset, len.ok_or_else(|| damage(RecordError::Layout))?, out)?;
        self.verify(&out[start..], offset).map_err(damage).inspect_err(|_| out.truncate(start))
    }
}

impl Log {
    /// Appends `len` bytes of one segment, whatever they are.
    pub fn read_bytes(
        &self,
        from: LogOffset,
        len: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), FileError> {
        let start = out.len();
        out.resize(start + len, 0);
        self.touch(from);
        let read =
            self.file(from).and_then(|it| it.read_at(&mut out[start..], from - self.base(from)));
        read.inspect_err(|_| out.truncate(start))
    }

    /// Prefetches a chunk at its second read, since queues interleave and the kernel sees no
    /// sequence in them, and evicts the chunk that was first read longest ago.
    fn touch(&self, offset: LogOffset) {
        let start = LogOffset(offset.0 - (offset - self.base(offset)) % CHUNK_LEN);
        let mut chunks = self.cold_chunks.lock();
        let advice = match chunks.iter_mut().rfind(|chunk| chunk.start == start) {
            Some(chunk) if chunk.prefetched => None,
            Some(chunk) => {
                chunk.prefetched = true;
                Some((start, Advice::WillNeed))
            }
            None => {
                chunks.push_back(Chunk { start, prefetched: false });
                let evicted = (chunks.len() > MAX_CHUNKS).then(|| chunks.pop_front()).flatten();
                evicted.map(|chunk| (chunk.start, Advice::DontNeed))
            }
        };
        drop(chunks);
        if let Some((start, advice)) = advice
            && self.hot().from(start + CHUNK_LEN).is_none()
            && let Ok(file) = self.file(start)
        {
            // Only a hint, so a failure changes nothing.
            let at = start - self.base(start);
            rustix::fs::fadvise(&file.file, at, NonZero::new(CHUNK_LEN), advice).ok();
        }
    }
}
