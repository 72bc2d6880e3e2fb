//! What other broker groups and tools ask before they shift load: 7081 to 7083.

use apogee_common::{Permission, Timestamp};
use apogee_remoting::protocol::placement::{GetBlueprint, SendWindow, Sends};

use super::{
    Capabilities,
    answer::{Answered, json},
};
use crate::{placement, traffic::Window};

pub fn blueprint(p: &Capabilities, GetBlueprint { topic }: GetBlueprint) -> Answered {
    json(&placement::blueprint(p, &*p.topics.get(&topic)?))
}

pub fn debts(p: &Capabilities, (): ()) -> Answered {
    json(&placement::debts(p)?)
}

pub fn sends(p: &Capabilities, (): ()) -> Answered {
    const WINDOWS: [Window; 3] = [Window::MINUTE, Window::TEN_MINUTES, Window::HOUR];
    let now = Timestamp::now();
    let mut windows = WINDOWS.map(|window| SendWindow {
        millis: now - window.start(now).max(p.traffic.started_at),
        ..SendWindow::default()
    });
    for topic in p.store.topics().into_iter().filter(|it| !it.name.belongs_to_a_group()) {
        let meter = p.traffic.inflow.topic(topic.id).meter;
        for (sent, window) in windows.iter_mut().zip(WINDOWS) {
            let count = meter.read(window, now).tally.messages;
            sent.messages.extend((count > 0).then(|| (topic.name.clone(), count)));
        }
    }
    let is_writable = p.topics.permission().allows(Permission::WRITE);
    json(&Sends { is_writable, windows: windows.into() })
}
