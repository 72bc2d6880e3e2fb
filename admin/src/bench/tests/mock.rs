//! A small in-memory broker that is also its own name server.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use apogee_common::properties::Properties;
use apogee_common::record::{Draft, Placement};
use apogee_common::{LogOffset, MessageId, QueueId, QueueOffset, Timestamp};
use apogee_remoting::frame::{Frame, Outgoing};
use apogee_remoting::header::Header;
use apogee_remoting::protocol::pop::{Ack, Pop, Popped};
use apogee_remoting::protocol::pull::{Pull, Pulled};
use apogee_remoting::protocol::send::Sent;
use apogee_remoting::protocol::transactions::{EndTransaction, Verdict};
use apogee_remoting::protocol::{code, status};
use clap::Parser;

use crate::bench::*;

apogee_remoting::header! {
    struct Offset {
        offset: u64 = "offset",
    }

    struct Request<'a> {
        queue: i32 = "e" | "queueId" or 0,
        topic: &'a str = "b" | "topic" or "",
        properties: &'a [u8] = "i" or &[][..],
        offset: u32 = "queueOffset" or 0,
        count: u32 = "maxMsgNums" or 0,
        sys_flag: i32 = "sysFlag" or 0,
    }
}

/// Fewer than a pull asks for, as from a broker that reads its disk.
const MOST_PER_PULL: u32 = 20;

#[derive(Default)]
pub struct State {
    has_group: bool,
    has_topic: bool,
    queues: [Vec<Vec<u8>>; 2],
    halves: Vec<Option<Message>>,
    popped: [usize; 2],
    pub acked: [BTreeSet<u64>; 2],
    pub send_code: i32,
    pub ack_code: i32,
    /// Whether messages are stored twice, and pops hand out the same ones again.
    pub repeats: bool,
    pub fires_at_once: bool,
}

struct Message {
    queue: usize,
    properties: Vec<u8>,
    body: Vec<u8>,
}

pub struct Mock {
    address: SocketAddr,
    pub state: Mutex<State>,
    stored: Condvar,
}

