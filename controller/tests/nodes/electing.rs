//! Elections, and the orders of operators.

use std::{collections::BTreeMap, fs, time::Duration};

use apogee_common::config::Settings;
use apogee_controller::Controller;
use apogee_remoting::{
    client::Connection,
    json,
    protocol::{
        code,
        controller::{ControllerMetadata, Elected, RetireReplicas},
        roster::{Condition, Report, View, Wish},
        route::BrokerGroup,
        status,
    },
};
use tokio::time::Instant;

use crate::{
    broker::{Broker, report},
    fixture::{Nodes, PATIENCE, assert_refused, call, until},
};

pub async fn view(address: &str, report: Report) -> View {
    call(address, code::REPORT, &(), &json::to_vec(&report)).await.json().expect("a view")
}

#[tokio::test]
async fn a_master_whose_connection_closes_is_replaced_whatever_its_timeout() {
    let nodes = Nodes::of(&[0]).await;
    let [first, second] = Broker::group(&nodes).await;
    let gone = first.member();
    view(
        &nodes.addresses[0],
        Report { timeout_millis: 3_600_000, ..first.until(|_| true).await.report },
    )
    .await;
    assert_eq!(second.crowned().await.epoch, 2);
    second.until(|mind| mind.advice.absent == [gone].into()).await;

    let set = nodes.in_sync_set().await;
    assert_eq!((set.master_id, set.master_address.as_deref()), (Some(2), Some("broker2:1")));
    let members: Vec<_> = set.in_sync.iter().map(|it| (it.id, it.is_alive)).collect();
    assert_eq!((members, set.behind, set.epoch), (vec![(1, false), (2, true)], vec![], 2));
}

#[tokio::test]
async fn a_silent_master_is_replaced_but_not_early() {
    let nodes = Nodes::of(&[0]).await;
    let [first, second] = Broker::group(&nodes).await;
    // A later connection takes the place of the earlier one, and then says nothing.
    let last = Report { timeout_millis: 500, ..first.until(|_| true).await.report };
    let (connection, since) = (Connection::open(&nodes.addresses[0], PATIENCE), Instant::now());
    let connection = connection.await.unwrap();
    connection.call(code::REPORT, &(), &json::to_vec(&last), PATIENCE).await.unwrap();
    assert_eq!(second.crowned().await.epoch, 2);
    assert!(since.elapsed() >= Duration::from_millis(400));
}

#[tokio::test]
async fn a_report_waits_for_another_view_and_holds_up_no_later_one() {
    let nodes = Nodes::of(&[0]).await;
    let [first] = Broker::group(&nodes).await;
    let learner = Report { is_learner: true, timeout_millis: 60_000, ..report("a", 2) };
    let address = &nodes.addresses[0];
    view(address, learner.clone()).await;
    first.roster(|roster| roster.replicas.len() == 2).await;
    let listed = view(address, learner.clone()).await;

    let connection = Connection::open(address, PATIENCE).await.unwrap();
    let ask = async |wait_millis| {
        let body = json::to_vec(&Report { seen: Some(listed.tag), wait_millis, ..learner.clone() });
        connection.call(code::REPORT, &(), &body, PATIENCE).await.unwrap().json::<View>().unwrap()
    };
    let (changed, ()) = tokio::join!(ask(u64::MAX), async {
        let since = Instant::now();
        assert_eq!(ask(150).await, listed);
        assert!(since.elapsed() >= Duration::from_millis(150));
        first.edit(|report| report.condition = Condition::Leaving);
    });
    assert_ne!(changed.tag, listed.tag);
    assert_eq!(changed.advice.unwrap().absent, [first.member()].into());
}

#[tokio::test]
async fn an_operator_names_a_master_and_the_old_one_hands_over_first() {
    let nodes = Nodes::of(&[0, 1, 2]).await;
    let [first, _second, third] = Broker::group(&nodes).await;
    assert_refused(nodes.elect(1).await, status::ALREADY_MASTER, "replica 1 is the master");
    assert_refused(nodes.elect(9).await, status::CANNOT_ELECT, "no replica 9");
    assert_refused(nodes.elect(-1).await, status::INVALID_PARAMETER, "brokerId");
    let (response, ()) = tokio::join!(nodes.elect(3), async {
        assert_eq!(first.until(|mind| mind.advice.hand_over).await.roster.unwrap().epoch, 1);
        first.edit(|report| report.condition = Condition::Yielding);
    });
    let master_address = "broker3:1".into();
    let elected = Elected { master_id: 3, master_address, epoch: 2, in_sync_epoch: 2 };
    assert_eq!(response.header(), Ok(elected));
    let addresses: BTreeMap<_, _> = (1..=3).map(|id| (id, format!("broker{id}:1"))).collect();
    assert_eq!(response.json::<BrokerGroup>().unwrap().addresses, addresses);
    assert_eq!(third.crowned().await.in_sync.len(), 3);
}

