//! Making a bundle from a segment, and a smaller one from a bundle.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range, sync::Arc};

use apogee_common::{LogOffset, QueueOffset};

use super::{
    Bundles, CARD, Card,
    card::{Place, Run},
};
use crate::{
    Entry, Queue, ReadError, Store, Wait,
    disk::{DiskFile, FileError},
};

/// What all runs together may hold back from the file, and what one may.
const BUFFERS_LEN: usize = 32 << 20;
const MAX_BUFFER_LEN: usize = 256 << 10;
const ENTRIES_AHEAD: u64 = 64;

/// Writes one stretch of a file, in large pieces.
struct Pen<'a> {
    file: &'a DiskFile,
    at: u64,
    buffer: Vec<u8>,
}

impl<'a> Pen<'a> {
    fn new(file: &'a DiskFile, at: u64) -> Self {
        Self { file, at, buffer: Vec::new() }
    }

    fn position(&self) -> u64 {
        self.at + self.buffer.len() as u64
    }

    fn flush_above(&mut self, len: usize) -> Result<(), FileError> {
        if self.buffer.len() > len {
            self.file.write_at(&self.buffer, self.at)?;
            *self = Self::new(self.file, self.position());
        }
        Ok(())
    }

    fn row(&mut self, in_segment: u64, in_bundle: u64) -> Result<(), FileError> {
        self.buffer
            .extend([in_segment, in_bundle].map(|it| (it as u32).to_be_bytes()).as_flattened());
        self.flush_above(MAX_BUFFER_LEN)
    }
}

/// A run on its way into a bundle.
struct Strand<'a> {
    queue: &'a Queue,
    rest: Range<QueueOffset>,
    /// The entries at the start of `rest`, last first.
    ahead: Vec<Entry>,
    records: Pen<'a>,
    entries: Pen<'a>,
}

impl Strand<'_> {
    fn peek(&mut self, store: &Store) -> Result<Option<Entry>, ReadError> {
        if self.ahead.is_empty() {
            let next = self.rest.start..self.rest.end.min(self.rest.start + ENTRIES_AHEAD);
            store.entries(self.queue, next, Wait::ForDisk, &mut self.ahead)?;
            self.ahead.reverse();
        }
        Ok(self.ahead.last().copied())
    }
}

impl Store {
    /// Bundles what `queues` have in the segment at `base`, and returns the size of that.
    pub(crate) fn make_bundle(
        &self,
        base: LogOffset,
        queues: &[Arc<Queue>],
    ) -> Result<u64, ReadError> {
        let (mut sources, mut runs) = (Vec::new(), Vec::new());
        for queue in queues {
            if let Some(run) = self.run_in(base..base + self.log.segment_len(), queue)? {
                sources.push(&**queue);
                runs.push(run);
            }
        }
        let fill = |card: &Card, file: &DiskFile| self.copy_runs(card, &sources, &runs, file);
        self.bundles.replace(base, &runs, fill)
    }

    fn run_in(&self, segment: Range<LogOffset>, queue: &Queue) -> Result<Option<Run>, ReadError> {
        let first = self.entry(queue, self.span(queue).start)?;
        if first.is_some_and(|first| first.log_offset >= segment.end) {
            return Ok(None);
        }
        let edge = |at| self.edge(queue, self.search(queue, |entry| entry.log_offset < at)?);
        let (start, end) = (edge(segment.start)?, edge(segment.end)?);
        let (offsets, bytes) =
            (start.offset..end.offset, end.bytes_before.saturating_sub(start.bytes_before));
        Ok((!offsets.is_empty()).then_some(Run { queue: queue.key, offsets, bytes }))
    }

