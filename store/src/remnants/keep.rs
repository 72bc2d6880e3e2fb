//! Deciding which remnants to make, shrink and remove, and writing them.

use std::{collections::BTreeMap, mem, ops::Range, sync::Arc, time::Instant};

use apogee_common::LogOffset;

use super::Remnant;
use crate::{
    ReadError, Store,
    checkpoint::{Owed, Saved},
    disk::FileError,
};

/// The most to copy in one round, which holds up checkpoints, unless one segment alone has more.
const MAX_RECORDS: u64 = 1 << 20;
const MAX_BYTES: u64 = 256 << 20;
/// Looking for remnants to shrink reads all timers, so it gets this share of the time at most.
const REVIEW_SHARE: u32 = 100;

#[derive(Clone, Copy, Default)]
struct Amount {
    records: u64,
    bytes: u64,
}

impl Store {
    /// Makes remnants of the segments in `expiring`, and shrinks the older ones that are mostly
    /// spent. Leaves in `expiring` those that may now go: fewer after an error or much copying.
    pub(crate) fn keep_remnants(
        &self,
        saved: &mut Saved,
        expiring: &mut Range<LogOffset>,
    ) -> Result<(), FileError> {
        let (started, position) = (Instant::now(), saved.mark.position);
        let new = self.log.bases(expiring.start, mem::replace(&mut expiring.end, expiring.start));
        let mut wanted: Vec<_> = new.collect();
        let mut reviewed = self.remnants.reviewed.lock();
        let old: Vec<_> = {
            let open = self.remnants.open.read();
            open.range(..expiring.start).map(|(&base, it)| (base, it.records_len)).collect()
        };
        let is_recent = reviewed.is_some_and(|(at, again)| at == position || started < again);
        if wanted.is_empty() && (old.is_empty() || is_recent) {
            return Ok(());
        }
        *reviewed = None;

        let (owed, mut amounts) = (saved.owed()?, BTreeMap::<_, Amount>::new());
        owed.for_each(|offset, len| {
            let amount = amounts.entry(self.log.base(offset)).or_default();
            (amount.records, amount.bytes) = (amount.records + 1, amount.bytes + u64::from(len));
        })?;
        // Removing needs no room, so it is first. Shrinking is last, so no segment waits for it.
        for (base, len) in old {
            match amounts.get(&base) {
                None => self.remnants.remove(base)?,
                Some(amount) => wanted.extend((amount.bytes <= len / 2).then_some(base)),
            }
        }
        let chosen = one_round(&wanted, &amounts);
        let mut records =
            self.owed_in(&owed, chosen.iter().filter(|it| amounts.contains_key(it)))?;
        for &base in chosen {
            match records.remove(&base) {
                Some(records) => self.write_remnant(base, records)?,
                None => self.remnants.remove(base)?,
            }
            expiring.end = expiring.end.max(base + self.log.segment_len());
        }
        let again = started + started.elapsed() * REVIEW_SHARE;
        *reviewed = (chosen.len() == wanted.len()).then_some((position, again));
        Ok(())
    }

    /// The offsets and lengths of what is owed in each of these segments.
    fn owed_in<'a>(
        &self,
        owed: &Owed,
        bases: impl Iterator<Item = &'a LogOffset>,
    ) -> Result<BTreeMap<LogOffset, Vec<(LogOffset, u32)>>, FileError> {
        let mut records: BTreeMap<_, _> = bases.map(|&base| (base, Vec::new())).collect();
        if !records.is_empty() {
            owed.for_each(|offset, len| {
                if let Some(own) = records.get_mut(&self.log.base(offset)) {
                    own.push((offset, len));
                }
            })?;
        }
        Ok(records)
    }

    fn write_remnant(
        &self,
        base: LogOffset,
        mut records: Vec<(LogOffset, u32)>,
    ) -> Result<(), FileError> {
        let remnants = &self.remnants;
        records.sort_unstable();
        let mut records = records.into_iter();
        remnants.files.create_folder(&remnants.folder)?;
        let remnant = Remnant::write(&remnants.files, &remnants.path(base), |out| {
            let Some((offset, len)) = records.next() else { return Ok(None) };
            match self.read(offset, Some(len), out) {
                Ok(()) => {}
                Err(ReadError::File(error)) => return Err(error),
                Err(error) => tracing::error!(%offset, "a held message is lost: {error}"),
            }
            Ok(Some(offset))
        })?;
        remnants.open.write().insert(base, Arc::new(remnant));
        Ok(())
    }
}

/// As many of the first of `bases` as may be copied at once.
fn one_round<'a>(bases: &'a [LogOffset], amounts: &BTreeMap<LogOffset, Amount>) -> &'a [LogOffset] {
    let mut total = Amount::default();
    let fits = |base: &&LogOffset| {
        let (more, is_first) = (amounts.get(base).copied().unwrap_or_default(), total.records == 0);
        total = Amount { records: total.records + more.records, bytes: total.bytes + more.bytes };
        is_first || total.records <= MAX_RECORDS && total.bytes <= MAX_BYTES
    };
    &bases[..bases.iter().take_while(fits).count()]
}