#[tokio::test]
async fn a_replica_that_has_gone_can_be_retired() {
    let nodes = Nodes::of(&[0]).await;
    let [first, second] = Broker::group(&nodes).await;
    let retire = async |cluster: &str, name: &str, ids: &str| {
        let (cluster, broker_name, ids) = (Some(cluster.into()), name.into(), Some(ids.into()));
        let request = RetireReplicas { cluster, broker_name, ids, even_if_alive: false };
        nodes.ask(code::RETIRE_REPLICAS, &request, &[]).await
    };
    assert_refused(retire("c", "a", "2").await, status::CANNOT_RETIRE, "replica 2 is running");
    assert_refused(retire("c", "a", ";").await, status::INVALID_PARAMETER, "broker ids");
    assert_refused(retire("c", "b", "2").await, status::NO_BROKER_GROUP, "no broker group");
    assert_refused(retire("d", "a", "2").await, status::NO_BROKER_GROUP, "in the cluster c");
    drop(second);
    first.until(|mind| !mind.advice.absent.is_empty()).await;
    assert_eq!(retire("c", "a", "2;").await.code, status::SUCCESS);
    let roster = first.roster(|roster| roster.replicas.len() == 1).await;
    assert_eq!(roster.in_sync, [first.member()].into());
}

#[tokio::test]
async fn unclean_elections_can_be_allowed_at_run_time() {
    let nodes = Nodes::of(&[0]).await;
    let [first] = Broker::group(&nodes).await;
    let second = Broker::start(&nodes, report("a", 2));
    second.roster(|roster| roster.replicas.len() == 2).await;
    drop(first);
    second.until(|mind| !mind.advice.absent.is_empty()).await;
    assert_refused(nodes.elect(2).await, status::CANNOT_ELECT, "not in sync");

    let update =
        async |text: &str| nodes.ask(code::UPDATE_CONTROLLER_CONFIG, &(), text.as_bytes()).await;
    let config = async || nodes.ask(code::GET_CONTROLLER_CONFIG, &(), &[]).await.body;
    let both = "enableElectUncleanMaster=true\ncontrollerStorePath=/x";
    assert_refused(update(both).await, status::NO_PERMISSION, "controllerStorePath cannot be set");
    assert!(
        String::from_utf8(config().await).unwrap().contains("\nenableElectUncleanMaster=false\n")
    );
    assert_eq!(update("enableElectUncleanMaster=true").await.code, status::SUCCESS);
    assert!(second.crowned().await.in_sync.contains(&second.member()));
}

#[tokio::test]
async fn a_lone_node_comes_back_with_its_rosters_on_any_port() {
    let nodes = Nodes::new();
    let mut config = nodes.config(0, &[0]);
    config.set("controllerDLegerPeers", &format!("n0-{}:0", config.bind_address)).unwrap();
    let mut rosters = Vec::new();
    for _ in 0..2 {
        let controller = Controller::start(config.clone()).await.unwrap();
        let address = controller.address().to_string();
        let patient = Report { timeout_millis: 60_000, ..report("a", 1) };
        let elected = until("a master is elected", async || {
            let view = view(&address, patient.clone()).await;
            view.advice.and(view.roster)
        });
        rosters.push(elected.await);
        let response = call(&address, code::GET_CONTROLLER_METADATA, &(), &[]).await;
        let metadata: ControllerMetadata = response.header().unwrap();
        assert_eq!(metadata.peers, format!("n0:{address};"));
        assert_eq!(metadata.leader_address, Some(address));
        controller.stop().await;
    }
    assert_eq!((rosters[0].epoch, &rosters[0]), (1, &rosters[1]));
}

#[tokio::test]
async fn masters_stay_and_are_still_replaced_when_leaders_are_lost() {
    let all = [0, 1, 2, 3, 4];
    let mut nodes = Nodes::of(&all).await;
    let [first, second] = Broker::group(&nodes).await;
    let before = nodes.in_sync_set().await;
    for _ in 0..2 {
        nodes.crash(nodes.leader().await);
        assert_eq!(nodes.in_sync_set().await, before);
    }
    drop(first);
    assert_eq!(second.crowned().await.epoch, 2);
}

