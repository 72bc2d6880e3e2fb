//! Changes to the attributes of a topic or a group: `+key` sets and `-key` removes.

use std::collections::BTreeMap;

use super::status;
use crate::server::Refusal;

/// Attributes stay in the broker's memory and travel in every listing.
const MAX_BYTES: usize = 4096;

pub fn change<'a>(
    mut attributes: BTreeMap<String, String>,
    changes: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<BTreeMap<String, String>, Refusal> {
    let invalid = |cause: String| Refusal::new(status::INVALID_PARAMETER, cause);
    for (change, value) in changes {
        match change.split_at_checked(1) {
            Some(("-", key)) if !key.is_empty() => attributes.remove(key),
            Some(("+", key)) if !key.is_empty() => attributes.insert(key.into(), value.into()),
            // Tools that read a group, edit it and write it back send its attributes unsigned.
            _ if attributes.get(change).is_some_and(|current| current == value) => continue,
            _ => {
                let change: String = change.chars().take(64).collect();
                return Err(invalid(format!(
                    "the attribute {change:?} must be +key=value or -key"
                )));
            }
        };
    }
    match attributes.iter().map(|(key, value)| key.len() + value.len()).sum() {
        ..=MAX_BYTES => Ok(attributes),
        len => Err(invalid(format!("the attributes have {len} bytes; the limit is {MAX_BYTES}"))),
    }
}
