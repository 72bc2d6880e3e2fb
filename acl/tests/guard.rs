//! Access files as people write them, and the decisions that follow.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use apogee_acl::{
    AccountChange, Caller, Credentials, Denial, Field, Guard, Keyring, Need, Request,
};
use tempfile::TempDir;

const FILE: &str = "\
# 内部
globalWhiteRemoteAddresses:
- 127.0.9.*
accounts:
- accessKey: shop-app
  secretKey: 012345678
  whiteRemoteAddress:
  admin: false
  defaultTopicPerm: DENY # unlisted
  defaultGroupPerm: SUB
  topicPerms:
  - orders=PUB|SUB
  - prices=SUB
  groupPerms:
  - payroll=DENY
- accessKey: operator
  secretKey: 1e345678
  whiteRemoteAddress: 127.0.8.{1,2}
  admin: true
";

fn home(files: &[(&str, &str)]) -> TempDir {
    let home = TempDir::new().expect("a folder");
    fs::create_dir_all(home.path().join("conf/acl/more")).expect("folders");
    for (name, text) in files {
        fs::write(home.path().join("conf").join(name), text).expect("a file");
    }
    home
}

fn guard(text: &str) -> Result<Arc<Guard>, String> {
    Guard::open(home(&[("plain_acl.yml", text)]).path()).map_err(|error| error.to_string())
}

fn identify(guard: &Arc<Guard>, from: &str, fields: &[(&str, &str)]) -> Result<Caller, Denial> {
    let fields = fields.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes())).collect();
    let from = format!("{from}:1").parse().expect("an address");
    guard.identify(&Request { from, code: 10, fields, body: b"body" })
}

fn signed(guard: &Arc<Guard>, key: &str, secret: &str) -> Result<Caller, Denial> {
    let added = Credentials::new(key, secret).sign(&[], b"body");
    identify(guard, "127.0.0.1", &Vec::from_iter(added.iter().map(|(key, value)| (*key, &**value))))
}

#[track_caller]
fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(30), "the condition never came true");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn an_account_has_what_its_entries_or_its_defaults_give_however_the_file_was_saved() {
    for text in [
        FILE.to_owned(),
        format!("\u{FEFF}{}", FILE.replace('\n', " \r\n")),
        FILE.replace("Perm", "perm").replace("SUB", "sub").replace('=', " = "),
        FILE.replace("012345678", "'012345678'").replace("true", "True"),
        format!("{FILE}dataVersion:\n- counter: 3\n  timestamp: 1700000000000"),
    ] {
        let guard = guard(&text).unwrap();
        let shop = signed(&guard, "shop-app", "012345678").unwrap();
        let admin = signed(&guard, "operator", "1e345678").unwrap();
        for (need, is_allowed) in [
            (Need::Publish("orders"), true),
            (Need::Subscribe("orders"), true),
            (Need::Publish("prices"), false),
            (Need::Either("prices"), true),
            (Need::Either("Orders"), false),
            (Need::Group("billing"), true),
            (Need::Publish("%RETRY%billing"), true),
            (Need::Subscribe("%DLQ%billing"), false),
            (Need::Group("payroll"), false),
            (Need::Subscribe("%RETRY%payroll"), false),
            (Need::Admin, false),
        ] {
            assert_eq!(shop.require(need).is_ok(), is_allowed, "{need:?} by {text}");
            assert_eq!(admin.require(need), Ok(()));
        }
    }
}

#[test]
fn only_a_signature_or_a_white_list_proves_a_caller() {
    let guard = guard(FILE).unwrap();
    assert_eq!(signed(&guard, "shop-app", "12345678").err(), Some(Denial::Unproven));
    assert_eq!(signed(&guard, "stranger", "012345678").err(), Some(Denial::Unproven));
    for (from, key, outcome) in [
        ("127.0.9.7", None, Ok(())),
        ("127.0.8.1", None, Err(Denial::Unsigned)),
        ("127.0.8.1", Some("operator"), Ok(())),
        ("127.0.8.3", Some("operator"), Err(Denial::Unproven)),
        ("127.0.8.1", Some("shop-app"), Err(Denial::Unproven)),
    ] {
        let fields = Vec::from_iter(key.map(|key| ("AccessKey", key)));
        assert_eq!(identify(&guard, from, &fields).and_then(|it| it.require(Need::Admin)), outcome);
    }
}

