//! Who may make which request of a broker.
//!
//! A rule decodes a request with the type that its handler uses, so the two cannot read different
//! names out of it.

use std::{collections::hash_map::Entry, sync::Arc};

use apogee_acl::{
    Caller, Denial, Guard,
    Need::{self, Admin, Either, Group, Manage, Manager, Publish, Subscribe},
    Request,
};
use apogee_common::{LogOffset, TopicName};
use apogee_remoting::{
    frame::Frame,
    protocol::{
        code::*, groups, links, locks, lookup, members, offsets, pop, pull, replication, retries,
        running, send, stats, story, timers, topics, translated::TimeProof,
    },
    server::Refusal,
};
use apogee_store::{Store, TopicId};
use foldhash::HashMap;

use super::{Session, dispatch::body, refusal::Refused};
use crate::{copies, retries::poppers};

/// Replies go to the cluster's name with this after it.
const REPLY_SUFFIX: &str = "_REPLY_TOPIC";
const FOR_MANAGERS: [i32; 9] = [
    GET_RUNNING_INFO,
    UPDATE_TOPIC,
    DELETE_TOPIC,
    UPDATE_GROUP,
    DELETE_GROUP,
    SET_CONSUME_MODE,
    RESET_OFFSETS,
    SKIP_MESSAGES,
    REPLAY_DEAD_LETTERS,
];

/// What the gRPC front door asks. Its proof does not cover the request, so it is good for no more.
const FOR_SDKS: [i32; 12] = [
    SEND_SHORT,
    END_TRANSACTION,
    RECALL,
    POP,
    AWAIT_AVAILABLE,
    ACK,
    EXTEND,
    SEND_BACK,
    HEARTBEAT,
    UNREGISTER_CLIENT,
    GET_TOPIC,
    GET_GROUP,
];

#[derive(Default)]
pub struct Access {
    /// Of the request that is being served, if there is access control.
    pub caller: Option<Caller>,
    /// The topics of the transactions that this connection has ended.
    topics: HashMap<TopicId, TopicName>,
}

/// A retry topic is its group's, unless a group of a shorter name pops its replayed letters from it.
fn require(store: &Store, caller: &Caller, need: Need<'_>) -> Result<(), Denial> {
    if let Publish(topic) | Subscribe(topic) | Either(topic) = need
        && let Some((group, origin)) = poppers(store, topic).first()
    {
        return caller.require(Group(group)).and_then(|()| caller.require(Subscribe(origin)));
    }
    caller.require(need)
}

/// For a request that names its message by a log offset alone.
pub fn require_reader(
    store: &Store,
    caller: Option<&Caller>,
    record: &[u8],
) -> Result<(), Refused> {
    caller.map_or(Ok(()), |it| Ok(require(store, it, Subscribe(copies::parse(record)?.topic))?))
}

