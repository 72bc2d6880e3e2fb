//! What a queue knows of one message without reading the log.

use apogee_common::{LogOffset, QueueOffset, Timestamp};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub log_offset: LogOffset,
    /// Zero for a message whose record was too damaged to measure.
    pub len: u32,
    /// Zero without a tag.
    pub tag_hash: i32,
    pub stored_at: Timestamp,
    /// The size of all earlier messages of the queue, so that lag in bytes is a subtraction.
    pub bytes_before: u64,
}

const CONTENT_LEN: usize = 32;

impl Entry {
    /// On disk: the fields in order, big-endian, then a checksum that also covers the entry's place.
    pub(crate) const LEN: usize = CONTENT_LEN + 4;

    pub fn log_end(&self) -> LogOffset {
        self.log_offset + self.len.into()
    }

    #[inline]
    pub(crate) fn encode(&self, place: QueueOffset) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&self.log_offset.0.to_be_bytes());
        bytes[8..12].copy_from_slice(&self.len.to_be_bytes());
        bytes[12..16].copy_from_slice(&self.tag_hash.to_be_bytes());
        bytes[16..24].copy_from_slice(&self.stored_at.0.to_be_bytes());
        bytes[24..32].copy_from_slice(&self.bytes_before.to_be_bytes());
        let check = check(&bytes, place);
        bytes[CONTENT_LEN..].copy_from_slice(&check);
        bytes
    }

    #[inline]
    pub(crate) fn decode(bytes: &[u8; Self::LEN], place: QueueOffset) -> Option<Self> {
        let ([log_offset, len_and_tag, stored_at, bytes_before], found) = bytes.as_chunks() else {
            return None;
        };
        let len_and_tag = u64::from_be_bytes(*len_and_tag);
        (found == check(bytes, place)).then(|| Self {
            log_offset: LogOffset(u64::from_be_bytes(*log_offset)),
            len: (len_and_tag >> 32) as u32,
            tag_hash: len_and_tag as i32,
            stored_at: Timestamp(u64::from_be_bytes(*stored_at)),
            bytes_before: u64::from_be_bytes(*bytes_before),
        })
    }
}

#[inline]
fn check(bytes: &[u8; Entry::LEN], place: QueueOffset) -> [u8; 4] {
    (xxh3_64_with_seed(&bytes[..CONTENT_LEN], place.0) as u32).to_be_bytes()
}
