//! The calls about messages that a broker has yet to deliver: timers, transactions, dead letters
//! and holes. Of these, RocketMQ's brokers know only the recall.

use apogee_common::{MessageId, Timestamp};
use apogee_remoting::protocol::{
    code,
    retries::{Count, DeadLetters, Holes, ListHoles, SelectDeadLetters, SkipMessages},
    status,
    story::{Explain, Story},
    timers::{ListTimers, PendingTimers, Recall, RecallHandle, Reschedule, Rescheduled},
    transactions::{ListTransactions, OpenTransactions, SettleTransaction},
};

use crate::{Broker, Error, server::none_if};

impl Broker<'_> {
    pub async fn timers(self, request: &ListTimers) -> Result<PendingTimers, Error> {
        self.0.json(code::LIST_TIMERS, request).await
    }

    pub async fn recall(self, handle: &RecallHandle) -> Result<(), Error> {
        let request = Recall { topic: handle.topic.clone(), handle: handle.clone() };
        self.0.order(code::RECALL, &request, &[]).await
    }

    /// Returns the handle that takes the place of `handle`.
    pub async fn reschedule(
        self,
        handle: &RecallHandle,
        due: Timestamp,
    ) -> Result<RecallHandle, Error> {
        let request = Reschedule { handle: handle.clone(), due };
        Ok(self.0.fields::<Rescheduled>(code::RESCHEDULE, &request).await?.handle)
    }

    pub async fn transactions(self, request: &ListTransactions) -> Result<OpenTransactions, Error> {
        self.0.json(code::LIST_TRANSACTIONS, request).await
    }

    pub async fn settle(self, id: MessageId, commit: bool) -> Result<(), Error> {
        self.0.order(code::SETTLE_TRANSACTION, &SettleTransaction { id, commit }, &[]).await
    }

    pub async fn dead_letters(self, request: &SelectDeadLetters) -> Result<DeadLetters, Error> {
        self.0.json(code::LIST_DEAD_LETTERS, request).await
    }

    /// Returns how many went back to the group.
    pub async fn replay(self, request: &SelectDeadLetters) -> Result<u64, Error> {
        Ok(self.0.fields::<Count>(code::REPLAY_DEAD_LETTERS, request).await?.count)
    }

    /// `None` if this broker has no such message.
    pub async fn explain(self, request: &Explain) -> Result<Option<Story>, Error> {
        none_if(status::NOT_FOUND, self.0.json(code::EXPLAIN, request).await)
    }

    pub async fn holes(self, request: &ListHoles) -> Result<Holes, Error> {
        self.0.json(code::LIST_HOLES, request).await
    }

    /// Returns how many were skipped.
    pub async fn skip(self, request: &SkipMessages) -> Result<u64, Error> {
        Ok(self.0.fields::<Count>(code::SKIP_MESSAGES, request).await?.count)
    }
}
