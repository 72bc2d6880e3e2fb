//! The API's `GET`s.

use std::{cmp::Reverse, collections::BTreeMap};

use apogee_admin::operations::{
    Admin, Level, Listing, Partial, Search, Snapshot, Thresholds, TopicKind,
};
use apogee_catalog::Policy;
use apogee_common::{GroupName, NamespaceName, Timestamp, TopicName};
use apogee_remoting::protocol::{
    retries::{ListHoles, SelectDeadLetters},
    timers::ListTimers,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    history::History,
    reply::{Refusal, Reply, partial, whole},
};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
struct Limit(u16);

impl Default for Limit {
    fn default() -> Self {
        Self(50)
    }
}

impl TryFrom<u64> for Limit {
    type Error = &'static str;

    fn try_from(limit: u64) -> Result<Self, Self::Error> {
        (1..=1000).contains(&limit).then_some(Self(limit as u16)).ok_or("limit must be 1 to 1000")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct List {
    filter: String,
    offset: usize,
    limit: Limit,
    all: bool,
}

impl List {
    /// How many match, and the page of them that was asked for.
    fn page<T>(&self, mut all: Vec<T>, name: impl Fn(&T) -> &str) -> (usize, Vec<T>) {
        let wanted = self.filter.trim().to_lowercase();
        all.retain(|it| name(it).to_lowercase().contains(&wanted));
        (all.len(), all.into_iter().skip(self.offset).take(self.limit.0.into()).collect())
    }
}

pub fn from_query<T: DeserializeOwned>(query: &str) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(
        query.as_bytes(),
    )))
    .map_err(Refusal::malformed)
}

pub async fn show(name: &str, query: &str, admin: &Admin, history: &History) -> Reply {
    let rows = |limit: Option<Limit>| u32::from(limit.unwrap_or_default().0);
    match name {
        "cluster" => {
            parameters!(from_query(query), {});
            cluster(admin, history).await
        }
        "doctor" => {
            parameters!(from_query(query), {});
            // Else its findings would be that the account may see nothing.
            if let Ok(brokers) = admin.brokers(None).await
                && brokers.failures.has_denial()
            {
                brokers.failures.check()?;
            }
            whole(admin.examine(None, Thresholds::default()).await?)
        }
        "topics" => topics(admin, from_query(query)?).await,
        "topic" => {
            parameters!(from_query(query), { topic: TopicName });
            partial(admin.topic_detail(&topic).await?)
        }
        "groups" => groups(admin, history, from_query(query)?).await,
        "group" => {
            parameters!(from_query(query), { group: GroupName });
            one_group(admin, history, group).await
        }
        "holes" => {
            parameters!(from_query(query), {
                group: GroupName,
                topic: TopicName,
                limit: Option<Limit>,
            });
            listing(admin.holes(&ListHoles { group, topic, limit: rows(limit) }, None).await?)
        }
        "deadLetters" => {
            parameters!(from_query(query), {
                group: GroupName,
                topic: Option<TopicName>,
                id: Option<String>,
                limit: Option<Limit>,
            });
            listing(
                admin
                    .dead_letters(&SelectDeadLetters { group, topic, id, limit: rows(limit) }, None)
                    .await?,
            )
        }
        "timers" => {
            parameters!(from_query(query), {
                topic: TopicName,
                id: Option<String>,
                limit: Option<Limit>,
            });
            listing(admin.timers(&ListTimers { topic, id, limit: rows(limit) }, None).await?)
        }
        "messages" => {
            parameters!(from_query(query), {
                topic: TopicName,
                key: Option<String>,
                from: Option<u64>,
                to: Option<u64>,
                limit: Option<Limit>,
            });
            let (from, to) = (from.map(time), to.map(time));
            if from.zip(to).is_some_and(|(from, to)| from > to) {
                return Err(Refusal::malformed("the earliest time is after the latest"));
            }
            partial(
                admin
                    .search(Search { topic, key, from, to, limit: limit.unwrap_or_default().0 })
                    .await?,
            )
        }
        "message" => {
            parameters!(from_query(query), { topic: TopicName, id: String });
            partial(admin.explain(&topic, &id, None).await?)
        }
        "catalog" => {
            parameters!(from_query(query), {});
            catalog(admin.catalog().await?)
        }
        "policy" => {
            parameters!(from_query(query), {
                namespace: Option<NamespaceName>,
                topic: Option<TopicName>,
            });
            let level = level(namespace, topic)?;
            whole(admin.catalog().await?.policy(&level)?)
        }
        "links" => {
            parameters!(from_query(query), { topic: Option<TopicName> });
            partial(admin.links(topic.as_ref()).await?.unless_none(Vec::is_empty)?)
        }
        _ => Err(Refusal::no_route()),
    }
}

