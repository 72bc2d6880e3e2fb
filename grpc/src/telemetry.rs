//! The stream on which a client gets its settings, and a producer is asked about transactions.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use apogee_common::{GroupSettings, TopicName, record::Record};
use apogee_remoting::{
    frame::{Frame, Language},
    protocol::{back_off::BackOff, code},
};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::{
    acks::MAX_INVISIBLE,
    caller::Caller,
    connection::MAX_REQUEST_LEN,
    presence::unknown_client_type,
    proto::{
        Check, ClientType, Code, Delays, Growth, Message, Metric, Publishing, Resource,
        RetryPolicy, Settings, Status, Subscription, Telemetry, Time,
    },
    receive::{MAX_BATCH, USUAL_WAIT},
    send::transaction_id,
    wire::{Reader, Writer},
};

/// Of the checks that wait for one client to read them.
const MAX_CHECK_BYTES: usize = 16 << 20;

/// A half message's record, its broker, and its share of the bound.
type Waiting = (Bytes, Arc<str>, OwnedSemaphorePermit);

/// The way from a client's lines to its latest stream.
pub struct Checks {
    stream: Mutex<Option<mpsc::UnboundedSender<Waiting>>>,
    room: Arc<Semaphore>,
}

impl Default for Checks {
    fn default() -> Self {
        Self { stream: None.into(), room: Semaphore::new(MAX_CHECK_BYTES).into() }
    }
}

impl Checks {
    /// One that is dropped comes again.
    pub fn offer(&self, broker: &Arc<str>, notice: &Frame<'_>) {
        if notice.head().code == code::CHECK_TRANSACTION
            && let Some(stream) = &*self.stream.lock()
            && let Ok(share) = self.room.clone().try_acquire_many_owned(notice.body.len() as u32)
        {
            stream.send((Bytes::copy_from_slice(notice.body), broker.clone(), share)).ok();
        }
    }

    pub fn are_heard(&self) -> bool {
        self.stream.lock().as_ref().is_some_and(|stream| !stream.is_closed())
    }
}

impl Caller {
    pub async fn telemetry(&self, input: &mut Reader<'_>, out: &mut Writer) -> Result<(), Status> {
        let (sender, mut checks) = mpsc::unbounded_channel();
        *self.client.checks.stream.lock() = Some(sender);
        let (out, names) = (tokio::sync::Mutex::new(out), Mutex::new(BTreeMap::new()));
        let write = async |command: Telemetry| {
            let mut out = out.lock().await;
            out.push(&command);
            out.flush().await;
        };
        let answer = async {
            while let Some(command) = input.next::<Telemetry>(MAX_REQUEST_LEN).await? {
                let Some(own) = command.settings else { continue };
                let topics = own.publishing.iter().flat_map(|it| &it.topics);
                *names.lock() =
                    topics.filter_map(|it| Some((it.topic().ok()?, it.clone()))).collect();
                let settings = Some(self.settings(own).await?);
                write(Telemetry { status: Some(Status::OK), settings, check: None }).await;
            }
            Ok(())
        };
        let ask = async {
            while let Some((bytes, broker, _share)) = checks.recv().await {
                let check = self.check(&bytes, &broker, &names.lock());
                if check.is_some() {
                    write(Telemetry { status: Some(Status::OK), settings: None, check }).await;
                }
            }
        };
        tokio::select! {
            ended = answer => ended,
            // A later stream has taken its place.
            () = ask => Ok(()),
        }
    }

    /// `names` has the topics as the producer calls them. Any other goes by its full name.
    fn check(
        &self,
        bytes: &Bytes,
        broker: &str,
        names: &BTreeMap<TopicName, Resource>,
    ) -> Option<Check> {
        let half = Record::parse(bytes).ok()?;
        let full = || Resource { namespace: String::new(), name: half.topic.into() };
        let topic = names.get(half.topic).cloned().unwrap_or_else(full);
        let message = Message::shown(self.client.language, bytes, &half, topic);
        Some(Check { message, transaction_id: transaction_id(half.log_offset, broker) })
    }

    async fn settings(&self, own: Settings) -> Result<Settings, Status> {
        let settings = match (own.client_type(), own.publishing, own.subscription) {
            (ClientType::Producer, Some(own), _) => self.producer_settings(own).await?,
            (ClientType::PushConsumer | ClientType::SimpleConsumer, _, Some(own)) => {
                self.consumer_settings(own).await?
            }
            _ => return Err(unknown_client_type()),
        };
        self.announce().await;
        Ok(Settings { client_type: own.client_type, metric: Some(Metric::default()), ..settings })
    }

