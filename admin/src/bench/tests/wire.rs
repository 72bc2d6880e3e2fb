//! Each request against what the Java client 5.5.0 wrote, but for its time, key and number.

use apogee_common::record::{Draft, Placement, Record};
use apogee_common::{LogOffset, QueueId, QueueOffset, Timestamp};
use apogee_remoting::frame::{Form, Frame};

use crate::bench::message::{Due, Message};
use crate::bench::stock::{self, Queue, Requests};

/// Checks the one frame that `write` appends. `TIME` stands for the time of writing.
fn check(code: i32, flag: i32, fields: &str, write: impl FnOnce(Requests, &mut Vec<u8>)) {
    let (topic, group) = (&"Bench".parse().unwrap(), &"bench".parse().unwrap());
    let mut out = Vec::new();
    write(Requests { form: Form::Json, topic, group }, &mut out);
    assert_eq!(Frame::wire_len(&out), Ok(Some(out.len())));
    let written = String::from_utf8(out[8..].to_vec()).unwrap();
    let frame = Frame::decode(&mut out).unwrap();
    let time = frame.fields().find(|(key, _)| matches!(*key, b"g" | b"bornTime"));
    let fields = fields.replace("TIME\"", &format!("{}\"", text(time.unwrap_or_default().1)));
    let head = format!(r#"{{"code":{code},"extFields":{{{fields}}},"flag":{flag},"#);
    let tail = r#""language":"JAVA","opaque":3,"serializeTypeCurrentRPC":"JSON","version":513}"#;
    assert_eq!(written, [&head, tail, text(frame.body)].concat());
}

fn check_send(mut message: Message, sys_flag: i32, properties: &str) {
    message.renew_key();
    let properties = properties.replace("ID", text(message.key()));
    let properties = properties.replace('=', r"\u0001").replace(';', r"\u0002");
    let fields = [
        r#""a":"bench","b":"Bench","c":"TBW102","d":"4","e":"0","#,
        &format!(r#""f":"{sys_flag}","g":"TIME","h":"0","i":"{properties}","#),
        r#""j":"0","k":"false","m":"false","n":"broker-a""#,
    ];
    let queue = Queue { broker: "broker-a", id: QueueId(0) };
    assert_eq!(message.body.len(), 4);
    check(310, 0, &fields.concat(), |requests, out| requests.send(3, queue, &message, out));
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// A successful reply with these fields.
fn reply(fields: &str, body: &[u8]) -> Vec<u8> {
    let header = format!(r#"{{"code":0,"extFields":{{{fields}}},"flag":1,"opaque":1}}"#);
    let lengths = [4 + header.len() + body.len(), header.len()].map(|it| (it as u32).to_be_bytes());
    [lengths.as_flattened(), header.as_bytes(), body].concat()
}

#[test]
fn a_send() {
    check_send(Message::new(4), 0, "UNIQ_KEY=ID;WAIT=true;TAGS=bench;");
}

#[test]
fn a_timer() {
    let mut message = Message::new(4);
    message.schedule(Due::AfterMillis(200_000));
    check_send(message, 0, "TIMER_DELAY_MS=200000;UNIQ_KEY=ID;WAIT=true;TAGS=bench;");

    let mut moved = Message::new(4);
    moved.schedule(Due::AfterMillis(1));
    moved.schedule(Due::At(Timestamp(1_798_227_189_272)));
    check_send(moved, 0, "TIMER_DELIVER_MS=1798227189272;UNIQ_KEY=ID;WAIT=true;TAGS=bench;");
}

#[test]
fn a_half_message_and_its_commit() {
    let half = Message::half(4, &"bench".parse().unwrap());
    check_send(half, 4, "TRAN_MSG=true;UNIQ_KEY=ID;WAIT=true;PGROUP=bench;TAGS=bench;");

    let sent =
        r#""msgId":"7F00000100005DF200000000000000F9","queueOffset":"5","transactionId":"T""#;
    let fields = concat!(
        r#""producerGroup":"bench","bname":"broker-a","commitLogOffset":"249","topic":"Bench","#,
        r#""msgId":"K","tranStateTableOffset":"5","commitOrRollback":"8","transactionId":"T","#,
        r#""fromTransactionCheck":"false""#,
    );
    check(37, 2, fields, |requests, out| {
        let mut sent = reply(sent, &[]);
        requests.commit(3, "broker-a", b"K", &Frame::decode(&mut sent).unwrap(), out).unwrap();
    });
}

#[test]
fn a_pop_and_an_ack() {
    let fields = concat!(
        r#""pollTime":"15000","invisibleTime":"60000","queueId":"-1","bornTime":"TIME","#,
        r#""maxMsgNums":"32","bname":"broker-a","topic":"Bench","expType":"TAG","exp":"*","#,
        r#""consumerGroup":"bench","initMode":"0","order":"false""#,
    );
    check(200_050, 0, fields, |requests, out| requests.pop(3, "broker-a", 32, 60_000, out));

    let (store_host, mut record) = ("127.0.0.1:1".parse().unwrap(), Vec::new());
    let (log_offset, queue_offset, stored_at) = (LogOffset(0), QueueOffset(9), Timestamp(0));
    let at = Placement { log_offset, queue_offset, stored_at, store_host };
    Draft::new("Bench", QueueId(1), b"body", store_host).write(&at, &mut record);
    let popped = concat!(
        r#""invisibleTime":"60000","startOffsetInfo":"0 0 4;1 1 2;0 1 8","restNum":"0","#,
        r#""popTime":"1798226993248","reviveQid":"6""#,
    );
    let fields = concat!(
        r#""queueId":"1","offset":"9","bname":"broker-a","topic":"Bench","consumerGroup":"bench","#,
        r#""extraInfo":"8 1798226993248 60000 6 0 broker-a 1 9""#,
    );
    check(200_051, 0, fields, |requests, out| {
        let ack = |loan, _: &Record| {
            requests.ack(3, "broker-a", loan, &mut String::new(), out);
            Ok(())
        };
        stock::popped(&Frame::decode(&mut reply(popped, &record)).unwrap(), ack).unwrap();
    });
}
