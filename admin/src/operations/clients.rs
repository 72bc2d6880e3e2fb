//! The producers and consumers that are connected, and what a consumer says of itself.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::{GroupName, Timestamp, TopicName};
use apogee_remoting::protocol::{
    MessageQueue,
    members::{ClientConnection, ConsumeType, Consumers, MessageModel, Subscription},
    route::BrokerGroup,
    running::{Figures, GetRunningInfo, RunningInfo},
};
use serde::Serialize;
use serde_json::Value;

use super::{Admin, Error, Failures, GroupReport, Partial, Suggestion, answers::by_queue, gather};

/// A member that has had messages for this long, and has consumed none, may be blocked.
const BLOCKED_MILLIS: u64 = 60_000;

#[derive(Debug, Clone, Serialize)]
pub struct Membership {
    /// By client id. A member has a connection to each broker; one of them stands for all.
    pub members: BTreeMap<String, ClientConnection>,
    /// What each broker that has members knows of them, by its name or address.
    pub views: BTreeMap<String, Consumers>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    pub client_id: String,
    pub version: i32,
    /// Whether each queue that it pulls should be its alone.
    pub divides_queues: bool,
    pub properties: Figures,
    pub subscriptions: Vec<Subscription>,
    #[serde(serialize_with = "by_queue")]
    pub pulled: BTreeMap<MessageQueue, Figures>,
    /// Each with the topic, the broker and the id of its queue.
    pub popped: Vec<Figures>,
    /// By topic.
    pub rates: BTreeMap<String, Figures>,
    pub user_info: Figures,
    pub threads: Option<String>,
    /// The queues on which it cannot get on, and why.
    pub troubles: Vec<String>,
}

impl MemberStatus {
    fn new(view: &Consumers, member: &ClientConnection, info: RunningInfo) -> Self {
        let with_queue = |(queue, figures): (String, Figures)| {
            serde_json::from_str::<Figures>(&queue)
                .unwrap_or_default()
                .into_iter()
                .chain(figures)
                .collect()
        };
        Self {
            client_id: member.client_id.clone(),
            version: member.version,
            divides_queues: view.model == MessageModel::Clustering
                && view.consume_type != ConsumeType::Pull,
            troubles: troubles(&info, Timestamp::now()),
            properties: info.properties,
            subscriptions: info.subscriptions,
            pulled: info.pulled,
            popped: info.popped.into_iter().map(with_queue).collect(),
            rates: info.rates,
            user_info: info.own,
            threads: info.threads,
        }
    }

    /// Its topics and their expressions.
    pub fn subscribed(&self) -> BTreeSet<(&str, &str)> {
        self.subscriptions.iter().map(|it| (&*it.topic, &*it.expression)).collect()
    }
}

/// Java spells a property as a string, or as whatever it was put in as.
fn has(figures: &Figures, key: &str, expected: &str) -> bool {
    figures
        .get(key)
        .is_some_and(|it| it.as_str().map_or_else(|| it.to_string(), Into::into) == expected)
}

fn troubles(info: &RunningInfo, now: Timestamp) -> Vec<String> {
    if !has(&info.properties, "PROP_CONSUME_TYPE", ConsumeType::Push.name()) {
        return Vec::new();
    }
    let is_ordered = has(&info.properties, "PROP_CONSUMEORDERLY", "true");
    let trouble = |(queue, state): (&MessageQueue, &Figures)| {
        let number = |key| state.get(key).and_then(Value::as_u64).unwrap_or(0);
        let since = |key| now - Timestamp(number(key));
        let cause = if is_ordered && has(state, "locked", "false") {
            format!("can't lock for a while, {}ms", since("lastLockTimestamp"))
        } else if is_ordered && has(state, "droped", "true") && number("tryUnlockTimes") > 0 {
            format!("unlock {} times, still failed", number("tryUnlockTimes"))
        } else if number("cachedMsgCount") > 0 && since("lastConsumeTimestamp") > BLOCKED_MILLIS {
            format!("can't consume for a while, maybe blocked, {}ms", since("lastConsumeTimestamp"))
        } else {
            return None;
        };
        Some(format!("{queue} {cause}"))
    };
    info.pulled.iter().filter_map(trouble).collect()
}

impl Admin {
    /// Asks the broker at `address`, or else all that have the group.
    pub async fn membership(
        &self,
        group: &GroupName,
        address: Option<&str>,
    ) -> Result<Partial<Membership>, Error> {
        Ok(self.online(group, address).await?.map(|report| {
            let connections = report.consumers.values().rev().flat_map(|view| &view.connections);
            let members = connections.map(|it| (it.client_id.clone(), it.clone())).collect();
            Membership { members, views: report.consumers }
        }))
    }

