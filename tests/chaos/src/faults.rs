//! The faults, in terms of the parts that the hosts play when one strikes.

use std::time::Duration;

use Blow::*;
use Part::*;
use rustix::process::Signal;

use crate::{Error, network::Host, operator::Cast, processes::Processes};

#[derive(Clone, Copy)]
pub enum Part {
    Master,
    Slave,
    OtherSlave,
    /// Of the controller's nodes.
    Leader,
    Follower,
    OtherFollower,
    NameServer,
    Clients,
}

#[derive(Clone, Copy)]
pub enum Blow {
    Kill(Part),
    Terminate(Part),
    Pause(Part),
    /// No packet passes between the two sides.
    Split(&'static [Part], &'static [Part]),
    /// None passes from the first side to the second.
    Mute(&'static [Part], &'static [Part]),
    /// `electMaster`, which the operator asks for.
    Elect(Part),
}

/// What a fault should cost, if it strikes a whole cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// A new master takes writes within 1 s.
    Crash,
    /// Within 4 s.
    Hang,
    /// No send fails, and the master changes.
    Handover,
    /// No send fails, and the master stays.
    Harmless,
    /// Anything but a loss.
    Severe,
}

pub struct Fault {
    pub name: &'static str,
    pub class: Class,
    pub blows: &'static [Blow],
    /// How many times it is in the deck.
    weight: usize,
}

const SLAVES: &[Part] = &[Slave, OtherSlave];
const REPLICAS: &[Part] = &[Master, Slave, OtherSlave];
const FOLLOWERS: &[Part] = &[Follower, OtherFollower];
const NODES: &[Part] = &[Leader, Follower, OtherFollower];
const ALL_BUT_MASTER: &[Part] =
    &[Slave, OtherSlave, Leader, Follower, OtherFollower, NameServer, Clients];

const fn fault(weight: usize, class: Class, name: &'static str, blows: &'static [Blow]) -> Fault {
    Fault { name, class, blows, weight }
}

#[rustfmt::skip]
pub static FAULTS: &[Fault] = &[
    fault(7, Class::Crash, "kill master", &[Kill(Master)]),
    fault(3, Class::Hang, "pause master", &[Pause(Master)]),
    fault(2, Class::Hang, "cut off master", &[Split(&[Master], ALL_BUT_MASTER)]),
    fault(1, Class::Hang, "cut off master, outbound", &[Mute(&[Master], ALL_BUT_MASTER)]),
    fault(1, Class::Hang, "cut off master, inbound", &[Mute(ALL_BUT_MASTER, &[Master])]),
    fault(1, Class::Hang, "cut off master and follower",
        &[Split(&[Master, Follower], &[Slave, OtherSlave, Leader, OtherFollower])]),
    fault(2, Class::Hang, "cut off master and leader",
        &[Split(&[Master, Leader], &[Slave, OtherSlave, Follower, OtherFollower])]),
    fault(1, Class::Hang, "pause master and slave", &[Pause(Master), Pause(Slave)]),
    fault(3, Class::Handover, "terminate master", &[Terminate(Master)]),
    fault(4, Class::Handover, "elect slave", &[Elect(Slave)]),
    fault(3, Class::Harmless, "kill slave", &[Kill(Slave)]),
    fault(1, Class::Harmless, "kill both slaves", &[Kill(Slave), Kill(OtherSlave)]),
    fault(1, Class::Harmless, "terminate slave", &[Terminate(Slave)]),
    fault(2, Class::Harmless, "pause slave", &[Pause(Slave)]),
    fault(1, Class::Harmless, "cut master from slave", &[Split(&[Master], &[Slave])]),
    fault(2, Class::Harmless, "kill leader", &[Kill(Leader)]),
    fault(1, Class::Harmless, "terminate leader", &[Terminate(Leader)]),
    fault(1, Class::Harmless, "pause leader", &[Pause(Leader)]),
    fault(1, Class::Harmless, "cut leader from followers", &[Split(&[Leader], FOLLOWERS)]),
    fault(1, Class::Harmless, "cut leader from follower, one way", &[Mute(&[Leader], &[Follower])]),
    fault(1, Class::Harmless, "cut leader from replicas", &[Split(&[Leader], REPLICAS)]),
    fault(1, Class::Harmless, "kill all controllers",
        &[Kill(Leader), Kill(Follower), Kill(OtherFollower)]),
    fault(1, Class::Harmless, "kill name server", &[Kill(NameServer)]),
    fault(2, Class::Severe, "kill master and leader", &[Kill(Master), Kill(Leader)]),
    fault(1, Class::Severe, "kill master, pause leader", &[Pause(Leader), Kill(Master)]),
    fault(1, Class::Severe, "kill master, cut leader from slaves",
        &[Split(&[Leader], SLAVES), Kill(Master)]),
    fault(1, Class::Severe, "kill master and slave", &[Kill(Master), Kill(Slave)]),
    fault(1, Class::Severe, "kill all replicas", &[Kill(Master), Kill(Slave), Kill(OtherSlave)]),
    fault(1, Class::Severe, "elect a paused slave", &[Pause(Slave), Elect(Slave)]),
    fault(1, Class::Severe, "cut master from controllers", &[Split(&[Master], NODES)]),
    fault(1, Class::Severe, "cut master from slaves", &[Split(&[Master], SLAVES)]),
];

