//! Whether the name servers agree on the brokers and the brokers on the topics, and whether their
//! controller works.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::Permission;
use apogee_remoting::protocol::{route::BrokerGroup, topics::TopicConfig};
use futures_util::future::join_all;

use super::{
    Findings, Remedy,
    Severity::{Problem, Warning},
};
use crate::operations::{Admin, Error, brokers::listed, export::users_topics};

type Config = BTreeMap<String, String>;

impl Admin {
    /// Returns the brokers that any of them knows.
    pub(super) async fn examine_name_servers(
        &self,
        cluster: Option<&str>,
        findings: &mut Findings,
    ) -> Result<Vec<BrokerGroup>, Error> {
        let servers = self.client.name_servers()?;
        let answers = join_all(servers.iter().map(|server| server.clusters())).await;
        let views = servers
            .iter()
            .zip(answers)
            .filter_map(|(at, view)| Some((at.address(), findings.note(view)?)));
        let views: Vec<_> = views.collect();
        let mut all = BTreeMap::<_, BrokerGroup>::new();
        for group in views.iter().flat_map(|(_, view)| view.brokers.values()) {
            let known = all.entry(&group.name).or_insert_with(|| group.clone());
            for (id, address) in &group.addresses {
                known.addresses.entry(*id).or_insert_with(|| address.clone());
            }
        }
        let clusters: BTreeSet<_> = all.values().map(|group| group.cluster.clone()).collect();
        all.retain(|_, group| cluster.is_none_or(|cluster| cluster == group.cluster));
        if all.is_empty() && !views.is_empty() {
            if let Some(name) = cluster {
                return Err(Error::NoCluster {
                    name: name.into(),
                    known: Vec::from_iter(clusters),
                });
            }
            let advice = "Start a broker, with these name servers as its namesrvAddr";
            findings.add(Problem, "no-brokers", Error::NoBrokers.to_string(), advice);
        }
        for group in all.values() {
            let name = &group.name;
            for address in group.addresses.values() {
                let knows = |it: &BrokerGroup| it.addresses.values().any(|at| at == address);
                let unaware =
                    views.iter().filter(|(_, view)| !view.brokers.get(name).is_some_and(knows));
                let unaware: Vec<_> = unaware.map(|(at, _)| *at).collect();
                if !unaware.is_empty() {
                    self.unregistered(name, address, &unaware, findings).await;
                }
            }
            if let Some(slave) = group.any().filter(|_| group.master().is_none()) {
                let what = format!("{name} has no master, so it takes no sends");
                let advice = "Start the master. In controller mode, a slave says what the election waits for";
                findings
                    .add(Problem, "no-master", what, advice)
                    .mqadmin("haStatus -b {}", &[&slave]);
            }
        }
        Ok(all.into_values().collect())
    }

    async fn unregistered(&self, name: &str, at: &str, unaware: &[&str], findings: &mut Findings) {
        let what = format!("{name} at {at} is unknown to the name server {}", unaware.join(", "));
        let advice = "Clients that ask there do not find it. Give it all name servers";
        let remedy = findings.add(Problem, "unregistered-broker", what, advice);
        // It may have name servers that we were not given, and must keep them.
        let Ok(config) = self.client.broker(at).config().await else { return };
        let servers = BTreeSet::from_iter(listed(&config, "namesrvAddr").chain(unaware.to_vec()));
        let servers = Vec::from_iter(servers).join(";");
        remedy.mqadmin("updateBrokerConfig -b {} -k namesrvAddr -v {}", &[&at, &servers]);
    }

