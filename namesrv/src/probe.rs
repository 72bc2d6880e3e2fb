//! A name server's metrics.

use std::sync::atomic::Ordering::Relaxed;

use apogee_monitor::{Health, Probe, Sheet};

use crate::tables::Tables;

impl Probe for Tables {
    /// Brokers cannot register with one that is kept from traffic until it has routes.
    fn health(&self) -> Health {
        Health::Ready
    }

    fn measure(&self, sheet: &mut Sheet) {
        sheet.label_all(&[("node_type", "namesrv")]);
        for (result, count) in ["missing", "found"].into_iter().zip(&self.lookups) {
            let (name, labels) = ("apogee_namesrv_lookups_total", [("result", result)]);
            sheet.counter(name, "Requests for a route", &labels, count.load(Relaxed));
        }
        let groups = self.routes.read().clusters(None).brokers;
        for group in groups.values() {
            let labels = [("cluster", &*group.cluster), ("broker_set", &group.name)];
            let (brokers, has_master) = (group.addresses.len() as u64, group.master().is_some());
            sheet.gauge("apogee_namesrv_brokers", "Registered replicas", &labels, brokers);
            sheet.gauge("apogee_namesrv_has_master", "Whether one is master", &labels, has_master);
        }
    }
}
