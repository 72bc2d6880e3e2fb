//! What is stored about consumer groups: settings here, and their offsets and queue locks.

mod holders;
mod locks;
mod offsets;
mod reset;
mod standing;

use std::sync::Arc;

use apogee_common::{
    GroupName, GroupSettings, LogOffset, QueueId, TopicName, config::Live, namespace_of,
};
use apogee_store::{Appender, Change, Mode, Step, Store, WriteError};
pub use holders::Holders;
pub use locks::Locks;
pub use offsets::{Offsets, stored};
pub use standing::Standing;

use crate::{catalog::Catalog, config::BrokerConfig};

/// So many changes with the longest names still fit into the smallest segment.
const CHANGES_PER_RECORD: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum GroupError {
    #[error("group {0} does not exist on this broker; create it with mqadmin updateSubGroup")]
    Missing(GroupName),
    #[error("the namespace of group {0} was deleted; create it again with mqadmin updateNamespace")]
    NoNamespace(GroupName),
    #[error("group {0} is reserved for the broker's own use")]
    Reserved(GroupName),
}

pub struct Groups {
    store: Arc<Store>,
    catalog: Arc<Catalog>,
    config: Arc<Live<BrokerConfig>>,
}

impl Groups {
    pub fn new(store: Arc<Store>, catalog: Arc<Catalog>, config: Arc<Live<BrokerConfig>>) -> Self {
        Self { store, catalog, config }
    }

    /// The settings of a group that a client uses, which creates it if that is allowed.
    #[inline]
    pub fn admit(&self, name: &GroupName) -> Result<Arc<GroupSettings>, GroupError> {
        self.store.group(name).map_or_else(|| self.create(name), Ok)
    }

    #[cold]
    fn create(&self, name: &GroupName) -> Result<Arc<GroupSettings>, GroupError> {
        self.check_name(name)?;
        let policy = self.catalog.book().shared_policy(name).auto_create_group;
        let is_allowed =
            policy.unwrap_or_else(|| self.config.read().auto_create_subscription_group);
        if !is_allowed && !name.is_built_in() {
            return Err(GroupError::Missing(name.clone()));
        }
        let created = self.store.append(|log| {
            let create = || vec![Change::SetGroup(name.clone(), GroupSettings::default())];
            self.store.group(name).is_none() && log.changes(create()).is_ok()
        });
        if matches!(created, Ok((true, _))) {
            tracing::info!(group = %name, "created a group");
        }
        // A store that takes no writes must still be drained. The group's next use tries again.
        Ok(self.store.group(name).unwrap_or_default())
    }

    pub fn check_name(&self, name: &GroupName) -> Result<(), GroupError> {
        if name.is_system() {
            return Err(GroupError::Reserved(name.clone()));
        }
        let is_deleted = self.catalog.book().catalog.deleted.contains(namespace_of(name));
        if is_deleted { Err(GroupError::NoNamespace(name.clone())) } else { Ok(()) }
    }

    pub fn update(
        &self,
        name: GroupName,
        settings: GroupSettings,
    ) -> Result<LogOffset, WriteError> {
        let end = self.store.change(vec![Change::SetGroup(name.clone(), settings)])?;
        tracing::info!(group = %name, "set a group");
        Ok(end)
    }

    pub fn set_mode(
        &self,
        group: GroupName,
        topic: TopicName,
        mode: Mode,
    ) -> Result<LogOffset, WriteError> {
        let end = self.store.change(vec![Change::SetMode(group.clone(), topic.clone(), mode)])?;
        tracing::info!(%group, %topic, ?mode, "set a consume mode");
        Ok(end)
    }

    pub fn delete(&self, group: GroupName, forget_progress: bool) -> Result<LogOffset, WriteError> {
        let change = Change::DeleteGroup { group: group.clone(), forget_progress };
        let end = self.store.change(Vec::from_iter((!group.is_system()).then_some(change)))?;
        tracing::info!(%group, forget_progress, "deleted a group");
        Ok(end)
    }
}

/// A group on a queue.
pub type Place = (GroupName, TopicName, QueueId);

pub fn change((group, topic, queue): Place, step: Step) -> Change {
    Change::Consume { group, topic, queue, step }
}

/// Appends any number of small changes, merged into few records, and returns the end of the log.
pub fn append_all(store: &Store, changes: &[Change]) -> Result<LogOffset, WriteError> {
    let (appended, end) = store.append(|log| append_merged(log, changes.iter().cloned()))?;
    appended.map(|()| end)
}

/// The same for the steps of one group on one queue, under a lock that the caller holds.
pub fn append_steps(
    log: &mut Appender<'_>,
    place: Place,
    steps: impl IntoIterator<Item = Step>,
) -> Result<(), WriteError> {
    append_merged(log, steps.into_iter().map(|step| change(place.clone(), step)))
}

pub fn append_merged(
    log: &mut Appender<'_>,
    changes: impl Iterator<Item = Change>,
) -> Result<(), WriteError> {
    let mut changes = changes.peekable();
    while changes.peek().is_some() {
        log.changes(changes.by_ref().take(CHANGES_PER_RECORD).collect())?;
    }
    Ok(())
}
