//! The writing end of the log.

use std::{mem, sync::atomic::Ordering};

use apogee_common::LogOffset;

use super::{FILLER_LEN, FILLER_MAGIC, Log, map};
use crate::{FlushMode, disk::FileError};

/// Writing through the map is several times cheaper than `pwrite`, but the next flush then writes
/// a whole huge page. So the map is used only once this much awaits a flush anyway.
const MAP_THRESHOLD: u64 = 128 << 10;
const MAX_HEADROOM: u64 = 64 << 20;
/// Any record needs room for one that opens an epoch. So if a new master has to end a segment
/// before that record, no other master can have put anything but the same filler there.
const MIN_ROOM: u64 = 192;
const MAX_IDLE_BUFFER: usize = 1 << 20;

pub(crate) struct Tail {
    writer: map::MapWriter,
    segment_end: LogOffset,
    /// Where `buffer` will go.
    written: LogOffset,
    /// Whole records that [`write`](Self::write) has yet to put into the segment.
    pub buffer: Vec<u8>,
    /// Whether the next segment is known to exist.
    has_next: bool,
}

impl Tail {
    /// Starts writing at `end`, after which the log must hold only zeros.
    pub fn open(log: &Log, end: LogOffset) -> Result<Self, FileError> {
        let tail = Self::in_segment(log, end)?;
        log.hot_from.store(end.0, Ordering::Relaxed);
        Ok(tail)
    }

    fn in_segment(log: &Log, end: LogOffset) -> Result<Self, FileError> {
        log.allocate(end)?;
        let base = log.base(end);
        let (writer, reader) = map::map(log.file(end)?, (end - base) as usize)?;
        log.maps.write().insert(base, reader);
        let segment_end = base + log.segment_len;
        Ok(Self { writer, segment_end, written: end, buffer: Vec::new(), has_next: false })
    }

    /// The most bytes that one segment can take.
    pub fn capacity(log: &Log) -> u64 {
        log.segment_len - FILLER_LEN
    }

    #[inline]
    pub fn end(&self) -> LogOffset {
        self.written + self.buffer.len() as u64
    }

    /// Whether `len` more bytes fit into this segment.
    #[inline]
    pub fn fits(&self, len: u64) -> bool {
        len.max(MIN_ROOM) + FILLER_LEN <= self.segment_end - self.end()
    }

    /// Whether the segment after this one is needed for `len` more bytes. The end of the last
    /// segment is left to small changes, so that consumers can commit while the disk is full.
    #[inline]
    pub fn needs_next_for_messages(&self, log: &Log, len: u64) -> bool {
        !self.fits(len + (log.segment_len / 4).min(MAX_HEADROOM))
    }

    /// Normally a worker has allocated the next segment by now, and this does not wait.
    pub fn ensure_next(&mut self, log: &Log) -> Result<(), FileError> {
        if !self.has_next {
            log.allocate(self.segment_end)?;
            log.file(self.segment_end)?;
            self.has_next = true;
        }
        Ok(())
    }

    /// Ends this segment and moves to the next.
    pub fn roll(&mut self, log: &Log) -> Result<(), FileError> {
        let left = (self.segment_end - self.end()) as u32;
        self.buffer.extend(left.to_be_bytes());
        self.buffer.extend(FILLER_MAGIC.to_be_bytes());
        // Through the file, which also dates it for retention.
        self.writer.append_through_file(&self.buffer)?;
        *self = Self::in_segment(log, self.segment_end)?;
        Ok(())
    }

    /// Hands the buffer to the kernel, after which it survives the death of this process.
    #[inline]
    pub fn write(&mut self, mode: FlushMode, flushed: LogOffset) -> Result<(), FileError> {
        let mut buffer = mem::take(&mut self.buffer);
        self.put(&buffer, mode, flushed)?;
        buffer.clear();
        buffer.shrink_to(MAX_IDLE_BUFFER);
        self.buffer = buffer;
        Ok(())
    }

    /// The same for records that lie elsewhere. They must fit, and the buffer must be empty.
    #[inline]
    pub fn put(
        &mut self,
        records: &[u8],
        mode: FlushMode,
        flushed: LogOffset,
    ) -> Result<(), FileError> {
        let end = self.written + records.len() as u64;
        if mode == FlushMode::Async && end - flushed >= MAP_THRESHOLD {
            self.writer.append_through_map(records);
        } else {
            self.writer.append_through_file(records)?;
        }
        self.written = end;
        Ok(())
    }
}
