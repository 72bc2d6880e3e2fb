//! Reading and changing the settings of topics, groups and the broker.

use std::ops::Deref;

use apogee_acl::Caller;
use apogee_common::{LogOffset, Timestamp, config::Settings, namespace_of};
use apogee_remoting::{
    json::to_vec,
    protocol::{
        DataVersion,
        config::{self, ConfigVersion},
        groups::{AllGroups, GetGroup, GroupConfig},
        topics::{AllTopics, DeleteTopic, GetTopic, TopicConfig, UpdateTopic},
    },
};
use apogee_store::Store;

use super::{
    Capabilities,
    answer::{Answer, Answered, json},
    refusal::Refused,
};
use crate::{
    groups::Groups,
    links::Links,
    topics::{TopicError, Topics},
};

/// Every change is a record, so the end of the log tells two states apart.
fn version(store: &Store) -> DataVersion {
    DataVersion {
        counter: store.positions().appended.0,
        state_version: 0,
        timestamp: Timestamp::now(),
    }
}

pub fn update_topic(topics: &Topics, request: UpdateTopic) -> Result<LogOffset, Refused> {
    let settings = request.settings(topics.settings(&request.topic).as_ref())?;
    Ok(topics.update(&request.topic, settings)?)
}

pub fn delete_topic(
    topics: &Topics,
    links: &Links,
    request: DeleteTopic,
) -> Result<LogOffset, Refused> {
    links.check_deletable(&request.topic)?;
    Ok(topics.delete(&request.topic)?)
}

pub fn topic(topics: &Topics, GetTopic { topic }: GetTopic) -> Answered {
    let settings = topics.settings(&topic).ok_or_else(|| TopicError::Missing(topic.clone()))?;
    json(&TopicConfig::new(&topic, &settings))
}

pub fn all_topics(topics: &Topics, store: &Store, caller: Option<Caller>) -> Answered {
    let all = managed(topics.all(), caller);
    json(&AllTopics::new(version(store), all.iter().map(|(name, settings)| (name, settings))))
}

/// A tenant's admin sees those in its own namespaces.
fn managed<N: Deref<Target = str>, T>(mut all: Vec<(N, T)>, caller: Option<Caller>) -> Vec<(N, T)> {
    all.retain(|(name, _)| caller.as_ref().is_none_or(|it| it.manages(namespace_of(name))));
    all
}

pub fn group(groups: &Groups, GetGroup { group }: GetGroup) -> Answered {
    let settings = groups.admit(&group)?;
    json(&GroupConfig::new(group, &settings))
}

pub fn update_group(
    groups: &Groups,
    store: &Store,
    request: GroupConfig,
) -> Result<LogOffset, Refused> {
    let settings = request.settings(store.group(&request.group).as_deref())?;
    groups.check_name(&request.group)?;
    Ok(groups.update(request.group, settings)?)
}

pub fn all_groups(store: &Store, caller: Option<Caller>) -> Answered {
    let all = managed(store.groups(), caller);
    json(&AllGroups::new(version(store), all.iter().map(|(name, settings)| (name, &**settings))))
}

pub fn config(p: &Capabilities) -> Answered<ConfigVersion> {
    let version = String::from_utf8_lossy(&to_vec(&version(&p.store))).into_owned();
    let (keys, tls) = (p.live.read().to_properties(), p.node.card.dialer.encrypts());
    // The `exportConfigs` of 4.9's mqadmin fails without these two.
    let body = format!("{keys}filterServerNums=0\nuseTLS={tls}\n").into();
    Ok(Answer { header: ConfigVersion { version }, body })
}

/// It is this broker's own, so no record stands for it.
pub fn update_config(p: &Capabilities, body: Vec<u8>) -> Result<(), Refused> {
    p.reconfigure(&config::parse(&body)?).map_err(|error| Refused(error.into()))
}
