//! Turns `APOGEE_<key>` variables into keys and values, still as text.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::file::Entry;
use super::{Place, tls};

pub(super) const PREFIX: &str = "APOGEE_";

/// The settings among `variables`, sorted by name.
pub(super) fn read(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Vec<Entry> {
    let entries = variables.into_iter().filter_map(|(name, value)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let key = name.strip_prefix(PREFIX)?.replace(char::is_control, "\u{fffd}");
        // Shells have no dots in names.
        let key = Some(key.replace('_', ".")).filter(|dotted| is_tls(dotted)).unwrap_or(key);
        // `APOGEE_LOG` is the level of the log.
        let is_setting = key != "LOG" && !is_service_link(&name, &value);
        let place = Place::Variable(name.replace(char::is_control, "\u{fffd}"));
        is_setting.then(|| Entry { place, key, value: value.into_owned() })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries
}

/// The `-Dtls.…=…` among the options that RocketMQ's scripts would pass to Java.
pub(super) fn java_options(variable: &str, options: &str) -> Vec<Entry> {
    let pairs = options.split_whitespace().filter_map(|it| it.strip_prefix("-D")?.split_once('='));
    let entry = |(key, value): (&str, &str)| Entry {
        place: Place::Variable(variable.into()),
        key: key.replace(char::is_control, "\u{fffd}"),
        value: value.into(),
    };
    // As in Java, the last of a key counts.
    BTreeMap::from_iter(pairs.filter(|(key, _)| is_tls(key))).into_iter().map(entry).collect()
}

pub(super) fn is_tls(key: &str) -> bool {
    key.get(..tls::PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(tls::PREFIX))
}

/// Kubernetes describes each service in variables that start with its name, which may be `apogee`.
fn is_service_link(name: &str, value: &str) -> bool {
    let words: Vec<_> = name.split('_').collect();
    let is_url = ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.starts_with(scheme));
    (name.ends_with("_PORT") && is_url)
        || words.windows(2).any(|pair| matches!(pair, ["SERVICE", "HOST" | "PORT"]))
        || words.windows(3).any(|three| matches!(three, ["PORT", _, "TCP" | "UDP" | "SCTP"]))
}
