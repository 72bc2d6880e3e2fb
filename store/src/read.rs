//! Reading queues and records. Only confirmed messages are seen, and every record's checksum is
//! verified on its way out.

use std::ops::Range;

use apogee_common::{LogOffset, QueueOffset, record};

use crate::{Damage, Edge, Entry, Located, Queue, ReadError, Store, Wait, log};

/// A place where records can be found by their log offset, which they keep for ever.
/// The log is one; whatever keeps records after their segment has expired is another.
pub(crate) trait RecordSource: Send + Sync {
    /// Whether this source is the one to ask for `offset`.
    fn holds(&self, offset: LogOffset) -> bool;

    /// Appends the verified record at `offset`, or leaves `out` as it was. May block.
    /// `len` spares a read where the caller knows it.
    fn read(&self, offset: LogOffset, len: Option<u32>, out: &mut Vec<u8>)
    -> Result<(), ReadError>;
}

impl Store {
    /// The offsets of the messages in a queue.
    #[inline]
    pub fn span(&self, queue: &Queue) -> Range<QueueOffset> {
        queue.visible(self.marks.confirmed.get())
    }

    /// Waits until the queue shows a message at `offset`, or is deleted.
    pub async fn arrival(&self, queue: &Queue, offset: QueueOffset) {
        let end = queue.appended(offset).await;
        if self.marks.confirmed.get() < end {
            // After a truncation too, the caller just looks again.
            self.marks.confirmed.waiter(end).await.ok();
        }
    }

    /// Appends the entries for `range`, which must lie within the queue's [`span`](Self::span).
    #[inline]
    pub fn entries(
        &self,
        queue: &Queue,
        mut range: Range<QueueOffset>,
        wait: Wait,
        out: &mut Vec<Entry>,
    ) -> Result<(), ReadError> {
        while !range.is_empty() {
            let Err(recent_from) = queue.recent(range.clone(), out) else { break };
            let on_disk = range.start..range.end.min(recent_from);
            self.queue_files.read(queue.key, on_disk.clone(), wait, out).map_err(|error| {
                let is_gone = queue.is_retired() || range.start < queue.edges().start.offset;
                if is_gone { ReadError::Expired } else { error }
            })?;
            range.start = on_disk.end;
        }
        Ok(())
    }

    /// The entry of one message. May block.
    pub fn entry(&self, queue: &Queue, offset: QueueOffset) -> Result<Option<Entry>, ReadError> {
        let is_there = self.span(queue).contains(&offset);
        is_there.then(|| self.entry_at(queue, offset, Wait::ForDisk)).transpose()
    }

    /// The same for one that is known to have been appended.
    pub fn entry_at(&self, queue: &Queue, at: QueueOffset, wait: Wait) -> Result<Entry, ReadError> {
        let mut entries = Vec::new();
        self.entries(queue, at..at + 1, wait, &mut entries)?;
        entries.pop().ok_or(ReadError::Expired)
    }

    /// The boundary before `offset`, or the nearer end of the queue's [`span`](Self::span).
    /// May block.
    pub fn edge(&self, queue: &Queue, offset: QueueOffset) -> Result<Edge, ReadError> {
        let offset = offset.min(self.span(queue).end);
        let Range { start, end } = queue.edges();
        if offset <= start.offset || offset == end.offset {
            return Ok(if offset == end.offset { end } else { start });
        }
        let last = self.entry(queue, QueueOffset(offset.0 - 1))?;
        let after =
            |last: Entry| Edge { offset, bytes_before: last.bytes_before + u64::from(last.len) };
        Ok(last.map_or_else(|| queue.edges().start, after))
    }

    /// The first offset of a queue whose entry is not `before`, or the queue's end. May block.
    /// Entries are sorted by both store time and log offset.
    pub fn search(
        &self,
        queue: &Queue,
        before: impl Fn(&Entry) -> bool,
    ) -> Result<QueueOffset, ReadError> {
        self.search_in(queue, self.span(queue), before)
    }

    /// The same within a part of the queue.
    pub fn search_in(
        &self,
        queue: &Queue,
        Range { mut start, mut end }: Range<QueueOffset>,
        before: impl Fn(&Entry) -> bool,
    ) -> Result<QueueOffset, ReadError> {
        while start < end {
            let middle = start + (end - start) / 2;
            match self.entry(queue, middle)? {
                Some(entry) if !before(&entry) => end = middle,
                _ => start = middle + 1,
            }
        }
        Ok(start)
    }

