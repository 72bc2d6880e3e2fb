//! A connection's buffers. It borrows them from its thread while it has work, so that an idle
//! connection holds none and busy ones share memory that is already in the cache.

use std::{cell::Cell, mem, sync::Arc};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::frame::{Frame, FrameError};

const INPUT_LEN: usize = 128 << 10;
const MAX_SPARE_OUTPUT: usize = 1 << 20;

thread_local! {
    static SPARE_INPUT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static SPARE_OUTPUT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The bytes that all connections of a listener may hold in frames larger than the usual buffer.
pub(super) fn budget() -> Semaphore {
    Semaphore::new(256 << 20)
}

pub(super) fn borrow_output(output: &mut Vec<u8>) {
    if output.capacity() == 0 {
        *output = SPARE_OUTPUT.take();
    }
}

pub(super) fn return_output(output: &mut Vec<u8>) {
    if output.is_empty() && output.capacity() > 0 {
        let output = mem::take(output);
        if output.capacity() <= MAX_SPARE_OUTPUT {
            SPARE_OUTPUT.set(output);
        }
    }
}

/// The budget has no room for the frame being received.
pub(super) struct Exhausted;

/// Bytes received and not yet served.
pub(super) struct Input {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// What is still to come of a refused frame.
    discard: usize,
    budget: Arc<Semaphore>,
    share: Option<OwnedSemaphorePermit>,
}

impl Input {
    pub fn new(budget: Arc<Semaphore>) -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, discard: 0, budget, share: None }
    }

    pub fn unserved(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..self.end]
    }

    pub fn has_frame(&mut self) -> Result<bool, FrameError> {
        let unserved = self.unserved();
        Ok(Frame::wire_len(unserved)?.is_some_and(|len| len <= unserved.len()))
    }

    pub fn keep_last(&mut self, len: usize) {
        self.start = self.end - len;
    }

    /// Room to read into. It grows with the bytes that arrive, not with what a frame claims.
    pub fn room(&mut self) -> Result<&mut [u8], Exhausted> {
        if self.buffer.is_empty() {
            self.buffer = SPARE_INPUT.take();
            self.buffer.resize(INPUT_LEN, 0);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            let more = self.frame_len().saturating_sub(self.end).min(self.end);
            let permit = self.budget.clone().try_acquire_many_owned(more as u32);
            let mut permit = permit.map_err(|_| Exhausted)?;
            if let Some(share) = self.share.take() {
                permit.merge(share);
            }
            self.share = Some(permit);
            self.buffer.reserve_exact(more);
            self.buffer.resize(self.end + more, 0);
        }
        Ok(&mut self.buffer[self.end..])
    }

    pub fn received(&mut self, len: usize) {
        let discarded = self.discard.min(len);
        self.discard -= discarded;
        self.start += discarded;
        self.end += len;
    }

    /// Drops the frame being received, with its bytes yet to come.
    pub fn discard_frame(&mut self) {
        self.discard = self.frame_len() - self.unserved().len();
        self.start = self.end;
        self.release();
    }

    /// Gives the buffer back if it holds nothing, and a grown one as soon as the rest fits.
    pub fn release(&mut self) {
        if self.share.is_some() && self.end - self.start < INPUT_LEN {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end, self.share) = (0, self.end - self.start, None);
            self.buffer.truncate(INPUT_LEN);
            self.buffer.shrink_to_fit();
        }
        if self.start == self.end && !self.buffer.is_empty() {
            (self.start, self.end) = (0, 0);
            SPARE_INPUT.set(mem::take(&mut self.buffer));
        }
    }

    fn frame_len(&mut self) -> usize {
        Frame::wire_len(self.unserved()).ok().flatten().unwrap_or(0)
    }
}
