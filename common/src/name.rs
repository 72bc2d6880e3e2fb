//! Names of topics, groups and their owners. A value of these types has passed RocketMQ's rules.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

const RETRY_PREFIX: &str = "%RETRY%";
const DEAD_LETTER_PREFIX: &str = "%DLQ%";
const SYSTEM_PREFIX: &str = "apogee_sys_";
const JOURNAL_PREFIX: &str = "apogee_sys_held_";
/// The namespace of names without a prefix, and its tenant.
const DEFAULT: &str = "default";

const MAX_OWNER_LEN: usize = 64;
const MAX_TOPIC_LEN: usize = 127;
/// Retry topics, dead-letter topics and journals embed other names, so they may be longer.
const MAX_DERIVED_TOPIC_LEN: usize = 255;
/// RocketMQ 4.x allows 255, but such a group could have no retry topic.
const MAX_GROUP_LEN: usize = MAX_DERIVED_TOPIC_LEN - RETRY_PREFIX.len();

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("the {kind} name is empty")]
    Empty { kind: &'static str },
    #[error("the {kind} name has {len} bytes; the limit is {limit}")]
    TooLong { kind: &'static str, len: usize, limit: usize },
    #[error("the {kind} name {name:?} may hold only ASCII letters, digits and {signs}")]
    Character { kind: &'static str, name: String, signs: String },
}

fn check(kind: &'static str, name: &str, limit: usize, signs: &[u8]) -> Result<(), NameError> {
    if name.is_empty() {
        Err(NameError::Empty { kind })
    } else if name.len() > limit {
        Err(NameError::TooLong { kind, len: name.len(), limit })
    } else if !name.bytes().all(|b| b.is_ascii_alphanumeric() || signs.contains(&b)) {
        let signs = Vec::from_iter(signs.iter().map(|&sign| char::from(sign).to_string()));
        Err(NameError::Character { kind, name: name.to_owned(), signs: signs.join(" ") })
    } else {
        Ok(())
    }
}

macro_rules! name {
    ($name:ident, $kind:literal, $limit:expr, $signs:literal) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = NameError;
            fn from_str(name: &str) -> Result<Self, NameError> {
                check($kind, name, $limit(name), $signs).map(|()| Self(name.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = NameError;
            fn try_from(name: String) -> Result<Self, NameError> {
                name.parse()
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name!(TopicName, "topic", topic_limit, b"%|_-");
name!(GroupName, "group", |_| MAX_GROUP_LEN, b"%|_-");
name!(NamespaceName, "namespace", |_| MAX_OWNER_LEN, b"|_-");
name!(TenantName, "tenant", |_| MAX_OWNER_LEN, b"|_-");
name!(ClusterName, "cluster", |_| MAX_TOPIC_LEN, b"|_-.");

/// The mark of a retry or dead-letter topic, which stands before the namespace, and the rest.
#[inline]
pub fn split_mark(name: &str) -> (&str, &str) {
    let split = |mark| Some((mark, name.strip_prefix(mark)?));
    [RETRY_PREFIX, DEAD_LETTER_PREFIX].into_iter().find_map(split).unwrap_or(("", name))
}

/// The namespace that a topic or group is in: the prefix that clients add, if there is one.
#[inline]
pub fn namespace_of(name: &str) -> &str {
    let prefix = split_mark(name).1.split_once('%').map(|(prefix, _)| prefix);
    prefix.filter(|prefix| !prefix.is_empty()).unwrap_or(DEFAULT)
}

impl Default for NamespaceName {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl Default for TenantName {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

fn topic_limit(name: &str) -> usize {
    if [RETRY_PREFIX, DEAD_LETTER_PREFIX, JOURNAL_PREFIX].iter().any(|it| name.starts_with(it)) {
        MAX_DERIVED_TOPIC_LEN
    } else {
        MAX_TOPIC_LEN
    }
}

impl TopicName {
    /// The topic whose route a producer borrows to have a new topic created.
    pub const TEMPLATE: &str = "TBW102";
    /// Carries changes to topics, groups, progress and locks.
    pub const STATE: &str = "apogee_sys_state";
    /// Holds delayed and half messages.
    pub const HELD: &str = "apogee_sys_held";

    /// Where RocketMQ holds messages with a delay level, timers and half messages.
    pub const LEVELS: &str = "SCHEDULE_TOPIC_XXXX";
    pub const WHEEL: &str = "rmq_sys_wheel_timer";
    pub const HALVES: &str = "RMQ_SYS_TRANS_HALF_TOPIC";
    /// Where it notes verdicts, and keeps the half messages that got none.
    pub const VERDICTS: &str = "RMQ_SYS_TRANS_OP_HALF_TOPIC";
    pub const ABANDONED: &str = "TRANS_CHECK_MAX_TIME_TOPIC";

    /// Whether RocketMQ keeps its own state in it.
    pub fn is_rocketmqs(name: &str) -> bool {
        matches!(name, Self::LEVELS | Self::WHEEL | Self::HALVES | Self::VERDICTS | Self::ABANDONED)
    }

    /// Whether the topic is one of ours, which clients can neither write nor read.
    pub fn is_system(&self) -> bool {
        self.starts_with(SYSTEM_PREFIX)
    }

    /// The name of the topic's journal, which holds its delayed messages for other clusters.
    pub fn journal(&self) -> Result<Self, NameError> {
        format!("{JOURNAL_PREFIX}{self}").parse()
    }

    /// The topic whose journal this is.
    #[inline]
    pub fn journaled_by(journal: &str) -> Option<&str> {
        journal.strip_prefix(JOURNAL_PREFIX)
    }

    /// The group whose retries this topic holds.
    pub fn retry_group(&self) -> Option<&str> {
        Self::retry_group_of(self)
    }

    #[inline]
    pub fn retry_group_of(topic: &str) -> Option<&str> {
        topic.strip_prefix(RETRY_PREFIX)
    }

    pub fn is_dead_letter(&self) -> bool {
        self.starts_with(DEAD_LETTER_PREFIX)
    }

    /// Whether it holds retries or dead letters.
    pub fn belongs_to_a_group(&self) -> bool {
        self.group_part().is_some()
    }

    /// What follows the prefix of such a topic.
    pub fn group_part(&self) -> Option<&str> {
        self.retry_group().or_else(|| self.strip_prefix(DEAD_LETTER_PREFIX))
    }
}

impl GroupName {
    /// The group that every broker has for tools to read with.
    pub const TOOLS: &str = "TOOLS_CONSUMER";

    /// Whether RocketMQ's brokers make it for themselves.
    pub fn is_rocketmqs(name: &str) -> bool {
        const NAMES: [&str; 6] = [
            "CID_ONS-HTTP-PROXY",
            "CID_ONSAPI_OWNER",
            "CID_ONSAPI_PERMISSION",
            "CID_ONSAPI_PULL",
            "FILTERSRV_CONSUMER",
            "SCHEDULE_CONSUMER",
        ];
        name.starts_with("CID_RMQ_SYS_") || NAMES.contains(&name)
    }

    /// RocketMQ's tools consume as these, also where groups are not created automatically.
    pub fn is_built_in(&self) -> bool {
        [Self::TOOLS, "SELF_TEST_C_GROUP"].contains(&self.as_str())
    }

    /// A name under which the broker keeps a place in queues for itself. No client may use one.
    /// `purpose` may hold a [`ClusterName`], and a few words beside it.
    pub fn system(purpose: fmt::Arguments<'_>) -> Self {
        Self(format!("{SYSTEM_PREFIX}{}", purpose.to_string().replace('.', "%")).into())
    }

    pub fn purpose(&self) -> Option<String> {
        self.strip_prefix(SYSTEM_PREFIX).map(|purpose| purpose.replace('%', "."))
    }

    pub fn is_system(&self) -> bool {
        self.starts_with(SYSTEM_PREFIX)
    }

    pub fn retry_topic(&self) -> TopicName {
        TopicName(format!("{RETRY_PREFIX}{self}").into())
    }

    /// Where the group pops the messages of `topic` that were returned to it alone.
    pub fn pop_retry_topic(&self, topic: &str) -> Result<TopicName, NameError> {
        format!("{RETRY_PREFIX}{self}_{topic}").parse()
    }

    pub fn dead_letter_topic(&self) -> TopicName {
        TopicName(format!("{DEAD_LETTER_PREFIX}{self}").into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_outside_the_alphabet_are_refused() {
        for name in ["", "a b", "../x", "a\n", "主题", "a.b"] {
            assert!(name.parse::<TopicName>().is_err(), "{name:?}");
        }
        assert_eq!("ns%Order_1-a|b".parse::<TopicName>().unwrap().as_str(), "ns%Order_1-a|b");
    }

    #[test]
    fn a_groups_own_topics_are_in_its_namespace() {
        for name in ["shop%t", "shop%a%b", "%RETRY%shop%g", "%DLQ%shop%g", "%RETRY%shop%g_x%t"] {
            assert_eq!(namespace_of(name), "shop");
        }
        for name in ["t", "%t", "%RETRY%g", "%DLQ%g", "default%t"] {
            assert_eq!(namespace_of(name), "default");
        }
        assert!("a%b".parse::<NamespaceName>().is_err());
    }

    #[test]
    fn only_derived_topics_may_pass_127_bytes() {
        assert!("t".repeat(127).parse::<TopicName>().is_ok());
        assert!("t".repeat(128).parse::<TopicName>().is_err());
        let longest: GroupName = "g".repeat(MAX_GROUP_LEN).parse().unwrap();
        assert_eq!(longest.retry_topic().parse(), Ok(longest.retry_topic()));
        assert!("g".repeat(MAX_GROUP_LEN + 1).parse::<GroupName>().is_err());
    }
}
