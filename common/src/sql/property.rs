//! The values of the properties that an expression names.
//!
//! Thousands of terms may ask about one long value, so each is found once, converted once, and
//! indexed if it is searched often.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use super::number::{parse_double, parse_long};
use crate::properties::Properties;

/// The values of this many names fit on the stack.
const INLINE_NAMES: usize = 8;
/// How often a value is scanned before indexing it is likely to be cheaper.
const SCANS_BEFORE_INDEX: usize = 64;
/// The longest needle that the index can find. An expression has room for few longer ones.
const INDEXED_LEN: usize = 256;

/// Each name with its slot, sorted by [`rank`].
pub(super) struct Names(Vec<(Box<[u8]>, usize)>);

/// Length comes first, since it settles most comparisons without a look at the bytes.
fn rank(name: &[u8]) -> (usize, &[u8]) {
    (name.len(), name)
}

impl Names {
    /// The slots must be `0..slots.len()`.
    pub fn new(slots: HashMap<&str, usize>) -> Self {
        let mut names: Vec<(Box<[u8]>, _)> =
            slots.into_iter().map(|(name, slot)| (name.as_bytes().into(), slot)).collect();
        names.sort_unstable_by(|(a, _), (b, _)| rank(a).cmp(&rank(b)));
        Self(names)
    }

    /// Calls `read` with the value of each slot.
    pub fn with_values<'a, T>(
        &self,
        properties: Properties<'a>,
        read: impl FnOnce(&[Option<Property<'a>>]) -> T,
    ) -> T {
        let values: &mut [_] = if self.0.len() <= INLINE_NAMES {
            &mut [const { None }; INLINE_NAMES]
        } else {
            &mut vec![None; self.0.len()]
        };
        // RocketMQ's decoder drops a pair whose value is empty.
        for (key, value) in properties.filter(|(_, value)| !value.is_empty()) {
            if let Ok(found) = self.0.binary_search_by_key(&rank(key), |(name, _)| rank(name)) {
                values[self.0[found].1] = Some(Property::new(value));
            }
        }
        read(values)
    }
}

#[derive(Clone, Default)]
pub(super) struct Property<'a> {
    text: Cow<'a, str>,
    long: OnceCell<Option<i64>>,
    double: OnceCell<Option<f64>>,
    scans: Cell<usize>,
    /// Every offset of `text`, sorted by the [`INDEXED_LEN`] bytes that start there.
    index: OnceCell<Box<[usize]>>,
}

impl<'a> Property<'a> {
    fn new(value: &'a [u8]) -> Self {
        Self { text: String::from_utf8_lossy(value), ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn long(&self) -> Option<i64> {
        *self.long.get_or_init(|| parse_long(&self.text))
    }

    pub fn double(&self) -> Option<f64> {
        *self.double.get_or_init(|| parse_double(&self.text))
    }

    pub fn contains(&self, needle: &str) -> bool {
        self.scans.update(|scans| scans + 1);
        if self.scans.get() <= SCANS_BEFORE_INDEX
            || self.text.len() <= INDEXED_LEN
            || needle.len() > INDEXED_LEN
        {
            return self.text.contains(needle);
        }
        let text = self.text.as_bytes();
        let window = |start: usize, len: usize| &text[start..text.len().min(start + len)];
        let index = self.index.get_or_init(|| {
            let mut starts: Box<[_]> = (0..text.len()).collect();
            starts.sort_unstable_by_key(|&start| window(start, INDEXED_LEN));
            starts
        });
        index.binary_search_by_key(&needle.as_bytes(), |&start| window(start, needle.len())).is_ok()
    }
}
