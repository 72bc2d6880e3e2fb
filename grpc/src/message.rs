//! An SDK's message as properties and a body, and a record as an SDK's message.

use std::io::Read;

use apogee_common::{
    properties::{self, KEYS, RESERVED_PREFIX, TAGS, UNIQUE_KEY},
    record::{Record, inflate, sys_flag},
};
use apogee_remoting::frame::Language;
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use md5::{Digest as _, Md5};

use crate::proto::{
    Code, Digest, DigestType, Encoding, Message, MessageType, Resource, Status, System, Time,
};

const BORN_HOST: &[u8] = b"__BORNHOST";
const MESSAGE_GROUP: &[u8] = b"__SHARDINGKEY";
const TRACE_CONTEXT: &[u8] = b"TRACE_CONTEXT";
const DUE: &[u8] = b"TIMER_DELIVER_MS";
const FIRED_AT: &[u8] = b"TIMER_OUT_MS";
const IS_HALF: &[u8] = b"TRAN_MSG";
const PRODUCER_GROUP: &[u8] = b"PGROUP";
const CHECK_AFTER: &[u8] = b"CHECK_IMMUNITY_TIME_IN_SECONDS";
/// Of a body that a remoting client has compressed.
const MAX_INFLATED_LEN: usize = 16 << 20;

/// Whether brokers or remoting clients give this key a meaning, so that it is no user's.
#[rustfmt::skip]
fn is_system(key: &[u8]) -> bool {
    key.starts_with(RESERVED_PREFIX) || matches!(
        key,
        KEYS | TAGS | UNIQUE_KEY | BORN_HOST | DUE | FIRED_AT | IS_HALF | PRODUCER_GROUP
        | b"1ST_POP_TIME" | b"ARRIVE_TIME" | b"BORN_TIMESTAMP" | b"BUYER_ID" | b"CLUSTER"
        | b"CONSUME_START_TIME" | b"CORRECTION_FLAG" | b"CORRELATION_ID" | b"DELAY"
        | b"DLQ_ORIGIN_MESSAGE_ID" | b"DLQ_ORIGIN_TOPIC" | b"DUP_INFO" | b"EXTEND_UNIQ_INFO"
        | b"INNER_MULTI_QUEUE_OFFSET" | b"INSTANCE_ID" | b"MAX_OFFSET" | b"MAX_RECONSUME_TIMES"
        | b"MIN_OFFSET" | b"MQ2_FLAG" | b"MSG_REGION" | b"MSG_TYPE" | b"ORIGIN_MESSAGE_ID"
        | b"POP_CK" | b"POP_CK_OFFSET" | b"PUSH_REPLY_TIME" | b"REAL_QID" | b"REAL_TOPIC"
        | b"RECONSUME_TIME" | b"REPLY_TO_CLIENT" | b"RETRY_TOPIC" | b"TIMER_DELAY_LEVEL"
        | b"TIMER_DELAY_MS" | b"TIMER_DELAY_SEC" | b"TIMER_DEL_UNIQKEY" | b"TIMER_DEQUEUE_MS"
        | b"TIMER_ENQUEUE_MS" | b"TIMER_ROLL_TIMES" | b"TRACE_ON" | b"TRANSFER_FLAG"
        | b"TRAN_PREPARED_QUEUE_OFFSET" | b"TTL" | b"WAIT" | b"__CRC32#"
    )
}

impl System {
    pub fn group(&self) -> Option<&str> {
        self.message_group.as_deref().filter(|group| !group.is_empty())
    }
}

impl Message {
    /// By what it has, whatever it calls itself.
    pub fn kind(&self) -> Result<MessageType, Status> {
        let system = &self.system;
        match (system.kind(), system.due.is_some(), system.group().is_some()) {
            (MessageType::Unspecified, ..) if system.kind != 0 => {
                Err(Status::new(Code::Unsupported, "lite and priority messages are not supported"))
            }
            (MessageType::Transaction, false, _) => Ok(MessageType::Transaction),
            (MessageType::Transaction, true, _) => {
                let cause = "a transactional message cannot be delayed";
                Err(Status::new(Code::MessagePropertyConflictWithType, cause))
            }
            (_, true, _) => Ok(MessageType::Delay),
            (_, _, true) => Ok(MessageType::Fifo),
            _ => Ok(MessageType::Normal),
        }
    }

