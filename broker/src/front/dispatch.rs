//! Which handler serves which request, apart from those on the data path. Any other is refused.

use apogee_remoting::{
    frame::Frame,
    json,
    protocol::{code, offsets::GetCommittedOffset, status},
    server::{Refusal, Replies},
};
use serde::de::DeserializeOwned;

use super::{
    Session, accounts, acks,
    answer::{self, Call, changed, done},
    assignments, consumers, figures, links, lists, lookup, offsets, orphans, placement, pull,
    refusal::Refused,
    replicas, reset, resources, retries, settings, stats, timers, transactions, upkeep,
};

/// Bodies are parsed on the reactor, which a larger one would keep from other connections.
const MAX_BODY_LEN: usize = 2 << 20;

pub(super) fn body<T: DeserializeOwned>(frame: &Frame<'_>) -> Result<T, Refused> {
    checked_len(frame)?;
    Ok(json::from_slice(frame.body)?)
}

fn checked_len(frame: &Frame<'_>) -> Result<usize, Refused> {
    let len = frame.body.len() + frame.fields().map(|(_, value)| value.len()).sum::<usize>();
    if len > MAX_BODY_LEN {
        let cause = format_args!("the request has {len} bytes; the limit is {MAX_BODY_LEN}");
        return Err(Refused::new(status::INVALID_PARAMETER, cause));
    }
    Ok(len)
}

