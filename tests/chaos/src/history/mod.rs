//! What the clients saw.

mod check;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use apogee_common::{QueueId, QueueOffset, record::Record};
use tokio::time::Instant;

use crate::network::Host;

#[derive(Default)]
pub struct History {
    /// In the order in which they began. A body is the number of its send.
    pub sends: Vec<Send>,
    pub reads: Vec<Read>,
    /// Of one consumer, in order.
    pub pops: Vec<PopEvent>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub queue: QueueId,
    pub offset: QueueOffset,
}

pub struct Send {
    pub sender: usize,
    pub via: Host,
    pub began: Instant,
    pub ended: Instant,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Pending,
    Acknowledged(Place),
    Refused(i32, String),
    Unanswered(String),
}

#[derive(Clone)]
pub struct Seen {
    pub place: Place,
    pub body: String,
}

/// One pull.
pub struct Read {
    pub via: Host,
    pub from: Place,
    pub messages: Vec<Seen>,
    /// Where the reader was told to go on.
    pub next: QueueOffset,
}

pub enum PopEvent {
    Delivered(Seen),
    /// The broker has answered the ack with success.
    Acked(Place),
}

pub type Queues = BTreeMap<Place, String>;

/// What a replica holds in the end.
#[derive(Clone)]
pub struct Holding {
    pub replica: Host,
    pub queues: Queues,
    pub log: Vec<u8>,
}

impl History {
    /// Notes a send, and returns its number and its body.
    pub fn begin(&mut self, sender: usize, via: Host) -> (usize, String) {
        let (number, now) = (self.sends.len(), Instant::now());
        self.sends.push(Send { sender, via, began: now, ended: now, outcome: Outcome::Pending });
        (number, number.to_string())
    }

    pub fn sends_since(&self, time: Instant) -> &[Send] {
        &self.sends[self.sends.partition_point(|send| send.began < time)..]
    }

    /// The acknowledged messages that no pop has delivered.
    pub fn unpopped(&self) -> BTreeSet<Place> {
        let mut owed: BTreeSet<_> = self.sends.iter().filter_map(Send::place).collect();
        for seen in self.pops.iter().filter_map(PopEvent::delivered) {
            owed.remove(&seen.place);
        }
        owed
    }
}

impl Send {
    /// If it was acknowledged.
    pub fn place(&self) -> Option<Place> {
        if let Outcome::Acknowledged(place) = self.outcome { Some(place) } else { None }
    }

    /// Why it failed, if it did.
    pub fn failure(&self) -> Option<String> {
        match &self.outcome {
            Outcome::Pending | Outcome::Acknowledged(_) => None,
            Outcome::Refused(code, remark) => Some(format!("code {code}: {remark}")),
            Outcome::Unanswered(cause) => Some(cause.clone()),
        }
    }
}

impl Seen {
    pub fn of(record: &Record<'_>) -> Self {
        let place = Place { queue: record.queue, offset: record.queue_offset };
        Self { place, body: String::from_utf8_lossy(record.body).into() }
    }
}

impl PopEvent {
    fn delivered(&self) -> Option<&Seen> {
        if let Self::Delivered(seen) = self { Some(seen) } else { None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} of queue {}", self.offset, self.queue)
    }
}
