//! What to tell the user about a key that the program does not honour.

use std::fmt;

use super::Place;
use super::environment::PREFIX;
use super::file::Entry;

/// The keys of RocketMQ's broker, name server and controller, from 4.9 to 5.5.
const ROCKETMQ_KEYS: &str = include_str!("rocketmq_keys.txt");

/// A line or a variable that was ignored. It never holds the value, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    place: Place,
    message: String,
}

impl Warning {
    pub(super) fn ignored(entry: Entry, honoured: impl Iterator<Item = &'static str>) -> Self {
        let Entry { place, key, value } = entry;
        let is_ours = matches!(&place, Place::Variable(name) if name.starts_with(PREFIX));
        let prefix = if is_ours { PREFIX } else { "" };
        let message = if ROCKETMQ_KEYS.lines().any(|known| known.eq_ignore_ascii_case(&key)) {
            format!("{key} is a RocketMQ key that has no effect here")
        } else if let Some(nearest) = nearest(&key, honoured.chain(ROCKETMQ_KEYS.lines())) {
            format!("unknown key {key} is ignored; did you mean {prefix}{nearest}?")
        } else if value.is_empty() && prefix.is_empty() {
            // A lone word may be the wrapped end of a secret.
            "a line with no known key and no value is ignored".to_owned()
        } else {
            format!("unknown key {key} is ignored")
        };
        Self { place, message }
    }

    pub(super) fn stray(entry: Entry) -> Self {
        Self {
            place: entry.place,
            message: "a key that does not start with tls. is ignored".into(),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// The first of the most similar candidates, if changing a third of `key` is enough to reach it.
fn nearest<'a>(key: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let key = key.to_ascii_lowercase();
    let reach = key.len().div_ceil(3);
    candidates
        .filter(|candidate| candidate.len().abs_diff(key.len()) <= reach)
        .map(|candidate| (strsim::osa_distance(&key, &candidate.to_ascii_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= reach)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}
