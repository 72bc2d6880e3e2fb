//! A topic's schemas: whether a body fits them, and whether a new version may follow them.

mod avro;
mod evolution;
mod json;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_DEFINITION_LEN: usize = 256 << 10;
const MAX_VERSIONS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("a schema may have up to {MAX_DEFINITION_LEN} bytes")]
    TooLong,
    #[error("a topic may have up to {MAX_VERSIONS} versions of its schema")]
    TooMany,
    #[error("the schema is not JSON: {0}")]
    NotJson(String),
    #[error("the schema is not valid as {0}: {1:.500}")]
    Invalid(SchemaKind, String),
    #[error("the topic's schema is {0}; to change its type, run deleteSchema first")]
    OtherKind(SchemaKind),
    #[error("the schema is incompatible: it cannot read what version {version} wrote, {cause}")]
    Incompatible { version: usize, cause: Misfit },
}

/// Why a body does not fit.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("at {:.300}: {cause:.300}", if path.is_empty() { "/" } else { path })]
pub struct Misfit {
    /// A JSON pointer, which is empty for the body as a whole.
    pub path: String,
    pub cause: String,
}

impl Misfit {
    fn new(cause: impl ToString) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum SchemaKind {
    Json,
    Avro,
}

impl fmt::Display for SchemaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Json { "json" } else { "avro" })
    }
}

impl FromStr for SchemaKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_meant = |kind: &Self| kind.to_string().eq_ignore_ascii_case(text.trim());
        [Self::Json, Self::Avro].into_iter().find(is_meant).ok_or("expected json or avro")
    }
}

impl TryFrom<String> for SchemaKind {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    #[serde(rename = "type")]
    pub kind: SchemaKind,
    pub definition: String,
}

impl Schema {
    /// From a file's bytes. Without a `kind`, it is Avro if it has one of Avro's named types.
    pub fn new(bytes: &[u8], kind: Option<SchemaKind>) -> Result<Self, SchemaError> {
        let definition = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
        let schema = Self { kind: SchemaKind::Json, definition };
        let is_avro = matches!(schema.value()?["type"].as_str(), Some("record" | "enum" | "fixed"));
        Ok(Self {
            kind: kind.or(is_avro.then_some(SchemaKind::Avro)).unwrap_or(schema.kind),
            ..schema
        })
    }

    fn value(&self) -> Result<Value, SchemaError> {
        if self.definition.len() > MAX_DEFINITION_LEN {
            return Err(SchemaError::TooLong);
        }
        serde_json::from_str(&self.definition).map_err(|it| SchemaError::NotJson(it.to_string()))
    }

    /// Whether they differ in their layout at most.
    pub fn says_the_same(&self, other: &Self) -> bool {
        self.kind == other.kind && self.value() == other.value()
    }

    /// Checks a topic's versions, of which the first `settled` have passed before.
    pub fn check(versions: &[Self], settled: usize) -> Result<(), SchemaError> {
        if versions.len() > MAX_VERSIONS {
            return Err(SchemaError::TooMany);
        }
        if versions.iter().any(|it| it.kind != versions[0].kind) {
            return Err(SchemaError::OtherKind(versions[0].kind));
        }
        let mut earlier = Vec::new();
        for (n, schema) in versions.iter().enumerate() {
            match schema.kind {
                SchemaKind::Json if n < settled => {}
                SchemaKind::Json => drop(json::Json::new(schema.value()?)?),
                SchemaKind::Avro => {
                    let reader = avro::Avro::new(schema.value()?)?;
                    for (writer, version) in earlier.iter().zip(1..).filter(|_| n >= settled) {
                        let incompatible = |cause| SchemaError::Incompatible { version, cause };
                        evolution::can_read(&reader, writer).map_err(incompatible)?;
                    }
                    earlier.push(reader);
                }
            }
        }
        Ok(())
    }
}

/// Checks bodies. A JSON body must fit the newest version. An Avro body does not say which version
/// wrote it, and the newest can read them all, so it may fit any.
pub struct Validator(Versions);

enum Versions {
    Json(json::Json),
    /// Newest first.
    Avro(Vec<avro::Avro>),
}

impl Validator {
    pub fn new(versions: &[Schema]) -> Result<Self, SchemaError> {
        Ok(Self(match versions.last() {
            Some(newest) if newest.kind == SchemaKind::Json => {
                Versions::Json(json::Json::new(newest.value()?)?)
            }
            _ => {
                let all = versions.iter().rev().map(|it| avro::Avro::new(it.value()?));
                Versions::Avro(all.collect::<Result<_, _>>()?)
            }
        }))
    }

    pub fn check(&self, body: &[u8]) -> Result<(), Misfit> {
        match &self.0 {
            Versions::Json(schema) => schema.check(body),
            Versions::Avro(versions) => {
                let mut verdicts = versions.iter().map(|version| version.check(body));
                let newest = verdicts.next().unwrap_or(Ok(()));
                newest.or_else(|misfit| verdicts.find(Result::is_ok).unwrap_or(Err(misfit)))
            }
        }
    }
}
