//! Sends that cannot be stored in their turn: they wait for room under a backlog quota, for a census
//! of topics, or for a thread that may block.
//!
//! The connection goes on meanwhile, because it may also carry the commits that make room.

use std::{sync::Arc, time::Duration};

use apogee_remoting::{frame::Head, server::Replies};
use apogee_store::Wait;
use foldhash::HashMap;
use tokio::{
    sync::{
        Semaphore,
        oneshot::{self, error::TryRecvError},
    },
    time::{Instant, sleep},
};

use super::{
    Capabilities, Session,
    answer::{encode, off_reactor},
    refusal::Refused,
    send::Appended,
};
use crate::{
    produce::{Message, SendError, Sends},
    topics::TopicError,
};

const ROOM_POLL: Duration = Duration::from_millis(10);

/// For each topic, what closes once its last parked send is through. Later sends queue behind that,
/// to keep their order.
#[derive(Default)]
pub struct Lines(HashMap<String, oneshot::Receiver<()>>);

impl Lines {
    #[inline]
    pub fn has(&mut self, topic: &str) -> bool {
        if self.0.is_empty() {
            return false;
        }
        self.0.retain(|_, last| last.try_recv() == Err(TryRecvError::Empty));
        self.0.contains_key(topic)
    }
}

/// Whether a send that failed so should be parked.
pub fn may_pass_later(error: &SendError) -> bool {
    use SendError::{OverQuota, Topic, WouldBlock};
    matches!(error, WouldBlock | Topic(TopicError::Uncounted) | OverQuota { holds: true, .. })
}

struct Parked {
    parts: Arc<Capabilities>,
    head: Head,
    /// Without what it had borrowed, which follows.
    message: Message<'static>,
    names: [String; 2],
    bytes: [Vec<u8>; 2],
    deadline: Instant,
}

impl Session {
    #[cold]
    pub(super) fn park(&mut self, head: Head, message: &Message<'_>, replies: &mut Replies) {
        let Message { topic, template: (template, queues), properties, body, .. } = *message;
        let parked = Arc::new(Parked {
            parts: self.parts.clone(),
            head,
            message: Message {
                topic: "",
                template: ("", queues),
                properties: &[],
                body: &[],
                ..*message
            },
            names: [topic.into(), template.into()],
            bytes: [properties.into(), body.into()],
            deadline: Instant::now() + self.parts.config.backlog_hold,
        });
        let ((through, own), turns) = (oneshot::channel(), self.blocking.clone());
        let ahead = self.lines.0.insert(topic.into(), own);
        replies.defer(properties.len() + body.len(), async move {
            if let Some(ahead) = ahead {
                ahead.await.ok();
            }
            let appended = parked.store(&turns).await;
            drop(through);
            match appended {
                Ok(appended) => appended.answer(&parked.parts).await,
                Err(refused) => {
                    parked.parts.traffic.sends.record(
                        (head.code, refused.0.code),
                        Duration::ZERO,
                        1,
                    );
                    encode::<()>(head, Err(refused))
                }
            }
        });
    }
}

impl Parked {
    async fn store(self: &Arc<Self>, turns: &Semaphore) -> Result<Appended, Refused> {
        let mut is_counted = false;
        loop {
            let mut outcome = self.attempt(Wait::Never);
            if matches!(outcome, Err(SendError::WouldBlock)) {
                let this = self.clone();
                outcome = off_reactor(turns, move || Ok(this.attempt(Wait::ForDisk))).await?;
            }
            match outcome {
                Ok(appended) => return Ok(appended),
                Err(SendError::Topic(TopicError::Uncounted)) if !is_counted => {
                    self.parts.count_topics().await;
                    is_counted = true;
                }
                Err(error) if may_pass_later(&error) && Instant::now() < self.deadline => {
                    sleep(ROOM_POLL).await;
                    is_counted = false;
                }
                Err(error) => {
                    self.parts.produce.count_refusal(&self.names[0], &error);
                    return Err(error.into());
                }
            }
        }
    }

    fn attempt(&self, wait: Wait) -> Result<Appended, SendError> {
        let ([topic, template], [properties, body]) = (&self.names, &self.bytes);
        let template = (&**template, self.message.template.1);
        let (message, mut sends) =
            (Message { topic, template, properties, body, ..self.message }, Sends::default());
        self.parts.produce.add(&mut sends, self.head, &message, wait)?;
        Ok(Appended::new(&self.parts, self.parts.store.tenure(), sends))
    }
}
