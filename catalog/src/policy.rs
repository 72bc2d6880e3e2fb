//! The keys that a topic or a namespace may set. `docs/tenants.md` describes them for operators.

use std::{collections::BTreeSet, time::Duration};

use apogee_common::{
    ClusterName,
    config::syntax::{Choice, Expected, FLAG, Number, Syntax},
};

use crate::units::{Clusters, Limit, PerSecond, Positive, Quota, Rate, Size, SizeOrAge, Time};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("{key:.64?} is not a policy key; {hint}")]
    Unknown { key: String, hint: String },
    #[error("{key} cannot be {value:.64?}; expected {expected}")]
    Value { key: &'static str, value: String, expected: Expected },
}

/// What happens to a send that the backlog quota has no room for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BacklogPolicy {
    #[default]
    Refuse,
    Hold,
    Evict,
}

const BACKLOG_POLICY: Choice<BacklogPolicy> = Choice(&[
    ("producer_exception", BacklogPolicy::Refuse),
    ("producer_request_hold", BacklogPolicy::Hold),
    ("consumer_backlog_eviction", BacklogPolicy::Evict),
]);

/// Whether a topic is on the broker groups that it was created on, or on all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    Fixed,
    Elastic,
}

const PLACEMENT: Choice<Placement> =
    Choice(&[("fixed", Placement::Fixed), ("elastic", Placement::Elastic)]);

macro_rules! keys {
    ($($name:literal => $field:ident: $type:ty, $syntax:expr;)*) => {
        /// The keys that one level sets. An inner `None` lifts a limit.
        #[derive(Debug, Clone, Default, PartialEq, Eq)]
        pub struct Policy {
            $(pub $field: Option<$type>,)*
        }

        impl Policy {
            pub const KEYS: &[&str] = &[$($name),*];

            /// Sets a key, in any letter case, or with no `value` removes it.
            pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), PolicyError> {
                let key = Self::key(key)?;
                let invalid = |expected| {
                    PolicyError::Value { key, value: value.unwrap_or_default().into(), expected }
                };
                $(if key == $name {
                    let parsed = value.map(|text| $syntax.parse(text.trim()));
                    self.$field = parsed.transpose().map_err(invalid)?;
                })*
                Ok(())
            }

            /// The keys that are set, each with its value as text.
            pub fn values(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
                [$(self.$field.as_ref().map(|it| ($name, $syntax.show(it)))),*].into_iter().flatten()
            }

            /// With the values of the level above for the keys that are not set here.
            pub fn or(&self, above: &Self) -> Self {
                Self { $($field: self.$field.as_ref().or(above.$field.as_ref()).cloned(),)* }
            }
        }
    };
}

keys! {
    "ttl" => ttl: Option<Duration>, Limit(Positive(Time));
    "retentionTime" => retention_time: Option<Duration>, Limit(Time);
    "retentionSize" => retention_size: Option<u64>, Limit(Size);
    "backlogQuota" => backlog_quota: Option<Quota>, Limit(SizeOrAge);
    "backlogPolicy" => backlog_policy: BacklogPolicy, BACKLOG_POLICY;
    "publishRate" => publish_rate: Option<Rate>, Limit(PerSecond);
    "dispatchRate" => dispatch_rate: Option<Rate>, Limit(PerSecond);
    "autoCreateTopic" => auto_create_topic: bool, FLAG;
    "autoCreateGroup" => auto_create_group: bool, FLAG;
    "maxTopics" => max_topics: Option<u32>, Limit(Number(0..=u32::MAX));
    "schemaValidation" => schema_validation: bool, FLAG;
    "replicationClusters" => replication_clusters: BTreeSet<ClusterName>, Clusters;
    "replicatorRate" => replicator_rate: Option<Rate>, Limit(PerSecond);
    "replicateSubscriptions" => replicate_subscriptions: bool, FLAG;
    "placement" => placement: Placement, PLACEMENT;
}

impl Policy {
    /// The keys that make no sense for a single topic.
    pub const NAMESPACE_KEYS: [&str; 3] = ["autoCreateTopic", "autoCreateGroup", "maxTopics"];

    /// The key's own spelling.
    pub fn key(given: &str) -> Result<&'static str, PolicyError> {
        let given = given.trim();
        Self::KEYS.iter().copied().find(|key| key.eq_ignore_ascii_case(given)).ok_or_else(|| {
            let folded = format!("{given:.64}").to_lowercase();
            let is_near = |key: &&&str| strsim::osa_distance(&key.to_lowercase(), &folded) <= 2;
            let hint = match Self::KEYS.iter().find(is_near) {
                Some(key) => format!("did you mean {key}?"),
                None => format!("the keys are {}", Self::KEYS.join(", ")),
            };
            PolicyError::Unknown { key: given.chars().take(64).collect(), hint }
        })
    }

    /// What holds where no level says otherwise, given the broker's own keys.
    pub fn defaults(retention: Duration, creates_topics: bool, creates_groups: bool) -> Self {
        Self {
            ttl: Some(None),
            retention_time: Some(Some(retention)),
            retention_size: Some(None),
            backlog_quota: Some(None),
            backlog_policy: Some(BacklogPolicy::default()),
            publish_rate: Some(None),
            dispatch_rate: Some(None),
            auto_create_topic: Some(creates_topics),
            auto_create_group: Some(creates_groups),
            max_topics: Some(None),
            schema_validation: Some(false),
            replication_clusters: Some(BTreeSet::new()),
            replicator_rate: Some(None),
            replicate_subscriptions: Some(false),
            placement: Some(Placement::default()),
        }
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.replication_clusters.iter().flatten()
    }

    pub fn is_elastic(&self) -> bool {
        self.placement == Some(Placement::Elastic)
    }

    /// Whether it takes the place of the log's expiry.
    pub fn has_retention(&self) -> bool {
        self.retention_time.is_some() || self.retention_size.is_some()
    }
}