    pub fn stored_properties(&self, topic: &str) -> Result<Vec<u8>, Status> {
        let (system, mut out) = (&self.system, Vec::with_capacity(256));
        let mut push = |key: &[u8], value: &str, code| {
            if key.iter().chain(value.as_bytes()).any(|byte| matches!(byte, 1 | 2)) {
                return Err(Status::new(code, "the bytes 0x01 and 0x02 can only be in the body"));
            }
            if !value.is_empty() {
                properties::push(&mut out, key, value.as_bytes());
            }
            Ok(())
        };
        for (key, value) in &self.properties {
            if key.is_empty() || is_system(key.as_bytes()) {
                let cause = format_args!("the property {key:?} is the system's");
                return Err(Status::new(Code::IllegalMessagePropertyKey, cause));
            }
            push(key.as_bytes(), value, Code::IllegalMessagePropertyKey)?;
        }
        if system.id.trim().is_empty() {
            return Err(Status::new(Code::IllegalMessageId, "the message has no id"));
        }
        if system.tag().contains('|') {
            return Err(Status::new(Code::IllegalMessageTag, "a tag cannot have a |"));
        }
        push(UNIQUE_KEY, &system.id, Code::IllegalMessageId)?;
        push(TAGS, system.tag(), Code::IllegalMessageTag)?;
        push(KEYS, &system.keys.join(" "), Code::IllegalMessageKey)?;
        push(MESSAGE_GROUP, system.message_group(), Code::IllegalMessageGroup)?;
        push(TRACE_CONTEXT, system.trace_context(), Code::BadRequest)?;
        push(BORN_HOST, &system.born_host, Code::BadRequest)?;
        if let Some(due) = &system.due {
            push(DUE, &due.millis().to_string(), Code::BadRequest)?;
        }
        if system.kind() == MessageType::Transaction {
            push(IS_HALF, "true", Code::BadRequest)?;
            push(PRODUCER_GROUP, topic, Code::BadRequest)?;
            if let Some(after) = &system.check_after {
                push(CHECK_AFTER, &after.seconds.to_string(), Code::BadRequest)?;
            }
        }
        Ok(out)
    }

    /// Remoting clients cannot read gzip, so it is undone. Returns the bytes that this took.
    pub fn inflate(&mut self, limit: usize) -> Result<usize, Status> {
        if self.system.encoding() != Encoding::Gzip {
            return Ok(0);
        }
        let mut plain = Vec::new();
        let read = MultiGzDecoder::new(&*self.body).take(limit as u64 + 1).read_to_end(&mut plain);
        read.map_err(|error| Status::new(Code::MessageCorrupted, error))?;
        self.body = plain.into();
        Ok(self.body.len())
    }

    /// One of `records`, for one SDK. Only Java's is known to read all of remoting's codecs, and the
    /// SDKs do not write a CRC alike.
    pub fn shown(
        language: Language,
        records: &Bytes,
        record: &Record<'_>,
        topic: Resource,
    ) -> Self {
        let (is_java, stored) = (language == Language::JAVA, records.slice_ref(record.body));
        let (body, encoding) = if record.sys_flag & sys_flag::COMPRESSED == 0 {
            (stored, Encoding::Identity)
        } else if !is_java && let Ok(plain) = inflate(&stored, record.sys_flag, MAX_INFLATED_LEN) {
            (plain.into_owned().into(), Encoding::Identity)
        } else {
            // The protocol has this one name for every codec.
            (stored, Encoding::Gzip)
        };
        let (kind, checksum) = match is_java {
            true => (DigestType::Crc32, format!("{:X}", crc32fast::hash(&body))),
            false => (DigestType::Md5, hex::encode_upper(Md5::digest(&body))),
        };
        let mut message = Message { topic, body, ..Message::default() };
        let system = &mut message.system;
        *system = System {
            digest: Some(Digest { kind: kind.into(), checksum }),
            encoding: encoding.into(),
            born_at: Some(Time::from_millis(record.born_at.0)),
            stored_at: Some(Time::from_millis(record.stored_at.0)),
            store_host: record.store_host.to_string(),
            queue: record.queue.0.cast_signed(),
            offset: Some(record.queue_offset.0.cast_signed()),
            attempt: Some(record.reconsume_times.saturating_add(1)),
            ..System::default()
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        for (key, value) in record.properties {
            match key {
                UNIQUE_KEY => system.id = text(value),
                TAGS => system.tag = Some(text(value)),
                KEYS => {
                    system.keys =
                        value.split(|&b| b == b' ').filter(|it| !it.is_empty()).map(text).collect()
                }
                MESSAGE_GROUP => system.message_group = Some(text(value)),
                TRACE_CONTEXT => system.trace_context = Some(text(value)),
                BORN_HOST => system.born_host = text(value),
                DUE | FIRED_AT => system.due = text(value).parse().ok().map(Time::from_millis),
                IS_HALF if value == b"true" => system.set_kind(MessageType::Transaction),
                _ if key == CHECK_AFTER || is_system(key) => {}
                _ => drop(message.properties.insert(text(key), text(value))),
            }
        }
        if system.born_host.is_empty() {
            system.born_host = record.born_host.ip().to_string();
        }
        message.system.kind = message.kind().unwrap_or(MessageType::Transaction).into();
        message
    }
}
