//! Keeps requests under way on many connections from one thread.
//!
//! The generator shares its cores with the broker, so a turn costs each ready connection one read
//! and one write, however many replies came, and a request allocates nothing.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use apogee_remoting::Dialer;
use apogee_remoting::frame::{Frame, Frames};
use apogee_remoting::tls::Blocking;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::Error;

/// How long a broker may keep us waiting.
pub const PATIENCE: Duration = Duration::from_secs(30);
const READ_SIZE: usize = 256 << 10;

/// A place for one request at a time, on one connection.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    /// Counts the slots of all connections, in the order that they were opened.
    pub index: usize,
    /// Which of the target's brokers the connection leads to.
    pub broker: usize,
    /// Tells the slot's requests apart; its remainder by the number of slots is `index`.
    pub opaque: i32,
    /// Counts the connections, in the order that they were opened.
    pub connection: usize,
    sent_at: Option<Instant>,
}

/// What to ask, and what to make of the answers.
pub trait Workload {
    /// Appends the slot's next request to `out`, or nothing to leave the slot idle.
    fn request(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>);

    fn reply(&mut self, slot: Slot, reply: &Frame, timing: Timing) -> Result<(), Error>;

    /// Appends the one-way requests that a reply calls for. They take no slot.
    fn follow_up(&mut self, _: Slot, _reply: &Frame, _out: &mut Vec<u8>) -> Result<(), Error> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub sent_at: Instant,
    pub received_at: Instant,
}

pub struct Pipeline {
    poll: Poll,
    events: Events,
    spin: bool,
    links: Vec<Link>,
    slots: Slots,
}

impl Pipeline {
    pub fn new(spin: bool, dialer: &Dialer) -> Result<Self, Error> {
        let poll = Poll::new().map_err(Error::Poll)?;
        let events = Events::with_capacity(1024);
        Ok(Self {
            poll,
            events,
            spin,
            links: Vec::new(),
            slots: Slots { dialer: dialer.clone(), ..Slots::default() },
        })
    }

    /// Opens a connection with so many slots. All are opened before the first request.
    pub fn open(&mut self, broker: usize, address: SocketAddr, slots: usize) -> Result<(), Error> {
        let connection = self.links.len();
        let opened = Link::open(address, &self.slots.dialer, &self.poll, Token(connection));
        self.links.push(opened.map_err(|source| Error::Connection { address, source })?);
        let first = self.slots.all.len();
        let slot = |index| Slot { index, broker, opaque: index as i32, connection, sent_at: None };
        self.slots.all.extend((first..first + slots).map(slot));
        Ok(())
    }

    pub fn slots(&self) -> usize {
        self.slots.all.len()
    }

    pub fn connections(&self) -> usize {
        self.links.len()
    }

    pub fn is_busy(&self) -> bool {
        self.slots.busy > 0 || self.links.iter().any(|link| !link.outbox.is_empty())
    }

    /// Runs the workload until it leaves every slot idle.
    pub fn complete(&mut self, work: &mut impl Workload) -> Result<(), Error> {
        self.fill(work)?;
        while self.is_busy() {
            self.turn(work)?;
        }
        Ok(())
    }

    /// Offers every idle slot to the workload.
    pub fn fill(&mut self, work: &mut impl Workload) -> Result<(), Error> {
        for index in 0..self.slots.all.len() {
            if let Slot { connection, sent_at: None, .. } = self.slots.all[index] {
                self.slots.offer(index, work, &mut self.links[connection].outbox);
            }
        }
        self.links.iter_mut().try_for_each(Link::flush)
    }