/// The signatures are those of Python's `hmac`.
#[test]
fn each_clients_way_of_signing_verifies_and_covers_the_other_fields() {
    let guard = guard(FILE).unwrap();
    for (extra, signature, is_valid) in [
        (("OnsChannel", "ALIYUN"), "IoiSEmGjQvzakTB3PSthz7TUIkk=", true),
        (("OnsChannel", "ALIYUN"), "muBH1MEh0bJBWUx2l5dwKQhjXbo=", false),
        (("SecurityToken", "token"), "uQRugN61GEcz7cJ8h3mIi1UEHWY=", true),
        (("SecurityToken", "token"), "muBH1MEh0bJBWUx2l5dwKQhjXbo=", true),
        (("_UNIQUE_KEY_QUERY", "true"), "muBH1MEh0bJBWUx2l5dwKQhjXbo=", true),
        (("topic", "orders"), "muBH1MEh0bJBWUx2l5dwKQhjXbo=", true),
        (("topic", "payroll"), "muBH1MEh0bJBWUx2l5dwKQhjXbo=", false),
    ] {
        let fields =
            [("topic", "orders"), ("Signature", signature), extra, ("AccessKey", "shop-app")];
        assert_eq!(identify(&guard, "127.0.0.1", &fields).is_ok(), is_valid, "{extra:?}");
    }
}

#[test]
fn a_fault_is_named_by_file_and_line_and_never_quoted() {
    for (good, bad, line, cause) in [
        ("127.0.9.*", "127.0.9.x", 3, "expected addresses"),
        ("secretKey: 012345678", "secretKey: 0123", 6, "at least 7"),
        ("secretKey: 012345678", "012345678: secretKey", 6, "once each"),
        ("secretKey: 012345678", "secretKey: [012345678]", 6, "key: value"),
        ("  secretKey: 012345678\n", "", 5, "secretKey is missing"),
        ("admin: false", "admin: maybe", 8, "true or false"),
        ("admin: false", "SECRETKEY: 012345678", 8, "once each"),
        ("topicPerms", "topicPerm", 12, "key: value"),
        ("PUB|SUB", "PUB|S", 12, "expected the permission"),
        ("prices=SUB", "orders=SUB", 13, "another permission"),
        ("prices=SUB", "prices", 13, "name=PERMISSION"),
        ("operator", "shop-app", 16, "same accessKey"),
        (FILE, " \n", 1, ""),
    ] {
        let error = guard(&FILE.replace(good, bad)).err().expect(bad);
        let (_, rest) = error.split_once(&format!("plain_acl.yml:{line}: ")).expect(&error);
        assert!(rest.contains(cause) && !rest.contains("0123"), "{error}");
    }
    assert!(guard(&"#".repeat(3 << 20)).err().unwrap().contains("over 2 MiB"));
    assert!(Guard::open(home(&[]).path()).err().unwrap().to_string().contains("aclEnable"));
}

#[test]
fn a_lasting_request_loses_its_rights_with_its_account_or_its_secret() {
    let home = home(&[("plain_acl.yml", FILE)]);
    let (guard, file) = (Guard::open(home.path()).unwrap(), home.path().join("conf/plain_acl.yml"));
    let [shop, admin] = [("shop-app", "012345678"), ("operator", "1e345678")]
        .map(|(key, secret)| signed(&guard, key, secret).unwrap());
    fs::write(&file, FILE.replace("1e345678", "a-new-secret").replace("prices", "other")).unwrap();
    until(|| admin.renewed().is_err());
    assert!(shop.renewed().unwrap().require(Need::Subscribe("prices")).is_err());
    fs::write(&file, format!("# {}", FILE.replace('\n', "\n# "))).unwrap();
    until(|| shop.renewed().is_err());
}

#[test]
fn the_files_of_the_folder_count_too() {
    let account = |key| format!("accounts:\n- accessKey: {key}\n  secretKey: a-secret\n");
    let files = [
        ("acl/a.yml", "account-a"),
        ("acl/more/b.YAML", "account-b"),
        ("acl/c.yml.bak", "account-c"),
        ("acl/.d.yml", "account-d"),
    ];
    let texts = files.map(|(name, key)| (name, account(key)));
    let home = home(&texts.each_ref().map(|(name, text)| (*name, &**text)));
    let guard = Guard::open(home.path()).unwrap();
    assert_eq!(
        files.map(|(_, key)| signed(&guard, key, "a-secret").is_ok()),
        [true, true, false, false]
    );
}

