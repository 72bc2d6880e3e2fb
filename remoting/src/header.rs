//! Typed headers: the [`header!`](crate::header!) macro maps a struct to a frame's `extFields`.

use apogee_common::{
    ClusterName, GroupName, LogOffset, MessageId, Permission, QueueId, QueueOffset, TenantName,
    Timestamp, TopicName,
    config::{
        listeners::{ADVERTISED, Listeners},
        syntax::Syntax,
    },
};

use crate::frame::FieldWriter;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    #[error("the header lacks the field {0}")]
    Missing(&'static str),
    #[error("the header field {key} cannot be {value:?}: it must be {expected}")]
    Invalid { key: &'static str, value: String, expected: &'static str },
}

/// A struct that is a frame's `extFields`. Unknown fields are passed over: clients add their own.
pub trait Header<'a>: Sized {
    fn decode(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<Self, HeaderError>;
    fn encode(&self, out: &mut FieldWriter<'_>);
}

/// No fields.
impl<'a> Header<'a> for () {
    fn decode(_: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<Self, HeaderError> {
        Ok(())
    }

    fn encode(&self, _: &mut FieldWriter<'_>) {}
}

/// The fields of both.
impl<'a, A: Header<'a>, B: Header<'a>> Header<'a> for (A, B) {
    fn decode(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<Self, HeaderError> {
        let fields = Vec::from_iter(fields);
        Ok((A::decode(fields.iter().copied())?, B::decode(fields.into_iter())?))
    }

    fn encode(&self, out: &mut FieldWriter<'_>) {
        self.0.encode(out);
        self.1.encode(out);
    }
}

/// The type of one field.
pub trait Value<'a>: Sized {
    /// Completes "it must be".
    const EXPECTED: &'static str;

    fn parse(text: &'a [u8]) -> Option<Self>;
    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>);

    /// What a missing field means, if it may be missing.
    fn absent() -> Option<Self> {
        None
    }
}

/// Compares keys for the macro. `==` would call `memcmp` for each of a send's one-letter keys.
#[doc(hidden)]
#[inline(always)]
pub fn is(key: &[u8], known: &str) -> bool {
    key.len() == known.len() && known.bytes().zip(key).all(|(a, &b)| a == b)
}

/// Turns the text found for `key`, if any, into a field. For the macro.
#[doc(hidden)]
#[inline(always)]
pub fn field<'a, V: Value<'a>>(
    key: &'static str,
    text: Option<&'a [u8]>,
    default: Option<V>,
) -> Result<V, HeaderError> {
    match text {
        Some(text) => V::parse(text).ok_or_else(|| invalid(key, text, V::EXPECTED)),
        None => default.or_else(V::absent).ok_or(HeaderError::Missing(key)),
    }
}

#[cold]
fn invalid(key: &'static str, text: &[u8], expected: &'static str) -> HeaderError {
    let value = String::from_utf8_lossy(&text[..text.len().min(64)]).into_owned();
    HeaderError::Invalid { key, value, expected }
}

/// Declares a struct and its [`Header`] implementation.
///
/// Each field names its key, then any other keys that are read as the same field (the last is
/// used in errors), then optionally a value for when it is missing. A lifetime must be `'a`.
///
/// ```
/// apogee_remoting::header! {
///     pub struct Example<'a> {
///         topic: &'a str = "b" | "topic",
///         batch: bool = "batch" or false,
///         limit: Option<u32> = "limit",
///     }
/// }
/// ```
#[macro_export]
macro_rules! header {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident $(<$lifetime:lifetime>)? {$(
            $(#[$field_meta:meta])*
            $field:ident: $type:ty = $key:literal $(| $alias:literal)* $(or $default:expr)?
        ),* $(,)?}
    )*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        $vis struct $name $(<$lifetime>)? {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl<'a> $crate::header::Header<'a> for $name $(<$lifetime>)? {
            #[inline]
            fn decode(
                fields: impl Iterator<Item = (&'a [u8], &'a [u8])>,
            ) -> Result<Self, $crate::header::HeaderError> {
                $(let mut $field = None;)*
                for (_key, _text) in fields {
                    $(if $crate::header::is(_key, $key) $(|| $crate::header::is(_key, $alias))* {
                        $field = Some(_text);
                        continue;
                    })*
                }
                Ok(Self {$(
                    $field: {
                        let [.., key] = [$key $(, $alias)*];
                        $crate::header::field(key, $field, None $(.or(Some($default)))?)?
                    },
                )*})
            }

            #[inline]
            fn encode(&self, _out: &mut $crate::frame::FieldWriter<'_>) {
                $($crate::header::Value::write(&self.$field, $key, _out);)*
            }
        }
    )*};
}

impl<'a, V: Value<'a>> Value<'a> for Option<V> {
    const EXPECTED: &'static str = V::EXPECTED;

    #[inline]
    fn parse(text: &'a [u8]) -> Option<Self> {
        V::parse(text).map(Some)
    }

    #[inline]
    fn write(&self, key: &'static str, out: &mut FieldWriter<'_>) {
        if let Some(value) = self {
            value.write(key, out);
        }
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// Implements [`Value`] for each type from its description, its parser and its writer.
macro_rules! values {
    ($($($type:ty),+ = $expected:literal, |$text:ident| $parse:expr,
        |$value:ident, $key:ident, $out:ident| $write:expr;)*) => {$($(
        impl<'a> Value<'a> for $type {
            const EXPECTED: &'static str = $expected;

            #[inline]
            fn parse($text: &'a [u8]) -> Option<Self> {
                $parse
            }

            #[inline(always)]
            fn write(&self, $key: &'static str, $out: &mut FieldWriter<'_>) {
                let $value = self;
                $write
            }
        }
    )+)*};
}

values! {
    &'a [u8] = "text",
        |text| Some(text),
        |value, key, out| out.text(key, value);
    &'a str = "UTF-8 text",
        |text| str::from_utf8(text).ok(),
        |value, key, out| out.text(key, value.as_bytes());
    String = "UTF-8 text",
        |text| str::from_utf8(text).ok().map(Into::into),
        |value, key, out| out.text(key, value.as_bytes());
    TopicName = "a name of up to 127 ASCII letters, digits and % | _ -",
        |text| str::from_utf8(text).ok()?.parse().ok(),
        |value, key, out| out.text(key, value.as_bytes());
    TenantName = "a name of ASCII letters, digits and | _ -",
        |text| str::from_utf8(text).ok()?.parse().ok(),
        |value, key, out| out.text(key, value.as_bytes());
    ClusterName = "a name of up to 127 ASCII letters, digits and | _ - .",
        |text| str::from_utf8(text).ok()?.parse().ok(),
        |value, key, out| out.text(key, value.as_bytes());
    GroupName = "a name of up to 248 ASCII letters, digits and % | _ -",
        |text| str::from_utf8(text).ok()?.parse().ok(),
        |value, key, out| out.text(key, value.as_bytes());
    i32, i64 = "a whole number",
        |text| integer(text)?.try_into().ok(),
        |value, key, out| out.plain(key, |out| digits(*value, out));
    u8, u32, u64 = "a whole number, not negative",
        |text| integer(text)?.try_into().ok(),
        |value, key, out| out.plain(key, |out| digits(*value, out));
    LogOffset, QueueId, QueueOffset, Timestamp, Permission = "a whole number, not negative",
        |text| Value::parse(text).map(Self),
        |value, key, out| value.0.write(key, out);
    // C++ writes 0 and 1.
    bool = "true or false",
        |text| match text {
            b"true" | b"1" => Some(true),
            b"false" | b"0" => Some(false),
            _ => None,
        },
        |value, key, out| out.plain(key, |out| {
            out.extend_from_slice(if *value { b"true" } else { b"false" });
        });
    MessageId = "an offset message id",
        |text| str::from_utf8(text).ok()?.parse().ok(),
        |value, key, out| out.plain(key, |out| value.write(out));
    Listeners<String> = "entries of name:host:port, joined by commas",
        |text| ADVERTISED.parse(str::from_utf8(text).ok()?).ok(),
        |value, key, out| out.text(key, ADVERTISED.show(value).as_bytes());
}

/// A Java `long`, read from bytes to spare the UTF-8 check that `str::parse` needs.
#[inline]
fn integer(text: &[u8]) -> Option<i128> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    if !(1..=19).contains(&digits.len()) {
        return None;
    }
    let step = |sum: u64, b: &u8| b.is_ascii_digit().then(|| sum * 10 + u64::from(b - b'0'));
    let number = sign * i128::from(digits.iter().try_fold(0, step)?);
    i64::try_from(number).is_ok().then_some(number)
}

#[inline]
fn digits(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
