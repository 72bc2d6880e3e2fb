//! Recalling, rescheduling and listing delayed messages.

use std::sync::Arc;

use apogee_remoting::protocol::{
    status,
    timers::{
        ListTimers, PendingTimer, PendingTimers, Recall, RecallHandle, Recalled, Reschedule,
        Rescheduled,
    },
};
use apogee_store::{TimerKey, Topic};

use super::{
    Capabilities,
    answer::{Answered, Changed, changed, json, list_limit},
    refusal::Refused,
};
use crate::timers::Pending;

fn resolve(p: &Capabilities, handle: &RecallHandle) -> Result<(Arc<Topic>, TimerKey), Refused> {
    if handle.broker_name != p.config.broker_name {
        return Err(Refused::new(status::ILLEGAL_OPERATION, "the handle is for another broker"));
    }
    Ok((p.topics.get(&handle.topic)?, TimerKey { due: handle.due, offset: handle.offset }))
}

pub fn recall(
    p: &Capabilities,
    Recall { topic, handle }: Recall,
) -> Result<Changed<Recalled>, Refused> {
    if !p.config.recall_message_enable {
        return Err(Refused::new(status::NO_PERMISSION, "recallMessageEnable is false"));
    }
    if topic != handle.topic {
        return Err(Refused::new(status::ILLEGAL_OPERATION, "the handle is for another topic"));
    }
    let (topic, key) = resolve(p, &handle)?;
    Ok(changed(p.timers.recall(&topic, key)?, Recalled { unique_key: handle.unique_key }))
}

pub fn reschedule(
    p: &Capabilities,
    Reschedule { handle, due }: Reschedule,
) -> Result<Changed<Rescheduled>, Refused> {
    let (topic, key) = resolve(p, &handle)?;
    let (TimerKey { due, offset }, end) = p.timers.reschedule(&topic, key, due)?;
    Ok(changed(end, Rescheduled { handle: RecallHandle { due, offset, ..handle } }))
}

pub fn list(p: &Capabilities, ListTimers { topic, id, limit }: ListTimers) -> Answered {
    let (soonest, total) =
        p.timers.list(&*p.topics.get(&topic)?, id.as_deref(), list_limit(limit))?;
    let show = |Pending { key: TimerKey { due, offset }, names, queue, stored_at }| {
        let (topic, broker_name) = (topic.clone(), p.config.broker_name.clone());
        let handle = RecallHandle { topic, broker_name, due, unique_key: names.unique_key, offset };
        PendingTimer { handle, id: names.id, queue, keys: names.keys, stored_at }
    };
    json(&PendingTimers { total, soonest: soonest.into_iter().map(show).collect() })
}
