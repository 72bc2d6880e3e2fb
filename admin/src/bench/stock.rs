//! Sends and pulls as the Java client 5.5.0 writes them: the same fields in the same order, so
//! that a broker does the same work for ours as for an application's.

use std::io::Write;

use apogee_common::record::{Record, Records};
use apogee_common::{GroupName, QueueId, QueueOffset, Timestamp, TopicName, properties};
use apogee_remoting::frame::{Form, Frame, Head, Language, Outgoing};
use apogee_remoting::header::Header;
use apogee_remoting::protocol::{code, pull, status};

use super::Error;

pub const PULL_BATCH: u64 = 32;

const VERSION: i32 = 513;

apogee_remoting::header! {
    struct Send<'a> {
        group: &'a str = "a",
        topic: &'a str = "b",
        template: &'a str = "c",
        template_queues: u32 = "d",
        queue: QueueId = "e",
        sys_flag: i32 = "f",
        born_at: Timestamp = "g",
        flag: i32 = "h",
        properties: &'a [u8] = "i",
        reconsume_times: i32 = "j",
        unit_mode: bool = "k",
        batch: bool = "m",
        broker: &'a str = "n",
    }

    struct Pull<'a> {
        queue: QueueId = "queueId",
        max_bytes: u32 = "maxMsgBytes",
        max_count: u64 = "maxMsgNums",
        sys_flag: i32 = "sysFlag",
        suspend_millis: u32 = "suspendTimeoutMillis",
        commit_offset: u64 = "commitOffset",
        subscription: &'a str = "subscription",
        broker: &'a str = "bname",
        topic: &'a str = "topic",
        offset: QueueOffset = "queueOffset",
        expression_type: &'a str = "expressionType",
        subscription_version: u64 = "subVersion",
        group: &'a str = "consumerGroup",
    }
}

/// Whether a pull that finds nothing waits.
#[derive(Debug, Clone, Copy)]
pub enum Wait {
    No,
    LongPoll,
}

/// One queue of one broker.
#[derive(Debug, Clone, Copy)]
pub struct Queue<'a> {
    pub broker: &'a str,
    pub id: QueueId,
}

/// What all requests of a run share.
#[derive(Debug, Clone, Copy)]
pub struct Requests<'a> {
    pub form: Form,
    pub topic: &'a TopicName,
    pub group: &'a GroupName,
}

impl Requests<'_> {
    pub fn send(&self, opaque: i32, queue: Queue, message: &Message, out: &mut Vec<u8>) {
        let header = Send {
            group: self.group,
            topic: self.topic,
            template: TopicName::TEMPLATE,
            template_queues: 4,
            queue: queue.id,
            sys_flag: 0,
            born_at: Timestamp::now(),
            flag: 0,
            properties: &message.properties,
            reconsume_times: 0,
            unit_mode: false,
            batch: false,
            broker: queue.broker,
        };
        self.write(code::SEND_SHORT, opaque, &header, &message.body, out);
    }

    /// It carries its subscription, as a pull consumer's does, so it needs no heartbeat.
    pub fn pull(
        &self,
        opaque: i32,
        queue: Queue,
        from: u64,
        count: u64,
        wait: Wait,
        out: &mut Vec<u8>,
    ) {
        let header = Pull {
            queue: queue.id,
            max_bytes: 256 << 10,
            max_count: count,
            sys_flag: match wait {
                Wait::No => pull::Pull::HAS_SUBSCRIPTION,
                Wait::LongPoll => pull::Pull::HAS_SUBSCRIPTION | pull::Pull::MAY_WAIT,
            },
            suspend_millis: 15_000,
            commit_offset: 0,
            subscription: "*",
            broker: queue.broker,
            topic: self.topic,
            offset: QueueOffset(from),
            expression_type: "TAG",
            subscription_version: 0,
            group: self.group,
        };
        self.write(code::PULL, opaque, &header, &[], out);
    }

    fn write<'h>(
        &self,
        code: i32,
        opaque: i32,
        header: &impl Header<'h>,
        body: &[u8],
        out: &mut Vec<u8>,
    ) {
        let (form, language, start) = (self.form, Language::JAVA, out.len());
        let head = Head { form, code, language, version: VERSION, opaque, flag: 0 };
        Outgoing::new(head, header).write_head(body.len(), out);
        if form == Form::Json {
            add_java_member(start, out);
        }
        out.extend_from_slice(body);
    }
}

/// Java's JSON header has a member that no receiver needs, but that each must read past.
fn add_java_member(frame_start: usize, out: &mut Vec<u8>) {
    const OUR_END: &[u8] = br#""version":513}"#;
    const JAVA_END: &[u8] = br#""serializeTypeCurrentRPC":"JSON","version":513}"#;
    out.truncate(out.len() - OUR_END.len());
    out.extend_from_slice(JAVA_END);
    for length in out[frame_start..].as_chunks_mut().0.iter_mut().take(2) {
        let added = (JAVA_END.len() - OUR_END.len()) as u32;
        *length = (u32::from_be_bytes(*length) + added).to_be_bytes();
    }
}

/// A message with a tag and a unique key, which is sent again and again under new keys.
pub struct Message {
    key: u128,
    properties: Vec<u8>,
    body: Vec<u8>,
}

impl Message {
    const KEY_AT: usize = properties::UNIQUE_KEY.len() + 1;
    const KEY_LEN: usize = 32;

    pub fn new(body_len: u32) -> Self {
        let mut list = Vec::new();
        properties::push(&mut list, properties::UNIQUE_KEY, &[b'0'; Self::KEY_LEN]);
        properties::push(&mut list, properties::WAIT, b"true");
        properties::push(&mut list, properties::TAGS, b"bench");
        let body = (0..body_len).map(|_| fastrand::alphanumeric() as u8).collect();
        Self { key: fastrand::u128(..), properties: list, body }
    }

    pub fn renew_key(&mut self) {
        self.key = self.key.wrapping_add(1);
        // Cannot fail: the digits fill their place exactly.
        let _ = write!(&mut self.properties[Self::KEY_AT..], "{:032X}", self.key);
    }

    pub fn key(&self) -> &[u8] {
        &self.properties[Self::KEY_AT..][..Self::KEY_LEN]
    }

    pub fn body_len(&self) -> usize {
        self.body.len()
    }
}

/// Codes 10 to 12, which clients return as results, are failures here.
pub fn expect_success(request: &'static str, reply: &Frame) -> Result<(), Error> {
    match reply.head().code {
        status::SUCCESS => Ok(()),
        code => {
            let remark = String::from_utf8_lossy(reply.remark()).into_owned();
            Err(Error::Refused { request, code, remark })
        }
    }
}

/// Visits the records of a pull's reply, which must follow on from `next`, and advances `next`.
pub fn pulled(reply: &Frame, next: &mut u64, mut visit: impl FnMut(&Record)) -> Result<(), Error> {
    expect_success("pull", reply)?;
    if reply.body.is_empty() {
        return Err(Error::Unexpected("a successful pull without messages"));
    }
    for record in Records(reply.body) {
        let record = record?;
        if record.queue_offset != QueueOffset(*next) {
            return Err(Error::Unexpected("a pull's messages out of sequence"));
        }
        *next += 1;
        visit(&record);
    }
    Ok(())
}