/// For a pull or pop that has waited, perhaps for longer than its account has lasted.
#[inline]
pub fn require_still(
    store: &Store,
    caller: Option<&Caller>,
    group: &str,
    topic: &str,
) -> Result<(), Refused> {
    let Some(caller) = caller.map(Caller::renewed).transpose()? else { return Ok(()) };
    Ok([Group(group), Subscribe(topic)]
        .into_iter()
        .try_for_each(|it| require(store, &caller, it))?)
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
        let caller = match frame.header()? {
            TimeProof { access_key, signed_time: Some(time), signature }
                if FOR_SDKS.contains(&code) =>
            {
                let signed = signature.map(|signature| (time, signature));
                guard.identify_by_time((self.address, code), access_key, signed)?
            }
            _ => guard.identify(&request)?,
        };
        let need = |need: Need<'_>| require(&self.parts.store, &caller, need);
        let consume =
            |group: &str, topic: &str| need(Group(group)).and_then(|()| need(Subscribe(topic)));
        let change =
            |names: &[&str]| caller.change_with(names.iter().map(|it| Manage(it)), &request);
        // A stranger hears nothing of what is wrong with an admin's request.
        if FOR_MANAGERS.contains(&code) {
            need(Manager)?;
        }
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
            UNREGISTER_CLIENT => on!(members::UnregisterClient, |it| {
                let group = it.consumer_group.filter(|group| !group.is_empty());
                group.map_or(Ok(()), |group| need(Group(&group)))
            }),
            CHECK_FILTER => Ok(()),
            // These three handlers check the topic, once they have found the message.
            SEND_BACK => on!(retries::SendBack, |it| need(Group(&it.group))),
            FIND_BY_OFFSET | END_TRANSACTION => Ok(()),
            GET_QUEUE_ENTRIES => on!(lookup::GetQueueEntries, |it| match &it.group {
                Some(group) => consume(group, &it.topic),
                None => need(Subscribe(&it.topic)),
            }),
            FIND_BY_KEY => on!(lookup::FindByKey, |it| need(Subscribe(&it.topic))),
            EXPLAIN => on!(story::Explain, |it| need(Subscribe(&it.topic))),

            GET_GROUP => on!(groups::GetGroup, |it| need(Group(&it.group))),
            GET_MEMBERS => on!(members::GetMembers, |it| need(Group(&it.group))),
            GET_CONSUMERS => on!(members::GetConsumers, |it| need(Group(&it.group))),
            GET_GROUP_STATS => on!(stats::GetGroupStats, |it| {
                need(Group(&it.group))
                    .and_then(|()| it.topics().try_for_each(|it| need(Either(it))))
            }),
            LIST_DEAD_LETTERS => on!(retries::SelectDeadLetters, |it| need(Group(&it.group))),
            GET_MIN_OFFSET | GET_MAX_OFFSET | GET_EARLIEST_TIME => {
                on!(offsets::GetQueueEnd, |it| need(Either(&it.topic)))
            }
            SEARCH_OFFSET => on!(offsets::SearchOffset, |it| need(Either(&it.topic))),
            GET_TOPIC => on!(topics::GetTopic, |it| need(Either(&it.topic))),
            GET_TOPIC_STATS => on!(stats::GetTopicStats, |it| need(Either(&it.topic))),
            GET_GROUPS_OF_TOPIC => on!(groups::GetGroupsOfTopic, |it| need(Either(&it.topic))),
            LIST_TIMERS => on!(timers::ListTimers, |it| need(Either(&it.topic))),

            // Their handlers leave out, or refuse, what is not the caller's.
            GET_ALL_TOPICS | GET_ALL_GROUPS | GET_CATALOG | GET_LINKS => need(Manager),
            CHANGE_CATALOG => change(&[]),
            OPEN_LINK | COPY_MESSAGES | COPY_PROGRESS | RECALL_COPIES => {
                on!(links::OnLink, |it| need(Manage(&it.topic)))
            }
            GET_RUNNING_INFO => on!(running::GetRunningInfo, |it| need(Manage(&it.group))),
            UPDATE_TOPIC => on!(topics::UpdateTopic, |it| change(&[&it.topic])),
            DELETE_TOPIC => on!(topics::DeleteTopic, |it| change(&[&it.topic])),
            UPDATE_GROUP => change(&[&body::<groups::GroupConfig>(frame)?.group]),
            DELETE_GROUP => on!(groups::DeleteGroup, |it| change(&[&it.group])),
            SET_CONSUME_MODE => {
                body(frame).map(|it: pop::SetConsumeMode| change(&[&it.group, &it.topic]))?
            }
            RESET_OFFSETS => on!(offsets::ResetOffsets, |it| change(&[&it.group, &it.topic])),
            SKIP_MESSAGES => on!(retries::SkipMessages, |it| change(&[&it.group, &it.topic])),
            REPLAY_DEAD_LETTERS => on!(retries::SelectDeadLetters, |it| change(&[&it.group])),

            GET_BUILT_IN_TOPICS | GET_PRODUCERS | GET_ALL_PRODUCERS | LIST_TRANSACTIONS
            | FIND_ORPHANS => need(Admin),
            GET_BROKER_CONFIG | GET_BROKER_STATS | GET_RATES | GET_RESOURCES => need(Admin),
            GET_BLUEPRINT | GET_DEBTS | GET_LOAD => need(Admin),
            GET_ACL_VERSIONS | GET_HA_STATUS | GET_HA_ADDRESS | GET_EPOCHS => need(Admin),
            RELAYED => {
                need(Admin)?;
                on!(replication::Relayed, |it| match it.is_hearsay {
                    true => Err(Denial::NotAdmin),
                    false => Ok(()),
                })
            }
            UPDATE_TOPICS | UPDATE_GROUPS | UPDATE_BROKER_CONFIG | SETTLE_TRANSACTION
            | CONSUME_DIRECTLY => caller.change(&request),
            CLEAN_QUEUES | CLEAN_TOPICS | EXPIRE_LOG | CLEAN_ORPHANS => caller.change(&request),
            UPDATE_ACCOUNT | DELETE_ACCOUNT | SET_WHITE_LIST => caller.change(&request),
            _ => return Err(Refusal::unsupported(code).into()),
        };
        self.access.caller = Some(caller);
        Ok(allowed?)
    }

    /// False if the transaction is not open, so that its topic cannot be judged.
    #[inline]
    pub(super) fn may_settle(&mut self, half: LogOffset) -> Result<bool, Refused> {
        let (store, Access { caller, topics }) = (&self.parts.store, &mut self.access);
        let Some(caller) = caller else { return Ok(true) };
        let Some(id) = store.transaction(half).map(|open| open.topic) else { return Ok(false) };
        if let Entry::Vacant(entry) = topics.entry(id) {
            let found = store.topics().into_iter().find(|topic| topic.id == id);
            found.map(|topic| entry.insert(topic.name.clone()));
        }
        topics
            .get(&id)
            .map_or(Ok(false), |it| Ok(require(store, caller, Publish(it)).map(|()| true)?))
    }
}
