//! The JSON of request and reply bodies, as Java's fastjson writes it.
//!
//! It differs from the standard in one way: a map's key is written as any other value would be,
//! so numbers (`{0:"a"}`) and objects (`{{"queueId":0}:7}`) appear as keys without quotes.

use std::{borrow::Cow, io, mem};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::ser::Formatter;

const MAX_DEPTH: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("not the JSON that was expected: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the body nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the body is malformed: {0}")]
    Malformed(String),
}

/// Reads either dialect, in linear time.
pub fn from_slice<T: DeserializeOwned>(body: &[u8]) -> Result<T, BodyError> {
    Ok(serde_json::from_slice(&quote_keys(body)?)?)
}

/// Writes fastjson's dialect. There is no whitespace, which Go clients would misread.
///
/// # Panics
/// If `value` has a map with struct keys that is not marked with [`object_keys`].
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    write(value, Fastjson::default())
}

/// Writes standard JSON, for the peers that ask for it. `value` may have no [`object_keys`].
pub fn to_standard_vec(value: &impl Serialize) -> Vec<u8> {
    write(value, serde_json::ser::CompactFormatter)
}

fn write(value: &impl Serialize, formatter: impl Formatter) -> Vec<u8> {
    let mut out = serde_json::Serializer::with_formatter(Vec::new(), formatter);
    value.serialize(&mut out).expect("the types of bodies have a JSON form");
    out.into_inner()
}

/// Makes a string of each key that is not one. All other checking is left to the parser.
fn quote_keys(text: &[u8]) -> Result<Cow<'_, [u8]>, BodyError> {
    let (mut quoted, mut copied) = (Vec::new(), 0);
    let (mut open, mut at_key, mut at) = (Vec::new(), false, 0);
    while let Some(&byte) = text.get(at) {
        let mut end = token_end(text, at);
        match byte {
            b'{' | b'-' | b'0'..=b'9' if at_key => {
                // Objects that serve as keys are flat.
                while byte == b'{' && end < text.len() && text[end - 1] != b'}' {
                    end = token_end(text, end);
                }
                quoted.extend_from_slice(&text[copied..at]);
                serde_json::to_writer(&mut quoted, &String::from_utf8_lossy(&text[at..end]))?;
                (copied, at_key) = (end, false);
            }
            b'{' | b'[' if open.len() == MAX_DEPTH => return Err(BodyError::TooDeep),
            b'{' | b'[' => {
                open.push(byte);
                at_key = byte == b'{';
            }
            b'}' | b']' => {
                open.pop();
                at_key = false;
            }
            b',' => at_key = open.last() == Some(&b'{'),
            _ => at_key &= byte.is_ascii_whitespace(),
        }
        at = end;
    }
    if copied == 0 {
        return Ok(text.into());
    }
    quoted.extend_from_slice(&text[copied..]);
    Ok(quoted.into())
}

/// The end of the string, integer or single byte that starts at `start`.
fn token_end(text: &[u8], start: usize) -> usize {
    let rest = &text[start + 1..];
    let mut escaped = false;
    let mut closes = |&byte: &u8| {
        let plain = !mem::take(&mut escaped);
        escaped = plain && byte == b'\\';
        plain && byte == b'"'
    };
    let len = match text[start] {
        b'"' => rest.iter().position(&mut closes).map_or(rest.len(), |at| at + 1),
        b'-' | b'0'..=b'9' => rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        _ => 0,
    };
    start + 1 + len
}

/// Holds back the opening quote of a key until it is known not to be a number.
#[derive(Default)]
struct Fastjson {
    in_key: bool,
    quote_held: bool,
    key_is_number: bool,
}

impl Fastjson {
    fn release_quote<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        if mem::take(&mut self.quote_held) { out.write_all(b"\"") } else { Ok(()) }
    }
}

