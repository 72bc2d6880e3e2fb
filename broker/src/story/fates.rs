//! What each group has done with a message that is in its queue.

use apogee_common::{GroupName, Timestamp, properties::TAGS, record::Record};
use apogee_remoting::protocol::story::{Fate, State};
use apogee_store::{Topic, held_for};

use super::{Family, Narrator};
use crate::{copies, members::Subscribed, pull::Filter, timers::TimerError};

impl Narrator<'_> {
    pub(super) fn fates(
        &self,
        topic: &Topic,
        message: &Record<'_>,
        family: &Family<'_>,
    ) -> Result<Vec<Fate>, TimerError> {
        let mut groups = self.holders.of(topic);
        groups.extend(self.holders.members.subscribers(&topic.name));
        groups.iter().map(|group| self.fate(group, topic, message, family)).collect()
    }

    fn fate(
        &self,
        group: &GroupName,
        topic: &Topic,
        message: &Record<'_>,
        family: &Family<'_>,
    ) -> Result<Fate, TimerError> {
        let members = self.holders.members.group(group).unwrap_or_default().members;
        let wishes = members.values().filter_map(|it| it.subscriptions.get(topic.name.as_str()));
        let mut fate = self.place(group, message);
        // A group that was moved back gets it again, whatever came of it before.
        if fate.state != State::Waiting {
            fate = self.retried(group, topic, message, family)?.unwrap_or(fate);
        }
        if self.holders.members.all_broadcast(group) {
            fate = Fate::new(group.clone(), State::Unknown, true);
        }
        let is_unwanted = wishes.clone().map(|it| wants(it, message)).max() == Some(false);
        if is_unwanted && fate.retries == 0 && fate.at.is_none() {
            fate = Fate::new(group.clone(), State::Filtered, true);
        }
        let narrow = wishes.clone().find(|it| it.filter != Ok(Filter::All));
        Ok(Fate { filter: narrow.map(|it| it.subscription.expression.clone()), ..fate })
    }

    /// By the group's cursor on the queue of this record.
    fn place(&self, group: &GroupName, record: &Record<'_>) -> Fate {
        let is_online = self.holders.members.group(group).is_some();
        let (fate, at) = (|state| Fate::new(group.clone(), state, is_online), record.queue_offset);
        let topic = self.store.topic(record.topic);
        let place = topic.as_ref().and_then(|topic| Some((topic, topic.queue(record.queue)?)));
        let Some((topic, queue)) = place else { return fate(State::Unknown) };
        let floor = self.holders.offsets.committed(group, topic, queue).unwrap_or_default();
        let by_cursor = queue.cursor(group, |cursor| {
            // A commit that moves the floor back is known here before the cursor has it.
            let acks = cursor.progress.as_ref().filter(|it| it.floor() <= floor);
            if at < cursor.skipped_to {
                return Some(fate(State::Expired));
            } else if at < floor || acks.is_some_and(|it| it.is_acked(at)) {
                return Some(fate(State::Consumed));
            }
            let lease = cursor.leases.as_ref()?.get(at)?;
            let is_out = lease.hidden_until > Timestamp::now();
            Some(Fate {
                retries: lease.deliveries.saturating_sub(is_out.into()),
                holder: Some(lease.holder.to_string()),
                at: Some(lease.hidden_until),
                ..fate(if is_out { State::InFlight } else { State::Retried })
            })
        });
        by_cursor.flatten().unwrap_or_else(|| {
            let pulled = self.traffic.outflow.pulled(group, &topic.name, queue.id());
            let holder = queue.cursor(group, |it| Some(it.lock.as_ref()?.client.clone())).flatten();
            match () {
                () if at < floor => fate(State::Consumed),
                () if is_online && pulled > Some(at) => Fate { holder, ..fate(State::InFlight) },
                () => fate(State::Waiting),
            }
        })
    }

    /// By the latest retry or dead letter, if there is any.
    fn retried(
        &self,
        group: &GroupName,
        topic: &Topic,
        message: &Record<'_>,
        family: &Family<'_>,
    ) -> Result<Option<Fate>, TimerError> {
        let (retries, dead) = (group.retry_topic(), group.dead_letter_topic());
        let replays = group.pop_retry_topic(&topic.name).ok();
        let mut queued = Vec::new();
        for name in [&retries, &dead].into_iter().chain(&replays) {
            queued.extend(self.store.topic(name).map(|_| family.queued_in(name)).transpose()?);
        }
        let queued = queued.iter().flatten().flat_map(|bytes| copies::parse(bytes));
        let all = queued.chain(family.meant_for(&retries));
        let latest =
            all.filter(|it| family.is_retry_of(it, message)).max_by_key(|it| it.log_offset);
        let Some(copy) = latest else { return Ok(None) };

        let is_online = self.holders.members.group(group).is_some();
        let fate = |state, at| Fate { at, ..Fate::new(group.clone(), state, is_online) };
        let mut fate = match self.store.topic(&retries).filter(|_| held_for(&copy).is_some()) {
            Some(retries) => fate(State::Retried, self.timers.due(&retries, &copy)?),
            None if copy.topic == dead.as_str() => fate(State::Dead, Some(copy.stored_at)),
            None => match self.place(group, &copy) {
                Fate { state: State::Waiting, .. } => fate(State::Retried, Some(copy.stored_at)),
                place => place,
            },
        };
        // A dead letter counts the first delivery too.
        let retries =
            copy.reconsume_times - i32::from(fate.state == State::Dead && copy.reconsume_times > 0);
        fate.retries = fate.retries.saturating_add_signed(retries);
        Ok(Some(fate))
    }
}

/// As the client judges: by the tag itself, not its hash.
fn wants(wish: &Subscribed, message: &Record<'_>) -> bool {
    match &wish.filter {
        Ok(Filter::Sql(sql)) => sql.matches(message.properties),
        Ok(Filter::Tags(_)) => {
            let tag = message.properties.get(TAGS);
            wish.subscription.tags().iter().any(|it| Some(it.as_bytes()) == tag)
        }
        Ok(Filter::All) | Err(_) => true,
    }
}
