//! A broker's health and metrics. Names that start with `rocketmq_` are RocketMQ 5's, as its
//! Prometheus exporter spells them.

mod clients;
mod links;
mod node;
mod topics;

use std::sync::{Arc, Weak};

use apogee_monitor::{Health, Probe, Sheet};
use apogee_store::WriteError;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{parts::Capabilities, role::Post};

pub struct BrokerProbe {
    parts: Mutex<Weak<Capabilities>>,
    stop: watch::Receiver<bool>,
}

impl BrokerProbe {
    pub fn new(stop: watch::Receiver<bool>) -> Self {
        Self { parts: Mutex::default(), stop }
    }

    /// A broker has new parts after its data is replaced, and none meanwhile.
    pub fn show(&self, parts: Option<&Arc<Capabilities>>) {
        *self.parts.lock() = parts.map(Arc::downgrade).unwrap_or_default();
    }

    fn parts(&self) -> Option<Arc<Capabilities>> {
        self.parts.lock().upgrade()
    }
}

impl Probe for BrokerProbe {
    fn health(&self) -> Health {
        if *self.stop.borrow() {
            return Health::Unready("stopping");
        }
        let Some(p) = self.parts() else { return Health::Unready("opening its data") };
        if let Err(WriteError::Failed(_)) = p.store.health() {
            return Health::Failed("the store has failed; see the log");
        }
        match p.role.standing().post {
            Post::Master => Health::Ready,
            Post::Switching => Health::Unready("it has no role"),
            _ if !p.node.is_following() => Health::Unready("it does not reach its master"),
            _ if p.node.lag() > p.config.ha_max_gap_not_in_sync => Health::Unready("catching up"),
            _ => Health::Ready,
        }
    }

    fn measure(&self, sheet: &mut Sheet) {
        let Some(p) = self.parts() else { return };
        let (cluster, name) = (&p.config.broker_cluster_name, &p.config.broker_name);
        sheet.label_all(&[("cluster", cluster), ("node_type", "broker"), ("node_id", name)]);
        clients::measure(&p, sheet);
        node::measure(&p, sheet);
        topics::measure(&p, sheet);
    }
}

fn flag(is_so: bool) -> &'static str {
    if is_so { "true" } else { "false" }
}
