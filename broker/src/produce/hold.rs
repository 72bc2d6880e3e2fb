//! Recognising the messages that must not join their queue yet.

use std::{sync::Arc, time::Duration};

use apogee_common::{
    MessageId, QueueOffset, Timestamp,
    properties::{Properties, UNIQUE_KEY},
    record::{Draft, sys_flag},
};
use apogee_store::{Appender, Change, Topic};

use super::{Held, Message, Produce, Receipt, SendError, Stored};
use crate::{
    timers::delay,
    traffic::Kind,
    transactions::{IMMUNITY_SECONDS, IS_HALF, PRODUCER_GROUP},
};

/// Each is kept in memory until its verdict.
const MAX_OPEN_TRANSACTIONS: usize = 500_000;
const MAX_GROUP_LEN: usize = 255;

#[derive(Clone)]
pub(super) enum Hold {
    Until(Timestamp),
    ForVerdict { producer_group: Arc<str>, immunity_millis: Option<u64> },
}

impl Hold {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Until(_) => Kind::Delayed,
            Self::ForVerdict { .. } => Kind::Half,
        }
    }

    pub fn store(&self, log: &mut Appender<'_>, topic: &Topic, draft: &Draft<'_>) -> Stored {
        let (change, due) = match self.clone() {
            Self::Until(due) => {
                let due = log.due(due);
                (Change::Schedule { topic: topic.id, due }, Some(due))
            }
            Self::ForVerdict { producer_group, immunity_millis } => {
                let change = Change::Prepare { topic: topic.id, producer_group, immunity_millis };
                (change, None)
            }
        };
        let at = match due {
            Some(_) => log.hold_openly(&topic.name, draft, [change])?,
            None => log.hold(
                &Draft { sys_flag: draft.sys_flag | sys_flag::PREPARED, ..*draft },
                [change],
            )?,
        };
        let unique_key = Properties(draft.properties).get(UNIQUE_KEY).unwrap_or_default();
        let unique_key = String::from_utf8_lossy(unique_key).into_owned();
        Ok(Receipt {
            queue: draft.queue,
            offset: QueueOffset(0),
            ids: [MessageId { broker: at.store_host, offset: at.log_offset }].into(),
            held: Some(Box::new(Held { topic: topic.name.clone(), unique_key, due })),
            delay: Duration::ZERO,
        })
    }
}

impl Produce {
    pub(super) fn hold(
        &self,
        properties: Properties<'_>,
        message: &Message<'_>,
    ) -> Result<Option<Hold>, SendError> {
        if message.is_immediate {
            return Ok(None);
        }
        const KEYS: [&[u8]; 8] = {
            let [a, b, c, d, e] = delay::KEYS;
            [a, b, c, d, e, IS_HALF, PRODUCER_GROUP, IMMUNITY_SECONDS]
        };
        let [delay @ .., is_half, group, immunity] = properties.pick(KEYS);
        let ([level, ..], due) = (delay, self.delays.due(delay, Timestamp::now())?);
        let is_half = is_half.is_some_and(|it| it.eq_ignore_ascii_case(b"true"));
        if !is_half && message.sys_flag & sys_flag::TRANSACTION == sys_flag::PREPARED {
            return Err(SendError::Half("TRAN_MSG"));
        }
        // A 4.x consumer's own retry of a committed message still has the mark.
        if !is_half || message.reconsume_times > 0 && level.is_some_and(|it| it != b"0") {
            return Ok(due.map(Hold::Until));
        }
        if self.rejects_transactions {
            return Err(SendError::NoTransactions);
        }
        if self.store.open_transactions() >= MAX_OPEN_TRANSACTIONS {
            return Err(SendError::TooManyTransactions(MAX_OPEN_TRANSACTIONS));
        }
        let text = |value| str::from_utf8(value).ok();
        let group = group.and_then(text).filter(|group| group.len() <= MAX_GROUP_LEN);
        // As in RocketMQ, anything but a number of seconds, such as -1, means the broker's own time.
        let immunity = immunity.and_then(text).and_then(|seconds| seconds.parse::<u64>().ok());
        Ok(Some(Hold::ForVerdict {
            producer_group: group.ok_or(SendError::Half("PGROUP, of up to 255 bytes"))?.into(),
            immunity_millis: immunity.map(|seconds| seconds.saturating_mul(1000)),
        }))
    }
}
