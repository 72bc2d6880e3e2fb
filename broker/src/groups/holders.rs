//! The groups for whose sake a topic keeps its messages.

use std::{collections::BTreeSet, sync::Arc};

use apogee_common::{GroupName, QueueOffset};
use apogee_store::{Queue, Topic};

use super::{Offsets, stored};
use crate::{catalog::Outlet, members::Members};

pub struct Holders {
    pub offsets: Arc<Offsets>,
    pub members: Arc<Members>,
}

impl Holders {
    /// The clustering groups with progress on any of its queues. A retry topic is kept for its group
    /// from the start.
    pub fn of(&self, topic: &Topic) -> BTreeSet<GroupName> {
        let mut groups =
            BTreeSet::from_iter(topic.name.retry_group().and_then(|it| it.parse().ok()));
        for queue in topic.queues() {
            groups
                .extend(queue.groups().into_iter().filter(|group| stored(queue, group).is_some()));
        }
        groups.retain(|group| self.may_hold(group));
        groups
    }

    /// The same, and the links to other clusters by the names of their places.
    pub fn with_links(&self, topic: &Topic, outlets: &[Outlet]) -> Vec<GroupName> {
        self.of(topic).into_iter().chain(outlets.iter().map(|it| it.place.clone())).collect()
    }

    pub fn may_hold(&self, group: &GroupName) -> bool {
        !group.is_built_in() && self.offsets.store.group(group).is_some()
    }

    /// A consumer's commit. Broadcast members keep their own offsets, so theirs begin no hold.
    #[inline]
    pub fn commit(
        &self,
        group: &GroupName,
        topic: &Topic,
        queue: &Arc<Queue>,
        offset: QueueOffset,
    ) {
        if stored(queue, group).is_some() || !self.members.all_broadcast(group) {
            self.offsets.commit(group, topic, queue, offset);
        }
    }

    /// The readable queues, each with the group's latest word on where it is, or else 0.
    pub fn floors<'a>(
        &self,
        group: &GroupName,
        topic: &'a Topic,
    ) -> impl Iterator<Item = (&'a Arc<Queue>, QueueOffset)> {
        let readable = topic.queues().iter().take(topic.settings.read_queues as usize);
        readable
            .map(|queue| (queue, self.offsets.committed(group, topic, queue).unwrap_or_default()))
    }
}
