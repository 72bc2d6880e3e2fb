//! Which broker groups have each topic, and its route as it was last encoded.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

#[derive(Default)]
pub struct Holders(HashMap<String, Held>);

#[derive(Default)]
pub struct Held {
    /// Sorted, and never empty.
    pub groups: Vec<Arc<str>>,
    /// In RocketMQ's dialect of JSON, and in the standard.
    pub encoded: [OnceLock<Box<[u8]>>; 2],
}

impl Holders {
    pub fn of(&self, topic: &str) -> Option<&Held> {
        self.0.get(topic)
    }

    /// Also for a group that has the topic, with other queues.
    pub fn add(&mut self, topic: &str, group: &Arc<str>) {
        let held = self.0.entry(topic.into()).or_default();
        held.encoded = Default::default();
        if let Err(at) = held.groups.binary_search(group) {
            held.groups.insert(at, group.clone());
        }
    }

    pub fn remove(&mut self, topic: &str, group: &str) {
        let Some(held) = self.0.get_mut(topic) else { return };
        held.encoded = Default::default();
        held.groups.retain(|it| &**it != group);
        if held.groups.is_empty() {
            self.0.remove(topic);
        }
    }

    /// For the topics of a group that routes now describe differently.
    pub fn outdate<'a>(&mut self, topics: impl Iterator<Item = &'a String>) {
        for topic in topics {
            if let Some(held) = self.0.get_mut(topic) {
                held.encoded = Default::default();
            }
        }
    }
}
