//! Who may make which request of a broker.
//!
//! A rule decodes a request with the type that its handler uses, so the two cannot read different
//! names out of it.

use std::{collections::hash_map::Entry, sync::Arc};

use apogee_acl::{
    Caller, Guard,
    Need::{self, Admin, Either, Group, Publish, Subscribe},
    Request,
};
use apogee_common::TopicName;
use apogee_remoting::{
    frame::Frame,
    protocol::{
        code::*, groups, locks, lookup, members, offsets, pop, pull, retries, send, stats, timers,
        topics, transactions,
    },
    server::Refusal,
};
use apogee_store::TopicId;
use foldhash::HashMap;

use super::{Session, dispatch::body, refusal::Refused};
use crate::copies;

/// Replies go to the cluster's name with this after it.
const REPLY_SUFFIX: &str = "_REPLY_TOPIC";

#[derive(Default)]
pub struct Access {
    /// Of the request that is being served, if there is access control.
    pub caller: Option<Caller>,
    /// The topics of the transactions that this connection has ended.
    topics: HashMap<TopicId, TopicName>,
}

/// For a request that names its message by a log offset alone.
pub fn require_reader(caller: Option<&Caller>, record: &[u8]) -> Result<(), Refused> {
    caller.map_or(Ok(()), |caller| Ok(caller.require(Subscribe(copies::parse(record)?.topic))?))
}

impl Session {
    #[inline]
    pub(super) fn authorise(&mut self, code: i32, frame: &Frame<'_>) -> Result<(), Refused> {
        match self.parts.node.guard.as_ref().filter(|_| !frame.head().is_reply()).cloned() {
            Some(guard) => self.judge(&guard, code, frame),
            None => Ok(()),
        }
    }

