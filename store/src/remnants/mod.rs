//! What outlives its segment: the records of pending timers and open transactions.
//!
//! Before a segment expires, those still owed are copied to its *remnant*, where their log offsets
//! still find them. What is owed is judged by the checkpoint, which no crash or cut takes back.

mod file;

use std::{collections::BTreeMap, ops::Range, path::PathBuf, sync::Arc, time::Instant};

use apogee_common::LogOffset;
use file::Remnant;
use parking_lot::{Mutex, RwLock};

use crate::{
    ReadError, RecordSource, Store,
    checkpoint::{Owed, Saved},
    disk::{self, FileError, Files},
};

/// The most to copy in one round, which holds up checkpoints, unless one segment alone has more.
const MAX_RECORDS: u64 = 1 << 20;
const MAX_BYTES: u64 = 256 << 20;
/// Looking for remnants to shrink reads all timers, so it gets this share of the time at most.
const REVIEW_SHARE: u32 = 100;

pub(crate) struct Remnants {
    files: Files,
    folder: PathBuf,
    segment_len: u64,
    /// By the first offset of their segments.
    open: RwLock<BTreeMap<LogOffset, Arc<Remnant>>>,
    /// The checkpoint by which they were last shrunk, and when they may be looked at again.
    reviewed: Mutex<Option<(LogOffset, Instant)>>,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    records: u64,
    bytes: u64,
}

impl Remnants {
    pub fn open(files: Files, folder: PathBuf, segment_len: u64) -> Result<Self, FileError> {
        let open = |base| {
            Ok((LogOffset(base), Arc::new(Remnant::open(&files, &disk::numbered(&folder, base))?)))
        };
        let open = disk::numbers_in(&folder)?.into_iter().map(open);
        let open = RwLock::new(open.collect::<Result<_, FileError>>()?);
        Ok(Self { files, folder, segment_len, open, reviewed: Mutex::default() })
    }

    fn of(&self, offset: LogOffset) -> Option<Arc<Remnant>> {
        self.open.read().get(&LogOffset(offset.0 - offset.0 % self.segment_len)).cloned()
    }
}

impl RecordSource for Remnants {
    fn holds(&self, offset: LogOffset) -> bool {
        self.of(offset).is_some()
    }

    fn read(&self, offset: LogOffset, _: Option<u32>, out: &mut Vec<u8>) -> Result<(), ReadError> {
        self.of(offset).ok_or(ReadError::Expired)?.read(offset, out)
    }
}

impl Store {
    /// Makes remnants of the segments in `expiring`, and shrinks the older ones that are mostly
    /// spent. Returns how far the segments may now go, which is less if there was much to copy.
    pub(crate) fn keep_remnants(
        &self,
        saved: &mut Saved,
        expiring: Range<LogOffset>,
    ) -> Result<LogOffset, FileError> {
        let (started, position) = (Instant::now(), saved.mark.position);
        let mut reviewed = self.remnants.reviewed.lock();
        let old: Vec<_> = {
            let open = self.remnants.open.read();
            open.range(..expiring.start).map(|(&base, it)| (base, it.records_len)).collect()
        };
        let is_recent = reviewed.is_some_and(|(at, again)| at == position || started < again);
        if expiring.is_empty() && (old.is_empty() || is_recent) {
            return Ok(expiring.end);
        }

        let (owed, mut amounts) = (saved.owed()?, BTreeMap::<_, Amount>::new());
        owed.for_each(|offset, len| {
            let amount = amounts.entry(self.log.base(offset)).or_default();
            (amount.records, amount.bytes) = (amount.records + 1, amount.bytes + u64::from(len));
        })?;
        let amount = |base| amounts.get(&base).copied().unwrap_or_default();
        let spent = old.into_iter().filter(|&(base, len)| amount(base).bytes <= len / 2);
        let wanted =
            spent.map(|(base, _)| base).chain(self.log.bases(expiring.start, expiring.end));
        let wanted: Vec<_> = wanted.filter(|&base| base < expiring.end).collect();
        let mut total = Amount::default();
        let fits = |base: &&LogOffset| {
            let (more, is_first) = (amount(**base), total.records == 0);
            total =
                Amount { records: total.records + more.records, bytes: total.bytes + more.bytes };
            is_first || total.records <= MAX_RECORDS && total.bytes <= MAX_BYTES
        };
        let (chosen, left) = wanted.split_at(wanted.iter().take_while(fits).count());
        *reviewed = left.is_empty().then(|| (position, started + started.elapsed() * REVIEW_SHARE));
        self.rewrite_remnants(&owed, chosen).inspect_err(|_| *reviewed = None)?;
        Ok(left.first().map_or(expiring.end, |&base| base.max(expiring.start)))
    }

    fn rewrite_remnants(&self, owed: &Owed, bases: &[LogOffset]) -> Result<(), FileError> {
        let Remnants { files, folder, segment_len, open, .. } = &self.remnants;
        let mut records = Vec::new();
        if !bases.is_empty() {
            owed.for_each(|offset, len| {
                let is_chosen = bases.binary_search(&self.log.base(offset)).is_ok();
                records.extend(is_chosen.then_some((offset, len)));
            })?;
        }
        records.sort_unstable();
        let mut records = records.into_iter().peekable();
        for &base in bases {
            let path = disk::numbered(folder, base.0);
            let is_own = |&(offset, _): &(LogOffset, u32)| offset < base + *segment_len;
            if !records.peek().is_some_and(is_own) {
                open.write().remove(&base);
                disk::remove_file(&path)?;
                continue;
            }
            files.create_folder(folder)?;
            let remnant = Remnant::write(files, &path, |out| {
                while let Some((offset, len)) = records.next_if(is_own) {
                    match self.read(offset, Some(len), out) {
                        Ok(()) => return Ok(Some(offset)),
                        Err(ReadError::File(error)) => return Err(error),
                        Err(error) => tracing::error!(%offset, "a held message is lost: {error}"),
                    }
                }
                Ok(None)
            })?;
            open.write().insert(base, Arc::new(remnant));
        }
        Ok(())
    }
}
