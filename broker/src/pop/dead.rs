//! Dead-lettering the popped messages whose last lease has run out, whether or not anyone pops.

use std::{mem, sync::Arc, time::Duration};

use apogee_common::{QueueOffset, Timestamp};
use apogee_store::{Cursor, Lease, Queue, ReadError, Step, Wait, WriteError};
use tokio::{task::spawn_blocking, time::sleep};

use super::{PopError, Pops, plan::is_last};
use crate::{
    copies,
    groups::{Place, change},
    traffic::Failure,
};

const TICK: Duration = Duration::from_millis(250);
/// Of one queue in one tick.
const MAX_BURIED: usize = 4096;

impl Pops {
    pub async fn keep_burying(self: Arc<Self>) {
        // The last run's leases are not noted, so each queue that has any gets one look.
        for topic in self.store.topics() {
            for queue in topic.queues() {
                let groups = queue.groups().into_iter();
                let popping =
                    groups.filter(|it| queue.cursor(it, |it| it.leases.is_some()) == Some(true));
                self.last_tries
                    .lock()
                    .extend(popping.map(|it| (it, topic.name.clone(), queue.id())));
            }
        }
        loop {
            sleep(TICK).await;
            let (places, this) = (mem::take(&mut *self.last_tries.lock()), self.clone());
            if !places.is_empty() {
                spawn_blocking(move || places.into_iter().for_each(|it| this.tend(it))).await.ok();
            }
        }
    }

    /// May block.
    fn tend(&self, place: Place) {
        let (group, topic, queue) = &place;
        let Ok((_, queue)) = self.topics.queue(topic, *queue) else { return };
        let max_retries = self.store.group(group).unwrap_or_default().max_retries;
        let (now, mut dead, mut has_more) = (Timestamp::now(), Vec::new(), false);
        queue.cursor(group, |cursor| {
            let leases = cursor.leases.iter().flat_map(|leases| leases.by_time());
            for (range, lease) in leases.filter(|(_, lease)| is_last(lease, max_retries)) {
                has_more = lease.hidden_until >= now || dead.len() >= MAX_BURIED;
                if has_more {
                    break;
                }
                dead.extend(
                    (range.start.0..range.end.0).map(|at| (QueueOffset(at), lease.clone())),
                );
            }
        });
        for (offset, lease) in dead {
            match self.bury(&place, &queue, offset, &lease) {
                // Its holder may have asked for more time at the last moment.
                Ok(()) => has_more = true,
                // A full disk passes, and is reported elsewhere.
                Err(PopError::Write(WriteError::Full(_) | WriteError::Overloaded)) => {
                    has_more = true;
                    break;
                }
                // The group's next pop brings it up again.
                Err(error) => {
                    tracing::error!(%group, %topic, %offset, "cannot dead-letter a message: {error}");
                }
            }
        }
        if has_more {
            self.last_tries.lock().insert(place);
        }
    }

    fn bury(
        &self,
        place: &Place,
        queue: &Queue,
        offset: QueueOffset,
        lease: &Lease,
    ) -> Result<(), PopError> {
        let ack = vec![change(place.clone(), Step::Ack(offset..offset + 1))];
        let mut bytes = Vec::new();
        let entry = self.store.entry(queue, offset).and_then(|it| it.ok_or(ReadError::Expired));
        match entry.and_then(|entry| self.store.record(entry, Wait::ForDisk, &mut bytes)) {
            Err(ReadError::Expired) if offset < self.store.span(queue).start => {
                return Ok(self.store.change(ack).map(drop)?);
            }
            read => read?,
        }
        let record = copies::parse(&bytes)?;
        let letter = self.retries.dead_letter(&place.0, &record, lease.deliveries)?;
        let is_same =
            |cursor: &Cursor| cursor.leases.as_ref().and_then(|it| it.get(offset)) == Some(lease);
        let (buried, _) = self.store.append(|log| {
            (queue.cursor(&place.0, is_same) == Some(true)).then(|| letter.deliver(log, ack))
        })?;
        if buried.transpose()?.is_some() {
            self.retries.count(&place.0, record.topic, record.properties, Failure::Dead);
        }
        Ok(())
    }
}
