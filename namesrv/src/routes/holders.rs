//! Which broker groups have each topic, so that a lookup need not ask them all.

use std::{collections::HashMap, sync::Arc};

/// Each topic's groups are sorted, and there is at least one.
#[derive(Default)]
pub struct Holders(HashMap<String, Vec<Arc<str>>>);

impl Holders {
    pub fn of(&self, topic: &str) -> &[Arc<str>] {
        self.0.get(topic).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, topic: &str, group: &Arc<str>) {
        let groups = self.0.entry(topic.into()).or_default();
        if let Err(at) = groups.binary_search(group) {
            groups.insert(at, group.clone());
        }
    }

    pub fn remove(&mut self, topic: &str, group: &str) {
        let Some(groups) = self.0.get_mut(topic) else { return };
        groups.retain(|it| &**it != group);
        if groups.is_empty() {
            self.0.remove(topic);
        }
    }
}