    pub(super) async fn examine_controllers(
        &self,
        brokers: &[BrokerGroup],
        findings: &mut Findings,
    ) {
        let any = brokers.iter().filter_map(BrokerGroup::any);
        let configs = join_all(any.map(|at| self.client.broker(at).config())).await;
        let is_used = |config: &&Config| listed(config, "enableControllerMode").eq(["true"]);
        let configs = configs.iter().flatten().filter(is_used);
        let nodes = BTreeSet::from_iter(configs.flat_map(|it| listed(it, "controllerAddr")));
        let answers = join_all(nodes.iter().map(|at| self.client.controller(at).metadata())).await;
        for (at, answer) in nodes.into_iter().zip(answers) {
            if findings.note(answer).is_some_and(|it| it.leader_id.is_none()) {
                let what =
                    format!("the controller at {at} has no leader, so no master is replaced");
                findings
                    .add(Problem, "no-leader", what, "Start a majority of its nodes")
                    .mqadmin("getControllerMetaData -a {}", &[&at]);
            }
        }
    }

    /// Any topic that a master lets producers write shows whether the routes do.
    async fn examine_writability(
        &self,
        (group, at): (&BrokerGroup, &str),
        topics: &BTreeMap<String, TopicConfig>,
        findings: &mut Findings,
    ) -> Option<()> {
        let config = topics.values().find(|it| it.permission.allows(Permission::WRITE))?;
        let route = self.client.route(&config.topic).await.ok()?;
        let queues = route.queues.iter().find(|it| it.broker_name == group.name)?;
        if !queues.permission.allows(Permission::WRITE) {
            let what = format!("producers are not sent to {}", group.name);
            let advice = "Unless it is being drained, give its write permission back";
            findings
                .add(Warning, "read-only", what, advice)
                .mqadmin("updateBrokerConfig -b {} -k brokerPermission -v 6", &[&at])
                .mqadmin("addWritePerm -b {}", &[&group.name]);
        }
        Some(())
    }

    pub(super) async fn examine_topics(&self, brokers: &[BrokerGroup], findings: &mut Findings) {
        let masters: Vec<_> =
            brokers.iter().filter_map(|group| Some((group, group.master()?))).collect();
        let answers =
            join_all(masters.iter().map(|(_, at)| users_topics(self.client.broker(at), false)))
                .await;
        let held = masters
            .iter()
            .zip(answers)
            .filter_map(|(master, topics)| Some((*master, findings.note(topics)?)));
        let held: Vec<_> = held.collect();
        let mut topics = BTreeMap::new();
        for ((group, at), own) in &held {
            self.examine_writability((group, at), own, findings).await;
            topics.extend(own.iter().map(|(name, config)| ((&group.cluster, name), config)));
        }
        for ((cluster, topic), config) in topics {
            let lacking = held
                .iter()
                .filter(|((group, _), own)| group.cluster == *cluster && !own.contains_key(topic));
            let (names, addresses): (Vec<_>, Vec<_>) =
                lacking.map(|((group, at), _)| (&*group.name, *at)).unzip();
            if !names.is_empty() {
                let what = format!("the topic {topic} is missing from {}", names.join(", "));
                findings.add(Warning, "missing-topic", what, advice_for(config));
                addresses
                    .iter()
                    .filter(|_| !config.ordered)
                    .for_each(|at| create(config, at, findings));
            }
        }
    }
}

fn advice_for(config: &TopicConfig) -> &'static str {
    match config.ordered {
        true => {
            "It is ordered: more queues would move its keys, so add them only once it is drained"
        }
        false => {
            "Fewer brokers carry its load and stand in for each other. Unless that is meant, create it"
        }
    }
}

fn create(config: &TopicConfig, address: &str, findings: &mut Findings) {
    let TopicConfig { topic, read_queues, write_queues, permission, .. } = config;
    let attributes: Vec<_> =
        config.attributes.iter().map(|(key, value)| format!("+{key}={value}")).collect();
    let (usual, attributes) = ("updateTopic -b {} -t {} -r {} -w {} -p {}", attributes.join(","));
    let values: [&dyn ToString; 6] =
        [&address, topic, read_queues, write_queues, permission, &attributes];
    match attributes.is_empty() {
        true => Remedy(findings).mqadmin(usual, &values[..5]),
        false => Remedy(findings).mqadmin(&format!("{usual} -a {{}}"), &values),
    };
}
