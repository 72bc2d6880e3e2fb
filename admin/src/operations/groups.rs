//! Consumer groups: creating, changing and deleting them.

use std::collections::BTreeSet;

use apogee_common::GroupName;
use apogee_remoting::protocol::{
    groups::{DeleteGroup, GroupConfig},
    pop::SetConsumeMode,
};
use serde::Serialize;

use super::{Admin, Changed, Error, Partial, Scope, Suggestion, gather, topics::LIST_BATCH};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupOnBroker {
    pub cluster: String,
    pub broker_name: String,
    pub config: GroupConfig,
}

#[derive(Debug, Clone, Serialize)]
pub struct Deleted {
    /// The addresses of the brokers that no longer have the group.
    pub servers: Vec<String>,
    /// How many connections they closed.
    pub disconnected: u64,
}

impl Admin {
    /// Creates or changes a group.
    pub async fn update_group(
        &self,
        scope: &Scope,
        config: &GroupConfig,
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| broker.update_group(config).await).await
    }

    /// Creates or changes many.
    pub async fn update_groups(
        &self,
        scope: &Scope,
        groups: &[GroupConfig],
    ) -> Result<Partial<Changed>, Error> {
        self.change(scope, async |broker| {
            for (batch, done) in groups.chunks(LIST_BATCH).zip((0..).step_by(LIST_BATCH)) {
                self.tell("groups", done, groups.len() as u64);
                broker.update_groups(batch).await?;
            }
            Ok(())
        })
        .await
    }

    /// Once it is gone from a whole cluster, its retry and dead-letter topics go too.
    pub async fn delete_group(
        &self,
        scope: &Scope,
        request: &DeleteGroup,
    ) -> Result<Partial<Deleted>, Error> {
        let Partial { value: answers, mut failures } =
            self.ask(scope, async |broker| broker.delete_group(request).await).await?;
        if let Scope::Masters(cluster) = scope
            && failures.is_empty()
        {
            for topic in [request.group.retry_topic(), request.group.dead_letter_topic()] {
                failures.note(self.delete_topic(cluster, &topic).await);
            }
        }
        let unable = answers.iter().filter(|(_, closed)| request.disconnect && closed.is_none());
        failures.0.extend(unable.map(|(address, _)| Error::CannotDisconnect(address.clone())));
        let disconnected =
            answers.iter().filter_map(|(_, closed)| *closed).fold(0, u64::saturating_add);
        let servers = answers.0.into_iter().map(|(address, _)| address).collect();
        Ok(Partial { value: Deleted { servers, disconnected }, failures })
    }

    pub async fn set_consume_mode(
        &self,
        scope: &Scope,
        request: &SetConsumeMode,
    ) -> Result<Partial<Changed>, Error> {
        // Brokers take any name, because not all of a cluster need hold the topic.
        match scope {
            Scope::Address(address) if self.client.name_servers().is_err() => {
                self.client.broker(address).topic(&request.topic).await.map(drop)?
            }
            _ => self.route(&request.topic).await.map(drop)?,
        }
        self.change(scope, async |broker| broker.set_consume_mode(request).await).await
    }

    /// The groups that any broker knows.
    pub async fn groups(
        &self,
        cluster: Option<&str>,
    ) -> Result<Partial<BTreeSet<GroupName>>, Error> {
        let brokers = self.brokers_in(cluster).await?;
        let calls = brokers.iter().map(async |holder| Ok(self.readable(holder)?.groups().await?));
        Ok(gather(calls)
            .await
            .map(|all| all.into_iter().flat_map(|it| it.groups.into_keys()).collect()))
    }

    /// The group's settings on each broker that has it.
    pub async fn group_configs(
        &self,
        group: &GroupName,
    ) -> Result<Partial<Vec<GroupOnBroker>>, Error> {
        let calls = self.brokers_in(None).await?.into_iter().map(async |holder| {
            let config = self.readable(&holder)?.groups().await?.groups.remove(group);
            Ok(config.map(|config| GroupOnBroker {
                cluster: holder.cluster,
                broker_name: holder.name,
                config,
            }))
        });
        let found = gather(calls).await.map(|all| Vec::from_iter(all.into_iter().flatten()));
        if found.value.is_empty() {
            return Err(found
                .failures
                .or(Error::NoGroup(group.clone(), self.group_like(group).await)));
        }
        Ok(found)
    }

    pub(super) async fn group_like(&self, group: &GroupName) -> Suggestion {
        let known = self.groups(None).await.unwrap_or_default().value;
        Suggestion::among(known.iter().map(GroupName::as_str), group)
    }
}
