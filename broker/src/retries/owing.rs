//! Keeping other clusters from hearing that a group has consumed a message which is to be retried.

use apogee_common::{GroupName, MessageId, QueueId, Timestamp, TopicName, record::Record};
use apogee_store::{Change, Owing, Store, Tie, TieKey};

use super::{ORIGIN_ID, ORIGIN_TOPIC, Retries};
use crate::copies;

impl Retries {
    /// For a record that is sent back, to be delivered in this queue of the retry topic.
    pub(super) fn owing(
        &self,
        group: &GroupName,
        record: &Record<'_>,
        retry_queue: QueueId,
        due: Timestamp,
    ) -> Option<Change> {
        if TopicName::retry_group_of(record.topic).is_some() {
            return renewed(&self.store, group, record, retry_queue, due);
        }
        let topic = self.store.topic(record.topic)?;
        self.topics.catalog.rules(&topic).filter(|rules| rules.shares_progress)?;
        let owing = Owing { queue: record.queue, offset: record.queue_offset, retry_queue, due };
        Some(Change::Tie(topic.id, Tie::Owing(group.clone(), record.log_offset, owing)))
    }
}

/// For a retry that is put off, if its message is owing.
pub fn renewed(
    store: &Store,
    group: &GroupName,
    retry: &Record<'_>,
    retry_queue: QueueId,
    due: Timestamp,
) -> Option<Change> {
    let topic = store.topic(&copies::text(retry, ORIGIN_TOPIC))?.id;
    let message = copies::text(retry, ORIGIN_ID).parse::<MessageId>().ok()?.offset;
    let Tie::Owing(group, _, old) = store.tie(topic, &TieKey::Owing(group.clone(), message))?
    else {
        return None;
    };
    Some(Change::Tie(topic, Tie::Owing(group, message, Owing { retry_queue, due, ..old })))
}