    async fn producer_settings(&self, own: Publishing) -> Result<Settings, Status> {
        for topic in own.topics.iter().filter_map(|it| it.topic().ok()) {
            // Where a topic takes all kinds, a producer that cannot decide would use up the checks.
            if self.message_type(&topic).await.is_ok_and(|only| only.is_some()) {
                self.client.presence.lock().publishes.insert(topic);
            }
        }
        let (initial, max) = (Time::from_millis(10), Time::from_millis(1000));
        let growth = Some(Growth { initial, max, multiplier: 2.0 });
        let max_body_len = self.client.entry.config.max_body_len as i32;
        Ok(Settings {
            retry_policy: Some(RetryPolicy { max_attempts: 3, growth, list: None }),
            publishing: Some(Publishing { max_body_len, validates_types: true, ..own }),
            ..Settings::default()
        })
    }

    async fn consumer_settings(&self, own: Subscription) -> Result<Settings, Status> {
        let (group, mut subscriptions) = (own.group.group()?, BTreeMap::new());
        for entry in &own.entries {
            subscriptions.insert(entry.topic.topic()?, entry.filter.clone());
        }
        let mut found = Ok(Arc::default());
        for topic in subscriptions.keys() {
            found = self.group(&group, topic).await;
            if found.is_ok() {
                break;
            }
        }
        // Its receives will say what is missing. But a guess would cost a FIFO group its order.
        let settings = found.or_else(|status| match status.code() {
            Code::TopicNotFound | Code::ConsumerGroupNotFound => Ok(Arc::default()),
            _ => Err(status),
        })?;
        let (mut presence, usual) =
            (self.client.presence.lock(), &self.client.entry.config.retry_delays);
        (presence.group, presence.subscriptions) = (Some(group), subscriptions);
        Ok(Settings {
            retry_policy: Some(retry_policy(&settings, usual, self.client.language)),
            subscription: Some(Subscription {
                is_fifo: Some(settings.ordered),
                batch_size: Some(MAX_BATCH),
                wait: Some(USUAL_WAIT.into()),
                ..own
            }),
            ..Settings::default()
        })
    }
}

/// Python's SDK reads only a list, whose last delay repeats. Node's reads only a growth, and without
/// one gives up on a FIFO message at once, so it gets the nearest.
fn retry_policy(group: &GroupSettings, usual: &[Duration], language: Language) -> RetryPolicy {
    let delays = match BackOff::of(group) {
        Some(BackOff::Customized { list }) if !list.next.is_empty() => {
            list.next.into_iter().map(Duration::from_millis).collect()
        }
        Some(growth @ BackOff::Exponential { .. }) => {
            let mut all =
                Vec::from_iter((0..u64::BITS).map(|n| Duration::from_millis(growth.millis(n))));
            all.dedup();
            all
        }
        _ => usual.to_vec(),
    };
    // An SDK would repeat a refused delay for ever.
    let next = Vec::from_iter(delays.into_iter().map(|it| Time::from(it.min(MAX_INVISIBLE))));
    let max_attempts = group.max_retries.max(0).saturating_add(1);
    match (language, &next[..]) {
        (Language::NODE_JS, [first, .., last] | [first @ last]) => {
            let growth = Growth { initial: first.clone(), max: last.clone(), multiplier: 2.0 };
            RetryPolicy { max_attempts, growth: Some(growth), list: None }
        }
        _ => RetryPolicy { max_attempts, growth: None, list: Some(Delays { next }) },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_delay_is_listed_up_to_the_longest_that_an_sdk_may_ask_for() {
        let growth = r#"{"initial":3600000,"max":86400000,"multiplier":5}"#;
        let policy = format!(r#"{{"type":"EXPONENTIAL","exponentialRetryPolicy":{growth}}}"#);
        let group = GroupSettings { retry_policy: Some(policy), ..GroupSettings::default() };
        let delays = retry_policy(&group, &[], Language::JAVA).list.unwrap().next;
        assert_eq!(Vec::from_iter(delays.iter().map(|it| it.seconds / 3600)), [1, 5, 12]);
        let growth = retry_policy(&group, &[], Language::NODE_JS).growth.unwrap();
        assert_eq!([growth.initial.seconds, growth.max.seconds], [3600, 12 * 3600]);
    }
}
