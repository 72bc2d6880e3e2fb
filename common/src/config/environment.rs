//! Turns `APOGEE_<key>` variables into keys and values, still as text.

use std::ffi::OsString;

use super::Place;
use super::file::Entry;

pub(super) const PREFIX: &str = "APOGEE_";

/// The settings among `variables`, sorted by name.
pub(super) fn read(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Vec<Entry> {
    let entries = variables.into_iter().filter_map(|(name, value)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let key = name.strip_prefix(PREFIX)?.replace(char::is_control, "\u{fffd}");
        // `APOGEE_LOG` is the level of the log.
        let is_setting = key != "LOG" && !is_service_link(&name, &value);
        let place = Place::Variable(format!("{PREFIX}{key}"));
        is_setting.then(|| Entry { place, key, value: value.into_owned() })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries
}

/// Kubernetes describes each service in variables that start with its name, which may be `apogee`.
fn is_service_link(name: &str, value: &str) -> bool {
    let words: Vec<_> = name.split('_').collect();
    let is_url = ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.starts_with(scheme));
    (name.ends_with("_PORT") && is_url)
        || words.windows(2).any(|pair| matches!(pair, ["SERVICE", "HOST" | "PORT"]))
        || words.windows(3).any(|three| matches!(three, ["PORT", _, "TCP" | "UDP" | "SCTP"]))
}
