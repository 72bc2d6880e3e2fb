//! What requests and replies are made of.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::*;

messages! {
    /// Both protobuf's `Timestamp` and its `Duration`.
    Time {
        seconds: i64 = "1" (int64),
        nanos: i32 = "2" (int32),
    }

    Status {
        code: i32 = "1" (enumeration = "Code"),
        message: String = "2" (string),
    }

    /// A topic or a group.
    Resource {
        namespace: String = "1" (string),
        name: String = "2" (string),
    }

    Filter {
        kind: i32 = "1" (enumeration = "FilterType"),
        expression: String = "2" (string),
    }

    /// Its endpoints are the client's own, sent back as they came.
    Broker {
        name: String = "1" (string),
        endpoints: Bytes = "3" (bytes = "bytes"),
    }

    Queue {
        topic: Resource = "1" (message, required),
        id: i32 = "2" (int32),
        permission: i32 = "3" (enumeration = "Permission"),
        broker: Broker = "4" (message, required),
        accepted: Vec<i32> = "5" (enumeration = "MessageType", repeated),
    }

    Digest {
        kind: i32 = "1" (enumeration = "DigestType"),
        checksum: String = "2" (string),
    }

    Message {
        topic: Resource = "1" (message, required),
        properties: BTreeMap<String, String> = "2" (btree_map = "string, string"),
        system: System = "3" (message, required),
        body: Bytes = "4" (bytes = "bytes"),
    }

    System {
        tag: Option<String> = "1" (string, optional),
        keys: Vec<String> = "2" (string, repeated),
        id: String = "3" (string),
        digest: Option<Digest> = "4" (message, optional),
        encoding: i32 = "5" (enumeration = "Encoding"),
        kind: i32 = "6" (enumeration = "MessageType"),
        born_at: Option<Time> = "7" (message, optional),
        born_host: String = "8" (string),
        stored_at: Option<Time> = "9" (message, optional),
        store_host: String = "10" (string),
        due: Option<Time> = "11" (message, optional),
        receipt_handle: Option<String> = "12" (string, optional),
        queue: i32 = "13" (int32),
        offset: Option<i64> = "14" (int64, optional),
        attempt: Option<i32> = "16" (int32, optional),
        message_group: Option<String> = "17" (string, optional),
        trace_context: Option<String> = "18" (string, optional),
        check_after: Option<Time> = "19" (message, optional),
    }

    Settings {
        client_type: Option<i32> = "1" (enumeration = "ClientType", optional),
        retry_policy: Option<RetryPolicy> = "3" (message, optional),
        publishing: Option<Publishing> = "5" (message, optional),
        subscription: Option<Subscription> = "6" (message, optional),
        metric: Option<Metric> = "8" (message, optional),
    }

    RetryPolicy {
        max_attempts: i32 = "1" (int32),
        growth: Option<Growth> = "2" (message, optional),
        list: Option<Delays> = "3" (message, optional),
    }

    Growth {
        initial: Time = "1" (message, required),
        max: Time = "2" (message, required),
        multiplier: f32 = "3" (float),
    }

    Delays {
        next: Vec<Time> = "1" (message, repeated),
    }

    Publishing {
        topics: Vec<Resource> = "1" (message, repeated),
        max_body_len: i32 = "2" (int32),
        validates_types: bool = "3" (bool),
    }

    Subscription {
        group: Resource = "1" (message, required),
        entries: Vec<SubscriptionEntry> = "2" (message, repeated),
        is_fifo: Option<bool> = "3" (bool, optional),
        batch_size: Option<i32> = "4" (int32, optional),
        wait: Option<Time> = "5" (message, optional),
    }

    SubscriptionEntry {
        topic: Resource = "1" (message, required),
        filter: Filter = "2" (message, required),
    }

    Metric {
        is_on: bool = "1" (bool),
    }
}

impl Time {
    /// Up to the end of the year 9999, after which SDKs throw.
    pub fn from_millis(millis: u64) -> Self {
        let millis = millis.min(253_402_300_799_999);
        Self { seconds: (millis / 1000).cast_signed(), nanos: (millis % 1000) as i32 * 1_000_000 }
    }

    /// Zero for a negative one.
    pub fn millis(&self) -> u64 {
        let millis =
            self.seconds.saturating_mul(1000).saturating_add((self.nanos / 1_000_000).into());
        millis.try_into().unwrap_or(0)
    }
}

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.as_millis() as u64)
    }
}
