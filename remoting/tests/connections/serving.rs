use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use apogee_remoting::{
    frame::{Form, Frames, Head, MAX_FRAME_LEN},
    protocol::status,
    server::{Listener, Peer, Replies, Session},
};
use tokio::io::AsyncWriteExt;

use crate::toy::*;

#[tokio::test]
async fn frames_may_be_split_anywhere() {
    let toy = Toy::start();
    let (mut wire, mut other) = (toy.connect().await, toy.connect().await);
    let binary = Head { form: Form::Binary, ..Head::request(ECHO, 2) };
    let bytes = [request(ECHO, 1, b"one"), frame(binary, b"two")].concat();
    for split in 1..bytes.len() {
        wire.send(&bytes[..split]).await;
        other.ping().await;
        wire.send(&bytes[split..]).await;
        assert_eq!(wire.receive().await.unwrap().1, b"one");
        assert_eq!(wire.receive().await.unwrap(), (binary.reply(0), b"two".to_vec()));
    }
}

#[tokio::test]
async fn pipelined_requests_of_all_sizes_are_answered_in_order() {
    let toy = Toy::start();
    let body =
        |n: i32| vec![n as u8; if n % 500 == 7 { n as usize * 300 } else { n as usize % 97 }];
    let bytes: Vec<_> = (0..5000).flat_map(|n| request(ECHO, n, &body(n))).collect();
    let socket = toy.connect().await.0.into_std().unwrap();
    let mut writer = tokio::net::TcpStream::from_std(socket.try_clone().unwrap()).unwrap();
    let mut wire = Wire(socket.try_into().unwrap());
    tokio::spawn(async move { writer.write_all(&bytes).await.unwrap() });
    for n in 0..5000 {
        let (head, echoed) = wire.receive().await.unwrap();
        assert!(head.opaque == n && echoed == body(n), "reply {n}");
    }
}

#[tokio::test]
async fn a_one_way_request_gets_no_reply_and_a_notice_needs_none() {
    let toy = Toy::start();
    let mut wire = toy.connect().await;
    wire.send(&frame(Head::request(NOTIFY, 1).one_way(), b"")).await;
    let (notice, _) = wire.receive().await.unwrap();
    assert!(notice.code == NOTIFY && notice.is_one_way() && !notice.is_reply());
    wire.ping().await;
}

#[tokio::test]
async fn a_bad_frame_closes_its_own_connection_after_earlier_replies() {
    let toy = Toy::start();
    let mut bystander = toy.connect().await;
    let too_long = (MAX_FRAME_LEN as u32).to_be_bytes();
    let bad: [&[u8]; 6] = [
        &too_long,
        b"GET / HTTP/1.1\r\n",
        b"\0\0\0\0",
        b"\0\0\0\x09\x07",
        b"\0\0\0\x05\0\0\0\x09{",
        b"\0\0\0\x06\0\0\0\x02{]",
    ];
    for bytes in bad {
        let mut wire = toy.connect().await;
        wire.send(&[&request(ECHO, 1, b""), bytes].concat()).await;
        assert_eq!((wire.opaque().await, wire.opaque().await), (Some(1), None), "{bytes:?}");
        bystander.ping().await;
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_is_served_no_further_until_it_does() {
    const REQUESTS: i32 = 200;
    let toy = Toy::start();
    let (mut wire, mut other) = (toy.connect().await, toy.connect().await);
    wire.send(&(0..REQUESTS).flat_map(|n| request(LARGE, n, b"")).collect::<Vec<_>>()).await;
    for _ in 0..REQUESTS {
        other.ping().await;
    }
    // What the kernel's socket buffers hold is not ours to bound.
    assert!(toy.served() - (REQUESTS as usize) < 64, "served {}", toy.served());
    for n in 0..REQUESTS {
        assert_eq!(wire.opaque().await, Some(n));
    }
}

#[tokio::test]
async fn unfinished_large_frames_share_a_budget() {
    let toy = Toy::start();
    let large = frame(Head::request(WAIT, 1), &vec![0; 15 << 20]);
    let mut holders = Vec::new();
    for _ in 0..20 {
        let mut wire = toy.connect().await;
        wire.send(&large[..large.len() - 1]).await;
        holders.push(wire);
    }
    let mut refused = holders.pop().unwrap();
    assert_eq!(refused.receive().await.unwrap().0.code, status::UNAVAILABLE);
    refused.send(&[0]).await;
    refused.ping().await;

    for mut holder in holders {
        holder.0.shutdown().await.unwrap();
        while holder.receive().await.is_some() {}
    }
    toy.shared.gate.add_permits(1);
    refused.send(&large).await;
    assert_eq!(refused.receive().await.unwrap().0.code, status::SUCCESS);
}

#[tokio::test]
async fn a_deferred_reply_holds_up_no_other() {
    let toy = Toy::start();
    let mut wire = toy.connect().await;
    wire.send(&[request(WAIT, 1, b"late"), request(ECHO, 2, b"")].concat()).await;
    assert_eq!(wire.opaque().await, Some(2));
    toy.shared.gate.add_permits(1);
    assert_eq!(wire.receive().await.unwrap().1, b"late");
}

#[tokio::test]
async fn closing_drops_the_session_and_its_deferred_replies() {
    let toy = Toy::start();
    let mut wire = toy.connect().await;
    wire.ping().await;
    let with_session = Arc::strong_count(&toy.shared);
    wire.send(&[request(WAIT, 1, b""), request(HANG_UP, 2, b"")].concat()).await;
    assert_eq!(wire.receive().await, None);
    assert_eq!(Arc::strong_count(&toy.shared), with_session - 1);
}

#[tokio::test]
async fn an_idle_connection_is_closed_even_in_the_middle_of_a_frame() {
    let toy = Toy::closing_after(Duration::from_millis(40));
    let (mut silent, mut stalled) = (toy.connect().await, toy.connect().await);
    stalled.send(&request(ECHO, 1, b"")[..10]).await;
    assert_eq!((silent.receive().await, stalled.receive().await), (None, None));
}

#[tokio::test]
async fn reading_resumes_when_deferred_work_ends_without_a_reply() {
    const HELD: usize = 64;
    let toy = Toy::start();
    let (mut wire, mut other) = (toy.connect().await, toy.connect().await);
    wire.send(&frame(Head::request(WAIT, 1).one_way(), &vec![0; 1 << 20]).repeat(HELD)).await;
    let mut pings = 0;
    while toy.served() < HELD + pings {
        other.ping().await;
        pings += 1;
    }
    wire.send(&request(ECHO, 2, b"")).await;
    other.ping().await;
    assert_eq!(toy.served(), HELD + pings + 1, "a connection with this much waiting is not read");
    toy.shared.gate.add_permits(HELD);
    assert_eq!(wire.opaque().await, Some(2));
}

/// It is woken right after it has said that it is not ready, as another thread may do.
struct Late(Option<Peer>);

impl Session for Late {
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        for frame in frames {
            replies.to(frame.head()).ok(&(), &[]);
        }
    }

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<()> {
        let Some(peer) = self.0.take() else { return Poll::Ready(()) };
        peer.wake();
        Poll::Pending
    }
}

#[tokio::test]
async fn a_wake_amid_a_turn_is_not_lost() {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut wire = Wire(tokio::net::TcpStream::connect(listener.address()).await.unwrap());
    tokio::spawn(listener.serve(Duration::ZERO, |peer| Late(Some(peer))));
    wire.ping().await;
}
