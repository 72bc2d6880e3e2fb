//! Who is connected, and what each consumer subscribes to.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, QueueId, Timestamp, TopicName};
use serde::{Deserialize, Serialize, Serializer};

use super::lenient::{self, java_enum};

crate::header! {
    /// 35. C++ sends an empty name for the group that it does not mean.
    pub struct UnregisterClient {
        client_id: String = "clientID",
        producer_group: Option<String> = "producerGroup",
        consumer_group: Option<String> = "consumerGroup",
    }

    /// 38, answered with [`Members`].
    pub struct GetMembers {
        group: GroupName = "consumerGroup",
    }

    /// 40, one-way.
    pub struct MembersChanged {
        group: GroupName = "consumerGroup",
    }

    /// 203, answered with [`Consumers`].
    pub struct GetConsumers {
        group: GroupName = "consumerGroup",
    }

    /// 204, answered with [`Producers`].
    pub struct GetProducers {
        group: String = "producerGroup",
    }
}

/// 34.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    #[serde(rename = "clientID")]
    pub client_id: String,
    #[serde(rename = "producerDataSet", default, deserialize_with = "lenient::or_default")]
    pub producers: Vec<ProducerBeat>,
    #[serde(rename = "consumerDataSet", default, deserialize_with = "lenient::or_default")]
    pub consumers: Vec<ConsumerBeat>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProducerBeat {
    /// Clients do not check the names that they make up for their inner producers.
    #[serde(rename = "groupName")]
    pub group: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConsumerBeat {
    #[serde(rename = "groupName")]
    pub group: GroupName,
    #[serde(rename = "consumeType")]
    pub consume_type: ConsumeType,
    #[serde(rename = "messageModel")]
    pub model: MessageModel,
    #[serde(rename = "consumeFromWhere", default, deserialize_with = "lenient::known_or_default")]
    pub consume_from: ConsumeFrom,
    #[serde(rename = "subscriptionDataSet", default, deserialize_with = "lenient::or_default")]
    pub subscriptions: Vec<Subscription>,
}

/// 46: would the broker accept this subscription?
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckFilter {
    #[serde(rename = "subscriptionData")]
    pub subscription: Subscription,
}

/// `tagsSet` and `codeSet` are left out: Go and C++ fill them in wrongly.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    /// Clients do not check it, and one bad name must not void a heartbeat.
    pub topic: String,
    #[serde(rename = "subString", default, deserialize_with = "lenient::or_default")]
    pub expression: String,
    /// `TAG` if absent or empty.
    #[serde(rename = "expressionType", default, skip_serializing_if = "Option::is_none")]
    pub expression_type: Option<String>,
    #[serde(rename = "subVersion", default, deserialize_with = "lenient::long")]
    pub version: i64,
}

impl Subscription {
    /// Those of which a message must have one. Empty if its tag does not matter.
    pub fn tags(&self) -> BTreeSet<&str> {
        match self.expression_type.as_deref() {
            None | Some("" | "TAG") => tags(&self.expression),
            Some(_) => BTreeSet::new(),
        }
    }
}

/// Those in an expression such as `a || b`. Empty for `*`.
pub fn tags(expression: &str) -> BTreeSet<&str> {
    let named = expression.split("||").map(str::trim_ascii).filter(|tag| !tag.is_empty());
    named.filter(|_| expression.trim_ascii() != "*").collect()
}

/// RocketMQ's tools tell from `tagsSet` whether a group has filtered a message out.
fn with_tags<S: Serializer>(
    all: &BTreeMap<String, Subscription>,
    out: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Tagged<'a> {
        #[serde(flatten)]
        subscription: &'a Subscription,
        #[serde(rename = "tagsSet")]
        tags: BTreeSet<&'a str>,
    }
    out.collect_map(
        all.iter().map(|(topic, it)| (topic, Tagged { subscription: it, tags: it.tags() })),
    )
}

java_enum! {
    ConsumeType {
        Pull = "CONSUME_ACTIVELY",
        Push = "CONSUME_PASSIVELY",
        Pop = "CONSUME_POP",
    }
}

java_enum! {
    MessageModel {
        Broadcasting = "BROADCASTING",
        Clustering = "CLUSTERING",
    }
}

java_enum! {
    /// Where a consumer starts if its group has committed nothing.
    #[derive(Default)]
    ConsumeFrom {
        #[default]
        Last = "CONSUME_FROM_LAST_OFFSET",
        LastOrMin = "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
        Min = "CONSUME_FROM_MIN_OFFSET",
        Max = "CONSUME_FROM_MAX_OFFSET",
        First = "CONSUME_FROM_FIRST_OFFSET",
        Time = "CONSUME_FROM_TIMESTAMP",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    #[serde(rename = "consumerIdList")]
    pub client_ids: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClientConnection {
    #[serde(rename = "clientId")]
    pub client_id: String,
    #[serde(rename = "clientAddr")]
    pub address: String,
    /// A [`Language::name`](crate::frame::Language::name).
    pub language: String,
    pub version: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producers {
    #[serde(rename = "connectionSet")]
    pub connections: Vec<ClientConnection>,
}

/// The reply to 328.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllProducers {
    #[serde(rename = "data", default)]
    pub groups: BTreeMap<String, Vec<Producer>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    #[serde(rename = "clientId")]
    pub client_id: String,
    #[serde(rename = "remoteIP")]
    pub address: String,
    pub language: String,
    pub version: i32,
    #[serde(rename = "lastUpdateTimestamp")]
    pub heard_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consumers {
    #[serde(rename = "connectionSet")]
    pub connections: Vec<ClientConnection>,
    /// By topic.
    #[serde(rename = "subscriptionTable", serialize_with = "with_tags")]
    pub subscriptions: BTreeMap<String, Subscription>,
    #[serde(rename = "consumeType")]
    pub consume_type: ConsumeType,
    #[serde(rename = "messageModel")]
    pub model: MessageModel,
    #[serde(rename = "consumeFromWhere", default)]
    pub consume_from: ConsumeFrom,
    /// Ours alone; Java passes over it.
    #[serde(rename = "subscriptionConflicts", default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<SubscriptionConflict>,
    /// Ours alone; Java passes over it.
    #[serde(rename = "queueLocks", default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<QueueLock>,
}

/// A topic on which the members of a group disagree.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SubscriptionConflict {
    pub topic: String,
    pub sides: Vec<ConflictSide>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConflictSide {
    /// None for the members that do not subscribe to the topic.
    pub expression: Option<String>,
    pub client_ids: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueLock {
    pub topic: TopicName,
    #[serde(rename = "queueId")]
    pub queue: QueueId,
    pub client_id: String,
    pub held_millis: u64,
}
