//! Routes and assignments, and what brokers know about a topic or a group.

use std::{sync::Arc, time::Duration};

use apogee_common::{GroupName, GroupSettings, TopicName};
use apogee_remoting::{
    client::Response,
    header::Header,
    protocol::{
        code,
        groups::{GetGroup, GroupConfig},
        route::RouteQueues,
        topics::{GetTopic, TopicConfig},
    },
};
use bytes::Bytes;
use tokio::time::timeout;

use crate::{
    caller::Caller,
    lines::Target,
    proto::{
        Assignment, Assignments, Broker, Code, MessageType, Permission, QueryAssignment,
        QueryRoute, Queue, Resource, Route, Status,
    },
    routes::{readable, writable},
};

const TYPES: [(&str, MessageType); 4] = [
    ("NORMAL", MessageType::Normal),
    ("FIFO", MessageType::Fifo),
    ("DELAY", MessageType::Delay),
    ("TRANSACTION", MessageType::Transaction),
];
/// Each queue of a reply repeats the request's endpoints and topic.
const MAX_REPLY_LEN: usize = 16 << 20;
/// With a broker that hangs, when another could answer. An SDK waits 3 s in all.
const PATIENCE: Duration = Duration::from_millis(600);

impl Caller {
    pub async fn query_route(&self, request: QueryRoute) -> Result<Route, Status> {
        let topic = request.topic.topic()?;
        let route = self.client.entry.fresh_route(&topic).await?;
        let accepted = match self.message_type(&topic).await? {
            Some(only) => vec![only.into()],
            None => TYPES.map(|(_, it)| it.into()).into(),
        };
        let count = |it: &RouteQueues| readable(it).max(writable(it)).max(1).cast_signed();
        let places = route.queues.iter().flat_map(|it| (0..count(it)).map(move |id| (it, id)));
        let mut queues = describe(places, &request.topic, &request.endpoints)?;
        queues.iter_mut().for_each(|queue| queue.accepted.clone_from(&accepted));
        Ok(Route { status: Status::OK, queues })
    }

    /// Every member gets all: pops share the messages out.
    pub async fn query_assignment(&self, request: QueryAssignment) -> Result<Assignments, Status> {
        let (topic, group) = (request.topic.topic()?, request.group.group()?);
        let route = self.client.entry.route(&topic).await?;
        let is_fifo = self.group(&group, &topic).await?.ordered;
        let ids = |it| if is_fifo { 0..readable(it).cast_signed() } else { -1..0 };
        let open = route.queues.iter().filter(|it| readable(it) > 0);
        let places = open.flat_map(|it| ids(it).map(move |id| (it, id)));
        let queues = describe(places, &request.topic, &request.endpoints)?;
        if queues.is_empty() {
            return Err(Status::new(
                Code::Forbidden,
                format_args!("{topic} has no readable queue"),
            ));
        }
        let all = queues.into_iter().map(|queue| Assignment { queue }).collect();
        Ok(Assignments { status: Status::OK, all })
    }

    /// The one kind of message that the topic takes, or `None` if it takes all.
    pub async fn message_type(&self, topic: &TopicName) -> Result<Option<MessageType>, Status> {
        let ask = || async {
            let request = GetTopic { topic: topic.clone() };
            let config: TopicConfig =
                self.ask_any(topic, code::GET_TOPIC, request).await?.json()?;
            let name = config.attributes.get("message.type").map_or("", String::as_str);
            Ok(TYPES.into_iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, it)| it))
        };
        self.client.types.get(topic, ask).await
    }

    /// As a broker of this topic has it.
    pub async fn group(
        &self,
        group: &GroupName,
        topic: &TopicName,
    ) -> Result<Arc<GroupSettings>, Status> {
        let ask = || async {
            let request = GetGroup { group: group.clone() };
            let config: GroupConfig =
                self.ask_any(topic, code::GET_GROUP, request).await?.json()?;
            Ok(config.as_written().clone().into())
        };
        self.client.groups.get(group, ask).await
    }

    async fn ask_any<'h>(
        &'h self,
        topic: &TopicName,
        code: i32,
        header: impl Header<'h> + Clone,
    ) -> Result<Response, Status> {
        let route = self.client.entry.route(topic).await?;
        let mut brokers = self.client.entry.nearest_first(&route);
        brokers.sort_by_key(|broker| self.client.lines.has_failed_lately(broker));
        let ask = |broker| self.ask(Target { topic, broker }, code, header.clone());
        let last = brokers.pop().ok_or_else(|| {
            Status::new(Code::TopicNotFound, format_args!("{topic} has no queues"))
        })?;
        for broker in brokers {
            if let Ok(Ok(reply)) = timeout(PATIENCE, ask(broker)).await {
                return Ok(reply);
            }
        }
        ask(last).await
    }
}

/// Every queue is reached through the endpoints that the client already uses.
fn describe<'a>(
    places: impl Iterator<Item = (&'a RouteQueues, i32)> + Clone,
    topic: &Resource,
    endpoints: &Bytes,
) -> Result<Vec<Queue>, Status> {
    if endpoints.is_empty() || places.clone().count() * endpoints.len() > MAX_REPLY_LEN {
        return Err(Status::new(Code::IllegalAccessPoint, "the endpoints are missing or too many"));
    }
    let queue = |(queues, id): (&RouteQueues, i32)| {
        let has = |count: u32| id.max(0) < count.cast_signed();
        let permission = match (has(readable(queues)), has(writable(queues))) {
            (true, true) => Permission::ReadWrite,
            (true, false) => Permission::Read,
            (false, true) => Permission::Write,
            (false, false) => Permission::None,
        };
        let broker = Broker { name: queues.broker_name.clone(), endpoints: endpoints.clone() };
        Queue { topic: topic.clone(), id, permission: permission.into(), broker, accepted: vec![] }
    };
    Ok(places.map(queue).collect())
}
