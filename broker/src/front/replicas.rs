//! What a broker says about its replication: 907, 1007 and 7102.

use apogee_remoting::protocol::replication::{BrokerEpochs, EpochSpan, HaAddress};

use super::{
    Capabilities,
    answer::{Answered, fields, json},
};

pub fn ha_address(p: &Capabilities) -> Answered<HaAddress> {
    fields(HaAddress { address: p.node.ha_address.clone() })
}

pub fn epochs(p: &Capabilities) -> Answered {
    let (epochs, log_end) = (p.store.epochs(), p.store.positions().appended);
    let ends = epochs.iter().skip(1).map(|next| next.start).chain([log_end]);
    let spans = epochs.iter().zip(ends);
    json(&BrokerEpochs {
        cluster: p.config.broker_cluster_name.clone(),
        broker_name: p.config.broker_name.clone(),
        broker_id: p.routes.broker_id().unwrap_or_default(),
        replica_id: p.node.replica_id(),
        epochs: spans
            .map(|(it, end)| EpochSpan { epoch: it.number, start: it.start, end })
            .collect(),
        log_end,
    })
}
