//! Doing now what the store's keeper would do later: 306, 316 and 329.

use std::{
    thread,
    time::{Duration, SystemTime},
};

use apogee_remoting::protocol::status;
use apogee_store::Store;
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    Session,
    answer::{Answered, done},
    refusal::Refused,
};

/// Removing terabytes takes longer than tools wait. After this long they are told of success and
/// the work goes on, as it always does in RocketMQ.
const PATIENCE: Duration = Duration::from_secs(3);
const CONFIRMATION_POLL: Duration = Duration::from_millis(20);
const CONFIRMATION_POLLS: u32 = 100;

impl Session {
    pub(super) fn upkeep(
        &self,
        work: fn(&Store) -> Result<(), Refused>,
    ) -> impl Future<Output = Answered> + use<> {
        let (store, turns) = (self.parts.store.clone(), self.blocking.clone());
        async move {
            let turn = turns.acquire_owned().await;
            let task = spawn_blocking(move || {
                let _turn = turn;
                work(&store)
                    .inspect_err(|Refused(it)| tracing::error!("cannot clean up: {}", it.remark))
            });
            if let Ok(outcome) = timeout(PATIENCE, task).await {
                outcome.map_err(|error| Refused::new(status::SYSTEM_ERROR, error))??;
            }
            done()
        }
    }
}

/// Queue files go with their segments, so this finds some only where that was cut short.
pub fn clean_queues(store: &Store) -> Result<(), Refused> {
    Ok(store.remove_expired()?)
}

/// A deleted topic's files go with the first checkpoint that lacks it.
pub fn clean_topics(store: &Store) -> Result<(), Refused> {
    checkpoint(store)
}

/// Only what a checkpoint covers can go.
pub fn expire_log(store: &Store) -> Result<(), Refused> {
    // A full disk may be what prevents a new one, and the last may well do.
    let checkpointed = checkpoint(store);
    store.expire_at_once(SystemTime::now())?;
    checkpointed
}

/// Takes one that covers all that is in the log now.
fn checkpoint(store: &Store) -> Result<(), Refused> {
    let end = store.positions().appended;
    for _ in 0..CONFIRMATION_POLLS {
        if store.checkpoint()? || store.checkpointed() >= end {
            return Ok(());
        }
        thread::sleep(CONFIRMATION_POLL);
    }
    Err(Refused::new(status::UNAVAILABLE, "the end of the log is not confirmed yet; try again"))
}