    /// Waits for replies, hands them to the workload and offers it their slots again.
    pub fn turn(&mut self, work: &mut impl Workload) -> Result<(), Error> {
        self.wait()?;
        for event in &self.events {
            let link = &mut self.links[event.token().0];
            // Readiness is reported once, so read until the socket is drained, or to its end.
            let mut more = event.is_readable() || event.is_error() || link.is_encrypted;
            while more {
                more = link.read()? || event.is_read_closed();
                link.take_replies(&mut self.slots, work)?;
            }
            link.flush()?;
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Error> {
        let started = Instant::now();
        let timeout = if self.spin { Duration::ZERO } else { PATIENCE };
        while started.elapsed() < PATIENCE {
            match self.poll.poll(&mut self.events, Some(timeout)) {
                Ok(()) if !self.events.is_empty() => return Ok(()),
                Err(error) if error.kind() != ErrorKind::Interrupted => {
                    return Err(Error::Poll(error));
                }
                // A broker's thread may be waiting for this core.
                _ => std::thread::yield_now(),
            }
        }
        Err(Error::Silence)
    }
}

#[derive(Default)]
struct Slots {
    dialer: Dialer,
    all: Vec<Slot>,
    busy: usize,
}

impl Slots {
    fn offer(&mut self, index: usize, work: &mut impl Workload, out: &mut Vec<u8>) {
        let step = self.all.len() as i32;
        let slot = &mut self.all[index];
        slot.opaque = slot.opaque.checked_add(step).unwrap_or(index as i32);
        let (now, before) = (Instant::now(), out.len());
        work.request(*slot, now, out);
        if out.len() > before {
            self.dialer.sign(out, before);
            slot.sent_at = Some(now);
            self.busy += 1;
        }
    }

    /// Frees the slot that waits for this reply.
    fn release(&mut self, opaque: i32) -> Option<(Slot, Instant)> {
        let index = usize::try_from(opaque).ok()? % self.all.len();
        let slot = &mut self.all[index];
        let sent_at = slot.sent_at.take_if(|_| slot.opaque == opaque)?;
        self.busy -= 1;
        Some((*slot, sent_at))
    }
}

struct Link {
    address: SocketAddr,
    stream: Box<dyn Blocking>,
    /// A short read from it does not mean that the socket is drained.
    is_encrypted: bool,
    inbox: Vec<u8>,
    received: usize,
    outbox: Vec<u8>,
    written: usize,
}

impl Link {
    fn open(address: SocketAddr, dialer: &Dialer, poll: &Poll, token: Token) -> io::Result<Self> {
        let stream = std::net::TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        poll.registry().register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        let (stream, inbox) = (dialer.wrap(stream, address)?, vec![0; READ_SIZE]);
        let is_encrypted = dialer.encrypts();
        Ok(Self {
            address,
            stream,
            is_encrypted,
            inbox,
            received: 0,
            outbox: Vec::new(),
            written: 0,
        })
    }

    /// Reads once, and says whether the socket may hold more.
    fn read(&mut self) -> Result<bool, Error> {
        if self.received == self.inbox.len() {
            // Bounded: decoding refuses a frame past the protocol's limit.
            self.inbox.resize(2 * self.received, 0);
        }
        match self.stream.read(&mut self.inbox[self.received..]) {
            Ok(0) => return Err(Error::Closed(self.address)),
            Ok(len) => self.received += len,
            Err(error) => return self.unless_blocked(error).map(|()| false),
        }
        Ok(self.is_encrypted || self.received == self.inbox.len())
    }

    fn take_replies(&mut self, slots: &mut Slots, work: &mut impl Workload) -> Result<(), Error> {
        let received_at = Instant::now();
        let mut frames = Frames::new(&mut self.inbox[..self.received]);
        for reply in frames.by_ref().filter(|frame| frame.head().is_reply()) {
            let released = slots.release(reply.head().opaque);
            let (slot, sent_at) = released.ok_or(Error::Unexpected("a reply to no request"))?;
            work.reply(slot, &reply, Timing { sent_at, received_at })?;
            let before = self.outbox.len();
            work.follow_up(slot, &reply, &mut self.outbox)?;
            slots.dialer.sign(&mut self.outbox, before);
            slots.offer(slot.index, work, &mut self.outbox);
        }
        let rest = frames.finish()?;
        self.inbox.copy_within(self.received - rest..self.received, 0);
        self.received = rest;
        Ok(())
    }

    /// Writes what the socket takes; the rest goes when it is writable again.
    fn flush(&mut self) -> Result<(), Error> {
        while self.written < self.outbox.len() {
            match self.stream.write(&self.outbox[self.written..]) {
                Ok(len) => self.written += len,
                Err(error) => {
                    self.unless_blocked(error)?;
                    break;
                }
            }
        }
        self.stream.flush().or_else(|error| self.unless_blocked(error))?;
        // Waiting for half keeps the copying linear when large requests trickle out.
        if self.written >= self.outbox.len() / 2 {
            self.outbox.drain(..self.written);
            self.written = 0;
        }
        Ok(())
    }

    fn unless_blocked(&self, source: io::Error) -> Result<(), Error> {
        match source.kind() {
            ErrorKind::WouldBlock => Ok(()),
            _ => Err(Error::Connection { address: self.address, source }),
        }
    }
}
