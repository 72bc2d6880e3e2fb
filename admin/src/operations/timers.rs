//! Delayed messages that are not due yet.

use apogee_client::Broker;
use apogee_common::{Timestamp, TopicName};
use apogee_remoting::protocol::{
    route::BrokerGroup,
    status,
    timers::{ListTimers, PendingTimer, RecallHandle},
};

use super::{Admin, Error, Listing, MAX_LISTED, Partial, masters::concerned_with};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimerChange {
    Cancel,
    Reschedule(Timestamp),
}

impl TimerChange {
    async fn apply(
        self,
        master: Broker<'_>,
        handle: &RecallHandle,
    ) -> Result<RecallHandle, apogee_client::Error> {
        match self {
            Self::Cancel => master.recall(handle).await.map(|()| handle.clone()),
            Self::Reschedule(due) => master.reschedule(handle, due).await,
        }
    }
}

impl Admin {
    pub async fn timers(
        &self,
        request: &ListTimers,
        cluster: Option<&str>,
    ) -> Result<Partial<Listing<PendingTimer>>, Error> {
        let groups = self.brokers_of(&request.topic, cluster).await?;
        let all = self.timers_on(&concerned_with(request.id.as_deref(), groups), request).await;
        Ok(all.map(|all| all.cut_to(request.limit)))
    }

    /// Returns the message's last handle: a new one if it was rescheduled.
    pub async fn change_timer(
        &self,
        handle: &RecallHandle,
        cluster: Option<&str>,
        change: TimerChange,
    ) -> Result<RecallHandle, Error> {
        let groups = self.brokers_of(&handle.topic, cluster).await?;
        let holder =
            groups.iter().find(|group| group.name == handle.broker_name).ok_or_else(|| {
                Error::NotHeld { topic: handle.topic.clone(), broker: handle.broker_name.clone() }
            })?;
        Ok(change.apply(self.master(holder)?, handle).await?)
    }

    /// As [`Self::change_timer`], for each message that has `id` as an id or as a key.
    pub async fn change_timers(
        &self,
        topic: &TopicName,
        id: &str,
        cluster: Option<&str>,
        change: TimerChange,
    ) -> Result<Partial<Vec<RecallHandle>>, Error> {
        let groups = concerned_with(Some(id), self.brokers_of(topic, cluster).await?);
        let request = ListTimers { topic: topic.clone(), id: Some(id.into()), limit: MAX_LISTED };
        let Partial { value: found, mut failures } = self.timers_on(&groups, &request).await;
        if found.total == 0 {
            failures.check()?;
            return Err(Error::NoTimer(id.into()));
        }
        let (mut changed, mut gone) = (Vec::new(), 0);
        for group in &groups {
            for (_, timer) in found.first.iter().filter(|(name, _)| *name == group.name) {
                self.tell("messages", changed.len() as u64 + gone, found.first.len() as u64);
                match change.apply(self.master(group)?, &timer.handle).await {
                    Ok(handle) => changed.push(handle),
                    Err(error) if error.code() == Some(status::ILLEGAL_OPERATION) => gone += 1,
                    // This broker's other timers would fail alike.
                    Err(error) => {
                        failures.0.push(error.into());
                        break;
                    }
                }
            }
        }
        failures.0.extend((gone > 0).then_some(Error::TimersGone(gone)));
        failures.0.extend((found.unlisted() > 0).then(|| Error::TimersLeft(found.unlisted())));
        Ok(Partial { value: changed, failures })
    }

    async fn timers_on(
        &self,
        groups: &[BrokerGroup],
        request: &ListTimers,
    ) -> Partial<Listing<PendingTimer>> {
        let all = self.list(
            groups,
            async |master| master.timers(request).await.map(|it| (it.total, it.soonest)),
            |timer| timer.handle.due,
        );
        all.await
    }
}