#[tokio::test]
async fn all_nodes_restart_from_disk_and_one_that_returns_deposes_nobody() {
    let all = [0, 1, 2];
    let mut nodes = Nodes::of(&all).await;
    let [first, second] = Broker::group(&nodes).await;
    let before = first.roster(|_| true).await;
    all.into_iter().for_each(|node| nodes.crash(node));
    drop(first);
    nodes.start(0, &all).await;
    nodes.start(1, &all).await;
    let after = second.crowned().await;
    assert_eq!((after.epoch, after.stamp.origin), (2, before.stamp.origin));
    assert_eq!((after.replicas, after.in_sync), (before.replicas, before.in_sync));

    let old = nodes.leader().await;
    nodes.start(2, &all).await;
    until("it follows", async || {
        nodes.metadata(2).await.leader_id.filter(|it| *it == format!("n{old}"))
    })
    .await;
    nodes.crash(old);
    let new = nodes.leader().await;
    nodes.start(old, &all).await;
    until("it follows", async || nodes.metadata(old).await.leader_id).await;
    assert_eq!(nodes.leader().await, new);
}

#[tokio::test]
async fn a_controller_that_is_older_than_its_brokers_elects_only_on_an_order() {
    let mut nodes = Nodes::of(&[0]).await;
    let [first, second, third] = Broker::group(&nodes).await;
    let database = nodes.folder(0).join("raft.redb");
    nodes.crash(0);
    let backup = fs::read(&database).unwrap();
    nodes.start(0, &[0]).await;
    assert_eq!(
        until("2 is elected", async || nodes.elect(2).await.header::<Elected>().ok()).await.epoch,
        2
    );
    let mut newest = third.roster(|roster| roster.epoch == 2).await;
    third.edit(|report| report.tip.epoch = 2);
    nodes.crash(0);
    drop((first, second));

    for is_restored in [true, false] {
        nodes.crash(0);
        if is_restored {
            fs::write(&database, &backup).unwrap();
        } else {
            nodes.wipe(0);
        }
        nodes.start(0, &[0]).await;
        if is_restored {
            // By then it would have elected 3, the one member of its roster that runs.
            let witness = Report { known: Some(newest.stamp), ..report("a", 4) };
            let idle = until("the master counts as gone", async || {
                let View { roster, advice, .. } = view(&nodes.addresses[0], witness.clone()).await;
                advice.filter(|it| it.absent.len() == 2).and(roster)
            });
            assert_eq!(idle.await.epoch, 1);
            assert_eq!(nodes.in_sync_set().await.epoch, 1);
        }
        let elected =
            until("3 is elected", async || nodes.elect(3).await.header::<Elected>().ok()).await;
        assert_eq!(elected.epoch, newest.epoch + 1);
        let roster = third.roster(|roster| roster.stamp.version > newest.stamp.version).await;
        assert_eq!(
            (roster.master, roster.stamp.origin),
            (Some(third.member()), newest.stamp.origin)
        );
        third.edit(|report| report.tip.epoch = roster.epoch);
        newest = roster;
    }
}

#[tokio::test]
async fn a_leader_that_brokers_do_not_reach_gives_way_to_a_node_that_they_do() {
    let mut nodes = Nodes::of(&[0, 1, 2]).await;
    let reached = (nodes.leader().await + 1) % 3;
    nodes.addresses = vec![nodes.addresses.swap_remove(reached)];
    Broker::start(&nodes, report("a", 1)).crowned().await;
    assert!(nodes.metadata(0).await.is_leader);
}

#[tokio::test]
async fn a_wish_that_is_not_repeated_drops_nobody() {
    let nodes = Nodes::of(&[0]).await;
    let [master, _slave] = Broker::group(&nodes).await;
    let mut report = master.until(|_| true).await.report;
    let (version, members) = (report.known.unwrap().version, [report.member].into());
    (report.wish, report.timeout_millis) = (Some(Wish { version, members }), 600_000);
    let connection = Connection::open(&nodes.addresses[0], PATIENCE).await.unwrap();
    connection.call(code::REPORT, &(), &json::to_vec(&report), PATIENCE).await.unwrap();

    // This is stored after any wish that was granted.
    let newcomer = Broker::start(&nodes, self::report("a", 3));
    assert_eq!(newcomer.roster(|it| it.replicas.len() == 3).await.in_sync.len(), 2);
}
