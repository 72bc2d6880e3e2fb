use std::io::Write;

use apogee_common::{GroupSettings, Permission, TopicSettings};
use flate2::{Compression, write::ZlibEncoder};

use super::{groups::*, members::*, registration::*, send::*, stats::*, topics::*, *};
use crate::{header::Header, json};

fn header<'a, H: Header<'a>>(fields: &[(&'a str, &'a str)]) -> H {
    H::decode(fields.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes()))).unwrap()
}

#[test]
fn both_spellings_of_a_send_are_one_request() {
    let short = [("b", "t"), ("e", "-1"), ("f", "0"), ("g", "5"), ("h", "0"), ("m", "true")];
    let long = ["topic", "queueId", "sysFlag", "bornTimestamp", "flag", "batch"];
    let long: Vec<_> = long.into_iter().zip(short.map(|(_, value)| value)).collect();
    let send: SendMessage = header(&short);
    assert_eq!((send.topic, send.queue, send.batch), ("t", -1, true));
    assert_eq!(send, header(&long));
}

#[test]
fn heartbeats_of_cpp_and_go_are_read() {
    let cpp = br#"{"clientID":"c","consumerDataSet":[{"consumeFromWhere":4,"consumeType":1,
        "groupName":"g","messageModel":0,
        "subscriptionDataSet":[{"subString":"a","subVersion":"17","topic":"t"}]}]}"#;
    let consumer = json::from_slice::<Heartbeat>(cpp).unwrap().consumers.remove(0);
    assert_eq!(
        (consumer.consume_from, consumer.consume_type, consumer.model),
        (ConsumeFrom::First, ConsumeType::Push, MessageModel::Broadcasting)
    );
    assert_eq!(consumer.subscriptions[0].version, 17);

    let go = br#"{"clientID":"c","producerDataSet":null,"consumerDataSet":[{"groupName":"g",
        "consumeType":"CONSUME_ACTIVELY","messageModel":"Clustering","consumeFromWhere":"UNKOWN",
        "subscriptionDataSet":null}]}"#;
    let consumer = json::from_slice::<Heartbeat>(go).unwrap().consumers.remove(0);
    assert_eq!((consumer.model, consumer.subscriptions), (MessageModel::Clustering, vec![]));
}

#[test]
fn stats_are_keyed_by_queue() {
    let text = br#"{"offsetTable":{{"topic":"t","brokerName":"b","queueId":1}:{"minOffset":2,"maxOffset":3,"lastUpdateTimestamp":4}},"topicPutTps":0.0}"#;
    let stats: TopicStats = json::from_slice(text).unwrap();
    assert_eq!(stats.queues.keys().next().unwrap().queue, QueueId(1));
    assert_eq!(json::to_vec(&stats), text);
}

#[test]
fn a_topic_update_changes_only_the_attributes_that_it_names() {
    let mut current = TopicSettings::new(4, Permission::READ_WRITE);
    current.attributes = [("a".into(), "1".into()), ("b".into(), "2".into())].into();
    let update = |changes: &str| UpdateTopic {
        attribute_changes: changes.into(),
        ..UpdateTopic::new("t".parse().unwrap(), &current)
    };
    let changed = update("-a,+c=3").settings(Some(&current)).unwrap().attributes;
    assert_eq!(changed, [("b".into(), "2".into()), ("c".into(), "3".into())].into());
    assert!(update("c=3").settings(None).is_err());
    assert!(UpdateTopic { read_queues: 65_537, ..update("") }.settings(None).is_err());
    assert!(UpdateTopic { permission: Permission(8), ..update("") }.settings(None).is_err());
}

#[test]
fn a_group_keeps_defaults_for_what_old_tools_leave_out() {
    let text =
        br#"{"groupName":"g","consumeEnable":false,"groupRetryPolicy":{"type":"CUSTOMIZED"}}"#;
    let config: GroupConfig = json::from_slice(text).unwrap();
    let expected = GroupSettings {
        consume: false,
        retry_policy: Some(r#"{"type":"CUSTOMIZED"}"#.into()),
        ..GroupSettings::default()
    };
    assert_eq!(config.settings(None), Ok(expected));
    assert_eq!(json::from_slice::<GroupConfig>(&json::to_vec(&config)).unwrap(), config);
}

#[test]
fn a_compressed_registration_is_checked_and_bounded() {
    let keys =
        ["clusterName", "brokerName", "brokerId", "brokerAddr", "haServerAddr", "compressed"];
    let request: RegisterBroker = header(&keys.map(|key| (key, "1")));
    let deflate = |bytes: &[u8]| {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let packed = b"\0\0\0\x0d{\"counter\":3}\0\0\0\x01\0\0\0\x17a.b 4 8 6 SINGLE_TAG {}";
    let table = Registration::decode(&request, &deflate(packed)).unwrap().topics;
    assert_eq!((table.version.counter, table.topics["a.b"].write_queues), (3, 8));

    let error = |request, body: &[u8]| Registration::decode(request, body).unwrap_err().to_string();
    assert!(error(&request, &deflate(&packed[..30])).contains("no topic table"));
    assert!(error(&request, &deflate(&vec![0; 17 << 20])).contains("more than"));
    assert!(error(&RegisterBroker { body_crc: 1, ..request.clone() }, b"x").contains("bodyCrc32"));
}

#[test]
fn a_config_entry_round_trips() {
    let body = config::entry("a b", "x=1\ny=主").unwrap();
    assert_eq!(config::parse(&body).unwrap(), [("a b".into(), "x=1\ny=主".into())]);
}
