//! Moving a group along a topic: to a time, or past some messages.

use std::collections::BTreeMap;

use apogee_common::QueueOffset;
use apogee_remoting::protocol::{MessageQueue, offsets::ResetOffsets, retries::SkipMessages};

use super::{Admin, Error, Failures, Partial, gather};

impl Admin {
    /// Resets on every master that holds the topic, and returns the new offsets.
    pub async fn reset_offsets(
        &self,
        request: &ResetOffsets,
        cluster: Option<&str>,
    ) -> Result<Partial<BTreeMap<MessageQueue, QueueOffset>>, Error> {
        let groups = self.brokers_of(&request.topic, cluster).await?;
        let calls =
            groups.iter().map(async |group| Ok(self.master(group)?.reset_offsets(request).await?));
        Ok(gather(calls).await.map(|all| all.into_iter().flat_map(|new| new.queues).collect()))
    }

    /// Goes through the masters by name until the count is reached, and returns how many each
    /// skipped. It stops at one that fails: that one may have skipped some, so going on could skip
    /// too many.
    pub async fn skip(
        &self,
        mut request: SkipMessages,
        cluster: Option<&str>,
        broker_name: Option<&str>,
    ) -> Result<Partial<Vec<(String, u64)>>, Error> {
        let mut groups = self.brokers_of(&request.topic, cluster).await?;
        if let Some(name) = broker_name {
            groups.retain(|group| group.name == name);
            if groups.is_empty() {
                return Err(Error::NotHeld { topic: request.topic, broker: name.into() });
            }
        }
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        let mut skipped = Vec::new();
        let outcome = async {
            for group in &groups {
                if request.count > 0 {
                    let count = self.master(group)?.skip(&request).await?;
                    request.count = request.count.saturating_sub(count);
                    skipped.push((group.name.clone(), count));
                }
            }
            Ok::<_, Error>(())
        };
        let failures = Failures(outcome.await.err().into_iter().collect());
        Ok(Partial { value: skipped, failures })
    }
}
