//! A consumer that sends a message back commits past it. Until its last retry is consumed too, the
//! message is *owing*, and is not claimed. May block.

use std::collections::BTreeMap;

use apogee_common::{GroupName, LogOffset, QueueId, QueueOffset, Timestamp};
use apogee_store::{Change, Owing, Tie, TieKey, TimerKey, WriteError};

use super::Ranges;
use crate::{Fault, Link, places};

/// For each retry that has fired, an offset of its queue that it lies before.
#[derive(Default)]
pub struct Fired(BTreeMap<(GroupName, LogOffset, Timestamp), QueueOffset>);

impl Fired {
    /// Ends the owings that are met, and returns the others. Each is written before the commit that
    /// passes its message, so progress must be read first.
    pub fn owings(&mut self, link: &Link) -> Result<BTreeMap<(GroupName, QueueId), Ranges>, Fault> {
        let (store, owings) = (&link.store, link.store.owings(link.topic.id));
        let (earlier, mut left) = (std::mem::take(&mut self.0), BTreeMap::<_, Ranges>::new());
        if owings.is_empty() {
            return Ok(left);
        }
        let next_timer = store.timers_after(TimerKey::default(), 1)?.last;
        for (group, message, owing) in owings {
            let retries =
                store.topic(&group.retry_topic()).filter(|_| store.group(&group).is_some());
            let is_pending = next_timer.is_some_and(|next| next.due <= owing.due);
            let is_met = match retries.as_ref().and_then(|topic| topic.queue(owing.retry_queue)) {
                None => true,
                Some(_) if is_pending => false,
                Some(queue) => {
                    let key = (group.clone(), message, owing.due);
                    let end = earlier.get(&key).copied().unwrap_or(queue.edges().end.offset);
                    self.0.insert(key, end);
                    queue.cursor(&group, |it| it.floor()).flatten() >= Some(end)
                }
            };
            if !is_met && !is_pending && message < store.log_start() {
                give_up(link, &group, message, owing)?;
            }
            if !(is_met && untie(link, &group, message, owing)?) {
                left.entry((group, owing.queue)).or_default().push(owing.offset..owing.offset + 1);
            }
        }
        left.values_mut().for_each(|ranges| ranges.sort_by_key(|it| it.start));
        Ok(left)
    }
}

/// A group that has moved away never takes its retry here, and that must not keep the queue for
/// ever. So the message counts as told without a claim, and the other clusters still deliver it.
fn give_up(link: &Link, group: &GroupName, message: LogOffset, owing: Owing) -> Result<(), Fault> {
    let queue = link.topic.queue(owing.queue).ok_or(WriteError::NoQueue)?;
    let told = queue.cursor_names().into_iter().filter(|it| places::is_told_of(it, group));
    let ack = |name| places::ack(&name, &link.topic.name, queue, owing.offset..owing.offset + 1);
    link.write(&Vec::from_iter(told.map(ack)))?;
    untie(link, group, message, owing).map(drop)
}

/// Returns false if the retry has been sent back in its turn.
fn untie(link: &Link, group: &GroupName, message: LogOffset, owing: Owing) -> Result<bool, Fault> {
    let (topic, key) = (link.topic.id, TieKey::Owing(group.clone(), message));
    let (untied, _) = link.store.append(|log| match link.store.tie(topic, &key) {
        Some(Tie::Owing(.., now)) if now != owing => Ok(false),
        Some(_) => log.changes(vec![Change::Untie(topic, key)]).map(|()| true),
        None => Ok(true),
    })?;
    Ok(untied?)
}
