//! Signals, and what is left after them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    os::unix::net::UnixDatagram,
};

use apogee_client::{Client, Message, SendStatus};
use apogee_common::{QueueId, QueueOffset};
use apogee_remoting::protocol::MessageQueue;
use futures_util::future::join_all;
use rustix::process::Signal;

use crate::fixture::*;

#[test]
fn either_signal_stops_each_server_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let folder = Folder::new();
        for mut command in [folder.mqnamesrv(""), folder.mqbroker(""), folder.apogee()] {
            let mut server = Process::serve(&mut command);
            assert!(server.stop(signal).success(), "{}", server.log());
        }
        for store in ["store", "apogee-data/store"].map(|store| folder.join(store)) {
            assert!(store.join("apogee.toml").exists() && !store.join("abort").exists());
        }
    }
}

#[test]
fn each_server_tells_systemd_when_it_is_ready_and_when_it_is_stopping() {
    let folder = Folder::new();
    let systemd = UnixDatagram::bind(folder.join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let heard = || {
        let mut state = [0; 64];
        let length = systemd.recv(&mut state).unwrap();
        String::from_utf8_lossy(&state[..length]).trim().to_owned()
    };
    for (_, mut command) in folder.servers("") {
        let mut server = Process::spawn(command.env("NOTIFY_SOCKET", folder.join("notify")));
        assert_eq!(heard(), "READY=1");
        assert!(server.output().contains("boot success"));
        assert!(server.stop(Signal::TERM).success());
        assert_eq!(heard(), "STOPPING=1");
    }
}

/// The body that was acknowledged at each place.
type Acknowledged = BTreeMap<(QueueId, QueueOffset), Vec<u8>>;

/// Has 16 senders run until the broker is gone, and signals it after `count` more messages.
async fn load(
    client: &Client,
    broker: &mut Process,
    signal: Signal,
    count: usize,
    all: &mut Acknowledged,
) {
    let (goal, shared) = (all.len() + count, RefCell::new((all, broker)));
    let send = async |seed| {
        let mut random = fastrand::Rng::with_seed(goal as u64 * 100 + seed);
        loop {
            let mut body = vec![0; random.usize(16..4000)];
            random.fill(&mut body);
            let message = Message::new("load".parse().unwrap(), body);
            let queue = QueueId(random.u32(..4));
            let Ok(receipt) = client.send(&message, None, Some(queue)).await else { return };
            let (all, broker) = &mut *shared.borrow_mut();
            if receipt.status == SendStatus::Ok {
                assert!(all.insert((queue, receipt.offset), message.body).is_none(), "{receipt:?}");
                if all.len() == goal {
                    broker.signal(signal);
                }
            }
        }
    };
    join_all((0..16).map(send)).await;
    let (all, broker) = shared.into_inner();
    assert!(all.len() >= goal, "{}", broker.log());
    assert_eq!(broker.wait().success(), signal == Signal::TERM, "{}", broker.log());
}

async fn check(client: &Client, address: &str, acknowledged: &Acknowledged) {
    let mut found = Acknowledged::new();
    for id in (0..4).map(QueueId) {
        let (topic, broker_name) = ("load".parse().unwrap(), "broker-a".into());
        let (queue, mut next) = (MessageQueue { topic, broker_name, queue: id }, QueueOffset(0));
        while let pulled = client.broker(address).pull("g", &queue, "*", next, 32).await.unwrap()
            && !pulled.messages.is_empty()
        {
            for record in pulled.messages.iter().map(|message| message.record()) {
                assert_eq!(record.queue_offset, next);
                found.insert((id, next), record.body.into());
                next = next + 1;
            }
        }
    }
    let lost = acknowledged.iter().find(|(place, body)| found.get(place) != Some(body));
    assert_eq!(lost.map(|(place, _)| place), None);
    let distinct = BTreeSet::from_iter(found.values()).len();
    assert_eq!(distinct, found.len());
}

async fn survives_signals(flush: &str) {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    let client = Client::new(vec![name_server.address()], PATIENCE);
    let start = || {
        let keys = format!("flushDiskType={flush} syncFlushTimeout=60000 namesrvAddr={}", admin.0);
        let broker = Process::serve(&mut folder.mqbroker(&keys));
        until(|| admin.lines("clusterList").concat().contains(&broker.address()));
        broker
    };
    let (mut broker, mut acknowledged) = (start(), Acknowledged::new());
    admin.lines("updateTopic -c DefaultCluster -t load");
    // Together they fill several segments.
    for (signal, count) in
        [(Signal::KILL, 700), (Signal::KILL, 30), (Signal::TERM, 300), (Signal::KILL, 600)]
    {
        load(&client, &mut broker, signal, count, &mut acknowledged).await;
        until(|| admin.holders("load").is_empty());
        broker = start();
        assert_eq!(broker.log().contains("did not stop cleanly"), signal == Signal::KILL);
        check(&client, &broker.address(), &acknowledged).await;
    }
}

#[tokio::test]
async fn no_signal_under_load_loses_an_acknowledged_message_with_async_flush() {
    survives_signals("ASYNC_FLUSH").await;
}

#[tokio::test]
async fn no_signal_under_load_loses_an_acknowledged_message_with_sync_flush() {
    survives_signals("SYNC_FLUSH").await;
}
