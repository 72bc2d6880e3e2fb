//! Brokers: their figures, their config, and which of them a change goes to.

use std::collections::BTreeMap;

use apogee_client::Broker;
use futures_util::future::join_all;

use super::{Admin, Error, Failures, Partial, gather};

/// The brokers that a change is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Address(String),
    /// The masters of a cluster.
    Masters(String),
    /// The masters and slaves of a cluster.
    All(String),
}

#[derive(Debug, Clone)]
pub struct BrokerReport {
    pub cluster: String,
    pub name: String,
    pub id: u64,
    pub address: String,
    /// By RocketMQ's names. Empty if the broker did not answer.
    pub figures: BTreeMap<String, String>,
}

impl Admin {
    pub async fn brokers(
        &self,
        cluster: Option<&str>,
    ) -> Result<Partial<Vec<BrokerReport>>, Error> {
        let mut groups = self.brokers_in(cluster).await?;
        groups.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        let members = groups.iter().flat_map(|g| g.addresses.iter().map(move |member| (g, member)));
        let answers =
            join_all(members.clone().map(|(_, (_, at))| self.client.broker(at).stats())).await;
        let mut failures = Failures::default();
        let reports = members.zip(answers).map(|((group, (&id, address)), answer)| BrokerReport {
            cluster: group.cluster.clone(),
            name: group.name.clone(),
            id,
            address: address.clone(),
            figures: answer.map_err(|error| failures.0.push(error.into())).unwrap_or_default(),
        });
        Ok(Partial { value: reports.collect(), failures })
    }

    /// Returns the addresses of the brokers that took the change.
    pub async fn update_broker_config(
        &self,
        scope: &Scope,
        key: &str,
        value: &str,
    ) -> Result<Partial<Vec<String>>, Error> {
        self.change(scope, async |broker| broker.update_config(key, value).await).await
    }

    pub(super) async fn change(
        &self,
        scope: &Scope,
        apply: impl AsyncFn(Broker<'_>) -> Result<(), apogee_client::Error>,
    ) -> Result<Partial<Vec<String>>, Error> {
        let addresses: Vec<Result<String, Error>> = match scope {
            Scope::Address(address) => vec![Ok(address.clone())],
            Scope::Masters(cluster) => {
                let groups = self.brokers_in(Some(cluster)).await?.into_iter();
                groups.map(|g| g.master().map(Into::into).ok_or(Error::NoMaster(g.name))).collect()
            }
            Scope::All(cluster) => {
                let groups = self.brokers_in(Some(cluster)).await?.into_iter();
                groups.flat_map(|group| group.addresses.into_values().map(Ok)).collect()
            }
        };
        let calls = addresses.into_iter().map(async |address| {
            let address = address?;
            apply(self.client.broker(&address)).await?;
            Ok(address)
        });
        Ok(gather(calls).await)
    }
}
