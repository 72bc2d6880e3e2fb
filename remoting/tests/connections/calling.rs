use std::time::Duration;

use apogee_remoting::{
    client::{CallError, Closed, Connection},
    frame::MAX_FRAME_LEN,
    protocol::status,
};
use futures_util::future::join_all;
use tokio::net::TcpListener;

use crate::toy::*;

async fn open(toy: &Toy) -> Connection {
    Connection::open(toy.address, PATIENCE).await.expect("a connection")
}

#[tokio::test]
async fn each_call_gets_its_own_reply() {
    let toy = Toy::start();
    let connection = &open(&toy).await;
    toy.shared.gate.add_permits(1000);
    let calls = (0..3000_usize).map(|n| async move {
        let (code, body) = ([ECHO, WAIT, NOTIFY][n % 3], n.to_string().repeat(n % 50));
        let response = connection.call(code, &(), body.as_bytes(), PATIENCE).await.unwrap();
        assert_eq!(response.body, body.as_bytes());
    });
    join_all(calls).await;
}

#[tokio::test]
async fn a_call_that_times_out_or_is_too_long_leaves_the_connection_usable() {
    let toy = Toy::start();
    let connection = open(&toy).await;
    let late = connection.call(WAIT, &(), b"late", Duration::from_millis(10)).await;
    assert!(matches!(late, Err(CallError::Timeout(_))));
    let long = connection.call(ECHO, &(), &vec![0; MAX_FRAME_LEN], PATIENCE).await;
    assert!(matches!(long, Err(CallError::TooLong(_))));
    toy.shared.gate.add_permits(2);
    assert_eq!(connection.call(WAIT, &(), b"next", PATIENCE).await.unwrap().body, b"next");
    assert_eq!(connection.call(LARGE, &(), b"", PATIENCE).await.unwrap().body.len(), LARGE_LEN);
}

#[tokio::test]
async fn a_close_fails_waiting_and_later_calls() {
    let toy = Toy::start();
    let connection = open(&toy).await;
    let call = |code| connection.call(code, &(), b"", PATIENCE);
    let (waiting, _, reason) = tokio::join!(call(WAIT), call(HANG_UP), connection.closed());
    assert!(matches!(reason, Closed::ByServer) && connection.is_closed());
    assert!(matches!(waiting, Err(CallError::Closed(_))));
    assert!(matches!(call(ECHO).await, Err(CallError::Closed(_))));
}

#[tokio::test]
async fn a_request_from_the_server_is_refused_and_garbage_ends_the_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connection = Connection::open(listener.local_addr().unwrap(), PATIENCE).await.unwrap();
    let mut server = Wire(listener.accept().await.unwrap().0);
    server.send(&request(307, 9, b"")).await;
    let (reply, _) = server.receive().await.unwrap();
    assert_eq!((reply.code, reply.opaque), (status::UNSUPPORTED, 9));
    server.send(b"HTTP/1.1 400 Bad Request\r\n").await;
    assert!(matches!(connection.closed().await, Closed::Malformed(_)));
}
