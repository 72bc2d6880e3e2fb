//! What operators ask of one running consumer. A broker passes the request on, and the reply back.

use std::collections::BTreeMap;

use apogee_common::{GroupName, MessageId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MessageQueue, lenient, members::Subscription};
use crate::json::object_keys;

crate::header! {
    /// 307, answered with [`RunningInfo`].
    pub struct GetRunningInfo {
        group: GroupName = "consumerGroup",
        client_id: String = "clientId",
        with_threads: bool = "jstackEnable" or false,
    }

    /// 309, answered with [`Consumed`]. The broker adds its name, and the record as the body.
    pub struct ConsumeDirectly {
        group: GroupName = "consumerGroup",
        client_id: String = "clientId",
        id: MessageId = "msgId",
        topic: Option<String> = "topic",
        broker_name: Option<String> = "brokerName",
    }
}

/// Figures by the client's names for them, which differ between languages and releases.
pub type Figures = Map<String, Value>;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RunningInfo {
    #[serde(deserialize_with = "lenient::or_default")]
    pub properties: Figures,
    #[serde(rename = "subscriptionSet", deserialize_with = "lenient::or_default")]
    pub subscriptions: Vec<Subscription>,
    #[serde(rename = "mqTable", with = "object_keys")]
    pub pulled: BTreeMap<MessageQueue, Figures>,
    /// By the queue as JSON. Its id is -1 where a member pops all of a broker's queues.
    #[serde(rename = "mqPopTable", deserialize_with = "lenient::or_default")]
    pub popped: BTreeMap<String, Figures>,
    /// By topic.
    #[serde(rename = "statusTable", deserialize_with = "lenient::or_default")]
    pub rates: BTreeMap<String, Figures>,
    #[serde(rename = "userConsumerInfo", deserialize_with = "lenient::or_default")]
    pub own: Figures,
    #[serde(rename = "jstack")]
    pub threads: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumed {
    pub order: bool,
    pub auto_commit: bool,
    #[serde(rename = "consumeResult")]
    pub verdict: Verdict,
    pub remark: Option<String>,
    #[serde(rename = "spentTimeMills")]
    pub spent_millis: i64,
}

lenient::java_enum! {
    #[derive(Default)]
    Verdict {
        Success = "CR_SUCCESS",
        Later = "CR_LATER",
        Rollback = "CR_ROLLBACK",
        Commit = "CR_COMMIT",
        Threw = "CR_THROW_EXCEPTION",
        #[default]
        None = "CR_RETURN_NULL",
    }
}
