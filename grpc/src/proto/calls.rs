//! The request and the reply of each call.

use bytes::Bytes;

use super::*;

messages! {
    /// Every reply starts so, which makes this the reply to any call that fails.
    Outcome {
        status: Status = "1" (message, required),
    }

    QueryRoute {
        topic: Resource = "1" (message, required),
        endpoints: Bytes = "2" (bytes = "bytes"),
    }

    Route {
        status: Status = "1" (message, required),
        queues: Vec<Queue> = "2" (message, repeated),
    }

    QueryAssignment {
        topic: Resource = "1" (message, required),
        group: Resource = "2" (message, required),
        endpoints: Bytes = "3" (bytes = "bytes"),
    }

    Assignments {
        status: Status = "1" (message, required),
        all: Vec<Assignment> = "2" (message, repeated),
    }

    Assignment {
        queue: Queue = "1" (message, required),
    }

    Heartbeat {
        group: Option<Resource> = "1" (message, optional),
        client_type: i32 = "2" (enumeration = "ClientType"),
    }

    /// Of `NotifyClientTermination`.
    Farewell {
        group: Option<Resource> = "1" (message, optional),
    }

    /// In both directions.
    Telemetry {
        status: Option<Status> = "1" (message, optional),
        settings: Option<Settings> = "2" (message, optional),
        check: Option<Check> = "5" (message, optional),
    }

    Check {
        message: Message = "1" (message, required),
        transaction_id: String = "2" (string),
    }

    /// Each is a [`Message`], decoded once they have been counted.
    SendMessages {
        messages: Vec<Bytes> = "1" (bytes = "bytes", repeated),
    }

    Sent {
        status: Status = "1" (message, required),
        entries: Vec<SentEntry> = "2" (message, repeated),
    }

    SentEntry {
        status: Status = "1" (message, required),
        id: String = "2" (string),
        transaction_id: String = "3" (string),
        offset: i64 = "4" (int64),
        recall_handle: String = "5" (string),
    }

    EndTransaction {
        topic: Resource = "1" (message, required),
        id: String = "2" (string),
        transaction_id: String = "3" (string),
        resolution: i32 = "4" (enumeration = "Resolution"),
    }

    Recall {
        topic: Resource = "1" (message, required),
        handle: String = "2" (string),
    }

    Recalled {
        status: Status = "1" (message, required),
        id: String = "2" (string),
    }

    Receive {
        group: Resource = "1" (message, required),
        queue: Queue = "2" (message, required),
        filter: Filter = "3" (message, required),
        batch_size: i32 = "4" (int32),
        invisible: Option<Time> = "5" (message, optional),
        renews: bool = "6" (bool),
        wait: Option<Time> = "7" (message, optional),
        attempt_id: Option<String> = "8" (string, optional),
    }

    /// One of the three, in a stream.
    Received {
        status: Option<Status> = "1" (message, optional),
        message: Option<Message> = "2" (message, optional),
        sent_at: Option<Time> = "3" (message, optional),
    }

    Ack {
        group: Resource = "1" (message, required),
        topic: Resource = "2" (message, required),
        entries: Vec<AckEntry> = "3" (message, repeated),
    }

    /// Only a reply's has a status.
    AckEntry {
        id: String = "1" (string),
        handle: String = "2" (string),
        status: Option<Status> = "3" (message, optional),
    }

    Acked {
        status: Status = "1" (message, required),
        entries: Vec<AckEntry> = "2" (message, repeated),
    }

    ChangeInvisible {
        group: Resource = "1" (message, required),
        topic: Resource = "2" (message, required),
        handle: String = "3" (string),
        invisible: Time = "4" (message, required),
    }

    Changed {
        status: Status = "1" (message, required),
        handle: String = "2" (string),
    }

    /// To the dead-letter topic.
    Forward {
        group: Resource = "1" (message, required),
        topic: Resource = "2" (message, required),
        handle: String = "3" (string),
    }
}
