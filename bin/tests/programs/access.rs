//! Every role with `aclEnable=true`, as strangers, plain accounts and admins see it.

use std::{fs, process::Command, sync::Arc};

use apogee_acl::Credentials;
use apogee_common::{LogOffset, MessageId, Timestamp};
use apogee_remoting::{
    Dialer,
    client::{Connection, Response},
    frame::FieldWriter,
    header::{Header, HeaderError},
    protocol::{
        code,
        status::{NO_PERMISSION, SUCCESS, UNSUPPORTED},
        timers::RecallHandle,
    },
};
use tokio::runtime::Runtime;

use crate::fixture::*;

/// Each secret is the access key with this after it.
const SECRET: &str = "-hush";
const ACCOUNTS: &str = "
accounts:
- { accessKey: operator, secretKey: operator-hush, admin: true }
- { accessKey: no-rights, secretKey: no-rights-hush }
- { accessKey: shop-app, secretKey: shop-app-hush, topicPerms: [orders=PUB|SUB], defaultGroupPerm: SUB }
";
pub const ONE_CONTROLLER: &str =
    "controllerDLegerPeers=n0-127.0.0.1:0 controllerStorePath=controller";

/// An installation whose servers and `mqadmin` sign as an admin.
pub fn installation() -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.join("conf")).unwrap();
    fs::write(folder.join("conf/plain_acl.yml"), ACCOUNTS).unwrap();
    fs::write(folder.join("conf/tools.yml"), "accessKey: operator\nsecretKey: operator-hush")
        .unwrap();
    folder
}

pub fn serve(folder: &Folder, mut command: Command) -> Process {
    Process::serve(command.env("ROCKETMQ_HOME", folder.join("")))
}

pub fn mqadmin(folder: &Folder, name_server: &Process, args: &str) -> Result<String, String> {
    attempt(Mqadmin(name_server.address()).command(args).env("ROCKETMQ_HOME", folder.join("")))
}

struct Fields<'a>(&'a [(&'static str, &'a str)]);

impl<'a> Header<'a> for Fields<'a> {
    fn decode(_: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<Self, HeaderError> {
        unimplemented!("it is only written")
    }

    fn encode(&self, out: &mut FieldWriter<'_>) {
        self.0.iter().for_each(|(key, value)| out.text(key, value.as_bytes()));
    }
}

struct User(Connection, Runtime);

impl User {
    fn of(server: &Process, key: Option<&str>) -> Self {
        let signing = |key| {
            let credentials = Credentials::new(key, &format!("{key}{SECRET}"));
            Dialer::signing(Arc::new(move |fields, body| credentials.sign(fields, body)))
        };
        let (dialer, runtime) = (key.map(signing).unwrap_or_default(), Runtime::new().unwrap());
        Self(runtime.block_on(dialer.open(server.address(), PATIENCE)).unwrap(), runtime)
    }

