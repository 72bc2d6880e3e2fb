//! The promises that a history must keep.

use std::collections::{BTreeMap, BTreeSet};

use apogee_common::QueueOffset;
use apogee_remoting::protocol::status::{FLUSH_TIMEOUT, NO_SLAVE, SLAVE_TIMEOUT};

use super::{History, Holding, Outcome, Place, PopEvent, Queues, Seen};
use crate::network::Host;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("send {0} was acknowledged at {1}, and is not there")]
    Lost(usize, Place),
    #[error("send {0} was stored before an earlier one of its sender")]
    Reordered(usize),
    #[error("send {0} got code {1}, which clients take for success")]
    FalseSuccess(usize, i32),
    #[error("{0} holds a message that is stored earlier too")]
    StoredTwice(Place),
    #[error("{0} holds a message that nobody sent")]
    Invented(Place),
    #[error("{0} was read as one message, and holds another")]
    TwoMessages(Place),
    #[error("{0} was read, and is gone")]
    TakenBack(Place),
    #[error("{0} moved a reader from {1} to {2}, and not by the messages that it gave")]
    Moved(Host, Place, QueueOffset),
    #[error("{0} was popped after its ack")]
    AckForgotten(Place),
    #[error("{0} was never popped")]
    NeverPopped(Place),
    #[error("{0} serves other messages than {1}")]
    QueuesDiffer(Host, Host),
    #[error("the log of {0} is not that of {1}")]
    LogsDiffer(Host, Host),
}

impl History {
    pub fn check(&self, master: &Holding, slaves: &[Holding]) -> Vec<Violation> {
        let mut found = Vec::new();
        self.check_sends(&master.queues, &mut found);
        self.check_stored(&master.queues, &mut found);
        self.check_reads(&master.queues, &mut found);
        self.check_pops(&mut found);
        for slave in slaves {
            if slave.queues != master.queues {
                found.push(Violation::QueuesDiffer(slave.replica, master.replica));
            }
            if slave.log != master.log {
                found.push(Violation::LogsDiffer(slave.replica, master.replica));
            }
        }
        found
    }

    fn check_sends(&self, stored: &Queues, found: &mut Vec<Violation>) {
        let mut latest = BTreeMap::new();
        for (number, send) in self.sends.iter().enumerate() {
            match send.outcome {
                Outcome::Acknowledged(place) => {
                    if stored.get(&place) != Some(&number.to_string()) {
                        found.push(Violation::Lost(number, place));
                    }
                    if latest.insert((send.sender, place.queue), place) > Some(place) {
                        found.push(Violation::Reordered(number));
                    }
                }
                Outcome::Refused(code @ (FLUSH_TIMEOUT | NO_SLAVE | SLAVE_TIMEOUT), _) => {
                    found.push(Violation::FalseSuccess(number, code));
                }
                _ => {}
            }
        }
    }

    /// A send that failed may be stored all the same.
    fn check_stored(&self, stored: &Queues, found: &mut Vec<Violation>) {
        let mut bodies = BTreeSet::new();
        for (&place, body) in stored {
            if !body.parse().is_ok_and(|number: usize| number < self.sends.len()) {
                found.push(Violation::Invented(place));
            } else if !bodies.insert(body) {
                found.push(Violation::StoredTwice(place));
            }
        }
    }

    /// Two readers that disagree cannot both agree with what is stored.
    fn check_reads(&self, stored: &Queues, found: &mut Vec<Violation>) {
        let pulled = self.reads.iter().flat_map(|read| &read.messages);
        for Seen { place, body } in pulled.chain(self.pops.iter().filter_map(PopEvent::delivered)) {
            match stored.get(place) {
                None => found.push(Violation::TakenBack(*place)),
                Some(other) if other != body => found.push(Violation::TwoMessages(*place)),
                Some(_) => {}
            }
        }
        for read in &self.reads {
            let offsets = read.messages.iter().map(|seen| seen.place.offset.0).chain([read.next.0]);
            if offsets.zip(read.from.offset.0..).any(|(given, due)| given != due) {
                found.push(Violation::Moved(read.via, read.from, read.next));
            }
        }
    }

    fn check_pops(&self, found: &mut Vec<Violation>) {
        let mut acked = BTreeSet::new();
        for event in &self.pops {
            match event {
                PopEvent::Acked(place) => _ = acked.insert(place),
                PopEvent::Delivered(Seen { place, .. }) if acked.contains(place) => {
                    found.push(Violation::AckForgotten(*place));
                }
                PopEvent::Delivered(_) => {}
            }
        }
        found.extend(self.unpopped().into_iter().map(Violation::NeverPopped));
    }
}
