//! Stock clients keep a route for 30 s. So in controller mode a broker that is not the master passes
//! each client's connection on to the one that is, and holds requests up while that changes.

mod link;

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use apogee_remoting::{
    frame::{Frame, Frames, Head, Outgoing},
    protocol::{code, pull::Pull, replication::Relayed, status},
    server::Replies,
};
use link::Link;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Session, consumers, dispatch::body, refusal::Refused};
use crate::role::{Post, Standing};

/// Clients give a request 3 s.
const MAX_HOLD: Duration = Duration::from_millis(2500);
/// A heartbeat that was answered is shorter, with room for farewells.
const MAX_INTRODUCTION_LEN: usize = 4 << 20;

/// Where one connection's requests go.
#[derive(Default)]
pub struct Way {
    /// The role's count of changes when they were last found to stay here for good.
    settled_at: Option<u64>,
    /// Whoever relays this connection takes this broker for the master of this epoch. Passing it on
    /// only in a later one rules out loops. `None` until the first frame has come.
    relayed_in: Option<u32>,
    /// The client's last heartbeat and its farewells since, as one-way requests.
    introduction: Vec<u8>,
    link: Option<Link>,
    is_relaying: bool,
    hold: Option<Pin<Box<Sleep>>>,
}

impl Session {
    /// Pending while requests are held up.
    #[inline]
    pub(super) fn poll_way(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let changes = self.parts.role.changes();
        if self.way.settled_at == Some(changes) {
            Poll::Ready(())
        } else {
            self.find_way(changes, cx)
        }
    }

    /// Whether these frames can be served without another look at the way.
    #[inline]
    pub(super) fn knows_its_way(&mut self, frames: &mut Frames<'_>) -> bool {
        if self.way.relayed_in.is_none() {
            let first = frames.peek();
            self.way.relayed_in = first.map(|_| 0);
            return first.is_some_and(|head| head.code == code::RELAYED && !head.is_reply());
        }
        self.way.settled_at.is_none_or(|changes| changes == self.parts.role.changes())
    }

    #[cold]
    fn find_way(&mut self, changes: u64, cx: &mut Context<'_>) -> Poll<()> {
        let Standing { post, epoch, since } = self.parts.role.standing();
        let way = &mut self.way;
        way.settled_at = None;
        let Some(relayed_in) = way.relayed_in else { return Poll::Ready(()) };
        let is_behind = match post {
            Post::Slave => false,
            Post::Relay(_) => epoch <= relayed_in,
            Post::Master | Post::Switching => epoch < relayed_in,
        };
        let post = if is_behind { Post::Switching } else { post };
        // What was sent to one master is answered before more goes to another, to keep the order.
        let is_wanted = |link: &Link| matches!(post, Post::Relay(_)) && link.epoch == epoch;
        if let Some(link) = way.link.as_ref().filter(|link| !is_wanted(link) || link.has_ended()) {
            ready!(link.poll_close(cx));
            way.link = None;
        }
        way.is_relaying = false;
        let deadline = match post {
            Post::Master | Post::Slave => {
                (way.settled_at, way.hold) = (Some(changes), None);
                return Poll::Ready(());
            }
            Post::Switching if !is_behind => since + MAX_HOLD,
            Post::Switching => Instant::now() + MAX_HOLD,
            Post::Relay(master) => {
                let link = way.link.get_or_insert_with(|| {
                    let (mut opening, client) = (Vec::new(), self.address.to_string());
                    let head = Head::request(code::RELAYED, 0).one_way();
                    let is_hearsay =
                        self.parts.node.guard.is_none() && self.address != self.peer.address();
                    Outgoing::new(head, &Relayed { client, epoch, is_hearsay })
                        .write(&[], &mut opening);
                    let dialer = self.parts.node.card.dialer.clone();
                    dialer.sign(&mut opening, 0);
                    Link::open(dialer, master, epoch, opening, self.peer.clone())
                });
                if link.poll_connected(cx).is_ready() {
                    (way.is_relaying, way.hold) = (true, None);
                    return link.poll_room(&way.introduction, cx);
                }
                Instant::now() + MAX_HOLD
            }
        };
        way.hold.get_or_insert_with(|| Box::pin(sleep_until(deadline))).as_mut().poll(cx)
    }

    /// 7101. The requests after it must wait for another look at the way.
    pub(super) fn take_relayed(&mut self, frame: &Frame<'_>) -> Result<(), Refused> {
        let Relayed { client, epoch, .. } = frame.header()?;
        self.address =
            client.parse().map_err(|error| Refused::new(status::INVALID_PARAMETER, error))?;
        (self.way.relayed_in, self.way.settled_at) = (Some(epoch), None);
        Ok(())
    }

    /// Keeps what a master that has yet to meet this client must be told.
    pub(super) fn remember(&mut self, code: i32, frame: &Frame<'_>) {
        let introduction = &mut self.way.introduction;
        if self.parts.config.enable_controller_mode {
            if code == code::HEARTBEAT {
                introduction.clear();
            }
            frame.write_as(frame.head().one_way(), introduction);
            if introduction.len() > MAX_INTRODUCTION_LEN {
                *introduction = Vec::new();
            }
        }
    }

    /// Passes a frame on if that is its way, and returns whether it did.
    #[inline]
    pub(super) fn relay(&self, code: i32, frame: &Frame<'_>, replies: &mut Replies) -> bool {
        self.way.is_relaying && self.relay_unless_own(code, frame, replies)
    }

    #[cold]
    fn relay_unless_own(&self, code: i32, frame: &Frame<'_>, replies: &mut Replies) -> bool {
        let (head, p) = (frame.head(), &*self.parts);
        match code {
            _ if head.is_reply() => self.peer.answered(frame),
            code::RELAYED
            | code::GET_BROKER_STATS
            | code::GET_RATES
            | code::GET_BROKER_CONFIG
            | code::UPDATE_BROKER_CONFIG
            | code::UPDATE_ACCOUNT..=code::SET_WHITE_LIST
            | code::CLEAN_QUEUES
            | code::CLEAN_TOPICS
            | code::EXPIRE_LOG
            | code::GET_RESOURCES
            | code::GET_CATALOG..=code::CLEAN_ORPHANS
            | code::GET_HA_STATUS
            | code::GET_HA_ADDRESS
            | code::GET_EPOCHS => return false,
            // A client that commits in its pulls takes this broker for the master.
            code::PULL | code::LITE_PULL
                if p.live.read().slave_read_enable
                    && frame.header::<Pull>().is_ok_and(|pull| !pull.has(Pull::COMMIT)) =>
            {
                return false;
            }
            // Known here too, for pulls and for an election. The master's answer is the one sent.
            code::HEARTBEAT => {
                let client = self.client(frame);
                body(frame)
                    .and_then(|it| {
                        consumers::heartbeat(&p.members, &p.groups, &p.topics, client, it)
                    })
                    .ok();
            }
            code::UNREGISTER_CLIENT => {
                frame
                    .header()
                    .map(|it| consumers::unregister(&p.members, self.connection(), it))
                    .ok();
            }
            _ => {}
        }
        self.way.link.iter().for_each(|link| link.send(code, frame, replies));
        true
    }
}
