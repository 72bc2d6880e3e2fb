//! Keeping the name servers' routes in step with the topics, and with this broker's role.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use apogee_client::{Listing, Registrar, RegistrarConfig, TopicTable};
use apogee_common::{Permission, TopicSettings};
use parking_lot::Mutex;
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use super::Topics;

/// How long a caller waits for name servers. One that is slower gets the change later.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Routes {
    config: Mutex<RegistrarConfig>,
    /// From the moment that the broker has an id.
    registrar: OnceLock<Registrar>,
    listing: watch::Sender<Listing>,
    /// How many of the topics' changes the listing includes.
    included: watch::Sender<u64>,
}

impl Routes {
    pub fn new(config: RegistrarConfig) -> Self {
        if config.name_servers.is_empty() {
            tracing::warn!("no name server is set, so clients will not find this broker; use -n");
        }
        let (listing, included) = Default::default();
        Self { config: config.into(), registrar: OnceLock::new(), listing, included }
    }

    /// Registers under this id, with the topics as they are now. A master of a later `epoch`
    /// cannot be displaced by one of an earlier.
    pub fn list_as(&self, topics: &Topics, broker_id: u64, epoch: u32) {
        if self
            .broker_id()
            .is_some_and(|id| (id, self.listing.borrow().epoch) == (broker_id, epoch))
        {
            return;
        }
        self.listing.send_replace(Listing { topics: table(topics), broker_id, epoch });
        let config = self.config.lock();
        self.registrar.get_or_init(|| Registrar::start(config.clone(), self.listing.subscribe()));
    }

    pub fn set_name_servers(&self, name_servers: &[String]) {
        let mut config = self.config.lock();
        config.name_servers = name_servers.into();
        self.registrar.get().inspect(|registrar| registrar.set_name_servers(name_servers));
    }

    pub fn broker_id(&self) -> Option<u64> {
        self.registrar.get().map(|_| self.listing.borrow().broker_id)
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
            self.listing
                .send_if_modified(|it| std::mem::replace(&mut it.topics, table.clone()) != table);
            self.included.send_replace(count);
        }
    }

    /// Waits, briefly, until the name servers know the topics as they are now.
    pub async fn announced(&self, topics: &Topics) {
        let (count, mut included) = (*topics.changes.borrow(), self.included.subscribe());
        if timeout(PATIENCE, included.wait_for(|&included| included >= count)).await.is_ok()
            && let Some(registrar) = self.registrar.get()
        {
            registrar.announced(PATIENCE).await;
        }
    }

    pub async fn withdraw(&self) {
        if let Some(registrar) = self.registrar.get() {
            registrar.stop().await;
        }
    }
}

fn table(topics: &Topics) -> TopicTable {
    let withheld = Permission::READ_WRITE.without(topics.permission());
    let route = |(name, settings): (_, TopicSettings)| {
        (name, TopicSettings { permission: settings.permission.without(withheld), ..settings })
    };
    Arc::new(topics.all().into_iter().map(route).collect())
}