    /// Of all members, or of the one with this client id.
    pub async fn member_statuses(
        &self,
        group: &GroupName,
        address: Option<&str>,
        client_id: Option<&str>,
        with_threads: bool,
    ) -> Result<Partial<Vec<MemberStatus>>, Error> {
        let Partial { value: report, mut failures } = self.online(group, address).await?;
        let known =
            report.consumers.values().flat_map(|view| &view.connections).map(|it| &it.client_id);
        if let Some(id) = client_id.filter(|id| !known.clone().any(|known| known == id)) {
            let (group, suggestion) = (group.clone(), Suggestion::among(known, id));
            return Err(failures.or(Error::NoMember { group, client_id: id.into(), suggestion }));
        }
        let value = failures.take(self.ask_members(group, &report, client_id, with_threads).await);
        Ok(Partial { value, failures })
    }

    /// Each is asked through the first broker that it is connected to.
    pub(super) async fn ask_members(
        &self,
        group: &GroupName,
        report: &GroupReport,
        only: Option<&str>,
        with_threads: bool,
    ) -> Partial<Vec<MemberStatus>> {
        let mut members = BTreeMap::new();
        for (holder, view) in
            report.brokers.iter().filter_map(|it| Some((it, report.consumers.get(&it.name)?)))
        {
            for member in &view.connections {
                members.entry(&*member.client_id).or_insert((holder, view, member));
            }
        }
        members.retain(|id, _| only.is_none_or(|only| only == *id));
        let members = members.into_values().collect();
        let answers = self.each(
            "members",
            members,
            async |(holder, view, member): (_, _, &ClientConnection)| {
                let (group, client_id) = (group.clone(), member.client_id.clone());
                let request = GetRunningInfo { group, client_id, with_threads };
                Ok::<_, Error>(MemberStatus::new(
                    view,
                    member,
                    self.readable(holder)?.running_info(&request).await?,
                ))
            },
        );
        let mut failures = Failures::default();
        let value = answers.await.into_iter().filter_map(|it| failures.note(it)).collect();
        Partial { value, failures }
    }

    /// A report with at least one member.
    async fn online(
        &self,
        group: &GroupName,
        address: Option<&str>,
    ) -> Result<Partial<GroupReport>, Error> {
        let report = match address {
            None => self.group_report(group, None, None).await?,
            Some(address) => {
                let view = self.client.broker(address).consumers(group).await?;
                let (name, addresses) = (address.to_owned(), [(0, address.to_owned())].into());
                Partial::whole(GroupReport {
                    consumers: view.map(|view| (name.clone(), view)).into_iter().collect(),
                    brokers: vec![BrokerGroup { name, addresses, cluster: String::new() }],
                    ..GroupReport::default()
                })
            }
        };
        if report.value.consumers.is_empty() {
            return Err(report.failures.or(Error::Offline(group.clone())));
        }
        Ok(report)
    }

    /// Those that are connected to a master of the topic, each once.
    pub async fn producers(
        &self,
        group: &str,
        topic: &TopicName,
    ) -> Result<Partial<Vec<ClientConnection>>, Error> {
        let holders = self.brokers_of(topic, None).await?;
        let calls =
            holders.iter().map(async |holder| Ok(self.readable(holder)?.producers(group).await?));
        let Partial { value: lists, failures } = gather(calls).await;
        let mut value: Vec<_> = lists.into_iter().flatten().collect();
        value.sort_by(|a, b| a.client_id.cmp(&b.client_id));
        value.dedup_by(|a, b| a.client_id == b.client_id);
        if value.is_empty() {
            return Err(failures.or(Error::NoProducer(group.into())));
        }
        Ok(Partial { value, failures })
    }
}

#[test]
fn a_member_is_in_trouble_on_a_queue_that_it_cannot_lock_or_does_not_consume() {
    let info = |ordered: &str, state: &str| {
        let text = format!(
            r#"{{"properties":{{"PROP_CONSUME_TYPE":"CONSUME_PASSIVELY","PROP_CONSUMEORDERLY":{ordered}}},
                "mqTable":{{{{"topic":"t","brokerName":"b","queueId":0}}:{{{state}}}}}}}"#
        );
        troubles(&apogee_remoting::json::from_slice(text.as_bytes()).unwrap(), Timestamp(100_000))
            .concat()
    };
    assert!(
        info("\"true\"", r#""locked":false,"lastLockTimestamp":1000"#)
            .ends_with("lock for a while, 99000ms")
    );
    assert!(
        info("false", r#""locked":false,"cachedMsgCount":1,"lastConsumeTimestamp":1000"#)
            .contains("blocked")
    );
    assert_eq!(
        info("false", r#""locked":false,"cachedMsgCount":1,"lastConsumeTimestamp":90000"#),
        ""
    );
    assert_eq!(info("true", r#""locked":true,"cachedMsgCount":0"#), "");
}
