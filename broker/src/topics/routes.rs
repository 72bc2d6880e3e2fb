//! Keeping the name servers' routes in step with the topics.

use std::{sync::Arc, time::Duration};

use apogee_client::{Registrar, RegistrarConfig, TopicTable};
use apogee_common::{Permission, TopicSettings};
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use super::Topics;

/// How long a caller waits for name servers. One that is slower gets the change later.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Routes {
    registrar: Registrar,
    table: watch::Sender<TopicTable>,
    /// How many of the topics' changes `table` includes.
    included: watch::Sender<u64>,
}

impl Routes {
    pub fn start(config: RegistrarConfig, topics: &Topics) -> Self {
        if config.name_servers.is_empty() {
            tracing::warn!("no name server is set, so clients will not find this broker; use -n");
        }
        let included = watch::Sender::new(*topics.changes.borrow());
        let table = watch::Sender::new(table(topics));
        Self { registrar: Registrar::start(config, table.subscribe()), table, included }
    }

    /// Rebuilds the table after changes; a burst of them costs one or two rebuilds.
    pub async fn keep_current(self: Arc<Self>, topics: Arc<Topics>) {
        let mut changes = topics.changes.subscribe();
        loop {
            let included = *self.included.borrow();
            let Ok(count) = changes.wait_for(|&count| count > included).await.map(|count| *count)
            else {
                return;
            };
            let topics = topics.clone();
            let Ok(table) = spawn_blocking(move || table(&topics)).await else { return };
            self.table.send_replace(table);
            self.included.send_replace(count);
        }
    }

    /// Waits, briefly, until the name servers know the topics as they are now.
    pub async fn announced(&self, topics: &Topics) {
        let (count, mut included) = (*topics.changes.borrow(), self.included.subscribe());
        if timeout(PATIENCE, included.wait_for(|&included| included >= count)).await.is_ok() {
            self.registrar.announced(PATIENCE).await;
        }
    }

    pub async fn withdraw(&self) {
        self.registrar.stop().await;
    }
}

fn table(topics: &Topics) -> TopicTable {
    let withheld = Permission::READ_WRITE.without(topics.permission());
    let route = |(name, settings): (_, TopicSettings)| {
        (name, TopicSettings { permission: settings.permission.without(withheld), ..settings })
    };
    Arc::new(topics.all().into_iter().map(route).collect())
}
