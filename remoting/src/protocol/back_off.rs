//! A group's own back-off, from its `groupRetryPolicy`.

use apogee_common::GroupSettings;
use serde::Deserialize;

/// As in RocketMQ, a list of delays is read from its third on.
const FIRST_OF_LIST: usize = 2;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
pub enum BackOff {
    Exponential {
        #[serde(rename = "exponentialRetryPolicy")]
        growth: Growth,
    },
    Customized {
        #[serde(rename = "customizedRetryPolicy")]
        list: List,
    },
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Growth {
    pub initial: u64,
    pub max: u64,
    pub multiplier: u64,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct List {
    pub next: Vec<u64>,
}

impl BackOff {
    /// `None` unless the policy names delays. RocketMQ's tools give every group one that does not.
    pub fn of(group: &GroupSettings) -> Option<Self> {
        serde_json::from_str(group.retry_policy.as_ref()?).ok()
    }

    /// The delay of the retry that follows so many others.
    pub fn millis(&self, retries: u32) -> u64 {
        match self {
            Self::Exponential { growth: Growth { initial, max, multiplier } } => {
                initial.saturating_mul(multiplier.saturating_pow(retries)).min(*max)
            }
            Self::Customized { list: List { next } } => {
                next.get(FIRST_OF_LIST + retries as usize).or(next.last()).copied().unwrap_or(0)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn policies_give_rocketmqs_delays() {
        let delays = |policy: &str| {
            let group = GroupSettings { retry_policy: Some(policy.into()), ..Default::default() };
            BackOff::of(&group).map(|it| [0, 1, 99].map(|retries| it.millis(retries)))
        };
        let growth = r#""exponentialRetryPolicy":{"initial":5,"max":70,"multiplier":3}"#;
        let list = r#""customizedRetryPolicy":{"next":[1,2,3,4,5]}"#;
        assert_eq!(
            delays(&format!(r#"{{"type":"EXPONENTIAL",{growth},{list}}}"#)),
            Some([5, 15, 70])
        );
        assert_eq!(delays(&format!(r#"{{"type":"CUSTOMIZED",{growth},{list}}}"#)), Some([3, 4, 5]));
        assert_eq!(delays(r#"{"type":"CUSTOMIZED"}"#), None);
    }
}