impl Formatter for Fastjson {
    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.in_key = true;
        out.write_all(if first { b"" } else { b"," })
    }

    fn begin_string<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.quote_held = true;
        if mem::take(&mut self.in_key) { Ok(()) } else { self.release_quote(out) }
    }

    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        self.release_quote(out)?;
        out.write_all(fragment.as_bytes())
    }

    fn write_char_escape<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        escape: serde_json::ser::CharEscape,
    ) -> io::Result<()> {
        self.release_quote(out)?;
        serde_json::ser::CompactFormatter.write_char_escape(out, escape)
    }

    fn write_u64<W: ?Sized + io::Write>(&mut self, out: &mut W, number: u64) -> io::Result<()> {
        self.key_is_number = mem::take(&mut self.quote_held);
        out.write_all(itoa::Buffer::new().format(number).as_bytes())
    }

    fn end_string<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.release_quote(out)?;
        out.write_all(if mem::take(&mut self.key_is_number) { b"" } else { b"\"" })
    }

    /// No body holds bytes, so [`object_keys`] uses them to pass finished text through serde.
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        text: &[u8],
    ) -> io::Result<()> {
        out.write_all(text)
    }
}

/// For `#[serde(with)]` on a map whose keys are structs.
pub mod object_keys {
    use std::collections::BTreeMap;

    use serde::{
        Deserialize, Deserializer, Serialize, Serializer,
        de::{DeserializeOwned, Error},
    };

    use super::to_vec;

    pub fn serialize<S: Serializer>(
        map: &BTreeMap<impl Serialize, impl Serialize>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        let entries: Vec<_> = map.iter().map(|(k, v)| [to_vec(k), to_vec(v)].join(&b':')).collect();
        out.serialize_bytes(&[&b"{"[..], &entries.join(&b','), b"}"].concat())
    }

    pub fn deserialize<'de, D, K, V>(input: D) -> Result<BTreeMap<K, V>, D::Error>
    where
        D: Deserializer<'de>,
        K: DeserializeOwned + Ord,
        V: Deserialize<'de>,
    {
        BTreeMap::<String, V>::deserialize(input)?
            .into_iter()
            .map(|(key, value)| Ok((serde_json::from_str(&key).map_err(Error::custom)?, value)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use serde::Deserialize;
    use serde_json::Value;

    use super::*;

    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Key {
        name: String,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Body {
        numbers: BTreeMap<u64, u64>,
        strings: BTreeMap<String, Vec<String>>,
        #[serde(with = "object_keys")]
        objects: BTreeMap<Key, u64>,
    }

    #[test]
    fn only_string_keys_are_quoted() {
        let body = Body {
            numbers: [(0, 5), (12, 6)].into(),
            strings: [(String::new(), vec![]), ("7".into(), vec!["{1:2}".into()])].into(),
            objects: [(Key { name: "a}".into() }, 1), (Key { name: "b".into() }, 2)].into(),
        };
        let text = r#"{"numbers":{0:5,12:6},"strings":{"":[],"7":["{1:2}"]},"objects":{{"name":"a}"}:1,{"name":"b"}:2}}"#;
        assert_eq!(str::from_utf8(&to_vec(&body)), Ok(text));
        assert_eq!(from_slice::<Body>(text.as_bytes()).unwrap(), body);
        assert_eq!(to_standard_vec(&body.numbers), br#"{"0":5,"12":6}"#);
    }

    #[test]
    fn whitespace_and_negative_keys_are_read() {
        let map: BTreeMap<i64, Vec<u8>> =
            from_slice(b"{ -1 : [1, 2],\n\t\"2\":[] , 3:[4]}").unwrap();
        assert_eq!(map, [(-1, vec![1, 2]), (2, vec![]), (3, vec![4])].into());
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(matches!(from_slice::<Value>(&b"[".repeat(1 << 20)), Err(BodyError::TooDeep)));
        assert!(from_slice::<Value>(&b"{".repeat(1 << 20)).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn bodies_round_trip(number: u64, text in r#"[{}"\\:,0a\x01é]{0,8}"#) {
            let body = Body {
                numbers: [(number, number)].into(),
                strings: [(text.clone(), vec![text.clone()])].into(),
                objects: [(Key { name: text }, number)].into(),
            };
            prop_assert_eq!(from_slice::<Body>(&to_vec(&body)).unwrap(), body);
        }

        #[test]
        fn standard_json_means_the_same(text in r#"[{}\[\]"\\:,01 -]{0,12}"#) {
            let ours = from_slice::<Value>(text.as_bytes());
            if let Ok(standard) = serde_json::from_str::<Value>(&text) {
                prop_assert_eq!(ours.unwrap(), standard);
            }
        }
    }
}
