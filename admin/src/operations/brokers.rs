//! Brokers: their figures, their config, and which of them a request goes to.

use std::collections::{BTreeMap, BTreeSet};

use apogee_client::{Broker, Upkeep};
use apogee_remoting::protocol::{
    replication::{BrokerEpochs, HaStatus},
    route::{BrokerGroup, MASTER_ID},
};
use futures_util::future::join_all;
use serde::Serialize;

use super::{Admin, Answers, Changed, Error, Failures, Named, Partial, gather};

/// The brokers that a request is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Address(String),
    /// The masters of a cluster.
    Masters(String),
    /// The masters and slaves of a cluster.
    All(String),
    /// The slaves of a cluster.
    Slaves(String),
    /// The master and slaves that have a broker name.
    Named(String),
    /// The masters and slaves of all clusters.
    Everywhere,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BrokerConfig {
    pub address: String,
    /// Of its group, if it was found through the name servers and has one.
    pub master: Option<String>,
    pub config: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct BrokerReport {
    pub cluster: String,
    #[serde(rename = "brokerName")]
    pub name: String,
    #[serde(rename = "brokerId")]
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
            figures: failures.note(answer).unwrap_or_default(),
        });
        Ok(Partial { value: reports.collect(), failures })
    }

    pub async fn broker_stats(
        &self,
        scope: &Scope,
    ) -> Result<Answers<BTreeMap<String, String>>, Error> {
        self.ask(scope, async |broker| broker.stats().await).await
    }

    pub async fn broker_configs(&self, scope: &Scope) -> Result<Partial<Vec<BrokerConfig>>, Error> {
        let groups = match scope {
            Scope::Address(_) => Vec::new(),
            _ => self.brokers_in(None).await?,
        };
        let with_master = |(address, config)| {
            let group =
                groups.iter().find(|group| group.addresses.values().any(|at| *at == address));
            BrokerConfig {
                master: group.and_then(|it| it.master()).map(Into::into),
                address,
                config,
            }
        };
        let configs = self.ask(scope, async |broker| broker.config().await).await?;
        Ok(configs.map(|configs| configs.0.into_iter().map(with_master).collect()))
    }

    pub async fn clean(&self, scope: &Scope, what: Upkeep) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| broker.clean(what).await).await
    }

    pub async fn update_broker_config(
        &self,
        scope: &Scope,
        key: &str,
        value: &str,
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| broker.update_config(key, value).await).await
    }

    /// Of all clusters. There is at least one.
    pub async fn all_broker_names(&self) -> Result<BTreeSet<String>, Error> {
        Ok(self.some_brokers().await?.into_iter().map(|group| group.name).collect())
    }

    pub async fn broker_names(&self, cluster: &str) -> Result<Vec<String>, Error> {
        Ok(self.brokers_in(Some(cluster)).await?.into_iter().map(|group| group.name).collect())
    }

    pub async fn ha_status(&self, scope: &Scope) -> Result<Answers<HaStatus>, Error> {
        self.ask(scope, async |broker| broker.ha_status().await).await
    }

    pub async fn epochs(&self, scope: &Scope) -> Result<Answers<BrokerEpochs>, Error> {
        self.ask(scope, async |broker| {
            let mut history = broker.epochs().await?;
            // RocketMQ's brokers give the open epoch the greatest possible end.
            if let Some(open) = history.epochs.last_mut() {
                open.end = history.log_end;
            }
            Ok(history)
        })
        .await
    }

    pub(super) async fn change(
        &self,
        scope: &Scope,
        apply: impl AsyncFn(Broker<'_>) -> Result<(), apogee_client::Error>,
    ) -> Result<Partial<Changed>, Error> {
        Ok(self.ask(scope, apply).await?.map(Changed::from))
    }

    pub(super) async fn ask<T>(
        &self,
        scope: &Scope,
        call: impl AsyncFn(Broker<'_>) -> Result<T, apogee_client::Error>,
    ) -> Result<Answers<T>, Error> {
        let calls = self.addresses(scope).await?.into_iter().map(async |address| {
            let address = address?;
            let answer = call(self.client.broker(&address)).await?;
            Ok((address, answer))
        });
        Ok(gather(calls).await.map(Named))
    }

    pub(super) async fn broker_named(&self, name: &str) -> Result<BrokerGroup, Error> {
        let group = self.client.clusters().await?.brokers.remove(name);
        group.ok_or_else(|| Error::NoBroker {
            name_server: "the name server".into(),
            broker: name.into(),
        })
    }

    /// A master that is missing has an error in its place.
    async fn addresses(&self, scope: &Scope) -> Result<Vec<Result<String, Error>>, Error> {
        Ok(match scope {
            Scope::Address(address) => vec![Ok(address.clone())],
            Scope::Masters(cluster) => {
                let groups = self.brokers_in(Some(cluster)).await?.into_iter();
                groups.map(|g| g.master().map(Into::into).ok_or(Error::NoMaster(g.name))).collect()
            }
            Scope::All(cluster) => {
                let groups = self.brokers_in(Some(cluster)).await?.into_iter();
                groups.flat_map(|group| group.addresses.into_values().map(Ok)).collect()
            }
            Scope::Everywhere => {
                let groups = self.some_brokers().await?.into_iter();
                groups.flat_map(|group| group.addresses.into_values().map(Ok)).collect()
            }
            Scope::Slaves(cluster) => {
                let groups = self.brokers_in(Some(cluster)).await?.into_iter();
                let members = groups.flat_map(|group| group.addresses);
                members.filter(|(id, _)| *id != MASTER_ID).map(|(_, at)| Ok(at)).collect()
            }
            Scope::Named(name) => {
                self.broker_named(name).await?.addresses.into_values().map(Ok).collect()
            }
        })
    }
}

/// The items of a key in a server's config.
pub(super) fn listed<'a>(
    config: &'a BTreeMap<String, String>,
    key: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = config.get(key).into_iter().flat_map(|value| value.split(';'));
    items.map(str::trim).filter(|item| !item.is_empty())
}
