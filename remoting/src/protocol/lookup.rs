//! Finding single messages. The body of each reply is records, end to end.

use apogee_common::{LogOffset, Timestamp, TopicName};

crate::header! {
    /// 12.
    pub struct FindByKey {
        topic: TopicName = "topic",
        key: String = "key",
        max_messages: i32 = "maxNum",
        from_millis: i64 = "beginTimestamp",
        to_millis: i64 = "endTimestamp",
        /// The key is the id that the producer gave the message.
        unique: bool = "_UNIQUE_KEY_QUERY" or false,
        /// From 5.4 on: `K` for a key, `U` for a unique key, `T` for a tag.
        index: Option<String> = "indexType",
    }

    /// How far the index has come.
    pub struct FoundByKey {
        indexed_at: Timestamp = "indexLastUpdateTimestamp",
        indexed_offset: LogOffset = "indexLastUpdatePhyoffset",
    }

    /// 33.
    pub struct FindByOffset {
        topic: Option<String> = "topic",
        offset: LogOffset = "offset",
    }
}
