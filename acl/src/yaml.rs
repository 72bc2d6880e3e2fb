//! The YAML of both files. Every value is text, so the secret `012345678` is not a number.
//!
//! No error quotes a file, because any part of one may be a secret.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_saphyr::Spanned;

pub const MAX_FILE_LEN: u64 = 2 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|it| format!(":{it}")).unwrap_or_default())]
pub struct FileError {
    pub path: PathBuf,
    pub line: Option<u64>,
    pub cause: String,
}

impl FileError {
    pub(crate) fn new(path: &Path, cause: impl fmt::Display) -> Self {
        Self { path: path.into(), line: None, cause: cause.to_string() }
    }
}

/// A line, and what is wrong with it.
pub type Fault = (u64, String);

/// A file as it was read.
#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Source {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, FileError> {
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(FileError::new(path, error)),
            Ok(len) if len as u64 > MAX_FILE_LEN => Err(FileError::new(path, "it is over 2 MiB")),
            Ok(_) => Ok(Some(Self { path: path.into(), bytes })),
        }
    }

    pub fn is_blank(&self) -> bool {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.bytes);
        text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'))
    }

    pub fn parse<T>(&self, take: impl FnOnce(Mapping) -> Result<T, Fault>) -> Result<T, FileError> {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.bytes);
        let parsed = serde_saphyr::from_str::<Mapping>(&text).map_err(|error| {
            let cause = match error.budget_breach() {
                Some(_) => "the file has too many entries, or nests them too deeply",
                None => {
                    "expected key: value or a list's - item, indented like its neighbours \
                         and with no key twice; put a value that starts with * or @ in quotes"
                }
            };
            (error.location().map_or(1, |at| at.line()), cause.into())
        });
        let has_keys = |it: Mapping| match it.0.is_empty() {
            true => Err((1, "the file is empty".into())),
            false => Ok(it),
        };
        // Commenting everything out is meant, whereas an empty file is likelier a failed save.
        let is_commented_out = self.is_blank() && text.contains('#');
        let found =
            if is_commented_out { Ok(Mapping::default()) } else { parsed.and_then(has_keys) };
        let taken = found.and_then(take);
        taken.map_err(|(line, cause)| FileError {
            path: self.path.clone(),
            line: Some(line),
            cause,
        })
    }
}

#[derive(Clone)]
pub struct Text {
    pub line: u64,
    pub value: String,
}

impl Text {
    fn new(line: u64, value: &str) -> Self {
        Self { line, value: value.trim().into() }
    }

    pub fn fault(&self, cause: impl fmt::Display) -> Fault {
        (self.line, cause.to_string())
    }
}

/// A value's shape goes by its key: to ask the parser would have it turn digits into numbers.
enum Shape {
    Text,
    /// RocketMQ reads these only without quotes.
    Word,
    Texts,
    Mappings,
}

impl Shape {
    fn of(key: &Text) -> Self {
        match &*key.value.to_ascii_lowercase() {
            "accounts" | "dataversion" => Self::Mappings,
            "globalwhiteremoteaddresses" | "topicperms" | "groupperms" | "namespaces" => {
                Self::Texts
            }
            "admin" | "counter" | "timestamp" => Self::Word,
            _ => Self::Text,
        }
    }
}

/// Keys are taken out of it, in any letter case.
#[derive(Clone, Default)]
pub struct Mapping(Vec<Entry>);

#[derive(Clone)]
pub struct Entry {
    key: Text,
    pub texts: Vec<Text>,
    pub mappings: Vec<Mapping>,
}

impl Mapping {
    fn take(&mut self, key: &str) -> Option<Entry> {
        let at = self.0.iter().position(|entry| entry.key.value.eq_ignore_ascii_case(key))?;
        Some(self.0.remove(at))
    }

    pub fn line(&self) -> u64 {
        self.0.first().map_or(1, |entry| entry.key.line)
    }

    pub fn line_of(&self, key: &str) -> Option<u64> {
        self.0.iter().find(|it| it.key.value.eq_ignore_ascii_case(key)).map(|it| it.key.line)
    }

    pub fn text(&mut self, key: &str) -> Option<Text> {
        self.texts(key).pop().filter(|text| !text.value.is_empty())
    }

    pub fn texts(&mut self, key: &str) -> Vec<Text> {
        self.take(key).map(|entry| entry.texts).unwrap_or_default()
    }

    pub fn mappings(&mut self, key: &str) -> Vec<Self> {
        self.take(key).map(|entry| entry.mappings).unwrap_or_default()
    }

    pub fn entry(&mut self, key: &str) -> &mut Entry {
        let at = self.0.iter().position(|entry| entry.key.value.eq_ignore_ascii_case(key));
        let at = at.unwrap_or_else(|| {
            self.0.push(Entry { key: Text::new(1, key), texts: Vec::new(), mappings: Vec::new() });
            self.0.len() - 1
        });
        &mut self.0[at]
    }

    pub fn set(&mut self, key: &str, values: &[impl AsRef<str>]) {
        self.entry(key).texts = values.iter().map(|value| Text::new(1, value.as_ref())).collect();
    }

    /// A string of JSON is one of YAML too.
    pub fn to_lines(&self) -> Vec<String> {
        let quoted = |text: &Text| serde_json::Value::from(&*text.value).to_string();
        let mut lines = Vec::new();
        for Entry { key, texts, mappings } in &self.0 {
            let (value, items): (_, Vec<_>) = match Shape::of(key) {
                Shape::Text => (texts.last().map(quoted), Vec::new()),
                Shape::Word => (texts.last().map(|text| text.value.clone()), Vec::new()),
                Shape::Texts => (None, texts.iter().map(|text| vec![quoted(text)]).collect()),
                Shape::Mappings => (None, mappings.iter().map(Self::to_lines).collect()),
            };
            lines.push(format!("{}: {}", key.value, value.unwrap_or_default()).trim_end().into());
            for (n, line) in items.into_iter().flat_map(|item| item.into_iter().enumerate()) {
                lines.push(format!("{} {line}", if n == 0 { '-' } else { ' ' }));
            }
        }
        lines
    }

    /// A misspelt key must not drop a restriction in silence.
    pub fn finish(self, keys: &str) -> Result<(), Fault> {
        let fault = |entry: &Entry| entry.key.fault(format_args!("expected, once each: {keys}"));
        self.0.first().map(fault).map_or(Ok(()), Err)
    }
}

impl<'de> Deserialize<'de> for Mapping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Mapping {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let text = |it: Spanned<String>| Text::new(it.referenced.line(), &it.value);
        while let Some(key) = map.next_key()?.map(text) {
            let (mut texts, mut mappings) = (Vec::new(), Vec::new());
            match Shape::of(&key) {
                Shape::Mappings => mappings = map.next_value::<Option<_>>()?.unwrap_or_default(),
                Shape::Texts => {
                    let list = map.next_value::<Option<Vec<_>>>()?;
                    texts.extend(list.into_iter().flatten().map(text));
                }
                Shape::Text | Shape::Word => {
                    let value = map.next_value::<Option<String>>()?;
                    texts.extend(value.map(|value| Text::new(key.line, &value)));
                }
            }
            self.0.push(Entry { key, texts, mappings });
        }
        Ok(self)
    }
}
