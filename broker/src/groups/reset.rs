//! An operator's word on where a group is, which wins over its consumers'.
//!
//! A consumer goes on pulling and committing from where it was. So while a cursor *is moved*, its
//! commits are ignored and its pulls are told where to go, until one comes from there.

use std::sync::Arc;

use apogee_common::{GroupName, LogOffset, QueueOffset};
use apogee_store::{Queue, Step, Topic, WriteError};

use super::{Offsets, append_steps};

#[inline]
fn logged_move(queue: &Queue, group: &str) -> Option<QueueOffset> {
    queue.cursor(group, |cursor| cursor.floor().filter(|_| cursor.is_moved)).flatten()
}

impl Offsets {
    /// The floor, while the group's consumer has yet to follow it.
    #[inline]
    pub fn moved_to(&self, group: &GroupName, topic: &Topic, queue: &Queue) -> Option<QueueOffset> {
        logged_move(queue, group).filter(|_| self.side.get(group, topic, queue.id()).is_none())
    }

    /// Takes the step that `decide` makes of each offset, under the append lock. Returns the end
    /// of the log, which must settle before the operator is told.
    pub fn overrule<'a>(
        &self,
        group: &GroupName,
        moves: impl Iterator<Item = (&'a Topic, &'a Arc<Queue>, QueueOffset)>,
        is_online: bool,
        mut decide: impl FnMut(&Queue, QueueOffset) -> Option<Step>,
    ) -> Result<LogOffset, WriteError> {
        let mut unwritten = self.unwritten.lock();
        let unwritten = unwritten.as_mut().ok_or(WriteError::NotMaster)?;
        let mut moves = moves.filter(|(_, queue, _)| !queue.is_retired());
        let (appended, end) = self.store.append(|log| {
            moves.try_for_each(|(topic, queue, offset)| {
                let Some(step) = decide(queue, offset) else { return Ok(()) };
                let place = (group.clone(), topic.name.clone(), queue.id());
                unwritten.remove(&place);
                append_steps(log, place, [step, Step::Moved(is_online)])
            })
        })?;
        appended.map(|()| end)
    }

    /// Returns whether a pull has met this move before.
    pub fn tell_of_move(
        &self,
        group: &GroupName,
        topic: &Topic,
        queue: &Queue,
        floor: QueueOffset,
    ) -> bool {
        self.told.lock().insert((group.clone(), topic.name.clone(), queue.id()), floor)
            == Some(floor)
    }

    /// Notes that the consumer has arrived at `floor`. If that fails, its next pull is told again.
    pub fn followed(&self, group: &GroupName, topic: &Topic, queue: &Queue, floor: QueueOffset) {
        self.told.lock().remove(&(group.clone(), topic.name.clone(), queue.id()));
        if self.unwritten.lock().is_none() {
            return self.side.commit(group, topic, queue.id(), floor);
        }
        let noted = self.store.append(|log| {
            let step = (logged_move(queue, group) == Some(floor)).then_some(Step::Moved(false));
            append_steps(log, (group.clone(), topic.name.clone(), queue.id()), step)
        });
        if let Err(error) = noted.and_then(|(noted, _)| noted) {
            tracing::error!(%group, "cannot note that a consumer followed a reset: {error}");
        }
    }
}
