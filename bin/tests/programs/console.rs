//! The console's API. `tests/console` drives its pages in a browser.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use apogee_common::Timestamp;
use serde_json::{Value, json};

use crate::{access, fixture::*};

#[derive(Clone)]
struct Api {
    address: String,
    token: String,
}

impl Api {
    fn of(server: &Process) -> Self {
        let output = server.output();
        let address = output.split("http://").nth(1).unwrap().split_whitespace().next().unwrap();
        Self { address: address.into(), token: String::new() }
    }

    /// Returns the status, the head and the body. `own` headers take the place of the usual ones.
    fn raw(&self, line: &str, own: &[(&str, &str)], body: &str) -> (u16, String, String) {
        let (len, bearer) = (body.len().to_string(), format!("Bearer {}", self.token));
        let usual = [
            ("Host", &*self.address),
            ("Connection", "close"),
            ("Content-Type", "application/json"),
            ("Content-Length", &len),
            ("Authorization", &bearer),
        ];
        let headers = usual.iter().filter(|it| own.iter().all(|own| own.0 != it.0)).chain(own);
        let headers: String = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert!(!reply.contains("-hush"), "{reply}");
        (head[9..12].parse().unwrap(), head.into(), body.into())
    }

    /// A `GET`, unless there is a body.
    fn call(&self, path: &str, body: Value) -> Result<Value, u16> {
        let (method, body) =
            if body.is_null() { ("GET", String::new()) } else { ("POST", body.to_string()) };
        let (status, _, reply) = self.raw(&format!("{method} /api/{path}"), &[], &body);
        let mut reply: Value = reply.parse().unwrap();
        assert_eq!(reply["error"].is_string(), status != 200, "{reply}");
        if status == 200 { Ok(reply["value"].take()) } else { Err(status) }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.call(path, Value::Null).unwrap()
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.call(path, body).unwrap()
    }

    #[track_caller]
    fn refusal(&self, path: &str) -> u16 {
        self.call(path, Value::Null).unwrap_err()
    }

