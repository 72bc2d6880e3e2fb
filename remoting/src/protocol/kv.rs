//! The key-value config that a name server keeps.

/// The namespace that maps an ordered topic to its queues: `broker-a:8;broker-b:8`.
pub const ORDERED_TOPICS: &str = "ORDER_TOPIC_CONFIG";

crate::header! {
    /// 100.
    pub struct PutKv {
        namespace: String = "namespace",
        key: String = "key",
        value: String = "value",
    }

    /// 101, answered with [`KvValue`]; 102.
    pub struct KvKey {
        namespace: String = "namespace",
        key: String = "key",
    }

    pub struct KvValue {
        value: String = "value",
    }

    /// 219, answered with a [`Table`](super::Table).
    pub struct ListKv {
        namespace: String = "namespace",
    }
}