    /// Goes through the segment once, in the log's order. Returns where the table ends.
    fn copy_runs(
        &self,
        card: &Card,
        queues: &[&Queue],
        runs: &[Run],
        file: &DiskFile,
    ) -> Result<u64, ReadError> {
        let buffer_len = (BUFFERS_LEN / 2 / runs.len()).min(MAX_BUFFER_LEN);
        let (mut strands, mut heads) = (Vec::new(), BinaryHeap::new());
        for ((queue, run), Place { records, entries }) in
            queues.iter().zip(runs).zip(card.places(runs))
        {
            let (records, entries) = (Pen::new(file, records.start), Pen::new(file, entries.start));
            let mut strand =
                Strand { queue, rest: run.offsets.clone(), ahead: Vec::new(), records, entries };
            heads.extend(strand.peek(self)?.map(|it| Reverse((it.log_offset, strands.len()))));
            strands.push(strand);
        }
        let mut table = Pen::new(file, card.table_at);
        while let Some(Reverse((offset, n))) = heads.pop()
            && let strand = &mut strands[n]
            && let Some(entry) = strand.ahead.pop()
        {
            if entry.len > 0 {
                table.row(offset - card.name.base, strand.records.position())?;
                self.copy_record(entry, &mut strand.records.buffer)?;
            }
            strand.entries.buffer.extend(entry.encode(strand.rest.start));
            strand.rest.start = strand.rest.start + 1;
            let next = strand.peek(self)?;
            heads.extend(next.map(|it| Reverse((it.log_offset, n))));
            for pen in [&mut strand.records, &mut strand.entries] {
                pen.flush_above(if next.is_some() { buffer_len } else { 0 })?;
            }
        }
        Ok(table.flush_above(0).map(|()| table.at)?)
    }

    /// A damaged record keeps its place, as zeros.
    fn copy_record(&self, entry: Entry, out: &mut Vec<u8>) -> Result<(), ReadError> {
        match self.read(entry.log_offset, Some(entry.len), out) {
            Err(error @ ReadError::Record(_)) => {
                tracing::error!("a retained message is lost: {error}");
                out.resize(out.len() + entry.len as usize, 0);
                Ok(())
            }
            read => read,
        }
    }
}

impl Bundles {
    /// Gives a segment a bundle of `runs`, or none if there are none. `fill` writes it, and it
    /// returns its length as this does.
    fn replace(
        &self,
        base: LogOffset,
        runs: &[Run],
        fill: impl FnOnce(&Card, &DiskFile) -> Result<u64, ReadError>,
    ) -> Result<u64, ReadError> {
        if runs.is_empty() {
            return Ok(self.remove(base).map(|()| 0)?);
        }
        let mut card = Card::new(self.next_name(base), runs);
        let (path, card_path) = (self.path(card.name, ""), self.path(card.name, CARD));
        self.files.create_folder(&self.folder)?;
        self.files.replace_with(&path, |file| fill(&card, file).map(|len| card.len = len))?;
        if let Err(error) = card.write(runs, &self.files, &card_path) {
            // After a failed sync the card may be there.
            if !error.is_sync() {
                crate::disk::remove_file(&path)?;
            }
            return Err(error.into());
        }
        let len = card.len;
        Ok(self.publish(card).map(|()| len)?)
    }

    /// Leaves of a bundle just the runs that are `kept`.
    pub(super) fn shrink(&self, old: &Card, kept: impl Fn(&Run) -> bool) -> Result<(), ReadError> {
        let all = self.runs(old)?;
        let (runs, from): (Vec<_>, Vec<_>) =
            all.iter().cloned().zip(old.places(&all)).filter(|(run, _)| kept(run)).unzip();
        let fill = |new: &Card, file: &DiskFile| {
            let (to, mut pen): (Vec<_>, _) = (new.places(&runs).collect(), Pen::new(file, 0));
            let records = from.iter().map(|place| place.records.clone());
            for range in records.chain(from.iter().map(|place| place.entries.clone())) {
                for chunk in self.chunks(old, range) {
                    pen.buffer.extend(chunk?);
                    pen.flush_above(MAX_BUFFER_LEN)?;
                }
            }
            for chunk in self.chunks(old, old.table_at..old.len) {
                for row in chunk?.as_chunks().0.as_chunks::<2>().0 {
                    let [in_segment, at] = row.map(|it| u64::from(u32::from_be_bytes(it)));
                    let n = from.partition_point(|place| place.records.end <= at);
                    if let Some(place) = from.get(n).filter(|place| place.records.start <= at) {
                        pen.row(in_segment, to[n].records.start + at - place.records.start)?;
                    }
                }
            }
            Ok(pen.flush_above(0).map(|()| pen.at)?)
        };
        self.replace(old.name.base, &runs, fill).map(drop)
    }
}
