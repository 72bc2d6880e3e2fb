//! Moving a group along a topic: to a time, past some messages, or to where another is.

use apogee_common::{GroupName, QueueOffset, TopicName};
use apogee_remoting::protocol::{
    MessageQueue,
    offsets::{NewOffsets, ResetOffsets},
    retries::SkipMessages,
};
use serde::Serialize;

use super::{Admin, Error, Failures, Named, Partial, gather};

/// Where a group is on a queue.
#[derive(Debug, Clone, Serialize)]
pub struct Position {
    #[serde(flatten)]
    pub queue: MessageQueue,
    pub offset: QueueOffset,
}

fn positions(all: impl IntoIterator<Item = NewOffsets>) -> Vec<Position> {
    let queues = all.into_iter().flat_map(|new| new.queues);
    queues.map(|(queue, offset)| Position { queue, offset }).collect()
}

impl Admin {
    /// Resets on every master that holds the topic, and returns the new offsets.
    pub async fn reset_offsets(
        &self,
        request: &ResetOffsets,
        cluster: Option<&str>,
    ) -> Result<Partial<Vec<Position>>, Error> {
        let groups = self.brokers_of(&request.topic, cluster).await?;
        let calls =
            groups.iter().map(async |group| Ok(self.master(group)?.reset_offsets(request).await?));
        Ok(gather(calls).await.map(positions))
    }

    pub async fn reset_offsets_at(
        &self,
        request: &ResetOffsets,
        address: &str,
    ) -> Result<Partial<Vec<Position>>, Error> {
        let new = self.client.broker(address).reset_offsets(request).await?;
        Ok(Partial::whole(positions([new])))
    }

    /// Commits for `to` the offsets that `from` has on the topic, and returns them.
    pub async fn clone_offsets(
        &self,
        from: &GroupName,
        to: &GroupName,
        topic: &TopicName,
    ) -> Result<Partial<Vec<Position>>, Error> {
        let groups = self.brokers_of(topic, None).await?;
        let Partial { value: source, mut failures } = self.group_report(from, None, None).await?;
        if !source.queues.keys().any(|queue| queue.topic == *topic) {
            return Err(failures.or(Error::NoOffsets { group: from.clone(), topic: topic.clone() }));
        }
        let views = gather(groups.iter().map(async |it| Ok(self.master(it)?.consumers(to).await?)));
        if failures.take(views.await).iter().any(Option::is_some) {
            return Err(Error::Running(to.clone()));
        }
        let calls = groups.iter().map(async |group| {
            let (master, mut new) = (self.master(group)?, NewOffsets::default());
            let is_here =
                |queue: &MessageQueue| queue.topic == *topic && queue.broker_name == group.name;
            for (queue, progress) in source.queues.iter().filter(|(queue, _)| is_here(queue)) {
                master.commit(to, queue, progress.floor()).await?;
                new.queues.insert(queue.clone(), progress.floor());
            }
            let now = master.group_stats(to, Some(topic)).await?.queues;
            let is_taken = new
                .queues
                .iter()
                .all(|(at, offset)| now.get(at).is_some_and(|it| it.floor() == *offset));
            if is_taken { Ok(new) } else { Err(Error::CommitIgnored(master.address().into())) }
        });
        let value = positions(failures.take(gather(calls).await));
        Ok(Partial { value, failures })
    }

    /// Goes through the masters by name until the count is reached, and returns how many each
    /// skipped. It stops at one that fails: that one may have skipped some, so going on could skip
    /// too many.
    pub async fn skip(
        &self,
        mut request: SkipMessages,
        cluster: Option<&str>,
        broker_name: Option<&str>,
    ) -> Result<Partial<Named<u64>>, Error> {
        let mut groups = self.brokers_of(&request.topic, cluster).await?;
        if let Some(name) = broker_name {
            groups.retain(|group| group.name == name);
            if groups.is_empty() {
                return Err(Error::NotHeld { topic: request.topic, broker: name.into() });
            }
        }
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
        Ok(Partial { value: Named(skipped), failures })
    }
}
