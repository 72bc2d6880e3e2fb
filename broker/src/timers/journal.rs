//! Ending timers that other clusters have too, and ending ours when they say so. May block.

use apogee_common::{
    LogOffset, Timestamp, TopicName,
    properties::{self, UNIQUE_KEY},
    record::Draft,
};
use apogee_store::{Change, Stream, Timer, TimerKey, Topic, Wait, origin_of};

use super::{PAGE, TimerError, Timers};
use crate::copies;

impl Timers {
    /// The timer's record, if that is in the topic's journal.
    pub(super) fn journaled(&self, topic: &Topic, timer: Timer) -> Option<Vec<u8>> {
        let mut held = Vec::new();
        self.store.journal(&topic.name)?;
        self.store.record(timer, Wait::ForDisk, &mut held).ok()?;
        TopicName::journaled_by(copies::parse(&held).ok()?.topic).is_some().then_some(held)
    }

    pub(super) fn recall_openly(
        &self,
        topic: &Topic,
        timer: Timer,
        held: &[u8],
    ) -> Result<LogOffset, TimerError> {
        let (record, mut own) = (copies::parse(held)?, Vec::new());
        // Other clusters find their copies by it.
        properties::push(
            &mut own,
            UNIQUE_KEY,
            record.properties.get(UNIQUE_KEY).unwrap_or_default(),
        );
        let note = Draft {
            properties: &own,
            ..Draft::new(&topic.name, record.queue, &[], record.born_host)
        };
        let (noted, end) = self
            .store
            .append(|log| log.hold_openly(&topic.name, &note, [Change::CancelTimer(timer)]))?;
        Ok(noted.map(|_| end)?)
    }

    /// The message is held anew, since a cluster that has not had it yet will not get the old record.
    pub(super) fn reschedule_openly(
        &self,
        topic: &Topic,
        old: Timer,
        held: &[u8],
        due: Timestamp,
    ) -> Result<(TimerKey, LogOffset), TimerError> {
        let (record, mut own) = (copies::parse(held)?, Vec::new());
        copies::properties(&record, |_| true, &mut own);
        let draft = Draft { topic: &topic.name, properties: &own, ..record.draft() };
        let (key, end) = self.store.append(|log| {
            let due = log.due(due);
            let changes = [Change::CancelTimer(old), Change::Schedule { topic: topic.id, due }];
            log.hold_openly(&topic.name, &draft, changes)
                .map(|at| TimerKey { due, offset: at.log_offset })
        })?;
        Ok((key?, end))
    }

    /// Runs `decide` with our timer for the one that another cluster knows by `key` and has recalled.
    /// Meanwhile that stays pending.
    pub fn with_copy_of<R>(
        &self,
        topic: &Topic,
        (stream, key): (Stream, TimerKey),
        unique_key: &[u8],
        decide: impl FnOnce(Option<Timer>) -> R,
    ) -> Result<R, TimerError> {
        let indexed = self.store.held_with_key(unique_key)?;
        let _deciding = self.deciding.lock();
        let is_copy = |timer: &Timer| {
            let mut bytes = Vec::new();
            timer.topic == topic.id
                && self.store.record(*timer, Wait::ForDisk, &mut bytes).is_ok()
                && copies::parse(&bytes).is_ok_and(|held| {
                    held.prepared_offset == key.offset
                        && origin_of(&held).is_some_and(|it| it.stream == stream)
                })
        };
        let mut found = None;
        for offset in indexed {
            found = found.or(self.store.timer(TimerKey { offset, ..key })?.filter(is_copy));
        }
        // The index does not reach into remnants.
        let unindexed = TimerKey { offset: LogOffset(0), ..key }..TimerKey {
            offset: self.store.log_start(),
            ..key
        };
        let mut after = Some(unindexed.start);
        while let Some(from) = after.filter(|it| found.is_none() && unindexed.contains(it)) {
            let page = self.store.timers_after(from, PAGE)?;
            found = page.timers.into_iter().filter(|it| unindexed.contains(&it.key)).find(is_copy);
            after = page.last;
        }
        Ok(decide(found))
    }
}
