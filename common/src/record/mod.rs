//! RocketMQ's record layout, byte for byte. Pulls send stored bytes, so this is wire format too.
//!
//! ```text
//! size:4 magic:4 body-crc:4 queue:4 flag:4 queue-offset:8 log-offset:8 sys-flag:4
//! born-at:8 born-host:8|20 stored-at:8 store-host:8|20 reconsume-times:4 prepared-offset:8
//! 4+body (1|2)+topic 2+properties
//! ```

pub mod batch;
mod inflate;
mod read;
mod write;

pub use inflate::{InflateError, inflate};
pub use read::{Record, RecordError, Records, claimed_offset, verify, verify_any, verify_copy};
pub use write::{Draft, Placement};

use crate::properties::{KEY_END, RECORD_CRC, VALUE_END};

const MAGIC: u32 = 0xDAA3_20A7;
/// Marks a two-byte topic length. Old clients misread it, so it is used only when needed.
const MAGIC_LONG_TOPIC: u32 = 0xDAA3_20AB;
const MAX_SHORT_TOPIC: usize = 127;

/// Clients read the length of the properties as an `i16`.
pub const MAX_PROPERTIES_LEN: usize = i16::MAX as usize - SEAL_LEN;

/// Bits of a record's `sys_flag`.
pub mod sys_flag {
    pub const COMPRESSED: i32 = 0x1;
    pub const MULTI_TAGS: i32 = 0x2;
    pub const TRANSACTION: i32 = 0xC;
    /// Within [`TRANSACTION`]: a half message, and its committed copy.
    pub const PREPARED: i32 = 0x4;
    pub const COMMITTED: i32 = 0x8;
    pub const BORN_IPV6: i32 = 0x10;
    pub const STORE_IPV6: i32 = 0x20;
    /// Which codec compressed the body: 0 or 3 zlib, 1 LZ4, 2 zstd.
    pub const CODEC: i32 = 0x700;
}

/// RocketMQ's checksum: CRC-32 without the sign bit.
#[inline]
pub fn crc(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes) & 0x7FFF_FFFF
}

const SEAL_LEN: usize = RECORD_CRC.len() + 12;

/// The property that ends a record: the checksum of all before it, lowest decimal digit first.
///
/// It is kept in pieces, because reading as one what was just written as several stalls a processor.
struct Seal {
    low_digits: [u8; 8],
    high_digits: [u8; 2],
}

impl Seal {
    #[inline]
    fn of(content: &[u8]) -> Self {
        let crc = crc(content);
        let (low, high) = (crc % 100_000_000, (crc / 100_000_000) as u8);
        Self { low_digits: eight_digits(low), high_digits: [b'0' + high % 10, b'0' + high / 10] }
    }

    #[inline]
    fn pieces(&self) -> [&[u8]; 5] {
        [RECORD_CRC, &[KEY_END], &self.low_digits, &self.high_digits, &[VALUE_END]]
    }

    #[inline]
    fn is(&self, found: &[u8; SEAL_LEN]) -> bool {
        let [a, b, c, d, e] = self.pieces();
        let rest = || found.strip_prefix(a)?.strip_prefix(b)?.strip_prefix(c)?.strip_prefix(d);
        rest() == Some(e)
    }
}

/// Lowest first. Every record sent or pulled needs this, so the halves of one word are split in
/// parallel, three times, instead of dividing eight times in a row.
#[inline]
fn eight_digits(number: u32) -> [u8; 8] {
    let fours = u64::from(number % 10_000) | u64::from(number / 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7F_0000_007F;
    let twos = (fours - hundreds * 100) | hundreds << 16;
    let tens = ((twos * 103) >> 10) & 0xF_000F_000F_000F;
    ((twos - tens * 10) | tens << 8 | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

/// Takes fields off the front of untrusted bytes.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], RecordError> {
        self.0.split_off(..len).ok_or(RecordError::Layout)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], RecordError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(RecordError::Layout)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    fn i32(&mut self) -> Result<i32, RecordError> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    fn u32(&mut self) -> Result<u32, RecordError> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Result<u64, RecordError> {
        self.array().map(u64::from_be_bytes)
    }

    /// A field that follows its length of `N` bytes.
    #[inline]
    fn sized<const N: usize>(&mut self) -> Result<&'a [u8], RecordError> {
        let len = self.array::<N>()?.iter().fold(0, |len, &b| len << 8 | usize::from(b));
        self.bytes(len)
    }
}

#[cfg(test)]
mod tests;
