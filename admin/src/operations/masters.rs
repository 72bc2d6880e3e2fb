//! Asking several masters for a list, and finding the one that an id names.

use apogee_client::Broker;
use apogee_common::{MessageId, Timestamp};
use apogee_remoting::protocol::route::BrokerGroup;
use serde::{Serialize, Serializer};

use super::{Admin, Error, Partial, gather};

/// The most that a broker lists in one reply.
pub const MAX_LISTED: u32 = 10_000;

/// The start of a list that spans brokers.
#[derive(Debug, Clone, Serialize)]
#[serde(bound = "T: Serialize")]
pub struct Listing<T> {
    /// Of all that match, listed or not.
    pub total: u64,
    /// Earliest first, each with its broker's name.
    #[serde(serialize_with = "with_brokers")]
    pub first: Vec<(String, T)>,
}

fn with_brokers<S: Serializer>(
    items: &[(String, impl Serialize)],
    out: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Entry<'a, T> {
        #[serde(rename = "brokerName")]
        broker_name: &'a str,
        #[serde(flatten)]
        item: &'a T,
    }
    out.collect_seq(items.iter().map(|(broker_name, item)| Entry { broker_name, item }))
}

impl<T> Listing<T> {
    pub fn unlisted(&self) -> u64 {
        self.total.saturating_sub(self.first.len() as u64)
    }

    pub(super) fn cut_to(mut self, limit: u32) -> Self {
        self.first.truncate(limit as usize);
        self
    }
}

impl Admin {
    pub(super) fn master<'a>(&'a self, group: &'a BrokerGroup) -> Result<Broker<'a>, Error> {
        let address = group.master().ok_or_else(|| Error::NoMaster(group.name.clone()))?;
        Ok(self.client.broker(address))
    }

    /// Merges the masters' lists by `time`. `ask` returns one master's total and its first items.
    pub(super) async fn list<T>(
        &self,
        groups: &[BrokerGroup],
        ask: impl AsyncFn(Broker<'_>) -> Result<(u64, Vec<T>), apogee_client::Error>,
        time: impl Fn(&T) -> Timestamp,
    ) -> Partial<Listing<T>> {
        let calls = groups.iter().map(async |group| Ok((group, ask(self.master(group)?).await?)));
        gather(calls).await.map(|mut answers| {
            answers.sort_by_key(|(group, _)| &group.name);
            let mut all = Listing { total: 0, first: Vec::new() };
            for (group, (total, items)) in answers {
                all.total = all.total.saturating_add(total);
                all.first.extend(items.into_iter().map(|item| (group.name.clone(), item)));
            }
            all.first.sort_by_key(|(_, item)| time(item));
            all
        })
    }
}

/// The group with the address that is in an offset id. Any member counts, because the master that
/// stored the message may be a slave by now.
pub(super) fn named_by(id: MessageId, groups: &[BrokerGroup]) -> Option<&BrokerGroup> {
    groups.iter().find(|group| group.addresses.values().any(|at| at.parse() == Ok(id.broker)))
}

/// The groups to ask about `id`. A key may look like an offset id, and a broker may have changed
/// its address, so an id that names none of them goes to all.
pub(super) fn concerned_with(id: Option<&str>, groups: Vec<BrokerGroup>) -> Vec<BrokerGroup> {
    match id.and_then(|id| named_by(id.parse().ok()?, &groups)) {
        Some(named) => vec![named.clone()],
        None => groups,
    }
}
