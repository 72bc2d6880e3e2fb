use apogee_common::{
    TopicSettings,
    config::{listeners::ADVERTISED, syntax::Syntax},
};
use apogee_remoting::protocol::topics::TopicConfig;

use super::*;

const FIRST: PeerId = PeerId(1);
const SECOND: PeerId = PeerId(2);

fn broker(name: &str, id: u64, address: &str) -> RegisterBroker {
    RegisterBroker {
        cluster: "c".into(),
        broker_name: name.into(),
        broker_id: id,
        address: address.into(),
        ha_address: format!("ha-{address}"),
        timeout_millis: None,
        compressed: false,
        body_crc: 0,
        complete: true,
        listeners: Default::default(),
    }
}

fn identity(broker: &RegisterBroker) -> BrokerIdentity {
    let RegisterBroker { cluster, broker_name, address, .. } = broker.clone();
    BrokerIdentity { cluster, broker_name, broker_id: None, address }
}

fn table(topics: &[&str]) -> AllTopics {
    let settings = TopicSettings::new(4, Permission::ALL);
    let topics = topics.iter().map(|&name| (name.into(), TopicConfig::new(name, &settings)));
    AllTopics { topics: topics.collect(), ..AllTopics::default() }
}

fn register(routes: &mut Routes, broker: &RegisterBroker, topics: &[&str], connection: PeerId) {
    routes.register(broker, table(topics), connection, Instant::now()).unwrap();
}

fn topics(routes: &Routes) -> Vec<String> {
    routes.topics(None).topics.into_iter().collect()
}

#[test]
fn masters_of_one_cluster_share_a_route_until_they_disconnect() {
    let mut routes = Routes::default();
    register(&mut routes, &broker("a", 0, "a:1"), &["t"], FIRST);
    register(&mut routes, &broker("b", 0, "b:1"), &["t", "u"], SECOND);
    assert_eq!(routes.route("t", None).unwrap().queues.len(), 2);
    assert_eq!(routes.clusters(None).clusters["c"].len(), 2);

    assert_eq!(
        routes.disconnect(SECOND),
        [Departure { broker_name: "b".into(), address: "b:1".into() }]
    );
    assert_eq!(routes.route("t", None).unwrap().brokers[0].master(), Some("a:1"));
    assert_eq!(routes.route("u", None), None);
}

#[test]
fn the_closing_of_an_old_connection_spares_a_broker_that_has_a_new_one() {
    let mut routes = Routes::default();
    register(&mut routes, &broker("a", 0, "a:1"), &["t"], FIRST);
    register(&mut routes, &broker("a", 0, "a:1"), &["t"], SECOND);
    assert_eq!(routes.disconnect(FIRST), []);
}

#[test]
fn only_a_complete_table_removes_topics() {
    let (mut routes, master) = (Routes::default(), broker("a", 0, "a:1"));
    register(&mut routes, &master, &["t", "u"], FIRST);
    register(&mut routes, &RegisterBroker { complete: false, ..master.clone() }, &["v"], FIRST);
    assert_eq!(topics(&routes), ["t", "u", "v"]);
    register(&mut routes, &master, &["u"], FIRST);
    assert_eq!(topics(&routes), ["u"]);
}

#[test]
fn a_broker_that_has_sent_only_additions_is_asked_for_its_table() {
    let mut routes = Routes::default();
    let master = RegisterBroker { complete: false, ..broker("a", 0, "a:1") };
    register(&mut routes, &master, &["t"], FIRST);
    assert_eq!(routes.hear(&identity(&master), Instant::now()), None);
    register(&mut routes, &master, &["t", "u"], FIRST);
    register(&mut routes, &master, &["v"], FIRST);
    assert!(routes.hear(&identity(&master), Instant::now()).is_some());
}

#[test]
fn silence_drops_a_broker_and_a_heartbeat_breaks_it() {
    let (mut routes, master, start) = (Routes::default(), broker("a", 0, "a:1"), Instant::now());
    let after = |seconds| start + Duration::from_secs(seconds);
    let hasty = RegisterBroker { timeout_millis: Some(10_000), ..broker("b", 0, "b:1") };
    routes.register(&master, table(&["t"]), FIRST, start).unwrap();
    routes.register(&hasty, table(&["u"]), SECOND, start).unwrap();
    assert_eq!(routes.expire(after(11))[0].broker_name, "b");
    routes.hear(&identity(&master), after(100));
    assert_eq!(routes.expire(after(220)), []);
    assert_eq!(routes.expire(after(221)).len(), 1);
    assert_eq!(routes.clusters(None), Default::default());
}

#[test]
fn a_wipe_outlasts_registrations_but_not_a_restart() {
    let (mut routes, master) = (Routes::default(), broker("a", 0, "a:1"));
    let permission =
        |routes: &Routes, topic| routes.route(topic, None).unwrap().queues[0].permission.0;
    register(&mut routes, &master, &["t"], FIRST);
    register(&mut routes, &broker("a", 1, "a:2"), &["t"], SECOND);
    assert_eq!(routes.set_write_wiped("a", true), 1);
    register(&mut routes, &master, &["t", "u"], FIRST);
    assert_eq!((permission(&routes, "t"), permission(&routes, "u")), (5, 5));
    routes.set_write_wiped("a", false);
    assert_eq!(permission(&routes, "t"), 7);

    routes.set_write_wiped("a", true);
    routes.unregister(&identity(&master));
    register(&mut routes, &master, &["t"], FIRST);
    assert_eq!(permission(&routes, "t"), 7);
}

