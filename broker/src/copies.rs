//! What every copy of a stored message has in common.

use apogee_common::{
    MessageId,
    properties::{self, KEYS, RECORD_CRC, RESERVED_PREFIX, UNIQUE_KEY},
    record::{Draft, Record},
};
use apogee_store::{Damage, ReadError, as_ours, held_for};

/// Appends the properties of `record` whose keys are `kept`, but none that the store gave it.
#[inline]
pub fn properties(record: &Record<'_>, mut kept: impl FnMut(&[u8]) -> bool, out: &mut Vec<u8>) {
    for (key, value) in record.properties {
        if key != RECORD_CRC && !key.starts_with(RESERVED_PREFIX) && kept(key) {
            properties::push(out, key, value);
        }
    }
}

/// Reads a record that the store has verified.
pub fn parse(bytes: &[u8]) -> Result<Record<'_>, ReadError> {
    Record::parse(bytes).map(as_ours).map_err(|cause| {
        let offset = apogee_common::record::claimed_offset(bytes).unwrap_or_default();
        Damage { segment: Default::default(), offset, cause }.into()
    })
}

/// Appends `record` as a client should see it: under its real topic if it is held, and with
/// `redeliveries` added to its count.
pub fn show(record: &Record<'_>, redeliveries: u32, out: &mut Vec<u8>) {
    let mut own = Vec::new();
    properties(record, |_| true, &mut own);
    let draft = Draft {
        topic: held_for(record).unwrap_or(record.topic),
        reconsume_times: record.reconsume_times.saturating_add_unsigned(redeliveries),
        properties: &own,
        ..record.draft()
    };
    draft.write(&record.placement(), out);
}

/// What operators know a message by.
#[derive(Default)]
pub struct Names {
    pub id: String,
    pub unique_key: String,
    pub keys: String,
}

impl Names {
    pub fn of(record: &Record<'_>) -> Self {
        let (unique_key, keys) = (text(record, UNIQUE_KEY), text(record, KEYS));
        Self { id: record.id().to_string(), unique_key, keys }
    }
}

/// A property, cut short enough for a list of thousands to fit into a reply.
pub fn text(record: &Record<'_>, key: &[u8]) -> String {
    let value = record.properties.get(key).unwrap_or_default();
    String::from_utf8_lossy(&value[..value.len().min(256)]).into_owned()
}

/// Whether `name` is the message's offset id, its unique key or one of its keys.
pub fn is_named(record: &Record<'_>, name: &str) -> bool {
    name.parse::<MessageId>() == Ok(record.id())
        || record.properties.lookup_keys().any(|key| key == name.as_bytes())
}
