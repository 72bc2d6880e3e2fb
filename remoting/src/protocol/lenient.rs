//! Readers for the body fields that clients spell in more than one way.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

/// Go writes `null` for an empty list, and fastjson for a rate that is not a number.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// For a field that is only ever shown, and must not cost a client its heartbeat.
pub fn known_or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Value::deserialize(input).map(|value| T::deserialize(value).unwrap_or_default())
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a whole number or a string")]
pub enum Scalar {
    Number(i64),
    Text(String),
}

/// C++ writes a `long` as a string.
pub fn long<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    match Scalar::deserialize(input)? {
        Scalar::Number(number) => Ok(number),
        Scalar::Text(text) => text.parse().map_err(Error::custom),
    }
}

/// Declares a Java enum, with its constants in Java's order. It is written by name, and read by
/// name in any case (Go has `Clustering`) or by ordinal (C++).
macro_rules! java_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $java:literal,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $java)] $variant,)*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                [$($java),*][self as usize]
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                use $crate::protocol::lenient::Scalar;
                let given = Scalar::deserialize(input)?;
                let found = [$(Self::$variant),*].into_iter().find(|known| match &given {
                    Scalar::Number(ordinal) => *known as i64 == *ordinal,
                    Scalar::Text(name) => known.name().eq_ignore_ascii_case(name),
                });
                found.ok_or_else(|| serde::de::Error::custom(concat!("expected one of", $(" ", $java),*)))
            }
        }
    };
}

pub(super) use java_enum;

#[derive(Deserialize)]
#[serde(untagged, expecting = "Base64 or a list of bytes")]
enum Bytes {
    Base64(String),
    Signed(Vec<i8>),
}

/// fastjson writes a `byte[]` in Base64, and fastjson2 as numbers.
pub fn bytes<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    match Bytes::deserialize(input)? {
        Bytes::Base64(text) => BASE64_STANDARD.decode(text).map_err(Error::custom),
        Bytes::Signed(bytes) => Ok(bytes.into_iter().map(i8::cast_unsigned).collect()),
    }
}