impl Session {
    pub(super) fn dispatch(
        &self,
        code: i32,
        frame: &Frame<'_>,
        replies: &mut Replies,
    ) -> Result<(), Refused> {
        let (head, p) = (frame.head(), &*self.parts);
        let request_len =
            if code == code::CHANGE_CATALOG { frame.body.len() } else { checked_len(frame)? };
        let caller = self.access.caller.clone();
        let call = Call { session: self, request: head, request_len, replies };
        match code {
            code::HEARTBEAT => call.now(consumers::heartbeat(
                &p.members,
                &p.groups,
                &p.topics,
                self.client(frame),
                body(frame)?,
            )?),
            code::UNREGISTER_CLIENT => {
                call.now(consumers::unregister(&p.members, self.connection(), frame.header()?)?)
            }
            code::GET_MEMBERS => call.now(consumers::member_ids(&p.members, frame.header()?)?),
            code::GET_CONSUMERS => call.blocking(frame.header()?, |p, request| {
                consumers::describe(&p.members, &p.locks, request)
            }),
            code::GET_PRODUCERS => {
                call.blocking(frame.header()?, |p, it| consumers::producers(&p.members, it))
            }
            code::GET_ALL_PRODUCERS => {
                call.blocking((), |p, ()| consumers::all_producers(&p.members))
            }
            code::GET_RUNNING_INFO => call.later(self.running_info(frame.header()?)?),
            code::CONSUME_DIRECTLY => call.later(self.consume_directly(frame.header()?)?),
            code::LOCK_QUEUES => call.settled(consumers::lock(&p.locks, &p.groups, body(frame)?)?),
            code::UNLOCK_QUEUES => {
                call.settled(changed(consumers::unlock(&p.locks, body(frame)?)?, ()))
            }
            code::CHECK_FILTER => call.now(pull::check_filter(&p.config, body(frame)?)?),
            code::GET_ASSIGNMENTS => {
                call.later(assignments::assign(self.parts.clone(), body(frame)?))
            }
            code::SET_CONSUME_MODE => call.settled(assignments::set_mode(p, body(frame)?)?),

            code::BATCH_ACK => call.settled(acks::batch(&p.pops, &body(frame)?)?),
            code::EXTEND => call.settled(acks::extend(&p.pops, &frame.header()?, frame.header()?)?),
            code::AWAIT_AVAILABLE => call.later(self.await_available(&frame.header()?)?),
            code::SEND_BACK => call
                .changing(frame.header()?, move |p, it| retries::send_back(p, caller.as_ref(), it)),
            code::LIST_DEAD_LETTERS => {
                call.blocking(frame.header()?, |p, it| retries::dead_letters(&p.retries, it))
            }
            code::REPLAY_DEAD_LETTERS => {
                call.changing(frame.header()?, |p, it| retries::replay(&p.retries, it))
            }
            code::LIST_HOLES => call.blocking(frame.header()?, retries::holes),

            code::RECALL => call.changing(frame.header()?, timers::recall),
            code::RESCHEDULE => call.changing(frame.header()?, timers::reschedule),
            code::LIST_TIMERS => call.blocking(frame.header()?, timers::list),
            code::LIST_TRANSACTIONS => {
                call.blocking(frame.header()?, |p, it| transactions::list(&p.transactions, it))
            }
            code::SETTLE_TRANSACTION => {
                call.changing(frame.header()?, |p, it| transactions::settle(&p.transactions, it))
            }

            code::GET_COMMITTED_OFFSET => {
                let request: GetCommittedOffset = frame.header()?;
                // A slave may just not have come that far, and any reply would move the consumer.
                let is_behind = || {
                    p.node.lag() > p.config.ha_max_gap_not_in_sync
                        || p.topics.queue(&request.topic, request.queue).is_err()
                };
                if !p.role.is_master() && is_behind() {
                    call.replies.hang_up();
                } else {
                    call.blocking(request, |p, it| offsets::committed(&p.topics, &p.offsets, it));
                }
            }
            code::COMMIT_OFFSET => {
                call.now(offsets::commit(&p.topics, &p.groups, &p.holders, frame.header()?)?)
            }
            code::RESET_OFFSETS => call.changing(frame.header()?, reset::reset),
            code::SKIP_MESSAGES => call.changing(frame.header()?, reset::skip),
            code::GET_MIN_OFFSET => {
                call.now(offsets::end(&p.topics, &p.store, frame.header()?, |span| span.start)?)
            }
            code::GET_MAX_OFFSET => {
                call.now(offsets::end(&p.topics, &p.store, frame.header()?, |span| span.end)?)
            }
            code::SEARCH_OFFSET => call.blocking(frame.header()?, |p, request| {
                offsets::search(&p.topics, &p.store, request)
            }),
            code::GET_EARLIEST_TIME => call.blocking(frame.header()?, |p, request| {
                offsets::earliest_time(&p.topics, &p.store, request)
            }),

            code::FIND_BY_KEY => call.blocking(frame.header()?, |p, request| {
                lookup::by_key(&p.store, &p.config, request)
            }),
            code::FIND_BY_OFFSET => call.blocking(frame.header()?, move |p, it| {
                lookup::by_offset(&p.store, caller.as_ref(), it)
            }),
            code::EXPLAIN => {
                call.blocking(frame.header()?, move |p, it| lookup::explain(p, caller.as_ref(), it))
            }
            code::GET_QUEUE_ENTRIES => call.blocking(frame.header()?, lookup::queue_entries),

            code::UPDATE_TOPICS => call.announcing(body(frame)?, lists::update_topics),
            code::UPDATE_GROUPS => call.changing(body(frame)?, lists::update_groups),
            code::GET_BUILT_IN_TOPICS => call.now(lists::built_in_topics(p)?),
            code::UPDATE_TOPIC if p.catalog.book().counts_topics => {
                call.announcing(frame.header()?, |p, it| settings::update_topic(&p.topics, it))
            }
            code::UPDATE_TOPIC => {
                call.announced(settings::update_topic(&p.topics, frame.header()?)?)
            }
            code::DELETE_TOPIC => {
                call.announced(settings::delete_topic(&p.topics, &p.links, frame.header()?)?)
            }
            code::GET_TOPIC => call.now(settings::topic(&p.topics, frame.header()?)?),
            code::GET_ALL_TOPICS => {
                call.blocking(caller, |p, it| settings::all_topics(&p.topics, &p.store, it))
            }
            code::UPDATE_GROUP => call
                .settled(changed(settings::update_group(&p.groups, &p.store, body(frame)?)?, ())),
            code::GET_GROUP => call.now(settings::group(&p.groups, frame.header()?)?),
            code::DELETE_GROUP => call.changing(frame.header()?, consumers::delete_group),
            code::GET_ALL_GROUPS => {
                call.blocking(caller, |p, it| settings::all_groups(&p.store, it))
            }
            code::GET_BROKER_CONFIG => call.now(settings::config(p)?),
            code::UPDATE_BROKER_CONFIG => {
                let (parts, turns, body) =
                    (self.parts.clone(), self.blocking.clone(), frame.body.into());
                call.later(async move {
                    let own = parts.clone();
                    answer::off_reactor(&turns, move || settings::update_config(&own, body))
                        .await?;
                    parts.routes.announced(&parts.topics).await;
                    done()
                });
            }

            code::GET_BROKER_STATS => call.blocking((), |p, ()| figures::broker(p)),
            code::GET_RATES => call.now(figures::rates(p, frame.header()?)?),
            code::GET_TOPIC_STATS => call.blocking(frame.header()?, |p, request| {
                stats::topic(&p.config, &p.topics, &p.store, &p.traffic, request)
            }),
            code::GET_GROUP_STATS => call.blocking(frame.header()?, |p, request| {
                stats::group(&p.config, &p.store, &p.offsets, &p.members, &p.traffic, request)
            }),
            code::GET_GROUPS_OF_TOPIC => call.blocking(frame.header()?, move |p, request| {
                stats::groups_of_topic(&p.store, &p.members, caller.as_ref(), request)
            }),

            code::UPDATE_ACCOUNT => call.blocking(frame.header()?, accounts::update),
            code::DELETE_ACCOUNT => call.blocking(frame.header()?, accounts::delete),
            code::SET_WHITE_LIST => call.blocking(frame.header()?, accounts::set_white_list),
            code::GET_ACL_VERSIONS => call.blocking((), |p, ()| accounts::versions(p)),

            code::CLEAN_QUEUES => call.later(self.upkeep(upkeep::clean_queues)),
            code::CLEAN_TOPICS => call.later(self.upkeep(upkeep::clean_topics)),
            code::EXPIRE_LOG => call.later(self.upkeep(upkeep::expire_log)),
            code::GET_RESOURCES => call.blocking((), |p, ()| resources::report(p)),

            code::FIND_ORPHANS | code::CLEAN_ORPHANS => call
                .changing(frame.header()?, move |p, it| {
                    orphans::find(p, it, code == code::CLEAN_ORPHANS)
                }),

            code::GET_CATALOG => call.later(self.get_catalog()),
            code::CHANGE_CATALOG => call.later(self.change_catalog(frame.body.into())),

            code::GET_LINKS => {
                call.blocking(frame.header()?, move |p, it| links::list(p, it, caller))
            }

            code::GET_BLUEPRINT => call.blocking(frame.header()?, placement::blueprint),
            code::GET_DEBTS => call.blocking((), placement::debts),
            code::GET_LOAD => call.blocking((), placement::sends),

            code::GET_HA_STATUS => call.now(answer::json(&p.node.status())?),
            code::GET_HA_ADDRESS => call.now(replicas::ha_address(p)?),
            code::GET_EPOCHS => call.now(replicas::epochs(p)?),

            other => return Err(Refusal::unsupported(other).into()),
        }
        Ok(())
    }
}
