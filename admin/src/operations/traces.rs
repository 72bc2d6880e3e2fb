//! Message traces. Clients send them to a topic of their own, keyed by the traced message's id: each
//! step is its fields joined by 0x01, with 0x02 after it.

use std::{net::IpAddr, time::Duration};

use apogee_client::{Message, PRODUCER_GROUP, Receipt, SendStatus};
use apogee_common::Timestamp;
use apogee_remoting::protocol::send::DEFAULT_REGION;
use serde::Serialize;

use super::{Admin, Error, KeyQuery, Partial, TRACE_TOPIC};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceStep {
    /// Otherwise the message was consumed.
    pub is_send: bool,
    pub group: String,
    pub client_host: IpAddr,
    pub timestamp: Timestamp,
    pub millis: u64,
    pub success: bool,
}

impl Admin {
    /// The sends of the message whose id is the query's key, then its deliveries by group.
    pub async fn trace(&self, query: &KeyQuery) -> Result<Partial<Vec<TraceStep>>, Error> {
        let Partial { value: batches, failures } = self.find_by_key(query).await?;
        let mut value = Vec::new();
        for batch in &batches {
            let body = batch.body()?;
            value.extend(steps(
                &String::from_utf8_lossy(&body),
                &query.key,
                batch.record().born_host.ip(),
            ));
        }
        if value.is_empty() {
            return Err(failures.or(Error::NoMessage(query.key.clone())));
        }
        value.sort_by_key(|step| (!step.is_send, step.group.clone(), step.timestamp));
        Ok(Partial { value, failures })
    }

    pub(super) async fn trace_send(
        &self,
        message: &Message,
        receipt: &Receipt,
        took: Duration,
    ) -> Result<(), Error> {
        let (id, millis) = (&receipt.unique_key, took.as_millis() as u64);
        let [tag, keys] = [&message.tag, &message.keys].map(|it| it.as_deref().unwrap_or_default());
        let fields: [&dyn ToString; 14] = [
            &"Pub",
            &Timestamp::now().0.saturating_sub(millis),
            &DEFAULT_REGION,
            &PRODUCER_GROUP,
            &message.topic,
            id,
            &tag,
            &keys,
            &receipt.id.broker,
            &message.body.len(),
            &millis,
            // Java's ordinal for a plain or a delayed message.
            &if receipt.recall_handle.is_some() { 3 } else { 0 },
            &receipt.id,
            &(receipt.status == SendStatus::Ok),
        ];
        let body = fields.map(ToString::to_string).join("\x01") + "\x02";
        let keys = Some(format!("{id} {keys}").trim_end().into());
        let trace = Message { keys, ..Message::new(TRACE_TOPIC.parse()?, body.into()) };
        self.client.send(&trace, None, None).await.map(drop).map_err(Error::Untraced)
    }
}

/// A batch has the steps of many messages. One that cannot be read is passed over.
fn steps(batch: &str, id: &str, client_host: IpAddr) -> Vec<TraceStep> {
    let all: Vec<Vec<_>> = batch.split('\x02').map(|step| step.split('\x01').collect()).collect();
    // Older clients, and Go, give the time and the group only where consuming begins.
    let start_of = |request: &str| {
        all.iter().find_map(|fields| match fields[..] {
            ["SubBefore", time, _, group, own, ..] if own == request => Some((time, group)),
            _ => None,
        })
    };
    let step = |fields: &Vec<&str>| {
        let (is_send, (time, group), millis, success) = match fields[..] {
            ["Pub", time, _, group, _, own, _, _, _, _, millis, _, ref rest @ ..] if own == id => {
                (true, (time, group), millis, *rest.get(1).or(rest.first())?)
            }
            ["SubAfter", request, own, millis, success, ref rest @ ..] if own == id => {
                match *rest {
                    [_, _, time, group, ..] => (false, (time, group), millis, success),
                    _ => (false, start_of(request).unwrap_or(("0", "")), millis, success),
                }
            }
            _ => return None,
        };
        let (timestamp, millis) = (Timestamp(time.parse().ok()?), millis.parse().ok()?);
        Some(TraceStep {
            is_send,
            group: group.into(),
            client_host,
            timestamp,
            millis,
            success: success == "true",
        })
    };
    all.iter().filter_map(step).collect()
}

#[test]
fn the_steps_of_one_message_are_read_in_each_clients_form() {
    let batch = "Pub|1|r|shop|t|ID|||h|9|2|0|OFFSET|true;Pub|1|r|shop|t|OTHER|||h|9|2|0|OFFSET|true;\
                 SubAfter|a|ID|3|false||1|4|billing;SubBefore|5|r|old|b|ID|0|;SubAfter|b|ID|6|true||0;\
                 Pub|never|r|shop|t|ID|||h|9|2|0|true;SubAfter;";
    let found = steps(&batch.replace('|', "\x01").replace(';', "\x02"), "ID", [0; 4].into());
    let found: Vec<_> =
        found.iter().map(|it| (&*it.group, it.timestamp.0, it.millis, it.success)).collect();
    assert_eq!(found, [("shop", 1, 2, true), ("billing", 4, 3, false), ("old", 5, 6, true)]);
}