impl Mock {
    pub fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mock = Arc::new(Self { address, state: Mutex::default(), stored: Condvar::new() });
        let server = mock.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        mock
    }

    /// Each request has a thread, so long polls block nothing and replies come in any order.
    fn serve(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let writer = Arc::new(Mutex::new(stream.try_clone()?));
        loop {
            let mut bytes = vec![0; 4];
            stream.read_exact(&mut bytes)?;
            bytes.resize(Frame::wire_len(&bytes).unwrap().unwrap(), 0);
            stream.read_exact(&mut bytes[4..])?;
            let (server, writer) = (self.clone(), writer.clone());
            thread::spawn(move || {
                let reply = server.answer(&Frame::decode(&mut bytes).unwrap());
                writer.lock().unwrap().write_all(&reply)
            });
        }
    }

    fn answer(self: &Arc<Self>, frame: &Frame) -> Vec<u8> {
        let request: Request = frame.header().unwrap();
        let (queue, offset) = (request.queue as usize, request.offset as usize);
        let waits = |state: &mut State| {
            request.sys_flag & Pull::MAY_WAIT != 0 && state.queues[queue].len() <= offset
        };
        let mut state = self.stored.wait_while(self.state.lock().unwrap(), waits).unwrap();
        let (mut code, mut body) = (status::SUCCESS, Vec::new());
        match frame.head().code {
            code::GET_CLUSTERS => {
                let address = self.address;
                let group = format!(
                    r#"{{"brokerName":"b","cluster":"c","brokerAddrs":{{0:"{address}"}}}}"#
                );
                body = format!(r#"{{"brokerAddrTable":{{"b":{group}}},"clusterAddrTable":{{}}}}"#)
                    .into();
            }
            code::GET_MIN_OFFSET => return reply(frame, code, &Offset { offset: 0 }, &[]),
            code::GET_MAX_OFFSET => {
                let offset = state.queues[queue].len() as u64;
                return reply(frame, code, &Offset { offset }, &[]);
            }
            code::UPDATE_TOPIC => assert!(!std::mem::replace(&mut state.has_topic, true)),
            code::UPDATE_GROUP => assert!(!std::mem::replace(&mut state.has_group, true)),
            code::SEND_SHORT => return self.send(frame, &request, &mut state),
            code::END_TRANSACTION => {
                self.commit(frame, &mut state);
                return Vec::new();
            }
            code::POP => return pop(frame, &mut state),
            code::ACK => return ack(frame, &mut state),
            code::GET_COMMITTED_OFFSET => {
                let offset = (0..u64::MAX).find(|it| !state.acked[queue].contains(it)).unwrap();
                let code = if state.popped[queue] == 0 { status::NOT_FOUND } else { code };
                return reply(frame, code, &Offset { offset }, &[]);
            }
            _ if !state.has_group => code = status::NO_GROUP,
            _ if !state.has_topic => code = status::NO_TOPIC,
            _ if state.queues[queue].len() <= offset => code = status::PULL_NOTHING_NEW,
            _ => {
                let count = request.count.min(MOST_PER_PULL) as usize;
                let rest = &state.queues[queue][offset..];
                body = rest[..count.min(rest.len())].concat();
            }
        }
        let (min_offset, max_offset) =
            (QueueOffset(0), QueueOffset(state.queues[queue].len() as u64));
        let bounds = Pulled { next_offset: max_offset, min_offset, max_offset, broker_id: 0 };
        reply(frame, code, &bounds, &body)
    }

    fn send(self: &Arc<Self>, frame: &Frame, request: &Request, state: &mut State) -> Vec<u8> {
        let (properties, body) = (request.properties.to_vec(), frame.body.to_vec());
        let message = Message { queue: request.queue as usize, properties, body };
        let get = |name: &str| Properties(request.properties).get(name.as_bytes());
        let number = |name| get(name).map(|it| str::from_utf8(it).unwrap().parse::<u64>().unwrap());
        let until = |due: u64| due.saturating_sub(Timestamp::now().0);
        let delay = number("TIMER_DELAY_MS").or(number("TIMER_DELIVER_MS").map(until));
        let id = MessageId { broker: self.address, offset: LogOffset(state.halves.len() as u64) };
        if get("TRAN_MSG").is_some() {
            state.halves.push(Some(message));
        } else if let Some(millis) = delay.filter(|_| !state.fires_at_once) {
            let mock = self.clone();
            thread::spawn(move || {
                thread::sleep(Duration::from_millis(millis));
                mock.store(&message, &mut mock.state.lock().unwrap());
            });
        } else if request.topic == "bench" {
            self.store(&message, state);
        }
        let (queue, offset) = (QueueId(request.queue as _), QueueOffset(0));
        reply(frame, state.send_code, &Sent { id, queue, offset, region: "", trace: false }, &[])
    }

    fn commit(&self, frame: &Frame, state: &mut State) {
        let end: EndTransaction = frame.header().unwrap();
        let half = state.halves[end.half.0 as usize].take().unwrap();
        assert!(frame.head().is_one_way() && end.verdict == Verdict::Commit);
        assert_eq!(Properties(&half.properties).get(b"UNIQ_KEY"), Some(end.unique_key.as_bytes()));
        self.store(&half, state);
    }

    fn store(&self, message: &Message, state: &mut State) {
        let (id, queue) = (QueueId(message.queue as _), &mut state.queues[message.queue]);
        for _ in 0..=usize::from(state.repeats) {
            let draft = Draft::new("bench", id, &message.body, self.address);
            let at = Placement {
                log_offset: LogOffset(0),
                queue_offset: QueueOffset(queue.len() as u64),
                stored_at: Timestamp::now(),
                store_host: self.address,
            };
            let mut record = Vec::new();
            Draft { properties: &message.properties, ..draft }.write(&at, &mut record);
            queue.push(record);
        }
        self.stored.notify_all();
    }

    pub fn bench(&self, command: &str) -> Result<Report, Error> {
        #[derive(Parser)]
        struct Cli {
            #[command(flatten)]
            args: Args,
        }
        let line = format!("bench {command} --queues 2");
        let args = Cli::try_parse_from(line.split(' ')).unwrap().args;
        let client = Client::new(vec![self.address.to_string()], PATIENCE);
        tokio::runtime::Runtime::new().unwrap().block_on(measure(&client, args))
    }

    pub fn queue_lengths(&self) -> [usize; 2] {
        self.state.lock().unwrap().queues.each_ref().map(Vec::len)
    }
}

/// Takes from both queues, the first before the second.
fn pop(frame: &Frame, state: &mut State) -> Vec<u8> {
    let request: Pop = frame.header().unwrap();
    let mut room = request.max_messages.min(MOST_PER_PULL as i32) as usize;
    let (mut body, mut starts) = (Vec::new(), Vec::new());
    for (id, (queue, popped)) in state.queues.iter().zip(&mut state.popped).enumerate() {
        let count = room.min(queue.len() - *popped);
        starts.push(format!("0 {id} {popped}"));
        body.extend(queue[*popped..][..count].concat());
        room -= count;
        *popped += if state.repeats { 0 } else { count };
    }
    let header = Popped {
        popped_at: Timestamp(7),
        invisible_millis: request.invisible_millis,
        revive_queue: 0,
        rest: 0,
        starts: Some(starts.join(";")),
        offsets: None,
        redeliveries: None,
    };
    reply(frame, status::SUCCESS, &header, &body)
}

fn ack(frame: &Frame, state: &mut State) -> Vec<u8> {
    let request: Ack = frame.header().unwrap();
    assert_eq!(request.handle.popped_at, Timestamp(7));
    state.acked[request.queue.0 as usize].insert(request.offset.0);
    reply(frame, state.ack_code, &(), &[])
}

pub fn reply<'h>(request: &Frame, code: i32, header: &impl Header<'h>, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    Outgoing::new(request.head().reply(code), header).write(body, &mut out);
    out
}