#[test]
fn changes_apply_however_the_file_is_replaced() {
    let home =
        home(&[("plain_acl.yml", FILE), ("tools.yml", "accessKey: operator\nsecretKey: 1e345678")]);
    let (guard, conf) = (Guard::open(home.path()).unwrap(), home.path().join("conf"));
    let keyring = Keyring::open(home.path()).unwrap().unwrap();
    let [file, draft, target] = ["plain_acl.yml", "draft", "target"].map(|name| conf.join(name));
    let with = |secret| FILE.replace("1e345678", secret);
    let works = |secret| signed(&guard, "operator", secret).is_ok();

    fs::write(&file, with("in-place")).unwrap();
    until(|| works("in-place") && !works("1e345678"));
    fs::write(&draft, "accounts: []").unwrap();
    fs::rename(&draft, &file).unwrap();
    until(|| !works("in-place"));
    fs::write(&target, with("by-symlink")).unwrap();
    symlink(&target, &draft).unwrap();
    fs::rename(&draft, &file).unwrap();
    until(|| works("by-symlink"));

    // Two changes of the other file take longer than one of this would.
    fs::write(&target, with("half-saved").replace("true\n", "tr")).unwrap();
    for secret in ["rotated-1", "rotated-2"] {
        fs::write(conf.join("tools.yml"), format!("accessKey: operator\nsecretKey: {secret}"))
            .unwrap();
        let fields: [Field<'_>; 1] = [(b"topic", b"orders")];
        until(|| {
            keyring.sign(&fields, b"") == Credentials::new("operator", secret).sign(&fields, b"")
        });
    }
    assert!(works("by-symlink") && !works("half-saved"));
}

#[test]
fn an_admins_change_is_in_force_at_once_and_after_a_restart() {
    let home = home(&[("acl/team.yml", FILE)]);
    let (guard, team) = (Guard::open(home.path()).unwrap(), home.path().join("conf/acl/team.yml"));
    fs::set_permissions(&team, PermissionsExt::from_mode(0o640)).unwrap();
    let secret = "007\"\n- admin: true #密";
    let new = AccountChange { access_key: "00000001", secret: Some(secret), ..Default::default() };
    guard.update_account(&new).unwrap();
    let topic_grants = Some("prices=PUB, stock=SUB");
    guard
        .update_account(&AccountChange {
            access_key: "shop-app",
            topic_grants,
            ..Default::default()
        })
        .unwrap();
    guard.delete_account("operator").unwrap();
    guard.set_white_list("127.0.7.{1,2},127.0.6.*", Some(&team)).unwrap();

    for guard in [guard, Guard::open(home.path()).unwrap()] {
        assert_eq!(
            signed(&guard, "00000001", secret).unwrap().require(Need::Admin),
            Err(Denial::NotAdmin)
        );
        let shop = signed(&guard, "shop-app", "012345678").unwrap();
        let needs = [
            Need::Publish("prices"),
            Need::Publish("orders"),
            Need::Group("billing"),
            Need::Group("payroll"),
        ];
        assert_eq!(needs.map(|need| shop.require(need).is_ok()), [true, false, true, false]);
        assert!(signed(&guard, "operator", "1e345678").is_err());
        let listed =
            ["127.0.7.2", "127.0.6.9", "127.0.9.7"].map(|from| identify(&guard, from, &[]).is_ok());
        assert_eq!(listed, [true, true, false]);
        assert_eq!(Vec::from_iter(guard.versions().unwrap().iter().map(|it| it.counter)), [1, 3]);
    }
    let mode = |name| fs::metadata(home.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["conf/plain_acl.yml", "conf/acl/team.yml"].map(mode), [0o600, 0o640]);
}

#[test]
fn a_faulty_change_touches_no_file() {
    let home = home(&[("plain_acl.yml", FILE), ("other.yml", FILE)]);
    let (guard, conf) = (Guard::open(home.path()).unwrap(), home.path().join("conf"));
    let shop = || AccountChange { access_key: "shop-app", ..Default::default() };
    let long = "s".repeat(2 << 20);
    for (outcome, cause) in [
        (guard.update_account(&AccountChange { secret: Some("short"), ..shop() }), "at least 7"),
        (guard.update_account(&AccountChange { secret: Some(&long), ..shop() }), "over 2 MiB"),
        (guard.update_account(&AccountChange { access_key: "newcomer", ..shop() }), "secretKey"),
        (guard.update_account(&AccountChange { topic_grants: Some("a=ALL"), ..shop() }), "PUB"),
        (guard.delete_account("stranger"), "no such account"),
        (guard.set_white_list("somewhere", None), "expected addresses"),
        (guard.set_white_list("*", Some(&conf.join("other.yml"))), "not one of"),
    ] {
        let error = outcome.expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
    for name in ["plain_acl.yml", "other.yml"] {
        assert_eq!(fs::read_to_string(conf.join(name)).unwrap(), FILE);
    }
}

#[test]
fn an_sdk_signs_a_time_and_no_other_text() {
    const TIME: (&str, &str) = ("20261229T213607Z", "4F1A74C1B3A6A3BD026348D075CC3489D7F0E51C");
    let (guard, from) = (guard(FILE).unwrap(), "127.0.0.1:1".parse().unwrap());
    let denial = |key, signed| guard.identify_by_time((from, 10), key, signed).err();
    assert_eq!(denial(Some("shop-app"), Some(TIME)), None);
    assert_eq!(denial(None, Some(TIME)), Some(Denial::Unsigned));
    for (key, signed) in [
        ("operator", Some(TIME)),
        ("shop-app", None),
        ("shop-app", Some(("20261229T213608Z", TIME.1))),
        ("shop-app", Some(("orders", "CCF06FF9D099E3ADBE9ED27571FEAA44E642B9B6"))),
    ] {
        assert_eq!(denial(Some(key), signed), Some(Denial::Unproven), "{key} {signed:?}");
    }
}