#[test]
fn a_slave_learns_its_master_and_keeps_the_route_without_it() {
    let (mut routes, slave) = (Routes::default(), broker("a", 1, "a:2"));
    register(&mut routes, &broker("a", 0, "a:1"), &["t"], FIRST);
    register(&mut routes, &slave, &["stale"], SECOND);
    assert_eq!(routes.master_of(&slave).master_ha_address.unwrap(), "ha-a:1");
    routes.disconnect(FIRST);
    assert_eq!(topics(&routes), ["t"]);

    register(&mut routes, &broker("a", 0, "a:2"), &["t"], SECOND);
    assert_eq!(routes.group("a", None).unwrap().addresses, [(0, "a:2".into())].into());
}

#[test]
fn a_deposed_master_cannot_take_its_place_back() {
    let (mut routes, mut newer) = (Routes::default(), table(&["t"]));
    newer.version.state_version = 2;
    routes.register(&broker("a", 0, "new:1"), newer, FIRST, Instant::now()).unwrap();
    let refused = routes.register(&broker("a", 0, "old:1"), table(&[]), SECOND, Instant::now());
    assert_eq!(refused, Err(RegisterError::Superseded { holder: "new:1".into() }));
    assert_eq!(topics(&routes), ["t"]);
}

#[test]
fn a_refused_registration_leaves_nothing_behind() {
    let mut routes = Routes::default();
    for (broker, topic) in [
        (broker("", 0, "a:1"), "t"),
        (broker("a", 0, "a:1,b:2"), "t"),
        (broker("a", 0, "a:1"), "t\n"),
    ] {
        assert!(routes.register(&broker, table(&[topic]), FIRST, Instant::now()).is_err());
    }
    assert_eq!(routes.clusters(None), Default::default());
}

#[test]
fn a_topic_is_deleted_in_one_cluster_and_added_only_to_known_brokers() {
    let mut routes = Routes::default();
    register(&mut routes, &broker("a", 0, "a:1"), &["t"], FIRST);
    register(
        &mut routes,
        &RegisterBroker { cluster: "d".into(), ..broker("b", 0, "b:1") },
        &["t"],
        SECOND,
    );
    let both = routes.route("t", None).unwrap().queues;
    routes.delete_topic("t", Some("c"));
    assert_eq!(routes.route("t", None).unwrap().queues, both[1..]);

    routes.disconnect(SECOND);
    assert_eq!(routes.add_topic("u", &both), Err(RegisterError::UnknownBroker));
    routes.add_topic("v", &both[..1]).unwrap();
    assert_eq!(topics(&routes), ["v"]);
}

#[test]
fn a_listener_follows_its_broker_through_a_failover_and_a_change_of_address() {
    let with = |listeners, broker| RegisterBroker {
        listeners: ADVERTISED.parse(listeners).unwrap(),
        ..broker
    };
    let seen = |routes: &Routes, listener| {
        let group = routes.group("a", listener).unwrap();
        assert_eq!(routes.route("t", listener).unwrap().brokers[0], group);
        assert_eq!(routes.clusters(listener).brokers["a"], group);
        assert_eq!(routes.system_topics(listener).broker_address.as_deref(), group.any());
        Vec::from_iter(group.addresses.into_values())
    };
    let mut routes = Routes::default();
    register(&mut routes, &with("in:a:1,out:x:1", broker("a", 0, "a:1")), &["t"], FIRST);
    register(&mut routes, &with("in:a:2,out:x:2", broker("a", 2, "a:2")), &["t"], SECOND);
    register(&mut routes, &broker("a", 3, "a:3"), &["t"], SECOND);
    assert_eq!(seen(&routes, None), ["a:1", "a:2", "a:3"]);
    assert_eq!(seen(&routes, Some("out")), ["x:1", "x:2", "a:3"]);

    register(&mut routes, &with("in:a:2,out:y:2", broker("a", 0, "a:2")), &["t"], SECOND);
    assert_eq!(seen(&routes, Some("in")), ["a:2", "a:3"]);
    assert_eq!(seen(&routes, Some("out")), ["y:2", "a:3"]);
}

#[test]
fn an_encoded_route_follows_every_change() {
    let (mut routes, mut random) = (Routes::default(), fastrand::Rng::with_seed(1));
    for _ in 0..5000 {
        let (name, topic) = (["a", "b"][random.usize(..2)], ["t", "u"][random.usize(..2)]);
        let sender = RegisterBroker {
            cluster: ["c", "c", "c", "d"][random.usize(..4)].into(),
            complete: random.bool(),
            ..broker(name, random.u64(..2), &format!("{name}:{}", random.u8(..3)))
        };
        let (write_queues, permission) = (random.u32(3..5), Permission::ALL);
        match random.u8(..9) {
            0 => drop(routes.unregister(&identity(&sender))),
            1 => drop(routes.disconnect(SECOND)),
            2 => drop(routes.set_write_wiped(name, random.bool())),
            3 => routes.delete_topic(topic, random.bool().then_some("c")),
            4 => {
                let broker_name = name.into();
                let queues = RouteQueues {
                    broker_name,
                    permission,
                    read_queues: 4,
                    sys_flag: 0,
                    write_queues,
                };
                routes.add_topic(topic, &[queues]).ok();
            }
            _ => register(&mut routes, &sender, &[topic], PeerId(random.u64(1..3))),
        }
        for (topic, is_standard) in [("t", true), ("t", false), ("u", true)] {
            let route = routes.route(topic, None);
            let holders = routes.groups.values().filter(|it| it.topics.contains_key(topic));
            assert_eq!(route.as_ref().map_or(0, |it| it.queues.len()), holders.count());
            let fresh = route.map(|it| encode(&it, is_standard));
            assert_eq!(routes.encoded(topic, is_standard), fresh.as_deref());
        }
    }
}
