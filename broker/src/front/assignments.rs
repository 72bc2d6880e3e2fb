//! Which queues a member consumes, and how: 400 and 401.

use std::sync::Arc;

use apogee_common::Permission;
use apogee_remoting::protocol::{
    members::MessageModel,
    pop::{AssignedQueue, Assignment, Assignments, ConsumeMode, GetAssignments, SetConsumeMode},
    route::Route,
    status,
};
use apogee_store::Mode;

use super::{
    Capabilities,
    answer::{Answered, Changed, changed, json},
    refusal::Refused,
};
use crate::pop::assign::{self, Strategy, mode};

pub fn set_mode(p: &Capabilities, request: SetConsumeMode) -> Result<Changed, Refused> {
    let SetConsumeMode { topic, group, .. } = request;
    if topic.retry_group().is_some() {
        return Err(Refused::new(status::NO_PERMISSION, "a retry topic is always pulled"));
    }
    // Tools tell every broker of a cluster, so neither the topic nor the group need be here yet.
    p.groups.admit(&group).ok();
    let end = p.groups.set_mode(group.clone(), topic, mode(request.mode, request.share))?;
    p.members.changed(group);
    Ok(changed(end, ()))
}

/// While the route or the member is unknown, the client is told to keep what it has: on an error,
/// Java would divide the queues itself for good.
pub async fn assign(parts: Arc<Capabilities>, request: GetAssignments) -> Answered {
    let strategy = Strategy::named(&request.strategy)?;
    let cluster = parts.cluster.lock().clone();
    let route = cluster.route(&request.topic).await.ok();
    json(&Assignments { queues: route.and_then(|route| divide(&parts, &request, strategy, route)) })
}

fn divide(
    p: &Capabilities,
    request: &GetAssignments,
    strategy: Strategy,
    route: Route,
) -> Option<Vec<Assignment>> {
    let (topic, config) = (&request.topic, &p.config);
    let readable = route.queues.into_iter().filter(|it| it.permission.allows(Permission::READ));
    let queues = readable.flat_map(|it| {
        let queue = move |id: u32| AssignedQueue {
            topic: topic.clone(),
            broker_name: it.broker_name.clone(),
            queue: id.cast_signed(),
        };
        (0..it.read_queues).map(queue)
    });
    let mut queues: Vec<_> = queues.collect();
    queues.sort_unstable();
    let default = mode(config.default_message_request_mode, config.default_pop_share_queue_num);
    let mut mode = p.store.mode(&request.group, topic).unwrap_or(default);
    if topic.retry_group().is_some() || request.model == MessageModel::Broadcasting {
        mode = Mode::Pull;
    }
    if request.model == MessageModel::Clustering {
        let members = p.members.group(&request.group)?.client_ids();
        let member = members.binary_search(&request.client_id).ok()?;
        match assign::share(mode, strategy, queues.len(), member, members.len()) {
            Some(places) => {
                queues = places.into_iter().map(|place| queues[place].clone()).collect()
            }
            None => {
                queues.iter_mut().for_each(|queue| queue.queue = -1);
                queues.dedup();
            }
        }
    }
    let mode = if mode == Mode::Pull { ConsumeMode::Pull } else { ConsumeMode::Pop };
    Some(queues.into_iter().map(|queue| Assignment { queue, mode }).collect())
}
