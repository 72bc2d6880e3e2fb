//! Java's numbers: how they compare and which strings convert to them.

use std::cmp::Ordering;

/// The width matters, because a string that is compared with a number must convert to its type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
}

impl Number {
    /// The narrowest type that holds `value`.
    pub fn integer(value: i64) -> Self {
        i32::try_from(value).map_or(Self::Long(value), Self::Int)
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Int(value) => Self::Int(value.wrapping_neg()),
            Self::Long(value) => Self::Long(value.wrapping_neg()),
            Self::Double(value) => Self::Double(-value),
        }
    }

    /// As with `Double.compareTo`, -0.0 is below 0.0 and NaN is above everything else.
    pub fn compare(self, other: Self) -> Ordering {
        match (self.as_long(), other.as_long()) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.as_double().total_cmp(&other.as_double()),
        }
    }

    fn as_long(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Long(value) => Some(value),
            Self::Double(_) => None,
        }
    }

    fn as_double(self) -> f64 {
        match self {
            Self::Int(value) => value.into(),
            Self::Long(value) => value as f64,
            Self::Double(value) => value,
        }
    }
}

/// What `Long.valueOf` accepts: a sign and digits, with no spaces around them.
pub(super) fn parse_long(text: &str) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() {
        return None;
    }
    let sign = if negative { -1 } else { 1 };
    digits.chars().try_fold(0_i64, |sum, c| sum.checked_mul(10)?.checked_add(sign * digit(c)?))
}

/// What `Double.valueOf` accepts, but for hexadecimal.
pub(super) fn parse_double(text: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(text.trim_matches(|c| c <= ' '));
    let magnitude = match unsigned {
        // `total_cmp` puts NaN last only if its sign bit is clear.
        "NaN" => return Some(f64::NAN.abs()),
        "Infinity" => f64::INFINITY,
        // Rust would also take "inf", "nan" and a second sign.
        _ if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => return None,
        _ => unsigned.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(unsigned).parse().ok()?,
    };
    Some(if negative { -magnitude } else { magnitude })
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Java reads integers in the digits of any script, and in some locales writes them so.
fn digit(c: char) -> Option<i64> {
    const ZEROS: [u32; 37] = [
        0x0030, 0x0660, 0x06F0, 0x07C0, 0x0966, 0x09E6, 0x0A66, 0x0AE6, 0x0B66, 0x0BE6, 0x0C66,
        0x0CE6, 0x0D66, 0x0DE6, 0x0E50, 0x0ED0, 0x0F20, 0x1040, 0x1090, 0x17E0, 0x1810, 0x1946,
        0x19D0, 0x1A80, 0x1A90, 0x1B50, 0x1BB0, 0x1C40, 0x1C50, 0xA620, 0xA8D0, 0xA900, 0xA9D0,
        0xA9F0, 0xAA50, 0xABF0, 0xFF10,
    ];
    ZEROS.iter().map(|&zero| u32::from(c).wrapping_sub(zero)).find(|&n| n < 10).map(i64::from)
}