    /// A code that is not listed here is refused.
    #[inline(never)]
    fn judge(&mut self, guard: &Arc<Guard>, code: i32, frame: &Frame<'_>) -> Result<(), Refused> {
        let fields = frame.fields().collect();
        let request = Request { from: self.address, code, fields, body: frame.body };
        let caller = guard.identify(&request)?;
        let need = |need: Need<'_>| caller.require(need);
        let consume =
            |group: &str, topic: &str| need(Group(group)).and_then(|()| need(Subscribe(topic)));
        macro_rules! on {
            ($type:ty, |$it:ident| $rule:expr) => {{
                let $it: $type = frame.header()?;
                $rule
            }};
        }
        let allowed = match code {
            SEND | SEND_SHORT | SEND_BATCH => on!(send::SendMessage, |it| {
                let is_trace = it.topic == self.parts.config.msg_trace_topic_name;
                if is_trace { Ok(()) } else { need(Publish(it.topic)) }
            }),
            SEND_REPLY | SEND_REPLY_SHORT => on!(send::SendMessage, |it| {
                let cluster = &*self.parts.config.broker_cluster_name;
                let is_reply = it.topic.strip_suffix(REPLY_SUFFIX) == Some(cluster);
                if is_reply { Ok(()) } else { need(Publish(it.topic)) }
            }),
            END_TRANSACTION => on!(transactions::EndTransaction, |it| {
                self.topic_of_half(it).map_or(Ok(()), |topic| need(Publish(&topic)))
            }),
            RECALL => on!(timers::Recall, |it| need(Publish(&it.handle.topic))),
            RESCHEDULE => on!(timers::Reschedule, |it| need(Publish(&it.handle.topic))),

            PULL | LITE_PULL => on!(pull::Pull, |it| consume(it.group, it.topic)),
            POP => on!(pop::Pop, |it| consume(it.group, it.topic)),
            ACK | EXTEND => on!(pop::Ack, |it| consume(it.group, it.topic)),
            AWAIT_AVAILABLE => on!(pop::AwaitAvailable, |it| consume(it.group, it.topic)),
            GET_COMMITTED_OFFSET => {
                on!(offsets::GetCommittedOffset, |it| consume(&it.group, &it.topic))
            }
            COMMIT_OFFSET => on!(offsets::CommitOffset, |it| consume(&it.group, &it.topic)),
            LIST_HOLES => on!(retries::ListHoles, |it| consume(&it.group, &it.topic)),
            BATCH_ACK => body::<pop::BatchAcks>(frame)?
                .acks
                .iter()
                .try_for_each(|it| consume(&it.group, &it.topic)),
            GET_ASSIGNMENTS => {
                body(frame).map(|it: pop::GetAssignments| consume(&it.group, &it.topic))?
            }
            LOCK_QUEUES | UNLOCK_QUEUES => {
                let locks::LockQueues { group, queues, .. } = body(frame)?;
                need(Group(&group))
                    .and_then(|()| queues.iter().try_for_each(|it| need(Subscribe(&it.topic))))
            }
            HEARTBEAT => body::<members::Heartbeat>(frame)?.consumers.iter().try_for_each(|it| {
                need(Group(&it.group))?;
                it.subscriptions.iter().try_for_each(|it| need(Subscribe(&it.topic)))
            }),
            // They touch only the caller's own connection, or nothing.
            UNREGISTER_CLIENT | CHECK_FILTER => Ok(()),
            // These two handlers check the topic, once they have read the message.
            SEND_BACK => on!(retries::SendBack, |it| need(Group(&it.group))),
            FIND_BY_OFFSET => Ok(()),
            GET_QUEUE_ENTRIES => on!(lookup::GetQueueEntries, |it| need(Subscribe(&it.topic))),
            FIND_BY_KEY => on!(lookup::FindByKey, |it| need(Subscribe(&it.topic))),

            GET_MEMBERS => on!(members::GetMembers, |it| need(Group(&it.group))),
            GET_CONSUMERS => on!(members::GetConsumers, |it| need(Group(&it.group))),
            GET_GROUP_STATS => on!(stats::GetGroupStats, |it| need(Group(&it.group))),
            LIST_DEAD_LETTERS => on!(retries::SelectDeadLetters, |it| need(Group(&it.group))),
            GET_MIN_OFFSET | GET_MAX_OFFSET | GET_EARLIEST_TIME => {
                on!(offsets::GetQueueEnd, |it| need(Either(&it.topic)))
            }
            SEARCH_OFFSET => on!(offsets::SearchOffset, |it| need(Either(&it.topic))),
            GET_TOPIC => on!(topics::GetTopic, |it| need(Either(&it.topic))),
            GET_TOPIC_STATS => on!(stats::GetTopicStats, |it| need(Either(&it.topic))),
            GET_GROUPS_OF_TOPIC => on!(groups::GetGroupsOfTopic, |it| need(Either(&it.topic))),
            LIST_TIMERS => on!(timers::ListTimers, |it| need(Either(&it.topic))),

            GET_ALL_TOPICS | GET_BUILT_IN_TOPICS | GET_ALL_GROUPS | GET_PRODUCERS
            | GET_ALL_PRODUCERS | GET_RUNNING_INFO | LIST_TRANSACTIONS => need(Admin),
            GET_BROKER_CONFIG | GET_BROKER_STATS | GET_RATES | GET_RESOURCES => need(Admin),
            GET_ACL_VERSIONS | GET_HA_STATUS | GET_HA_ADDRESS | GET_EPOCHS | RELAYED => need(Admin),
            UPDATE_TOPIC | UPDATE_TOPICS | DELETE_TOPIC | UPDATE_GROUP | UPDATE_GROUPS
            | DELETE_GROUP | UPDATE_BROKER_CONFIG | SET_CONSUME_MODE => caller.change(&request),
            RESET_OFFSETS | SKIP_MESSAGES | REPLAY_DEAD_LETTERS | SETTLE_TRANSACTION
            | CONSUME_DIRECTLY => caller.change(&request),
            CLEAN_QUEUES | CLEAN_TOPICS | EXPIRE_LOG => caller.change(&request),
            UPDATE_ACCOUNT | DELETE_ACCOUNT | SET_WHITE_LIST => caller.change(&request),
            _ => return Err(Refusal::unsupported(code).into()),
        };
        self.access.caller = Some(caller);
        Ok(allowed?)
    }

    /// `None` if the transaction is not open, so that its verdict changes nothing.
    fn topic_of_half(&mut self, verdict: transactions::EndTransaction<'_>) -> Option<TopicName> {
        let (store, known) = (&self.parts.store, &mut self.access.topics);
        let id = store.transaction(verdict.half)?.topic;
        if let Entry::Vacant(entry) = known.entry(id) {
            entry.insert(store.topics().into_iter().find(|topic| topic.id == id)?.name.clone());
        }
        known.get(&id).cloned()
    }
}