/// One short of Java's limit, so that the end of a range can be made exclusive.
pub fn time(millis: u64) -> Timestamp {
    Timestamp(millis.min(i64::MAX.unsigned_abs() - 1))
}

pub fn level(namespace: Option<NamespaceName>, topic: Option<TopicName>) -> Result<Level, Refusal> {
    match (namespace, topic) {
        (Some(namespace), None) => Ok(Level::Namespace(namespace)),
        (None, Some(topic)) => Ok(Level::Topic(topic)),
        _ => Err(Refusal::malformed("name either a namespace or a topic")),
    }
}

fn listing(listing: Partial<Listing<impl Serialize>>) -> Reply {
    partial(listing.unless_none(|it| it.total == 0)?)
}

/// The history was sampled with the console's account, so it is only for those whom a broker answers.
async fn cluster(admin: &Admin, history: &History) -> Reply {
    let overview = admin.overview().await?;
    let vitals =
        overview.value.iter().flat_map(|it| &it.replicas).filter_map(|it| it.figures.as_ref());
    let loads = Vec::from_iter(vitals.map(|it| it.load));
    if overview.failures.is_empty() {
        history.note_load(loads.iter().copied());
    }
    let is_denied = loads.is_empty() && overview.failures.has_denial();
    let overview = overview.unless_none(|_| is_denied)?;
    let history = if loads.is_empty() { Vec::new() } else { history.load() };
    partial(overview.map(|groups| json!({ "groups": groups, "history": history })))
}

async fn topics(admin: &Admin, list: List) -> Reply {
    partial(admin.topic_rows().await?.unless_none(Vec::is_empty)?.map(|mut rows| {
        rows.retain(|it| list.all || it.kind == TopicKind::Ordinary);
        let (total, topics) = list.page(rows, |it| &it.topic);
        json!({ "total": total, "topics": topics })
    }))
}

/// The last sample puts them in order, so that only one page of them need be asked about.
async fn groups(admin: &Admin, history: &History, list: List) -> Reply {
    let Partial { value: names, mut failures } =
        admin.groups(None).await?.unless_none(|it| it.is_empty())?;
    let mut names = Vec::from_iter(
        names
            .into_iter()
            .filter(|it| list.all || !it.is_built_in() && !GroupName::is_rocketmqs(it)),
    );
    names.sort_by_cached_key(|it| Reverse(history.latest_lag(it)));
    let (total, names) = list.page(names, |it| it);
    let mut groups = failures.take(admin.summaries_of(names).await);
    groups.sort_by_key(|it| Reverse(it.lag));
    partial(Partial { value: json!({ "total": total, "groups": groups }), failures })
}

async fn one_group(admin: &Admin, history: &History, group: GroupName) -> Reply {
    #[derive(Serialize)]
    struct WithHistory<T, H> {
        #[serde(flatten)]
        diagnosis: T,
        history: H,
    }
    let is_still = |queue: &_, floor| history.stands_still(&group, queue, floor, Timestamp::now());
    let diagnosis = admin.diagnose(&group, is_still).await?;
    if diagnosis.failures.is_empty() {
        history.note_group(&group, &diagnosis.value.progress.report, Timestamp::now());
    }
    partial(diagnosis.map(|diagnosis| WithHistory { diagnosis, history: history.lag(&group) }))
}

fn catalog(Snapshot { catalog, stale, .. }: Snapshot) -> Reply {
    let keys = |policy: &Policy| BTreeMap::from_iter(policy.values());
    let tenants = catalog.tenants.iter().map(|(name, it)| {
        json!({ "tenant": name, "allowedClusters": it.allowed_clusters, "adminKeys": it.admin_keys })
    });
    let namespaces = catalog.namespaces.iter().map(
        |(name, it)| json!({ "namespace": name, "tenant": it.tenant, "policy": keys(&it.policy) }),
    );
    let topics = catalog.topics.iter().map(|(name, it)| {
        json!({ "topic": name, "policy": keys(&it.policy), "schemaVersions": it.schemas.len() })
    });
    let remotes =
        catalog.remotes.iter().map(|(name, it)| json!({ "cluster": name, "namesrv": it.namesrv }));
    whole(json!({
        "tenants": Vec::from_iter(tenants),
        "namespaces": Vec::from_iter(namespaces),
        "topics": Vec::from_iter(topics),
        "remotes": Vec::from_iter(remotes),
        "stale": stale,
    }))
}
