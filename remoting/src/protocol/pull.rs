//! Pulling messages.

use apogee_common::{QueueId, QueueOffset};

crate::header! {
    /// 11, 361.
    pub struct Pull<'a> {
        group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue: QueueId = "queueId",
        /// Clients that have lost their place send -1.
        offset: i64 = "queueOffset",
        max_messages: i32 = "maxMsgNums",
        max_bytes: Option<i32> = "maxMsgBytes",
        /// The bits below.
        flags: i32 = "sysFlag",
        /// Counts only with [`Pull::COMMIT`].
        commit_offset: i64 = "commitOffset" or -1,
        /// Counts only with [`Pull::MAY_WAIT`].
        wait_millis: i64 = "suspendTimeoutMillis" or 0,
        /// Counts only with [`Pull::HAS_SUBSCRIPTION`].
        expression: Option<&'a str> = "subscription",
        /// `TAG` if absent or empty.
        expression_type: Option<&'a str> = "expressionType",
        subscription_version: i64 = "subVersion" or 0,
    }

    /// Goes with the codes 0, 19, 20 and 21. The body is records, end to end.
    pub struct Pulled {
        next_offset: QueueOffset = "nextBeginOffset",
        min_offset: QueueOffset = "minOffset",
        max_offset: QueueOffset = "maxOffset",
        /// The replica to pull from next.
        broker_id: u64 = "suggestWhichBrokerId",
    }
}

impl Pull<'_> {
    pub const COMMIT: i32 = 1;
    pub const MAY_WAIT: i32 = 2;
    pub const HAS_SUBSCRIPTION: i32 = 4;
    pub const CLASS_FILTER: i32 = 8;

    pub fn has(&self, flag: i32) -> bool {
        self.flags & flag != 0
    }
}