    #[track_caller]
    fn call(&self, code: i32, fields: &[(&'static str, &str)], body: &str) -> Response {
        let header = Fields(fields);
        let reply = self.1.block_on(self.0.call(code, &header, body.as_bytes(), PATIENCE)).unwrap();
        assert!(
            !format!("{}{}", reply.remark, String::from_utf8_lossy(&reply.body)).contains(SECRET)
        );
        reply
    }

    /// A well-formed request of any code, on this topic and the group `billing`.
    #[track_caller]
    fn ask(&self, code: i32, topic: &str, own: &[(&'static str, &str)]) -> Response {
        let (broker_name, unique_key) = ("broker-a".into(), "key".into());
        let (due, offset) = (Timestamp(1), LogOffset(0));
        let handle =
            RecallHandle { topic: topic.parse().unwrap(), broker_name, due, unique_key, offset };
        let (handle, receipt) = (handle.to_string(), "0 1 1 0 0 broker-a 0 0");
        let numbers = "queueId queueOffset offset commitOffset sysFlag flag bornTimestamp timestamp \
                       beginTimestamp endTimestamp delayLevel pollTime initMode dueTime commitLogOffset \
                       index count";
        let mut fields = Vec::from_iter(numbers.split_whitespace().map(|key| (key, "0")));
        fields.extend(["maxMsgNums", "maxNum", "limit", "invisibleTime"].map(|key| (key, "1")));
        fields.extend(["consumerGroup", "group", "producerGroup"].map(|key| (key, "billing")));
        fields.extend([
            ("topic", topic),
            ("key", "k"),
            ("clientID", "c"),
            ("commitOrRollback", "8"),
            ("tenant", "shop"),
            ("from", "east"),
            ("to", "DefaultCluster"),
        ]);
        fields.extend([("recallHandle", &*handle), ("extraInfo", receipt)]);
        fields.extend((code == code::EXPLAIN).then_some(("id", "k")));
        fields.retain(|(key, _)| own.iter().all(|(other, _)| other != key));
        let body = format!(
            r#"{{"clientID":"c","clientId":"c","consumerGroup":"billing","topic":"{topic}",
            "strategyName":"AVG","messageModel":"CLUSTERING",
            "consumerDataSet":[{{"groupName":"billing","consumeType":1,"messageModel":1}}],
            "acks":[{{"c":"billing","t":"{topic}","q":0,"pt":1,"so":0,"b":"AQ=="}}]}}"#
        );
        self.call(code, &[&fields, own].concat(), &body)
    }
}

/// All that the protocol declares, so that a new one cannot be forgotten here.
fn codes() -> impl Iterator<Item = i32> {
    let lines = include_str!("../../../remoting/src/protocol/code.rs").lines();
    lines.filter_map(|line| {
        Some(line.split_once("i32 = ")?.1.replace(['_', ';'], "").parse().unwrap())
    })
}

#[test]
fn every_request_of_every_role_has_a_rule_that_keeps_strangers_and_plain_accounts_out() {
    use code::*;
    type Role = fn(&Folder, &str) -> Command;
    let roles: [(Role, _, &[i32]); 3] = [
        (Folder::mqnamesrv, "", &[GET_ROUTE, GET_CLUSTERS]),
        (Folder::mqcontroller, ONE_CONTROLLER, &[]),
        // The last two depend on the message that they name, and there is none.
        (Folder::mqbroker, "", &[CHECK_FILTER, FIND_BY_OFFSET, END_TRANSACTION]),
    ];
    for (role, keys, open_to_accounts) in roles {
        let folders = [installation(), installation()];
        let open = serve(&folders[0], role(&folders[0], keys));
        let guarded = serve(&folders[1], role(&folders[1], &format!("{keys} aclEnable=true")));
        for code in codes() {
            let is_served = User::of(&open, None).call(code, &[], "").code != UNSUPPORTED;
            let to_admin = User::of(&guarded, Some("operator")).call(code, &[], "").code;
            assert_eq!(is_served, to_admin != UNSUPPORTED, "{code} has a handler or a rule alone");
            assert_ne!(to_admin, NO_PERMISSION, "{code}");
            for key in [None, Some("intruder"), Some("no-rights")].into_iter().filter(|_| is_served)
            {
                let reply = User::of(&guarded, key).ask(code, "orders", &[]);
                let is_allowed = key == Some("no-rights") && open_to_accounts.contains(&code);
                assert_eq!(reply.code != NO_PERMISSION, is_allowed, "{code} by {key:?}: {reply:?}");
            }
        }
        assert!(!guarded.log().contains(SECRET) && !guarded.log().contains("intruder"));
    }
}

#[test]
fn a_log_offset_opens_no_message_of_another_topic() {
    let folder = installation();
    let broker = serve(&folder, folder.mqbroker("aclEnable=true"));
    let [admin, shop] = ["operator", "shop-app"].map(|key| User::of(&broker, Some(key)));
    for (topic, expected) in [("orders", SUCCESS), ("payroll", NO_PERMISSION)] {
        let store = |properties| {
            let own = [("defaultTopic", "TBW102"), ("properties", properties)];
            let sent = admin.ask(code::SEND, topic, &own);
            sent.header::<Stored>().unwrap().id.offset
        };
        let [plain, half, timer] =
            ["", "TRAN_MSG\x01true\x02PGROUP\x01billing", "DELAY\x0118\x02UNIQ_KEY\x01key"]
                .map(store);
        for (code, key, offset) in [
            (code::FIND_BY_OFFSET, "offset", plain),
            (code::FIND_BY_OFFSET, "offset", timer),
            (code::SEND_BACK, "offset", plain),
            (code::END_TRANSACTION, "commitLogOffset", half),
        ] {
            let reply = shop.ask(code, "orders", &[(key, &offset.to_string())]);
            assert_eq!(reply.code, expected, "{code} on {topic}: {reply:?}");
        }
    }
}

#[test]
fn a_popping_groups_retry_topic_is_for_that_group_alone() {
    let folder = installation();
    let more = "- { accessKey: other-app, secretKey: other-app-hush, defaultGroupPerm: SUB }";
    let accounts = ACCOUNTS.replace("defaultGroupPerm: SUB", "groupPerms: [billing=SUB]");
    fs::write(folder.join("conf/plain_acl.yml"), accounts + more).unwrap();
    let broker = serve(&folder, folder.mqbroker("aclEnable=true"));
    let [admin, shop, other] =
        ["operator", "shop-app", "other-app"].map(|key| User::of(&broker, Some(key)));
    let sent = shop.ask(code::SEND, "orders", &[("defaultTopic", "TBW102")]);
    let offset = sent.header::<Stored>().unwrap().id.offset.to_string();
    assert_eq!(shop.ask(code::POP, "orders", &[]).code, SUCCESS);
    let dead = [("offset", &*offset), ("delayLevel", "-1")];
    assert_eq!(shop.ask(code::SEND_BACK, "orders", &dead).code, SUCCESS);
    assert_eq!(admin.ask(code::REPLAY_DEAD_LETTERS, "orders", &[]).code, SUCCESS);
    for code in [code::ACK, code::FIND_BY_KEY, code::SEND] {
        let is_refused = [&shop, &other]
            .map(|user| user.ask(code, "%RETRY%billing_orders", &[]).code == NO_PERMISSION);
        assert_eq!(is_refused, [false, true], "{code}");
    }
}

#[test]
fn a_waiting_consumer_gets_nothing_that_is_sent_after_its_account_is_deleted() {
    let folder = installation();
    let broker = serve(&folder, folder.mqbroker("aclEnable=true"));
    let [admin, shop] = ["operator", "shop-app"].map(|key| User::of(&broker, Some(key)));
    let send = || admin.ask(code::SEND, "orders", &[("defaultTopic", "TBW102")]).code;
    assert_eq!(send(), SUCCESS);
    // The flags say that it commits, may wait, and names its subscription.
    let pull = [("sysFlag", "7"), ("suspendTimeoutMillis", "60000"), ("subscription", "*")];
    let at_the_end = [("queueOffset", "1"), ("commitOffset", "1")];
    std::thread::scope(|scope| {
        let held =
            scope.spawn(|| shop.ask(code::PULL, "orders", &[&pull[..], &at_the_end].concat()));
        until(|| {
            let reply = admin.ask(code::GET_COMMITTED_OFFSET, "orders", &[]);
            reply.header::<Committed>().is_ok_and(|it| it.offset == 1)
        });
        assert_eq!(
            admin.call(code::DELETE_ACCOUNT, &[("accessKey", "shop-app")], "").code,
            SUCCESS
        );
        assert_eq!(send(), SUCCESS);
        assert_eq!(held.join().unwrap().code, NO_PERMISSION);
    });
}

apogee_remoting::header! {
    struct Committed {
        offset: u64 = "offset",
    }

    struct Stored {
        id: MessageId = "msgId",
    }
}

#[test]
fn a_removed_key_fails_on_an_open_connection_and_the_audit_log_says_so() {
    let folder = installation();
    let broker = serve(&folder, folder.mqbroker("aclEnable=true"));
    let [admin, shop] = ["operator", "shop-app"].map(|key| User::of(&broker, Some(key)));
    let send = || shop.ask(code::SEND, "orders", &[("defaultTopic", "TBW102")]).code;
    assert_eq!(send(), SUCCESS);
    fs::write(folder.join("conf/plain_acl.yml"), ACCOUNTS.replace("shop-app", "renamed")).unwrap();
    until(|| send() == NO_PERMISSION);

    let account =
        [("accessKey", "shop-app"), ("secretKey", "shop-app-hush"), ("topicPerms", "orders=PUB")];
    assert_eq!(admin.call(code::UPDATE_ACCOUNT, &account, "").code, SUCCESS);
    assert_eq!(send(), SUCCESS);
    let log = broker.log();
    for words in [["signature is wrong", "code=10"], ["account=\"operator\"", "orders=PUB"]] {
        assert!(
            log.lines().any(|line| words.iter().all(|it| line.contains(it))),
            "{words:?}: {log}"
        );
    }
    assert!(!log.contains(SECRET), "{log}");
}

#[test]
fn nodes_sign_for_each_other_and_a_relayed_request_keeps_its_callers_rights() {
    let (folder, stranger) = (installation(), Folder::new());
    let name_server = serve(&folder, folder.mqnamesrv("aclEnable=true"));
    let controller =
        serve(&folder, folder.mqcontroller(&format!("{ONE_CONTROLLER} aclEnable=true")));
    let replica = |own: &str| {
        let (names, votes) = (name_server.address(), controller.address());
        let keys =
            format!("enableControllerMode=true namesrvAddr={names} controllerAddr={votes} {own}");
        serve(&folder, folder.mqbroker(&format!("{keys} controllerHeartBeatTimeoutMills=60000")))
    };
    let shows =
        |args: &str, text| mqadmin(&folder, &name_server, args).is_ok_and(|it| it.contains(text));
    let in_sync = format!("getSyncStateSet -a {} -b broker-a", controller.address());
    let master = replica("storePathRootDir=first aclEnable=true");
    until(|| shows("updateTopic -c DefaultCluster -t orders", "success"));
    // It checks nothing itself, and is an admin to its master.
    let relay = replica("storePathRootDir=second");
    until(|| shows(&in_sync, "#SyncStateSetNums\t2"));

    for (key, expected) in
        [(Some("shop-app"), SUCCESS), (Some("no-rights"), NO_PERMISSION), (None, NO_PERMISSION)]
    {
        assert_eq!(User::of(&relay, key).ask(code::SEND, "orders", &[]).code, expected, "{key:?}");
    }
    let hearsay = [("clientAddr", "127.0.0.9:1"), ("masterEpoch", "1"), ("hearsay", "true")];
    let second_hand = User::of(&master, Some("operator")).call(code::RELAYED, &hearsay, "");
    assert_eq!(second_hand.code, NO_PERMISSION);
    assert!(mqadmin(&stranger, &name_server, "clusterList").unwrap_err().contains("not signed"));
}

#[test]
fn the_ha_port_gives_its_log_only_to_an_admin_or_a_listed_host() {
    let (folder, stranger) = (installation(), Folder::new());
    let master = serve(&folder, folder.mqbroker("aclEnable=true"));
    let reply = User::of(&master, Some("operator")).call(code::GET_HA_ADDRESS, &[], "");
    let ha = reply.header::<apogee_remoting::protocol::replication::HaAddress>().unwrap().address;
    let keys = format!("brokerRole=SLAVE brokerId=1 haMasterAddress={ha}");
    let slave = serve(&stranger, stranger.mqbroker(&keys));
    let status = || {
        String::from_utf8(User::of(&slave, None).call(code::GET_HA_STATUS, &[], "").body).unwrap()
    };
    until(|| status().contains("not signed"));

    let listed = format!("{ACCOUNTS}globalWhiteRemoteAddresses: [127.0.0.0/8]");
    fs::write(folder.join("conf/plain_acl.yml"), listed).unwrap();
    until(|| status().contains(r#""activated":true"#));
    fs::write(folder.join("conf/plain_acl.yml"), ACCOUNTS).unwrap();
    until(|| status().contains("not signed"));
}
