//! One file of the key index: entries in log order, each linked to the previous one of its slot.
//! A full file is sealed by appending the head of each slot; until then those are in memory.

use std::ops::RangeInclusive;

use apogee_common::{LogOffset, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{ReadError, disk::DiskFile};

/// The number of an entry, from 1. Zero is never valid, so zeroed bytes are seen to be damage.
pub(super) type Link = u32;
pub(super) const NO_LINK: Link = u32::MAX;
const CONTENT_LEN: usize = 20;
const ENTRY_LEN: usize = CONTENT_LEN + 4;
const HEAD_LEN: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Part {
    /// The offset of the first record in it, which names the file.
    pub first: LogOffset,
    pub last: LogOffset,
    pub first_second: u32,
    pub last_second: u32,
    pub entries: u32,
    pub slots: u32,
    pub sealed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub hash: u32,
    pub previous: Link,
    pub second: u32,
    pub offset: LogOffset,
}

pub(super) fn second(time: Timestamp) -> u32 {
    (time.0 / 1000).try_into().unwrap_or(u32::MAX)
}

/// The head of a slot as a sealed file holds it: the link, then its complement as a check.
pub(super) fn encode_head(link: Link) -> [u8; HEAD_LEN] {
    (u64::from(link) << 32 | u64::from(!link)).to_be_bytes()
}

#[inline]
fn check(content: &[u8]) -> [u8; 4] {
    (xxh3_64(content) as u32).to_be_bytes()
}

impl Entry {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let words = [
            self.hash,
            self.previous,
            self.second,
            (self.offset.0 >> 32) as u32,
            self.offset.0 as u32,
        ];
        let content = words.map(u32::to_be_bytes);
        out.extend_from_slice(content.as_flattened());
        out.extend_from_slice(&check(content.as_flattened()));
    }

    fn read(bytes: &[u8; ENTRY_LEN]) -> Option<Self> {
        let word = |n: usize| u32::from_be_bytes(bytes.as_chunks().0[n]);
        let offset = LogOffset(u64::from(word(3)) << 32 | u64::from(word(4)));
        let entry = Self { hash: word(0), previous: word(1), second: word(2), offset };
        (bytes[CONTENT_LEN..] == check(&bytes[..CONTENT_LEN])).then_some(entry)
    }
}

impl Part {
    #[inline]
    pub fn slot(&self, hash: u32) -> usize {
        ((u64::from(hash) * u64::from(self.slots)) >> 32) as usize
    }

    pub fn entries_len(&self) -> u64 {
        u64::from(self.entries) * ENTRY_LEN as u64
    }

    /// The head of a slot in a sealed file.
    pub fn head(&self, file: &DiskFile, slot: usize) -> Result<Link, ReadError> {
        let mut head = [0; HEAD_LEN];
        file.read_at(&mut head, self.entries_len() + (slot * HEAD_LEN) as u64)?;
        let link = (u64::from_be_bytes(head) >> 32) as Link;
        let valid =
            head == encode_head(link) && (link == NO_LINK || (1..=self.entries).contains(&link));
        valid.then_some(link).ok_or_else(|| ReadError::Derived(file.path.clone()))
    }

    fn entry(&self, file: &DiskFile, link: Link) -> Result<Entry, ReadError> {
        let mut bytes = [0; ENTRY_LEN];
        file.read_at(&mut bytes, u64::from(link - 1) * ENTRY_LEN as u64)?;
        let fits = |entry: &Entry| {
            let linked = entry.previous == NO_LINK || (1..link).contains(&entry.previous);
            linked && (self.first..=self.last).contains(&entry.offset)
        };
        Entry::read(&bytes).filter(fits).ok_or_else(|| ReadError::Derived(file.path.clone()))
    }

    /// Checks both ends of a sealed file.
    pub fn verify(&self, file: &DiskFile) -> Result<(), ReadError> {
        self.entry(file, 1)?;
        self.head(file, self.slots as usize - 1).map(drop)
    }

    /// Rebuilds the heads of an unsealed file, which checks every link in it.
    pub fn heads(&self, file: &DiskFile) -> Result<Vec<Link>, ReadError> {
        const BATCH: u32 = 1 << 14;
        let mut heads = vec![NO_LINK; self.slots as usize];
        for done in (0..self.entries).step_by(BATCH as usize) {
            let mut batch = vec![[0; ENTRY_LEN]; BATCH.min(self.entries - done) as usize];
            file.read_at(batch.as_flattened_mut(), u64::from(done) * ENTRY_LEN as u64)?;
            for (entry, link) in batch.iter().map(Entry::read).zip(done + 1..) {
                let follows = |entry: Entry| {
                    std::mem::replace(&mut heads[self.slot(entry.hash)], link) == entry.previous
                };
                if !entry.is_some_and(follows) {
                    return Err(ReadError::Derived(file.path.clone()));
                }
            }
        }
        Ok(heads)
    }

    /// Offers the records with `hash`, newest first from `link`, while `visit` returns true.
    /// Returns false if it was stopped.
    pub fn walk(
        &self,
        file: &DiskFile,
        mut link: Link,
        hash: u32,
        seconds: &RangeInclusive<u32>,
        visit: &mut impl FnMut(LogOffset) -> Result<bool, ReadError>,
    ) -> Result<bool, ReadError> {
        while link != NO_LINK {
            let entry = self.entry(file, link)?;
            if self.slot(entry.hash) != self.slot(hash) {
                return Err(ReadError::Derived(file.path.clone()));
            }
            let wanted = entry.hash == hash && seconds.contains(&entry.second);
            if entry.second < *seconds.start() || wanted && !visit(entry.offset)? {
                return Ok(false);
            }
            link = entry.previous;
        }
        Ok(true)
    }
}
