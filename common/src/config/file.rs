//! Turns a properties or TOML file into keys and values, still as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};
use toml::de::{DeTable, DeValue};

use super::{ConfigError, Place, Problem};

pub(super) const MAX_FILE_BYTES: usize = 256 * 1024;
pub(super) const MAX_ENTRIES: usize = 2000;
const MAX_KEY_BYTES: usize = 100;

/// One setting of a file or of the environment.
pub(super) struct Entry {
    pub place: Place,
    pub key: String,
    pub value: String,
}

impl Entry {
    fn new(place: Place, key: &str, value: &str) -> Result<Self, ConfigError> {
        let key = key.trim();
        if [key, value].iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Problem::NotUtf8.at(&place));
        }
        let in_key = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) || !key.chars().all(in_key) {
            let cause = "expected key=value with a key of ASCII letters and digits, or a # comment";
            return Err(Problem::Malformed(cause.into()).at(&place));
        }
        Ok(Self { place, key: key.to_owned(), value: value.to_owned() })
    }
}

/// The settings of the file at `path`, in the file's order.
pub(super) fn read(path: &Path) -> Result<Vec<Entry>, ConfigError> {
    let file = Place::file(path);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|source| source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::Unreadable(error).at(&file))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Problem::TooLarge.at(&file));
    }
    // Undecodable bytes are harmless in a comment; `Entry::new` refuses them anywhere else.
    let (text, ..) = UTF_8.decode(&bytes);
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let entries = if is_toml { toml_entries(&file, &text) } else { properties(&file, &text) }?;
    if entries.len() > MAX_ENTRIES {
        return Err(Problem::TooLarge.at(&file));
    }
    Ok(entries)
}

fn properties(file: &Place, text: &str) -> Result<Vec<Entry>, ConfigError> {
    // Comments go first, so that a backslash in one neither escapes nor continues anything.
    let text = text.replace("\r\n", "\n");
    let text: String = text.split(['\n', '\r']).flat_map(|line| [uncomment(line), "\n"]).collect();
    let mut entries = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        let line = line.map_err(|error| {
            let cause = r"\u must be followed by a character's four hex digits; write \\ for a \";
            Problem::Malformed(cause.into()).at(&file.at_line(error.line_number()))
        })?;
        if let LineContent::KVPair(key, value) = line.content() {
            entries.push(Entry::new(file.at_line(Some(line.line_number())), key, value)?);
        }
    }
    Ok(entries)
}

/// Java knows only whole-line comments, but people also write `value # comment`.
fn uncomment(line: &str) -> &str {
    let line = line.trim();
    if line.starts_with(['#', '!']) {
        return "";
    }
    let mut before_hashes = line.match_indices('#').map(|(at, _)| &line[..at]);
    before_hashes.find(|before| before.ends_with(char::is_whitespace)).map_or(line, str::trim_end)
}

fn toml_entries(file: &Place, text: &str) -> Result<Vec<Entry>, ConfigError> {
    let newlines: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset: usize| newlines.partition_point(|&newline| newline < offset) + 1;
    // The error's own `Display` quotes the line, which may hold a secret.
    let table = DeTable::parse(text).map_err(|error| {
        let place = file.at_line(error.span().map(|span| line_of(span.start)));
        Problem::Malformed(format!("not valid TOML: {}", error.message())).at(&place)
    })?;
    let mut pairs: Vec<_> = table.get_ref().iter().collect();
    pairs.sort_by_key(|(key, _)| key.span().start);
    let entries = pairs.into_iter().map(|(key, value)| {
        let place = file.at_line(Some(line_of(key.span().start)));
        let cause = "expected text, a number, true, false or a list; keys are not put in tables";
        let value = toml_text(value.get_ref());
        let value = value.ok_or_else(|| Problem::Malformed(cause.into()).at(&place))?;
        Entry::new(place, key.get_ref(), &value)
    });
    entries.collect()
}

/// The value as a properties file would spell it.
fn toml_text(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string())
        }
        DeValue::Array(items) => {
            let items = items.iter().map(|item| toml_text(item.get_ref()));
            Some(items.collect::<Option<Vec<_>>>()?.join(";"))
        }
        DeValue::Datetime(_) | DeValue::Table(_) => None,
    }
}
