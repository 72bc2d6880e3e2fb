//! Permissions of topics and of the broker, and the grace after write permission is removed.

use std::time::Duration;

use apogee_common::{Permission, TopicSettings};
use apogee_remoting::protocol::{code, status::NO_PERMISSION};

use crate::fixture::*;

/// The two ways to set a permission, each with what its refusals say.
type Way = (fn(&mut Wire, Permission), &'static str);
const WAYS: [Way; 2] = [
    (|wire, bits| wire.set_topic(TOPIC, &TopicSettings::new(2, bits)), "topic orders forbids"),
    (
        |wire, bits| _ = wire.set_config(&format!("brokerPermission={bits}")).ok(),
        "brokerPermission",
    ),
];

#[test]
fn the_route_loses_write_permission_while_sends_are_still_accepted() {
    for (permit, _) in WAYS {
        let broker = Fixture::start();
        assert_eq!(broker.config.write_permission_grace, Duration::from_secs(60));
        let mut wire = broker.connect();
        permit(&mut wire, Permission::READ);
        until(|| broker.route(TOPIC).is_some_and(|route| route.permission == Permission::READ));
        wire.store(&["late"]);
        assert_eq!(wire.pull(&pull(0)).bodies(), ["late"]);
    }
}

#[test]
fn after_the_grace_sends_are_refused_until_the_permission_returns() {
    for (permit, cause) in WAYS {
        let broker = Fixture::with(&[("writePermissionGraceMillis", "200")]);
        let mut wire = broker.connect();
        wire.store(&["early"]);
        let refusal = eventually(|| {
            // Saying it again must not start the grace again.
            permit(&mut wire, Permission::READ);
            Some(wire.send(&message(), "late")).filter(|reply| reply.code != 0)
        });
        refusal.refused(NO_PERMISSION, cause);
        assert_eq!(wire.pull(&pull(0)).bodies()[0], "early");
        permit(&mut wire, Permission::READ_WRITE);
        wire.store(&["again"]);
    }
}

#[test]
fn the_grace_outlasts_a_restart() {
    let mut broker = Fixture::start();
    broker.connect().set_topic(TOPIC, &TopicSettings::new(2, Permission::READ));
    broker.config.broker_permission = Permission::READ;
    broker.restart();
    broker.connect().store(&["late"]);
}

#[test]
fn what_was_never_writable_has_no_grace() {
    let broker = Fixture::with(&[("brokerPermission", "4")]);
    broker.connect().send(&message(), "x").refused(NO_PERMISSION, "brokerPermission");

    let broker = Fixture::start();
    let mut wire = broker.connect();
    wire.delete_topic(TOPIC).ok();
    wire.set_topic(TOPIC, &TopicSettings::new(2, Permission::READ));
    wire.send(&message(), "x").refused(NO_PERMISSION, "forbids sending");
}

#[test]
fn read_permission_ends_at_once_even_for_a_pull_that_waits() {
    for (permit, cause) in WAYS {
        let broker = Fixture::start();
        let mut wire = broker.connect();
        let held = wire.post(code::PULL, &long_poll(0), &[]);
        permit(&mut wire, Permission::WRITE);
        wire.store(&["secret"]);
        wire.reply(held).refused(NO_PERMISSION, cause);
        wire.pull(&pull(0)).refused(NO_PERMISSION, cause);
    }
}
