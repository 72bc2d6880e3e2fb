//! A message's properties: `key 0x01 value 0x02`, repeated.

pub const TAGS: &[u8] = b"TAGS";
pub const KEYS: &[u8] = b"KEYS";
/// The id that the producer gave the message; consumers show it as the message id.
pub const UNIQUE_KEY: &[u8] = b"UNIQ_KEY";
pub const CLUSTER: &[u8] = b"CLUSTER";
/// `false` when the producer does not want to wait for the flush.
pub const WAIT: &[u8] = b"WAIT";
/// Where a message that RocketMQ holds back is to go.
pub const REAL_TOPIC: &[u8] = b"REAL_TOPIC";
pub const REAL_QUEUE: &[u8] = b"REAL_QID";
/// The checksum over the whole record.
pub const RECORD_CRC: &[u8] = b"__CRC32#";
/// Starts the name of every property that only a broker may set.
pub const RESERVED_PREFIX: &[u8] = b"__APOGEE_";

pub(crate) const KEY_END: u8 = 1;
pub(crate) const VALUE_END: u8 = 2;

/// Iterates over `(key, value)`. Like Java's decoder, it passes over pieces that are no pair.
#[derive(Debug, Clone, Copy)]
pub struct Properties<'a>(pub &'a [u8]);

impl<'a> Iterator for Properties<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (key, rest) = self.0.split_at(find([KEY_END, VALUE_END], self.0));
            let (&separator, rest) = rest.split_first()?;
            self.0 = rest;
            if separator == KEY_END {
                let (value, rest) = rest.split_at(find([VALUE_END], rest));
                self.0 = rest.get(1..).unwrap_or_default();
                if !key.is_empty() {
                    return Some((key, value));
                }
            }
        }
    }
}

/// The place of the first of `stops`, or the end. Eight bytes a step: pairs are too short to
/// repay `memchr`.
#[inline(always)]
fn find<const N: usize>(stops: [u8; N], bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, rest) = bytes.as_chunks();
    for (n, word) in words.iter().enumerate() {
        let differences = stops.map(|stop| u64::from_le_bytes(*word) ^ (ONES * u64::from(stop)));
        let zeros = differences.iter().fold(0, |zeros, it| zeros | it.wrapping_sub(ONES) & !it);
        if let hits @ 1.. = zeros & (ONES << 7) {
            return n * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|&&b| stops.iter().all(|&stop| stop != b)).count()
}

impl<'a> Properties<'a> {
    /// The value of `key`. Of several the last counts, as it does in clients.
    #[inline(always)]
    pub fn get(self, key: &[u8]) -> Option<&'a [u8]> {
        let [value] = self.pick([key]);
        value
    }

    /// The values of several keys, in one pass.
    #[inline(always)]
    pub fn pick<const N: usize>(self, keys: [&[u8]; N]) -> [Option<&'a [u8]>; N] {
        let mut values = [None; N];
        for (name, value) in self {
            for (key, found) in keys.iter().zip(&mut values) {
                *found = if name == *key { Some(value) } else { *found };
            }
        }
        values
    }

    /// Everything that the message can be looked up by: its unique key and each of its keys.
    #[inline]
    pub fn lookup_keys(self) -> impl Iterator<Item = &'a [u8]> {
        self.filter(|(key, _)| *key == UNIQUE_KEY || *key == KEYS)
            .flat_map(|(_, value)| value.split(|&b| b == b' '))
            .filter(|key| !key.is_empty())
    }
}

#[inline]
pub fn push(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    out.extend_from_slice(key);
    out.push(KEY_END);
    out.extend_from_slice(value);
    out.push(VALUE_END);
}

/// Java's `String.hashCode`, which clients and queue entries use to stand for a tag.
#[inline]
pub fn tag_hash(tag: &[u8]) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    if tag.is_ascii() {
        tag.iter().map(|&b| b.into()).fold(0, step)
    } else {
        String::from_utf8_lossy(tag).encode_utf16().fold(0, step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_pieces_and_a_missing_last_separator_are_tolerated() {
        let pairs: Vec<_> = Properties(b"a\x011\x02junk\x02\x01x\x02\x02b\x012\x013").collect();
        assert_eq!(pairs, [(&b"a"[..], &b"1"[..]), (b"b", b"2\x013")]);
    }

    #[test]
    fn pairs_are_found_wherever_the_separators_fall() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let byte = |_| random.choice(*b"\0\x01\x02\x03\x81\x82aaaaaaaaaaaa").unwrap();
            let bytes: Vec<_> = (0..40).map(byte).collect();
            let pairs = bytes.split(|&b| b == VALUE_END).filter_map(|piece| {
                let at = piece.iter().position(|&b| b == KEY_END).filter(|&at| at > 0)?;
                Some((&piece[..at], &piece[at + 1..]))
            });
            assert!(Properties(&bytes).eq(pairs), "{bytes:?}");
        }
    }

    #[test]
    fn keys_split_on_spaces() {
        let keys: Vec<_> =
            Properties(b"KEYS\x01a  b \x02TAGS\x01t\x02UNIQ_KEY\x01U").lookup_keys().collect();
        assert_eq!(keys, [b"a", b"b", b"U"]);
    }

    #[test]
    fn tags_hash_as_in_java() {
        assert_eq!(tag_hash(b"TagA"), 2_598_919);
        assert_eq!(tag_hash("订单".as_bytes()), 0x8BA2 * 31 + 0x5355);
        assert_eq!(tag_hash("😀".as_bytes()), 0xD83D * 31 + 0xDE00);
    }
}