/// A fault, with all that chance decides about it.
pub struct Turn {
    pub fault: &'static Fault,
    /// Which slave and which follower are meant.
    pub sides: [bool; 2],
    /// Otherwise it strikes while the cluster recovers from the last.
    pub awaits_recovery: bool,
    /// Otherwise it ends after `linger` alone, perhaps in the midst of an election.
    pub awaits_effect: bool,
    pub linger: Duration,
}

/// Deals from a shuffled deck, so that a run of 100 has every kind.
pub fn deal(seed: u64, count: usize, only: &str) -> Result<Vec<Turn>, Error> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let chosen = FAULTS.iter().filter(|fault| fault.name.contains(only));
    let mut deck: Vec<_> = chosen.flat_map(|fault| vec![fault; fault.weight]).collect();
    if deck.is_empty() {
        return Err(Error::NoFault(only.into()));
    }
    let turn = |n| {
        if n % deck.len() == 0 {
            rng.shuffle(&mut deck);
        }
        let awaits_effect = rng.u8(..6) > 0;
        Turn {
            fault: deck[n % deck.len()],
            sides: [rng.bool(), rng.bool()],
            awaits_recovery: rng.u8(..6) > 0,
            awaits_effect,
            linger: Duration::from_millis(rng.u64(..if awaits_effect { 600 } else { 3500 })),
        }
    };
    Ok((0..count).map(turn).collect())
}

impl Part {
    pub fn host(self, cast: &Cast) -> Host {
        match self {
            Master => cast.master,
            Slave => cast.slaves[0],
            OtherSlave => cast.slaves[1],
            Leader => cast.leader,
            Follower => cast.followers[0],
            OtherFollower => cast.followers[1],
            NameServer => Host::NameServer,
            Clients => Host::Clients,
        }
    }
}

impl Blow {
    /// The one whose own clients cannot be served.
    pub fn victim(self) -> Option<Part> {
        match self {
            Kill(part) | Terminate(part) | Pause(part) | Split(_, &[part]) => Some(part),
            _ => None,
        }
    }

    /// Whether others learn of it only by waiting.
    pub fn is_silent(self) -> bool {
        matches!(self, Pause(_) | Split(..) | Mute(..))
    }

    pub fn strike(self, cast: &Cast, processes: &mut Processes) -> Result<(), Error> {
        match self {
            Kill(part) => Ok(processes.end(part.host(cast), Signal::KILL)?),
            Terminate(part) => Ok(processes.end(part.host(cast), Signal::TERM)?),
            Pause(part) => Ok(processes.signal(part.host(cast), Signal::STOP)?),
            _ => self.set_links(cast, processes, false),
        }
    }

    pub async fn heal(self, cast: &Cast, processes: &mut Processes) -> Result<(), Error> {
        match self {
            Kill(part) | Terminate(part) => {
                processes.reap(part.host(cast)).await?;
                processes.start(part.host(cast)).await
            }
            Pause(part) => Ok(processes.signal(part.host(cast), Signal::CONT)?),
            _ => self.set_links(cast, processes, true),
        }
    }

    fn set_links(self, cast: &Cast, processes: &Processes, arrives: bool) -> Result<(), Error> {
        let directions = match self {
            Split(one, other) => vec![(one, other), (other, one)],
            Mute(from, to) => vec![(from, to)],
            _ => Vec::new(),
        };
        for (senders, receivers) in directions {
            let receivers: Vec<_> = receivers.iter().map(|part| part.host(cast)).collect();
            for sender in senders {
                processes.network.set_links(sender.host(cast), &receivers, arrives)?;
            }
        }
        Ok(())
    }
}
