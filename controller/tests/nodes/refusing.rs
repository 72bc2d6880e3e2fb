//! Bad configs and bad requests.

use apogee_common::config::Settings;
use apogee_controller::{Controller, ControllerConfig};
use apogee_remoting::{
    json,
    protocol::{
        code,
        controller::SetControllerPeers,
        roster::{Report, Stamp},
        status,
    },
};
use serde_json::{Value, json};

use crate::{
    broker::{Broker, report},
    fixture::{Nodes, assert_refused},
};

apogee_remoting::header! {
    struct Envelope {
        group: String = "group",
        to: Option<u64> = "to",
        offset: u64 = "offset",
    }
}

#[tokio::test]
async fn a_config_that_names_no_node_or_a_taken_port_stops_the_start() {
    let bad = ["", "h:1", "n0-h", "../x-h:1", "n0-h:1;n0-h:2", "n0-h:1;n1-h:1", "n0-h:0;n1-h:1"];
    let mut config = ControllerConfig::default();
    assert!(bad.iter().all(|peers| config.set("controllerDLegerPeers", peers).is_err()));
    config.set("controllerDLegerPeers", "n0-my-host:1; n1-[::1]:2;").unwrap();
    assert!(config.to_properties().contains("Peers=n0-my-host:1;n1-[::1]:2\n"));
    assert!(config.check().unwrap_err().to_string().contains("controllerDLegerSelfId"));

    let nodes = Nodes::of(&[0]).await;
    let error = async |config| Controller::start(config).await.err().unwrap().to_string();
    assert!(error(nodes.config(1, &[0])).await.contains("one of the ids"));
    assert!(error(nodes.config(0, &[0])).await.contains("cannot listen"));
    let guarded = ControllerConfig { acl_enable: true, ..nodes.config(1, &[1]) };
    assert!(error(guarded).await.contains("aclEnable"));
}

#[tokio::test]
async fn reports_past_the_limits_are_refused() {
    let nodes = Nodes::of(&[0]).await;
    let _brokers: [_; 1] = Broker::group(&nodes).await;
    let refused = async |code, cause, spoil: fn(&mut Report)| {
        let mut report = report("a", 2);
        spoil(&mut report);
        assert_refused(nodes.ask(code::REPORT, &(), &json::to_vec(&report)).await, code, cause);
    };
    let invalid = status::INVALID_PARAMETER;
    refused(invalid, "broker name", |it| it.broker_name = "a\u{1b}".into()).await;
    refused(invalid, "cluster name", |it| it.cluster.clear()).await;
    refused(invalid, "address", |it| it.replica.address = "h:1\n".into()).await;
    refused(invalid, "broker id", |it| it.replica.id = u64::MAX).await;
    refused(invalid, "epoch", |it| it.tip.epoch = u32::MAX).await;
    refused(invalid, "version", |it| it.known = Some(Stamp { origin: 1, version: u64::MAX })).await;
    refused(invalid, "timeout", |it| it.timeout_millis = u64::MAX).await;
    refused(invalid, "earlier runs", |it| it.heir_of = vec![1; 1025]).await;
    refused(invalid, "length", |it| it.heir_of = vec![1; 40_000]).await;
    refused(status::SYSTEM_ERROR, "of the cluster c", |it| it.cluster = "other".into()).await;
    assert_eq!(nodes.in_sync_set().await.behind, []);

    assert_refused(nodes.ask(code::REPORT, &(), b"{").await, invalid, "");
    assert_refused(nodes.ask(1001, &(), &[]).await, status::UNSUPPORTED, "code 1001");
    let request = SetControllerPeers { peers: "n0".into() };
    assert_refused(nodes.ask(code::SET_CONTROLLER_PEERS, &request, &[]).await, invalid, "id-host");
}

#[tokio::test]
async fn raft_hears_only_sound_messages_of_its_group_that_are_meant_for_it() {
    let nodes = Nodes::of(&[0]).await;
    let own = "DefaultControllerGroup";
    let send = async |code, group: &str, to, offset, body: Value| {
        nodes.ask(code, &Envelope { group: group.into(), to, offset }, &json::to_vec(&body)).await
    };
    let introduction = send(code::RAFT_INTRODUCE, own, None, 0, json!(null)).await;
    let id = introduction.json::<Value>().unwrap()["id"].as_u64();
    let leader = json!({"term": 9, "node_id": 0});
    let append = |index: u64, payload| {
        let entry = json!({"log_id": {"leader_id": leader, "index": index}, "payload": payload});
        json!({"vote": {"leader_id": leader, "committed": true}, "entries": [entry]})
    };
    let (denied, invalid) = (status::NO_PERMISSION, status::INVALID_PARAMETER);
    for (group, to, body, code, cause) in [
        ("other", id, append(0, json!("Blank")), denied, "controllerDLegerGroup"),
        (own, Some(0), append(0, json!("Blank")), denied, "another store"),
        (own, id, append(5, json!("Blank")), invalid, "inconsistent"),
        (own, id, append(0, json!({"Normal": {"Newer": {}}})), invalid, "unknown variant"),
    ] {
        assert_refused(send(code::RAFT_APPEND, group, to, 0, body).await, code, cause);
    }
    assert_refused(send(code::RAFT_SNAPSHOT, own, id, 9, json!([])).await, invalid, "inconsistent");
    Broker::group::<1>(&nodes).await;
}
