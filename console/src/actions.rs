//! The API's `POST`s.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU64,
};

use apogee_admin::operations::{Admin, Changed, Partial, TenantChange};
use apogee_client::Message;
use apogee_common::{GroupName, NamespaceName, QueueId, QueueOffset, TenantName, TopicName};
use apogee_remoting::protocol::{
    offsets::ResetOffsets,
    retries::{SelectDeadLetters, SkipMessages},
};
use serde::de::DeserializeOwned;

use crate::{
    reply::{Refusal, Reply, partial, whole},
    views::{level, time},
};

pub fn from_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let mut json = serde_json::Deserializer::from_slice(body);
    let read = serde_path_to_error::deserialize(&mut json).map_err(Refusal::malformed)?;
    json.end().map(|()| read).map_err(Refusal::malformed)
}

pub async fn perform(name: &str, body: &[u8], admin: &Admin) -> Reply {
    match name {
        "updateTopic" => changed(admin.amend_topic(&from_body(body)?).await?),
        "updateGroup" => changed(admin.amend_group(&from_body(body)?).await?),
        "updateTenant" => {
            parameters!(from_body(body), {
                tenant: TenantName,
                allowed_clusters: Option<BTreeSet<String>>,
                admin_keys: Option<BTreeSet<String>>,
            });
            admin.update_tenant(&tenant, &TenantChange { allowed_clusters, admin_keys }).await?;
            whole(())
        }
        "updateNamespace" => {
            parameters!(from_body(body), { tenant: TenantName, namespace: NamespaceName });
            admin.update_namespace(&tenant, &namespace).await?;
            whole(())
        }
        "setPolicy" => {
            parameters!(from_body(body), {
                namespace: Option<NamespaceName>,
                topic: Option<TopicName>,
                keys: BTreeMap<String, Option<String>>,
            });
            let keys = Vec::from_iter(keys.iter().map(|(key, value)| (&**key, value.as_deref())));
            whole(admin.change_policy(&level(namespace, topic)?, &keys).await?)
        }
        "send" => {
            parameters!(from_body(body), {
                topic: TopicName,
                body: String,
                tags: Option<String>,
                keys: Option<String>,
                delay_millis: Option<u64>,
            });
            // A mistyped name must not create a topic.
            admin.route(&topic).await?;
            let properties =
                Vec::from_iter(delay_millis.map(|it| ("TIMER_DELAY_MS".into(), it.to_string())));
            let message =
                Message { tag: tags, keys, properties, ..Message::new(topic, body.into()) };
            partial(admin.send(&message, None, None, false).await?)
        }
        "resetOffsets" => {
            parameters!(from_body(body), { group: GroupName, topic: TopicName, time: Option<u64> });
            let millis = time.map_or(-1, |millis| self::time(millis).0.cast_signed());
            let request =
                ResetOffsets { group, topic, millis, force: true, queue: -1, offset: None };
            partial(admin.reset_offsets(&request, None).await?.unless_none(Vec::is_empty)?)
        }
        "skip" => {
            parameters!(from_body(body), {
                group: GroupName,
                topic: TopicName,
                count: Option<NonZeroU64>,
                broker_name: Option<String>,
                queue_id: Option<QueueId>,
                offset: Option<QueueOffset>,
            });
            let count = match (count, &broker_name, queue_id, offset) {
                (Some(count), _, None, None) => count.get(),
                (None, Some(_), Some(_), Some(_)) => 1,
                _ => {
                    return Err(Refusal::malformed(
                        "give a count, or brokerName, queueId and offset",
                    ));
                }
            };
            let request = SkipMessages { group, topic, count, queue: queue_id, offset };
            let skipped = admin.skip(request, None, broker_name.as_deref()).await?;
            partial(skipped.unless_none(|it| it.is_empty())?)
        }
        "replay" => {
            parameters!(from_body(body), {
                group: GroupName,
                topic: Option<TopicName>,
                id: Option<String>,
            });
            let request = SelectDeadLetters { group, topic, id, limit: 0 };
            partial(admin.replay(&request, None).await?.unless_none(|count| *count == 0)?)
        }
        "switchMaster" => {
            parameters!(from_body(body), { broker_name: String, id: u32 });
            whole(admin.switch_master(&broker_name, id.into()).await?)
        }
        _ => Err(Refusal::no_route()),
    }
}

fn changed(changed: Partial<Changed>) -> Reply {
    partial(changed.unless_none(|it| it.servers.is_empty())?)
}
