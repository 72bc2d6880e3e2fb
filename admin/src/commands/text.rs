//! Lines and tables, made safe for a terminal.

use std::{collections::BTreeMap, fmt::Display, io};

use comfy_table::{Table, presets};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::operations::Listing;

/// One row of a table, from anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

pub(super) use row;

/// Stands in a column that has no value, so that the columns can still be split at spaces.
pub const NONE: &str = "N/A";

pub struct Text<'a>(pub &'a mut dyn io::Write);

impl Text<'_> {
    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.0, "{}", printable(&text.to_string()))
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item: Display>) -> io::Result<()> {
        lines.into_iter().try_for_each(|line| self.line(line))
    }

    /// For where RocketMQ's tool prints JSON too.
    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        writeln!(self.0, "{}", printable_json(&serde_json::to_string_pretty(value)?))
    }

    /// JSON or TOML that has its own layout. Both read `\u` escapes.
    pub fn document(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.0, "{}", printable_json(&text.trim_end().replace('\r', "")))
    }

    /// A server's config under a banner.
    pub fn config(&mut self, title: &str, config: &BTreeMap<String, String>) -> io::Result<()> {
        self.line(format_args!("============{title}============"))?;
        self.lines(config.iter().map(|(key, value)| format!("{key:<50}=  {value}")))
    }

    /// One line, with tabs between the cells.
    pub fn tabbed(&mut self, cells: Vec<String>) -> io::Result<()> {
        let cells: Vec<_> = cells.iter().map(|cell| printable(cell)).collect();
        writeln!(self.0, "{}", cells.join("\t"))
    }

    /// An empty line, then a line for each name and its value.
    pub fn fields(&mut self, fields: &[(&str, &dyn Display)]) -> io::Result<()> {
        self.line("")?;
        fields.iter().try_for_each(|(name, value)| self.tabbed(row![format!("#{name}"), value]))
    }

    /// Columns are as wide as their contents: a name that was cut short could not be pasted.
    pub fn table(
        &mut self,
        titles: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> io::Result<()> {
        let mut table = Table::new();
        table
            .load_preset(presets::NOTHING)
            .set_header(titles.iter().map(|title| format!("#{title}")));
        table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        writeln!(self.0, "{}", table.trim_fmt())
    }

    /// A table with a heading, set off from what came before. Nothing if there are no rows.
    pub fn section(
        &mut self,
        heading: &str,
        titles: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> io::Result<()> {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        self.line("")?;
        self.line(heading)?;
        self.table(titles, rows)
    }

    /// A table that starts with the broker's name, then how many there are, listed or not.
    pub fn listing<T>(
        &mut self,
        name: &str,
        titles: &[&str],
        listing: &Listing<T>,
        row: impl Fn(&T) -> Vec<String>,
    ) -> io::Result<()> {
        if !listing.first.is_empty() {
            let rows = listing.first.iter().map(|(broker, it)| [row![broker], row(it)].concat());
            self.table(&[&["Broker Name"], titles].concat(), rows)?;
            self.line("")?;
        }
        let total = listing.total;
        match listing.unlisted() {
            0 => self.line(format_args!("{name}: {total}")),
            more => {
                self.line(format_args!("{name}: {total} ({more} more than listed; see --limit)"))
            }
        }
    }
}

pub fn or_none(text: &str) -> &str {
    if text.is_empty() { NONE } else { text }
}

/// For a field that RocketMQ's tool prints even when it has no value.
pub fn or_null(value: Option<impl Display>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

/// A string without its quotes, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// As Java's objects print their fields: `key=value, key=value`.
pub fn pairs(fields: &Map<String, Value>) -> String {
    Vec::from_iter(fields.iter().map(|(key, value)| format!("{key}={}", plain(value)))).join(", ")
}

/// The fields of a struct, by their serialised names.
pub fn fields_of(value: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// It could move the cursor, start a line or reverse the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what is unsafe on a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The same with JSON's own escapes. What is below a space has them already, or is layout.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c > ' ' && is_unsafe(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// In RocketMQ's notation. Servers send 0 or -1 for "never".
pub fn local_time(millis: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(millis).ok().filter(|_| millis > 0);
    time.map_or(NONE.into(), |time| {
        time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S,%3f").to_string()
    })
}

pub fn time(at: apogee_common::Timestamp) -> String {
    local_time(at.0.cast_signed())
}

/// Without spaces, and to the second once it is that long: `250ms`, `1h2m3s`.
pub fn age(millis: u64) -> String {
    match (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60) {
        (0, 0, 0) => format!("{millis}ms"),
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

/// The name of a client's release. From 4.0.0 on, RocketMQ counts each possible release and its
/// snapshot.
pub fn version_name(ordinal: i32) -> String {
    const V4_0_0_SNAPSHOT: i32 = 212;
    const V5_9_9: i32 = 611;
    if !(V4_0_0_SNAPSHOT..=V5_9_9).contains(&ordinal) {
        return ordinal.to_string();
    }
    let release = 400 + (ordinal - V4_0_0_SNAPSHOT) / 2;
    let snapshot = if ordinal % 2 == 0 { "_SNAPSHOT" } else { "" };
    format!("V{}_{}_{}{snapshot}", release / 100, release / 10 % 10, release % 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_cannot_reach_the_terminal_or_break_a_row() {
        let mut text = Vec::new();
        let rows = [row!["\x1b[2J\n", 1], row!["订单\u{9b}\u{202E}", 22]];
        Text(&mut text).table(&["Key", "N"], rows).unwrap();
        let expected =
            "#Key                #N\n\\u{1b}[2J\\n         1\n订单\\u{9b}\\u{202e}  22\n";
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }

    #[test]
    fn versions_have_rocketmqs_names() {
        let names = [317, 409, 412, 479, 513, 9].map(version_name);
        assert_eq!(names, ["V4_5_2", "V4_9_8", "V5_0_0_SNAPSHOT", "V5_3_3", "V5_5_0", "9"]);
    }
}
