//! What a consumer does with a message that it holds: acks it, hides it anew, or gives up on it.

use std::{ops::RangeInclusive, time::Duration};

use apogee_common::{
    GroupName, LogOffset, QueueId, QueueOffset, Timestamp, TopicName, record::Record,
};
use apogee_remoting::{
    header::Value,
    protocol::{
        code,
        pop::{self, Extend, Extended},
        retries::SendBack,
    },
};
use futures_util::future::join_all;

use crate::{
    caller::Caller,
    lines::Target,
    proto::{
        Ack, AckEntry, Acked, ChangeInvisible, Changed, Code, Forward, Outcome, Resource, Status,
        Time,
    },
};

pub const MAX_INVISIBLE: Duration = Duration::from_secs(12 * 3600);
const MAX_ENTRIES: usize = 1024;

/// A group on a topic.
pub struct Source {
    pub group: GroupName,
    pub topic: TopicName,
}

impl Source {
    pub fn new(group: &Resource, topic: &Resource) -> Result<Self, Status> {
        Ok(Self { group: group.group()?, topic: topic.topic()? })
    }
}

/// One delivery: `offset popped-at queue retry-mark log-offset broker`. Its start is enough of a
/// remoting handle.
pub struct Handle<'a> {
    remoting: pop::Handle<'a>,
    offset: QueueOffset,
    queue: QueueId,
    /// The one that it was popped from.
    topic: TopicName,
    log_offset: LogOffset,
    broker: &'a str,
}

impl<'a> Handle<'a> {
    pub fn write(
        record: &Record<'_>,
        popped_at: Timestamp,
        is_retry: bool,
        broker: &str,
    ) -> String {
        let Record { queue_offset, queue, log_offset, .. } = record;
        format!("{queue_offset} {popped_at} {queue} {} {log_offset} {broker}", u8::from(is_retry))
    }

    pub fn broker(text: &str) -> &str {
        text.splitn(6, ' ').last().unwrap_or_default()
    }

    fn read(text: &'a str, Source { group, topic }: &Source) -> Result<Self, Status> {
        let read = || {
            let mut fields = text.splitn(6, ' ');
            let mut number = || fields.next()?.parse::<u64>().ok();
            let (offset, _, queue) = (number()?, number()?, number()?.try_into().ok()?);
            Some(Self {
                remoting: pop::Handle::parse(text.as_bytes())?,
                offset: QueueOffset(offset),
                queue: QueueId(queue),
                topic: if number()? == 0 {
                    topic.clone()
                } else {
                    group.pop_retry_topic(topic).ok()?
                },
                log_offset: LogOffset(number()?),
                broker: fields.next()?,
            })
        };
        read().ok_or_else(|| Status::new(Code::InvalidReceiptHandle, "no receive gave this handle"))
    }

    fn ack<'b>(&'b self, source: &'b Source) -> (Target<'b>, pop::Ack<'b>) {
        let Self { remoting: handle, offset, queue, broker, .. } = *self;
        let ack = pop::Ack { group: &source.group, topic: &self.topic, queue, handle, offset };
        (Target { topic: &source.topic, broker }, ack)
    }
}

pub fn invisible_millis(time: &Time, least: u64) -> Result<u64, Status> {
    let allowed: RangeInclusive<u64> = least..=MAX_INVISIBLE.as_millis() as u64;
    Some(time.millis()).filter(|millis| allowed.contains(millis)).ok_or_else(|| {
        let cause = format_args!("the invisible duration must be {least} ms to 12 h");
        Status::new(Code::IllegalInvisibleTime, cause)
    })
}

impl Caller {
    pub async fn ack(&self, Ack { group, topic, mut entries }: Ack) -> Result<Acked, Status> {
        let source = &Source::new(&group, &topic)?;
        match &mut entries[..] {
            [entry] => self.ack_entry(source, entry).await,
            all if all.len() <= MAX_ENTRIES => {
                join_all(Vec::from_iter(all.iter_mut().map(|it| self.ack_entry(source, it)))).await;
            }
            _ => {
                let cause = format_args!("a request may ack up to {MAX_ENTRIES} messages");
                return Err(Status::new(Code::BadRequest, cause));
            }
        }
        Ok(Acked { status: Status::of_all(entries.iter().flat_map(|it| &it.status)), entries })
    }

    async fn ack_entry(&self, source: &Source, entry: &mut AckEntry) {
        entry.status = Some(self.ack_one(source, &entry.handle).await.err().unwrap_or(Status::OK));
    }

    pub async fn ack_one(&self, source: &Source, text: &str) -> Result<(), Status> {
        self.client.loans.end(source, text);
        let handle = Handle::read(text, source)?;
        let (target, ack) = handle.ack(source);
        self.ask(target, code::ACK, ack).await.map(drop)
    }

    /// Returns the time for the handle from now on.
    pub async fn extend(
        &self,
        source: &Source,
        text: &str,
        how: Extend,
    ) -> Result<Timestamp, Status> {
        let handle = Handle::read(text, source)?;
        let (target, ack) = handle.ack(source);
        Ok(self.ask(target, code::EXTEND, (ack, how)).await?.header::<Extended>()?.popped_at)
    }

    /// The new handle ends the renewals of the old one, on whichever entry point they run.
    pub async fn change_invisible(&self, request: ChangeInvisible) -> Result<Changed, Status> {
        let (source, old) = (Source::new(&request.group, &request.topic)?, request.handle);
        let invisible_millis = invisible_millis(&request.invisible, 0)?;
        self.client.loans.end(&source, &old);
        let extended =
            self.extend(&source, &old, Extend { invisible_millis, keeps_handle: false }).await;
        // Java takes the reply's handle even from a failure.
        Ok(match extended.map(|it| it.to_string()) {
            Ok(popped_at) => {
                let fields =
                    old.split(' ').enumerate().map(|(n, it)| if n == 1 { &popped_at } else { it });
                Changed { status: Status::OK, handle: Vec::from_iter(fields).join(" ") }
            }
            Err(status) => Changed { status, handle: old },
        })
    }

    pub async fn forward(&self, request: Forward) -> Result<Outcome, Status> {
        let (source, text) = (&Source::new(&request.group, &request.topic)?, &request.handle);
        let handle = Handle::read(text, source)?;
        // A message that is done or has gone to another must not be buried. An SDK would repeat a
        // refused call for ever, and hold up its queue.
        match self.extend(source, text, self.client.renewal()).await {
            Err(status) if status.code() == Code::InvalidReceiptHandle => return Ok(Outcome::OK),
            held => held?,
        };
        let (group, offset) = (source.group.clone(), handle.log_offset);
        let letter = SendBack { group, offset, delay_level: -1, max_retries: None };
        self.ask(handle.ack(source).0, code::SEND_BACK, letter).await?;
        self.ack_one(source, text).await.map(|()| Outcome::OK)
    }
}
