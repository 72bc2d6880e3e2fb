//! The work that only a master does.

use std::{sync::Arc, time::Duration};

use apogee_store::WriteError;
use tokio::{task::JoinSet, time::sleep};

use crate::{parts::Capabilities, placement::Spread};

const POLL: Duration = Duration::from_millis(1);

pub struct Office(JoinSet<()>);

impl Office {
    /// The epoch must be open.
    pub fn take(parts: &Arc<Capabilities>) -> Result<Self, WriteError> {
        parts.topics.create_built_in()?;
        parts.offsets.begin_writing()?;
        parts.locks.restart();
        let mut tasks = JoinSet::new();
        tasks.spawn(parts.offsets.clone().keep_writing());
        tasks.spawn(parts.timers.clone().keep_firing());
        tasks.spawn(parts.transactions.clone().keep_checking());
        tasks.spawn(parts.pops.clone().keep_burying());
        tasks.spawn(parts.links.clone().keep_linking());
        tasks.spawn(Spread::keep_up(parts.clone()));
        Ok(Self(tasks))
    }

    /// Returns once no round of work is left that could act on what it saw in this epoch.
    pub async fn leave(mut self, parts: &Capabilities) {
        self.0.shutdown().await;
        let Capabilities { timers, transactions, pops, .. } = parts;
        // The links have the timers too.
        while (Arc::strong_count(timers) - 1)
            .max(Arc::strong_count(transactions))
            .max(Arc::strong_count(pops))
            > 1
        {
            sleep(POLL).await;
        }
    }
}
