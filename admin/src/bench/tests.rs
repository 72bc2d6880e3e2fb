//! The workloads against a small in-memory broker that is also its own name server.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use apogee_common::record::{Draft, Placement};
use apogee_common::{LogOffset, QueueId, QueueOffset, Timestamp};
use apogee_remoting::frame::{Form, Frame, Outgoing};
use apogee_remoting::header::Header;
use apogee_remoting::protocol::pull::{Pull, Pulled};
use apogee_remoting::protocol::{code, status};
use clap::Parser;

use super::stock::{Message, Queue};
use super::*;

apogee_remoting::header! {
    struct Offset {
        offset: u64 = "offset",
    }

    struct Request<'a> {
        queue: u32 = "e" | "queueId" or 0,
        properties: &'a [u8] = "i" or &[][..],
        offset: u32 = "queueOffset" or 0,
        count: u32 = "maxMsgNums" or 0,
        sys_flag: i32 = "sysFlag" or 0,
    }
}

/// Fewer than a pull asks for, as from a broker that reads its disk.
const MOST_PER_PULL: u32 = 20;

#[derive(Default)]
struct State {
    has_group: bool,
    has_topic: bool,
    queues: [Vec<Vec<u8>>; 2],
    send_code: i32,
}

struct Mock {
    address: SocketAddr,
    state: Mutex<State>,
    stored: Condvar,
}

impl Mock {
    fn start() -> Arc<Self> {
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

    fn answer(&self, frame: &Frame) -> Vec<u8> {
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
            code::SEND_SHORT => {
                let record = self.record(&request, frame.body, state.queues[queue].len());
                state.queues[queue].push(record);
                self.stored.notify_all();
                code = state.send_code;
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

    fn record(&self, request: &Request, body: &[u8], offset: usize) -> Vec<u8> {
        let draft = Draft::new("bench", QueueId(request.queue as _), body, self.address);
        let at = Placement {
            log_offset: LogOffset(0),
            queue_offset: QueueOffset(offset as u64),
            stored_at: Timestamp::now(),
            store_host: self.address,
        };
        let mut record = Vec::new();
        Draft { properties: request.properties, ..draft }.write(&at, &mut record);
        record
    }

    fn bench(&self, command: &str) -> Result<Report, Error> {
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

    fn queue_lengths(&self) -> [usize; 2] {
        self.state.lock().unwrap().queues.each_ref().map(Vec::len)
    }
}

fn reply<'h>(request: &Frame, code: i32, header: &impl Header<'h>, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    Outgoing::new(request.head().reply(code), header).write(body, &mut out);
    out
}

#[test]
fn what_is_sent_is_spread_over_the_queues_and_pulled_back() {
    let mock = Mock::start();
    assert!(matches!(mock.bench("pull"), Err(Error::NoBacklog(_))));
    assert_eq!(mock.bench("send --count 201 --size 10 --in-flight 8").unwrap().messages, 201);
    assert_eq!(mock.queue_lengths(), [101, 100]);
    let once = mock.bench("pull --header binary").unwrap();
    assert_eq!((once.messages, once.body_bytes), (201, 2010));
    assert_eq!(mock.bench("pull --count 1000 --in-flight 2").unwrap().messages, 1000);
}

#[test]
fn frames_larger_than_the_buffers_pass_both_ways() {
    let mock = Mock::start();
    mock.bench("send --count 4 --size 3000000 --connections 1").unwrap();
    assert_eq!(mock.bench("pull").unwrap().body_bytes, 12_000_000);
}

#[test]
fn a_timed_run_counts_every_message_that_it_sent() {
    let mock = Mock::start();
    let report = mock.bench("send --duration 0.05 --in-flight 2").unwrap();
    assert_eq!(report.messages as usize, mock.queue_lengths().iter().sum::<usize>());
}

#[test]
fn receipt_counts_only_its_own_messages() {
    let mock = Mock::start();
    mock.bench("send --count 10").unwrap();
    assert_eq!(mock.bench("receipt --count 20 --pause 0 --spin").unwrap().messages, 20);
    assert_eq!(mock.queue_lengths(), [15, 15]);
}

#[test]
fn a_send_that_is_stored_but_not_flushed_fails_the_run() {
    let mock = Mock::start();
    mock.state.lock().unwrap().send_code = status::FLUSH_TIMEOUT;
    let error = mock.bench("send --count 1").unwrap_err();
    assert!(matches!(error, Error::Refused { code: status::FLUSH_TIMEOUT, .. }), "{error}");
}

#[test]
fn a_send_is_the_java_clients_byte_for_byte() {
    // As the client 5.5.0 wrote it, but for the time and the key.
    let captured = concat!(
        r#"{"code":310,"extFields":{"a":"bench","b":"Bench","c":"TBW102","d":"4","e":"0","f":"0","#,
        r#""g":"TIME","h":"0","i":"UNIQ_KEY\u0001ID\u0002WAIT\u0001true\u0002TAGS\u0001bench\u0002","#,
        r#""j":"0","k":"false","m":"false","n":"broker-a"},"flag":0,"language":"JAVA","opaque":3,"#,
        r#""serializeTypeCurrentRPC":"JSON","version":513}"#,
    );
    let (topic, group) = (&"Bench".parse().unwrap(), &"bench".parse().unwrap());
    let (mut message, mut out) = (Message::new(4), Vec::new());
    message.renew_key();
    let queue = Queue { broker: "broker-a", id: QueueId(0) };
    Requests { form: Form::Json, topic, group }.send(3, queue, &message, &mut out);

    let written = String::from_utf8(out[8..out.len() - 4].to_vec()).unwrap();
    assert_eq!(Frame::wire_len(&out), Ok(Some(out.len())));
    let frame = Frame::decode(&mut out).unwrap();
    let (_, time) = frame.fields().find(|(key, _)| *key == b"g").unwrap();
    let [time, key] = [time, message.key()].map(|text| str::from_utf8(text).unwrap());
    assert_eq!(written, captured.replace("TIME", time).replace("ID", key));
    assert_eq!(frame.body.len(), 4);
}
