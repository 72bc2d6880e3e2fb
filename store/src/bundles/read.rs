//! Reading a bundle, on the disk or in the archive.

use std::{cmp::Ordering, io, ops::Range, path::PathBuf, sync::Arc};

use apogee_common::{
    LogOffset, QueueOffset,
    record::{self, Record, RecordError},
};

use super::{
    Bundles, CARD, Card,
    cache::BLOCK_LEN,
    card::{ROW_LEN, Run},
};
use crate::{
    Damage, Entry, MAX_RECORD_LEN, ReadError, RecordSource,
    disk::{Doing, FileError},
    queue::QueueKey,
};

/// For reading a whole section, which passes the cache by. It holds whole rows and entries.
const CHUNK_LEN: u64 = ROW_LEN * Entry::LEN as u64 * (16 << 10);

impl Bundles {
    pub(super) fn runs(&self, card: &Card) -> Result<Vec<Run>, FileError> {
        Ok(Card::read(&self.path(card.name, CARD))?.1)
    }

    /// For errors.
    fn place_of(&self, card: &Card) -> PathBuf {
        card.object.as_ref().map_or_else(|| self.path(card.name, ""), PathBuf::from)
    }

    fn fetch(&self, card: &Card, range: Range<u64>) -> Result<Vec<u8>, FileError> {
        let len = (range.end - range.start) as usize;
        let Some(key) = &card.object else {
            let file =
                self.blocks.files.get_or(card.name, || self.files.open(&self.path(card.name, "")));
            let mut bytes = vec![0; len];
            return file?.read_at(&mut bytes, range.start).map(|()| bytes);
        };
        let read = self.home().and_then(|home| home.archive.get(key, range));
        let whole = |bytes: Vec<u8>| match bytes.len() == len {
            true => Ok(bytes),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        };
        read.and_then(whole)
            .map_err(|error| self.explain(card, error))
            .doing("read from the archive", key.as_ref())
    }

    pub(super) fn chunks(
        &self,
        card: &Card,
        range: Range<u64>,
    ) -> impl Iterator<Item = Result<Vec<u8>, FileError>> {
        let starts = range.clone().step_by(CHUNK_LEN as usize);
        starts.map(move |at| self.fetch(card, at..range.end.min(at + CHUNK_LEN)))
    }

    /// The range must lie within the bundle.
    fn read_at(&self, card: &Card, mut at: u64, mut into: &mut [u8]) -> Result<(), FileError> {
        while !into.is_empty() {
            let start = at - at % BLOCK_LEN;
            let read = || self.fetch(card, start..card.len.min(start + BLOCK_LEN));
            let block = self.blocks.get_or((card.name, start), read)?;
            let rest = &block[(at - start) as usize..];
            let (part, later) = into.split_at_mut(rest.len().min(into.len()));
            part.copy_from_slice(&rest[..part.len()]);
            (at, into) = (at + part.len() as u64, later);
        }
        Ok(())
    }

    fn find(&self, card: &Card, offset: LogOffset) -> Result<Option<u64>, FileError> {
        let mut rows = 0..(card.len - card.table_at) / ROW_LEN;
        while !rows.is_empty() {
            let (middle, mut row) = (rows.start.midpoint(rows.end), [[0; 4]; 2]);
            self.read_at(card, card.table_at + middle * ROW_LEN, row.as_flattened_mut())?;
            let [own, at] = row.map(|it| u64::from(u32::from_be_bytes(it)));
            match own.cmp(&(offset - card.name.base)) {
                Ordering::Less => rows.start = middle + 1,
                Ordering::Equal => return Ok(Some(at)),
                Ordering::Greater => rows.end = middle,
            }
        }
        Ok(None)
    }

    fn record(
        &self,
        card: &Card,
        offset: LogOffset,
        len: Option<u32>,
    ) -> Result<Vec<u8>, ReadError> {
        let damage =
            |cause| ReadError::from(Damage { segment: self.place_of(card), offset, cause });
        let absent =
            || if len.is_some() { damage(RecordError::Layout) } else { ReadError::Expired };
        let at = self.find(card, offset)?.ok_or_else(absent)?;
        let read = |len: usize| {
            if len > MAX_RECORD_LEN || at + len as u64 > card.entries_at {
                return Err(damage(RecordError::Layout));
            }
            let mut bytes = vec![0; len];
            Ok(self.read_at(card, at, &mut bytes).map(|()| bytes)?)
        };
        let bytes = match len {
            Some(len) => read(len as usize)?,
            None => read(Record::claimed_size(&read(8)?).map_err(damage)?)?,
        };
        record::verify_any(&bytes, offset, self.own_from).map_err(damage).map(|()| bytes)
    }

    /// Shows `visit` the intact entries of the `wanted` queues in the bundles before `end`, in order.
    pub fn entries(
        &self,
        end: LogOffset,
        wanted: impl Fn(QueueKey, &Range<QueueOffset>) -> bool,
        mut visit: impl FnMut(QueueKey, QueueOffset, Entry) -> Result<(), FileError>,
    ) -> Result<(), FileError> {
        for card in self.before(end) {
            let runs = self.runs(&card)?;
            for (run, place) in runs.iter().zip(card.places(&runs)) {
                let mut offsets = (run.offsets.start.0..).map(QueueOffset);
                let range = if wanted(run.queue, &run.offsets) { place.entries } else { 0..0 };
                for chunk in self.chunks(&card, range) {
                    for (bytes, offset) in chunk?.as_chunks().0.iter().zip(&mut offsets) {
                        Entry::decode(bytes, offset)
                            .map_or(Ok(()), |it| visit(run.queue, offset, it))?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl RecordSource for Bundles {
    fn holds(&self, offset: LogOffset) -> bool {
        self.of(offset).is_some() || self.lost.read().contains(&self.base(offset))
    }

    fn read(
        &self,
        offset: LogOffset,
        len: Option<u32>,
        out: &mut Vec<u8>,
    ) -> Result<(), ReadError> {
        while let Some(card) = self.of(offset) {
            match self.record(&card, offset, len) {
                // It was shrunk or archived under the read.
                Err(_) if self.of(offset).is_none_or(|now| !Arc::ptr_eq(&now, &card)) => {}
                read => return read.map(|bytes| out.extend(bytes)),
            }
        }
        let (segment, cause) = (self.marker(self.base(offset)), RecordError::Layout);
        Err(if len.is_some() {
            Damage { segment, offset, cause }.into()
        } else {
            ReadError::Expired
        })
    }
}
