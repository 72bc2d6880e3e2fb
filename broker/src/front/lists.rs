//! Many topics or groups in one request: 18, 225 and 305.
//!
//! A list is checked whole before any of it is applied. Each change then takes the log's lock by
//! itself, so that sends get in between.

use std::{collections::BTreeSet, fmt::Display};

use apogee_common::{LogOffset, TopicName};
use apogee_remoting::protocol::{
    groups::UpdateGroups, route::TopicList, status, topics::UpdateTopics,
};

use super::{
    Capabilities,
    answer::{Answered, Changed, changed, json},
    refusal::Refused,
};
use crate::topics::usable;

/// Says which of the list is at fault.
fn about(name: impl Display, Refused(refusal): Refused) -> Refused {
    Refused::new(refusal.code, format_args!("{name}: {}", refusal.remark))
}

fn empty() -> Refused {
    Refused::new(status::INVALID_PARAMETER, "the list is empty")
}

pub fn update_topics(p: &Capabilities, request: UpdateTopics) -> Result<LogOffset, Refused> {
    let mut changes = Vec::new();
    for config in &request.topics {
        let name = usable(&config.topic)?;
        let settings = config.settings(p.topics.settings(&name).as_ref());
        changes.push((settings.map_err(|refusal| about(&name, refusal.into()))?, name));
    }
    let mut end = None;
    for (settings, name) in changes {
        end = Some(p.topics.update(&name, settings)?);
    }
    end.ok_or_else(empty)
}

pub fn update_groups(p: &Capabilities, request: UpdateGroups) -> Result<Changed, Refused> {
    let mut changes = Vec::new();
    for config in request.groups {
        p.groups.check_name(&config.group)?;
        let settings = config.settings(p.store.group(&config.group).as_deref());
        changes.push((settings.map_err(|it| about(&config.group, it.into()))?, config.group));
    }
    let mut end = None;
    for (settings, name) in changes {
        end = Some(p.groups.update(name, settings)?);
    }
    Ok(changed(end.ok_or_else(empty)?, ()))
}

/// Those that the broker made by itself, which tools leave out of an export.
pub fn built_in_topics(p: &Capabilities) -> Answered {
    let mut topics: BTreeSet<_> = [
        TopicName::TEMPLATE.into(),
        p.config.broker_cluster_name.clone(),
        p.config.broker_name.clone(),
        format!("{}_REPLY_TOPIC", p.config.broker_cluster_name),
        p.config.msg_trace_topic_name.clone(),
    ]
    .into();
    topics.retain(|name| p.topics.settings(name).is_some());
    json(&TopicList { topics, broker_address: None })
}
