//! Names of topics and groups. A value of these types has passed RocketMQ's rules.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

const RETRY_PREFIX: &str = "%RETRY%";
const DEAD_LETTER_PREFIX: &str = "%DLQ%";
const SYSTEM_PREFIX: &str = "apogee_sys_";

const MAX_TOPIC_LEN: usize = 127;
/// Retry and dead-letter topics embed other names, so they may be longer.
const MAX_DERIVED_TOPIC_LEN: usize = 255;
/// RocketMQ 4.x allows 255, but such a group could have no retry topic.
const MAX_GROUP_LEN: usize = MAX_DERIVED_TOPIC_LEN - RETRY_PREFIX.len();

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("the {kind} name is empty")]
    Empty { kind: &'static str },
    #[error("the {kind} name has {len} bytes; the limit is {limit}")]
    TooLong { kind: &'static str, len: usize, limit: usize },
    #[error("the {kind} name {name:?} may hold only ASCII letters, digits and % | _ -")]
    Character { kind: &'static str, name: String },
}

fn check(kind: &'static str, name: &str, limit: usize) -> Result<(), NameError> {
    if name.is_empty() {
        Err(NameError::Empty { kind })
    } else if name.len() > limit {
        Err(NameError::TooLong { kind, len: name.len(), limit })
    } else if !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"%|_-".contains(&b)) {
        Err(NameError::Character { kind, name: name.to_owned() })
    } else {
        Ok(())
    }
}

macro_rules! name {
    ($name:ident, $kind:literal, $limit:expr) => {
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
                check($kind, name, $limit(name)).map(|()| Self(name.into()))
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

name!(TopicName, "topic", topic_limit);
name!(GroupName, "group", |_| MAX_GROUP_LEN);

fn topic_limit(name: &str) -> usize {
    if name.starts_with(RETRY_PREFIX) || name.starts_with(DEAD_LETTER_PREFIX) {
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

    /// Whether the topic is one of ours, which clients can neither write nor read.
    pub fn is_system(&self) -> bool {
        self.starts_with(SYSTEM_PREFIX)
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
}

impl GroupName {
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
    fn only_derived_topics_may_pass_127_bytes() {
        assert!("t".repeat(127).parse::<TopicName>().is_ok());
        assert!("t".repeat(128).parse::<TopicName>().is_err());
        let longest: GroupName = "g".repeat(MAX_GROUP_LEN).parse().unwrap();
        assert_eq!(longest.retry_topic().parse(), Ok(longest.retry_topic()));
        assert!("g".repeat(MAX_GROUP_LEN + 1).parse::<GroupName>().is_err());
    }
}
