//! Who is connected, and how their sends are answered.

use std::collections::{BTreeMap, BTreeSet};

use apogee_monitor::Sheet;
use apogee_remoting::protocol::{code, members::ConsumeType, status};

use crate::{members::Client, parts::Capabilities};

const REMOTING: (&str, &str) = ("protocol_type", "remoting");
const GRPC: (&str, &str) = ("protocol_type", "grpc_v2");

const REQUESTS: [(i32, &str); 3] = [
    (code::SEND, "send_message"),
    (code::SEND_SHORT, "send_message_v2"),
    (code::SEND_BATCH, "send_batch_message"),
];
const RESPONSES: [(i32, &str); 9] = [
    (status::SUCCESS, "success"),
    (status::SYSTEM_ERROR, "system_error"),
    (status::FLUSH_TIMEOUT, "flush_disk_timeout"),
    (status::NO_SLAVE, "slave_not_available"),
    (status::SLAVE_TIMEOUT, "flush_slave_timeout"),
    (status::ILLEGAL_MESSAGE, "message_illegal"),
    (status::UNAVAILABLE, "service_not_available"),
    (status::NO_PERMISSION, "no_permission"),
    (status::NO_TOPIC, "topic_not_exist"),
];

fn name(names: &[(i32, &str)], code: i32) -> String {
    names.iter().find(|(it, _)| *it == code).map_or(code.to_string(), |(_, name)| (*name).into())
}

fn labels_of(client: &Client) -> ((&'static str, &'static str), String) {
    (if client.is_grpc { GRPC } else { REMOTING }, client.language.to_ascii_lowercase())
}

fn tally<K: Ord>(keys: impl IntoIterator<Item = K>) -> BTreeMap<K, u64> {
    let mut counts = BTreeMap::new();
    keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

pub fn measure(p: &Capabilities, sheet: &mut Sheet) {
    let open = p.peers.lock().len() as u64;
    sheet.gauge("apogee_connections", "Open connections of clients", &[], open);
    for ((request, response), times) in p.traffic.sends.by_codes() {
        let (request, response) = (name(&REQUESTS, request), name(&RESPONSES, response));
        let labels = [REMOTING, ("request_code", &request), ("response_code", &response)];
        let help = "From reading a send to its answer";
        sheet.histogram("rocketmq_rpc_latency_milliseconds", help, &labels, &times);
    }

    let producers = p.members.all_producers().into_iter();
    let producers =
        BTreeMap::from_iter(producers.map(|(_, it, _)| (it.connection, labels_of(&it))));
    for ((protocol, language), count) in tally(producers.into_values()) {
        let labels = [protocol, ("language", &language)];
        sheet.gauge("rocketmq_producer_connections", "Connected producers", &labels, count);
    }
    for name in BTreeSet::from_iter(p.members.group_names()) {
        let members = p.members.group(&name).unwrap_or_default().members;
        let kinds = members.values().map(|it| {
            let mode = match it.consume_type {
                ConsumeType::Push => "push",
                ConsumeType::Pull => "pull",
                ConsumeType::Pop => "pop",
            };
            (labels_of(&it.client), mode)
        });
        for (((protocol, language), mode), count) in tally(kinds) {
            let group = ("consumer_group", name.as_str());
            let labels = [protocol, group, ("language", &language), ("consume_mode", mode)];
            sheet.gauge("rocketmq_consumer_connections", "A group's members", &labels, count);
        }
    }
}