    /// Shows `consume` the records of `entries`, up to the first that cannot be read, and with
    /// them why that is. It must be quick, and must not append, because truncation and the next
    /// segment wait for it.
    #[inline]
    pub fn records<R>(
        &self,
        entries: &[impl Located],
        wait: Wait,
        consume: impl FnOnce(&[&[u8]], Option<ReadError>) -> R,
    ) -> R {
        let mut records = Vec::with_capacity(entries.len());
        if wait == Wait::Never {
            let hot = self.log.hot();
            hot.slices(entries.iter().map(Located::location), &mut records);
            return match self.verify(entries, &records) {
                Err((good, damage)) => consume(&records[..good], Some(self.on_reactor(damage))),
                Ok(()) => consume(
                    &records,
                    (records.len() < entries.len()).then_some(ReadError::WouldBlock),
                ),
            };
        }
        let mut places = entries.iter().map(Located::location);
        let mut bytes = Vec::with_capacity(places.clone().map(|(_, len)| len as usize).sum());
        let error = places.clone().find_map(|(at, len)| self.read(at, Some(len), &mut bytes).err());
        let mut rest = &bytes[..];
        records.extend(places.by_ref().map_while(|(_, len)| {
            rest.split_off(..len as usize).filter(|record| !record.is_empty())
        }));
        consume(&records, error)
    }

    /// Appends one record to `out`, for a caller who goes on to append to the log.
    #[inline]
    pub fn record(&self, at: impl Located, wait: Wait, out: &mut Vec<u8>) -> Result<(), ReadError> {
        let (offset, len) = at.location();
        if let Some(bytes) = self.log.hot().from(offset).and_then(|rest| rest.get(..len as usize)) {
            match record::verify(bytes, offset) {
                Ok(()) => {
                    out.extend_from_slice(bytes);
                    return Ok(());
                }
                Err(cause) if wait == Wait::Never => {
                    return Err(self.on_reactor(self.log.damage(offset, cause)));
                }
                Err(_) => {}
            }
        }
        match wait {
            Wait::Never => Err(ReadError::WouldBlock),
            Wait::ForDisk => self.read(offset, Some(len), out),
        }
    }

    /// Checks each record while the next ones are on their way from memory. An error comes with
    /// the number of good records before it.
    #[inline]
    fn verify(&self, entries: &[impl Located], records: &[&[u8]]) -> Result<(), (usize, Damage)> {
        const AHEAD: usize = 4;
        const MAX_PREFETCH: usize = 2 << 10;
        let prefetch = |record: &&[u8]| log::prefetch(&record[..record.len().min(MAX_PREFETCH)]);
        records.iter().take(AHEAD).for_each(prefetch);
        for (n, (entry, record)) in entries.iter().zip(records).enumerate() {
            records.get(n + AHEAD).map(prefetch);
            let (offset, _) = entry.location();
            record::verify(record, offset).map_err(|cause| (n, self.log.damage(offset, cause)))?;
        }
        Ok(())
    }

    /// Asking a replica for a good copy blocks.
    #[cold]
    fn on_reactor(&self, damage: Damage) -> ReadError {
        if self.mender.0.is_some() { ReadError::WouldBlock } else { damage.into() }
    }

    /// Reads a record, from a replica if it is damaged here.
    pub(crate) fn read(
        &self,
        offset: LogOffset,
        len: Option<u32>,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        let read = self.read_own(offset, len, out);
        // Only what is confirmed stays where it is while the replica is asked.
        if matches!(read, Err(ReadError::Record(_)))
            && offset < self.marks.confirmed.get()
            && let Some(bytes) = self.mender.mend(&self.log, &self.epochs(), offset)
            && len.is_none_or(|len| len as usize == bytes.len())
        {
            out.extend_from_slice(&bytes);
            return Ok(());
        }
        read
    }

    pub(crate) fn read_own(
        &self,
        offset: LogOffset,
        len: Option<u32>,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        let (sources, mut failure) =
            ([&self.log as &dyn RecordSource, &self.remnants, &self.bundles], None);
        for source in sources.into_iter().filter(|source| source.holds(offset)) {
            match source.read(offset, len, out) {
                Ok(()) => return Ok(()),
                Err(ReadError::Expired) => {}
                // It moved on to the next source under the read.
                Err(_) if !source.holds(offset) => {}
                // A segment may have both kinds of remnant, and damage in one must not hide the other.
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or(ReadError::Expired))
    }
}
