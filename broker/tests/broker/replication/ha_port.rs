//! What does not belong on the HA port.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use super::*;

const GREETING: &[u8] = b"APOGEEHA";

fn frame(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes()[..], &[0; 4], message].concat()
}

fn open(broker_name: &str, request: &[u8]) -> Vec<u8> {
    let message = [&[0, broker_name.len() as u8], broker_name.as_bytes(), request].concat();
    [GREETING, &frame(&message)].concat()
}

/// All that comes back before the broker hangs up.
fn exchange(replica: &Replica, bytes: &[u8]) -> Vec<u8> {
    let port = (replica.config.bind_address, replica.config.ha_port());
    let (mut stream, mut answer) = (TcpStream::connect(port).unwrap(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)).ok();
    let error = stream.read_to_end(&mut answer).err().map(|error| error.kind());
    assert!(matches!(error, None | Some(std::io::ErrorKind::ConnectionReset)), "{error:?}");
    answer
}

#[test]
fn bad_input_ends_its_connection_and_harms_nothing() {
    let cluster = Cluster::start(0);
    let (master, slave) = pair(&cluster, &[]);
    master.connect().store(&["secret"]);
    let (log, mut random) = (master.segments(), fastrand::Rng::with_seed(1));
    let mut garbage = |len| std::iter::repeat_with(|| random.u8(..)).take(len).collect::<Vec<_>>();
    let (reclaim, huge) = ([1], [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 1]);

    for replica in [&master, &slave] {
        let mut inputs = vec![
            garbage(100_000),
            // A RocketMQ slave reports its offset.
            vec![0; 8],
            [GREETING, &[0xFF; 8]].concat(),
            [GREETING, &[0, 0, 0, 9, 0, 0, 0, 0, 0]].concat(),
            // A name that claims to be endless, and a record beyond every log.
            [GREETING, &frame(&[&[0], &huge[..]].concat())].concat(),
            open(BROKER, &[&[2], &huge[..], &huge].concat()),
        ];
        inputs.extend((0..40).map(|len| [GREETING, &frame(&garbage(len))].concat()));
        for input in inputs {
            assert_eq!(exchange(replica, &input), b"", "{:?}", &input[..input.len().min(50)]);
        }
        assert!(exchange(replica, &open("broker-b", &reclaim)).ends_with(b"this is broker-a"));
    }
    // A start beyond the end of the log.
    let answer =
        exchange(&slave, &[open(BROKER, &reclaim), frame(&[&[3], &huge[..]].concat())].concat());
    assert!(!answer.is_empty() && !answer.windows(6).any(|bytes| bytes == b"secret"));

    assert!(master.segments()[&0] == log[&0]);
    master.connect().store(&["after"]);
    assert_eq!(slave.bodies(), ["secret", "after"]);
}

#[test]
fn a_slave_of_another_group_is_refused_and_not_counted() {
    let cluster = Cluster::start(0);
    let master = cluster.master(&[SYNC]);
    let keys = [("brokerName", "broker-b"), ("haMasterAddress", &master.config.ha_address())];
    let stranger = cluster.slave(1, &keys).started();
    stranger.await_trouble("this is broker-a");
    assert_eq!((stranger.log_end().0, master.status().slaves.len()), (0, 0));
}