    fn sign_in(&self, key: &str, secret: &str) -> Result<Self, u16> {
        let reply = self.call("signIn", json!({ "accessKey": key, "secretKey": secret }))?;
        Ok(Self { token: reply["token"].as_str().unwrap().into(), ..self.clone() })
    }
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn it_shows_and_changes_what_mqadmin_does() {
    let folder = Folder::new();
    let apogee = Process::serve(&mut folder.apogee());
    let (api, admin) = (Api::of(&apogee), Mqadmin(apogee.address()));
    let replica = &api.get("cluster")["groups"][0]["replicas"][0];
    assert_eq!([&replica["isMaster"], &replica["inSync"]], [true; 2]);
    assert_eq!(api.get("topics"), json!({ "total": 0, "topics": [] }));

    admin.lines("updateTopic -c DefaultCluster -t orders -r 4 -w 4 -a +message.type=NORMAL");
    api.post("updateTopic", json!({ "topic": "orders", "writeQueueNums": 3 }));
    let own = &api.get("topic?topic=orders")["brokers"][0];
    assert_eq!([&own["readQueueNums"], &own["writeQueueNums"]], [4, 3]);
    assert_eq!(own["attributes"]["message.type"], "NORMAL");
    api.post("updateGroup", json!({ "group": "billing", "retryMaxTimes": 3 }));
    assert_eq!(api.get("group?group=billing")["settings"]["retryMaxTimes"], 3);

    // Each in a millisecond of its own, so that they have one order.
    let send = |n: u32| {
        let message =
            json!({ "topic": "orders", "body": n.to_string(), "keys": format!("k{}", n % 2) });
        let (sent, now) = (api.post("send", message), Timestamp::now());
        until(|| Timestamp::now() > now);
        sent
    };
    let sent = Value::from_iter((0..9).map(send));
    let mut ids = column(&sent, "msgId").as_array().unwrap().clone();
    ids.reverse();
    assert_eq!(column(&api.get("messages?topic=orders&limit=4"), "msgId"), json!(ids[..4]));
    assert_eq!(
        column(&api.get("messages?topic=orders&key=k1&limit=2"), "msgId"),
        json!([ids[1], ids[3]])
    );
    assert_eq!(api.get("messages?topic=orders&to=1"), json!([]));

    api.post("resetOffsets", json!({ "group": "billing", "topic": "orders", "time": 0 }));
    assert_eq!(api.get("group?group=billing")["reasons"], json!([{ "kind": "noMembers" }]));
    api.post("skip", json!({ "group": "billing", "topic": "orders", "count": 1 }));
    assert_eq!(column(&api.get("groups")["groups"], "lag"), json!([8]));
    for (n, state) in [(0, "consumed"), (1, "waiting")] {
        for id in ["msgId", "offsetMsgId"].map(|kind| sent[n][kind].as_str().unwrap()) {
            let story = api.get(&format!("message?topic=orders&id={id}"));
            assert_eq!(story["message"]["body"], n.to_string());
            assert_eq!(column(&story["groups"], "state"), json!([state]));
            admin.shows(
                &format!("explainMessage -t orders -i {id}"),
                &["Stored", &format!("billing {state} 0")],
            );
        }
    }
    api.post("updateGroup", json!({ "group": "billing", "consumeEnable": false }));
    api.post("updateTopic", json!({ "topic": "orders", "perm": 2 }));
    let group = api.get("group?group=billing");
    assert_eq!(column(&group["reasons"], "kind"), json!(["disabled", "unreadable", "noMembers"]));
    assert_eq!(group["settings"]["retryMaxTimes"], 3);

    api.post("setPolicy", json!({ "topic": "orders", "keys": { "ttl": "2h" } }));
    admin.shows("getPolicy -t orders", &["ttl 2h"]);
    for (path, status) in [
        ("topic?topic=odrers", 404),
        ("group?group=nobody", 404),
        ("message?topic=orders&id=none", 404),
        ("topic?topic=a+b", 400),
        ("topics?limit=0", 400),
        ("topics?fitler=a", 400),
        ("send", 404),
    ] {
        assert_eq!(api.refusal(path), status, "{path}");
    }
    assert_eq!(api.call("send", json!({ "topic": "odrers", "body": "x" })), Err(404));
}

#[test]
fn no_other_site_can_read_or_act() {
    let folder = Folder::new();
    let apogee = Process::serve(&mut folder.apogee());
    let (api, topic) = (Api::of(&apogee), r#"{"topic":"forged"}"#);
    for (header, status) in [
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", "null"), 403),
        (("Sec-Fetch-Site", "same-site"), 403),
        (("Host", "rebound.example"), 403),
        (("Content-Type", "text/plain"), 415),
    ] {
        assert_eq!(api.raw("POST /api/updateTopic", &[header], topic).0, status, "{header:?}");
    }
    assert_eq!(api.raw("OPTIONS /api/updateTopic", &[], "").0, 405);
    assert_eq!(api.raw("GET /api/topics", &[("Host", "rebound.example:80")], "").0, 403);
    assert_eq!(api.raw("GET /../Cargo.toml", &[], "").0, 404);
    assert_eq!(api.get("topics")["total"], 0);

    let own = format!("http://{}", api.address);
    assert_eq!(api.raw("POST /api/updateTopic", &[("Origin", &own)], topic).0, 200);
    let (status, head, page) = api.raw("GET /", &[("Host", "LocalHost:1")], "");
    assert!(status == 200 && head.contains("frame-ancestors 'none'") && page.contains("<html"));
}

#[test]
fn an_account_has_its_own_rights_though_the_consoles_host_is_white_listed() {
    let folder = access::installation();
    let file = folder.join("conf/plain_acl.yml");
    let accounts = fs::read_to_string(&file)
        .unwrap()
        .replace("defaultGroupPerm: SUB", "groupPerms: [billing=SUB]");
    fs::write(file, format!("globalWhiteRemoteAddresses: [127.0.0.1]{accounts}")).unwrap();
    let name_server = access::serve(&folder, folder.mqnamesrv(""));
    let keys = format!("aclEnable=true namesrvAddr={}", name_server.address());
    let _broker = access::serve(&folder, folder.mqbroker(&keys));
    let admin = Mqadmin(name_server.address());
    until(|| !admin.holders("TBW102").is_empty());
    let console = access::serve(&folder, admin.command("console --listen 127.0.0.1:0"));
    let stranger = Api::of(&console);
    assert_eq!(stranger.get("session")["signInRequired"], true);
    assert_eq!(stranger.refusal("cluster"), 401);
    assert_eq!(stranger.call("updateTopic", json!({ "topic": "orders" })), Err(401));
    assert_eq!(stranger.sign_in("operator", "wrong-secret").err(), Some(401));

    let [operator, shop] =
        ["operator", "shop-app"].map(|key| stranger.sign_in(key, &format!("{key}-hush")).unwrap());
    ["orders", "payroll"]
        .iter()
        .for_each(|it| drop(operator.post("updateTopic", json!({ "topic": it }))));
    let id = shop.post("send", json!({ "topic": "orders", "body": "x" }))["msgId"].take();
    for group in ["billing", "audit"] {
        operator.post("updateGroup", json!({ "group": group }));
        operator.post("resetOffsets", json!({ "group": group, "topic": "orders", "time": 0 }));
    }
    let story = format!("message?topic=orders&id={}", id.as_str().unwrap());
    assert_eq!(column(&operator.get(&story)["groups"], "group"), json!(["audit", "billing"]));
    assert_eq!(column(&shop.get(&story)["groups"], "group"), json!(["billing"]));
    assert_eq!(shop.get("group?group=billing")["lag"], 1);
    let closed = "cluster doctor topics groups group?group=audit topic?topic=payroll message?topic=payroll&id=x";
    closed.split(' ').for_each(|path| assert_eq!(shop.refusal(path), 403, "{path}"));
    for (action, body) in [
        ("send", json!({ "topic": "payroll", "body": "x" })),
        ("updateTopic", json!({ "topic": "orders", "perm": 4 })),
        ("updateGroup", json!({ "group": "billing" })),
        ("skip", json!({ "group": "billing", "topic": "orders", "count": 1 })),
        ("resetOffsets", json!({ "group": "billing", "topic": "orders" })),
        ("switchMaster", json!({ "brokerName": "broker-a", "id": 1 })),
    ] {
        assert_eq!(shop.call(action, body), Err(403), "{action}");
    }

    operator.post("signOut", json!({}));
    assert_eq!(operator.refusal("topics"), 401);
    let guesses =
        Vec::from_iter((0..20).map(|n| stranger.sign_in("operator", &n.to_string()).err()));
    assert_eq!(guesses.last(), Some(&Some(429)));
}

#[test]
fn a_broker_that_has_died_is_missed_though_the_name_server_forgets_it() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let admin = Mqadmin(name_server.address());
    let [a, b] =
        ["broker-a", "broker-b"].map(|name| crate::cluster::master(&folder, name, &admin.0));
    let console = Process::serve(&mut admin.command("console --listen 127.0.0.1:0"));
    let api = Api::of(&console);
    api.post("updateTopic", json!({ "topic": "orders", "brokerName": "broker-a" }));
    drop(a);
    until(|| admin.holders("orders").is_empty());
    assert!(api.raw("GET /api/topics", &[], "").2.contains("broker-a was last in the routes"));
    assert_eq!(api.refusal("topic?topic=orders"), 502);
    drop(b);
    until(|| admin.holders("TBW102").is_empty());
    assert_eq!(["topics", "groups", "links"].map(|path| api.refusal(path)), [502; 3]);
}
