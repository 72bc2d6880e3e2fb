//! The requests that a controller answers, from brokers, tools and its other nodes alike.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use apogee_acl::Guard;
use apogee_common::config::Settings;
use apogee_remoting::{
    frame::{Frame, Frames},
    header::Header,
    json,
    protocol::{code, config, roster::Wish, status},
    server::{Peer, PeerId, Refusal, Replies, Session},
};
use futures_util::TryFutureExt;
use tokio::time::timeout;

use crate::{
    access,
    catalog::Catalog,
    groups::Groups,
    limits::{self, MAX_GROUPS},
    raft::Inbound,
};

const MAX_WAIT: Duration = Duration::from_secs(10);
/// Of a tool's request. The thread that parses it also sends heartbeats.
const MAX_BODY_LEN: usize = 1 << 20;

pub struct ControllerSession {
    groups: Arc<Groups>,
    catalog: Arc<Catalog>,
    guard: Option<Arc<Guard>>,
    connection: PeerId,
    address: SocketAddr,
    /// The broker names that were reported on it, each with its last wish.
    reported: BTreeMap<String, Option<Wish>>,
    raft: Inbound,
}

impl Session for ControllerSession {
    fn serve(&mut self, frames: &mut Frames<'_>, replies: &mut Replies) {
        replies.answer_each(frames, |frame, replies| self.dispatch(frame, replies));
    }
}

impl Drop for ControllerSession {
    fn drop(&mut self) {
        self.reported.keys().for_each(|name| self.groups.disconnect(name, self.connection));
        self.catalog.disconnect(self.connection);
    }
}

impl ControllerSession {
    pub fn new(
        groups: Arc<Groups>,
        catalog: Arc<Catalog>,
        guard: Option<Arc<Guard>>,
        peer: &Peer,
    ) -> Self {
        let raft = Inbound::new(groups.consensus.clone());
        let (connection, address) = (peer.id(), peer.address());
        Self { groups, catalog, guard, connection, address, reported: BTreeMap::new(), raft }
    }

    fn dispatch(&mut self, frame: &Frame<'_>, replies: &mut Replies) -> Result<(), Refusal> {
        if let Some(guard) = &self.guard {
            access::authorise(guard, self.address, frame)?;
        }
        let (head, groups) = (frame.head(), self.groups.clone());
        let nothing = |()| ((), Vec::new());
        match head.code {
            code::REPORT => self.report(frame, replies)?,
            code::RAFT_INTRODUCE..=code::RAFT_TRANSFER => {
                defer(frame, replies, self.raft.answer(frame)?.map_ok(|body| ((), body)));
            }
            code::WATCH_CATALOG => {
                let news =
                    self.catalog.clone().watch(self.connection, json::from_slice(frame.body)?);
                defer(frame, replies, news.map_ok(|body| ((), body)));
            }
            code::PUT_CATALOG => {
                defer(frame, replies, self.catalog.clone().put(frame.body.into()).map_ok(nothing));
            }
            code::PLACE_TOPIC => {
                groups.consensus.require_lead()?;
                let decision =
                    self.catalog.placements.decide(json::from_slice(small_body(frame)?)?);
                replies.to(head).ok(&(), &json::to_standard_vec(&decision));
            }
            code::LIST_PLACEMENTS => {
                replies.to(head).ok(&(), &json::to_standard_vec(&self.catalog.placements.list()));
            }
            code::GET_CONTROLLER_METADATA => replies.to(head).ok(&groups.metadata(), &[]),
            code::GET_IN_SYNC_SETS => {
                let sets = groups.in_sync_sets(json::from_slice(small_body(frame)?)?)?;
                replies.to(head).ok(&(), &json::to_vec(&sets));
            }
            code::ELECT_MASTER => {
                let elected = groups.elect(frame.header()?);
                defer(frame, replies, elected.map_ok(|(it, group)| (it, json::to_vec(&group))));
            }
            code::RETIRE_REPLICAS => {
                defer(frame, replies, groups.retire(frame.header()?).map_ok(nothing));
            }
            code::SET_CONTROLLER_PEERS => {
                defer(frame, replies, groups.set_peers(frame.header()?).map_ok(nothing));
            }
            code::GET_CONTROLLER_CONFIG => {
                replies.to(head).ok(&(), groups.config.read().to_properties().as_bytes());
            }
            code::UPDATE_CONTROLLER_CONFIG => {
                let entries = config::parse(small_body(frame)?)?;
                defer(frame, replies, groups.update_config(entries).map_ok(nothing));
            }
            code => return Err(Refusal::unsupported(code)),
        }
        Ok(())
    }

    fn report(&mut self, frame: &Frame<'_>, replies: &mut Replies) -> Result<(), Refusal> {
        let mut report = limits::decode_report(frame.body)?;
        let (name, seen) = (report.broker_name.clone(), report.seen);
        let mut wait = Duration::from_millis(report.wait_millis).min(MAX_WAIT);
        // A master that can send but not receive would drop all who could succeed it. So a wish
        // counts only once it is repeated, which takes hearing this answer.
        let wish = report.wish.clone();
        if wish.is_some() && self.reported.get(&name) != Some(&wish) {
            (report.wish, wait) = (None, Duration::ZERO);
        }
        let mut views = self.groups.hear(self.connection, report)?;
        if self.reported.len() < MAX_GROUPS {
            self.reported.insert(name, wish);
        }
        defer(frame, replies, async move {
            _ = timeout(wait, views.wait_for(|view| Some(view.tag) != seen)).await;
            Ok(((), json::to_standard_vec(&*views.borrow())))
        });
        Ok(())
    }
}

fn small_body<'a>(frame: &Frame<'a>) -> Result<&'a [u8], Refusal> {
    if frame.body.len() > MAX_BODY_LEN {
        let cause = format_args!("the body may have up to {MAX_BODY_LEN} bytes");
        return Err(Refusal::new(status::INVALID_PARAMETER, cause));
    }
    Ok(frame.body)
}

/// Answers with the header and body that `answer` resolves to.
fn defer<H: for<'h> Header<'h>>(
    request: &Frame<'_>,
    replies: &mut Replies,
    answer: impl Future<Output = Result<(H, Vec<u8>), Refusal>> + Send + 'static,
) {
    let held = request.body.len() + request.fields().map(|(_, value)| value.len()).sum::<usize>();
    replies.defer_answer(request.head(), held, answer);
}
