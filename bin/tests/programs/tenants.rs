//! `mqadmin`'s commands for the catalog, against real servers.

use std::fs;

use apogee_client::{Client, Message};
use apogee_common::{GroupSettings, Permission, TopicSettings};
use apogee_remoting::protocol::{
    MessageQueue,
    groups::{DeleteGroup, GroupConfig},
    topics::UpdateTopic,
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    access::{ONE_CONTROLLER, installation, serve},
    fixture::*,
    mqadmin::member_of,
};

fn all_in_one() -> (Folder, Process, Mqadmin) {
    let folder = Folder::new();
    let server = Process::serve(&mut folder.apogee());
    let admin = Mqadmin(server.address());
    admin.lines("updateTenant --tenant acme --adminKeys ann,bob");
    admin.lines("updateNamespace --tenant acme --namespace shop");
    (folder, server, admin)
}

#[track_caller]
fn as_json(admin: &Mqadmin, args: &str) -> Value {
    serde_json::from_str(&printed(admin.command(args).arg("--json"))).unwrap()
}

#[test]
fn policies_show_their_source_and_a_bad_one_changes_nothing() {
    let (_folder, _server, admin) = all_in_one();
    admin.shows("tenantList", &["acme * ann,bob shop", "default * N/A default"]);
    admin.lines("setPolicy --namespace shop ttl=168h publishRate=200/s,30MiB/s");
    admin.shows("setPolicy -t shop%orders TTL=300ms", &["ttl 300ms topic"]);
    admin.refuses("setPolicy -t shop%orders ttl=1h backlogQuota=10M", "backlogQuota cannot be");
    admin.refuses("setPolicy -t shop%orders retentionTim=1h", "did you mean retentionTime?");
    admin.refuses("setPolicy -t shop%orders maxTopics=1", "for a namespace only");
    admin.refuses("setPolicy -t shoe%orders ttl=1h", "there is no namespace shoe");
    admin
        .refuses("updateNamespace --tenant default --namespace shop", "belongs to the tenant acme");
    let expected =
        ["ttl 300ms topic", "retentionTime 3d broker", "publishRate 200/s,30MiB/s namespace shop"];
    admin.shows("getPolicy -t shop%orders", &expected);
    admin.shows("setPolicy --namespace default ttl=1d", &["ttl 1d namespace default"]);
    admin.lines("removePolicy -t shop%orders ttl");
    assert_eq!(
        as_json(&admin, "getPolicy -t shop%orders")["ttl"],
        json!({"value": "7d", "source": "namespace"})
    );
}

#[test]
fn a_file_carries_the_catalog_to_another_cluster_and_prunes_only_on_request() {
    let (folder, _server, admin) = all_in_one();
    let [schema, file] =
        ["order.avsc", "catalog.toml"].map(|name| folder.join(name).display().to_string());
    let update = format!("updateSchema -t shop%orders --file {schema}");
    for (text, version) in [("\"int\"", 1), (" \"int\"\r\n", 1), ("\"long\"", 2)] {
        fs::write(&schema, text).unwrap();
        assert_eq!(as_json(&admin, &update)["version"], version);
    }
    fs::write(&schema, "\"string\"").unwrap();
    admin.refuses(&update, "incompatible");
    admin.shows(
        "getSchema -t shop%orders --version 1",
        &["avro schema of topic [shop%orders], version 1 of 2", "\"int\""],
    );
    admin.lines("setPolicy --namespace shop retentionTime=30d");
    admin.lines(&format!("exportCatalog --file {file}"));

    let (_other_folder, _other_server, other) = all_in_one();
    other.lines("updateNamespace --tenant acme --namespace spare");
    other.lines("sendMessage -t spare%t -p x");
    let (apply, untouched) = (format!("applyCatalog --file {file}"), other.lines("exportCatalog"));
    other.shows(
        &format!("{apply} --dryRun"),
        &[
            "+ namespace shop retentionTime: 30d",
            "namespace spare is not in the file",
            "Changes: 3",
        ],
    );
    other.refuses(&format!("{apply} --prune"), "in use by the topics spare%t");
    assert_eq!(other.lines("exportCatalog"), untouched);
    other.lines("deleteTopic -c DefaultCluster -t spare%t");
    other.lines(&format!("{apply} --prune"));
    assert_eq!(other.lines("exportCatalog"), admin.lines("exportCatalog"));
    other.shows(&apply, &["Changes: 0"]);
}

#[tokio::test]
async fn what_is_in_use_goes_only_by_force_and_its_clients_cannot_bring_it_back() {
    let (_folder, server, admin) = all_in_one();
    admin.lines("sendMessage -t shop%orders -p x");
    admin.lines("consumeMessage -t shop%orders -g shop%reader");
    admin.lines("setPolicy -t shop%orders ttl=1d");
    let join =
        async || member_of("shop%billing", &server.addresses()[1], "c", "shop%orders", "*").await;
    let connection = join().await;
    admin.refuses("deleteTenant --tenant acme", "in use by the namespaces shop");
    admin.refuses(
        "deleteNamespace --namespace shop",
        "shop%orders, and the groups shop%billing, shop%reader",
    );
    admin.refuses("deleteNamespace --namespace default --force", "always exist");

    assert_eq!(as_json(&admin, "deleteTenant --tenant acme --force")["disconnected"], 1);
    drop((connection, join().await));
    admin.refuses("sendMessage -t shop%orders -p x", "the namespace shop was deleted");
    assert!(
        !admin.lines("topicList").concat().contains("shop")
            && !admin.lines("consumerProgress").concat().contains("shop")
    );
    assert_eq!(as_json(&admin, "findOrphans"), json!([]));
    admin.lines("updateNamespace --tenant default --namespace shop");
    admin.lines("sendMessage -t shop%orders -p again");
    assert_eq!(admin.consume("-t shop%orders"), ["again"]);
}

#[tokio::test]
async fn a_thousand_rounds_leave_no_orphan_and_real_ones_are_backed_up() {
    let (folder, server, admin) = all_in_one();
    let (client, address) = (Client::new(vec![admin.0.clone()], PATIENCE), &server.addresses()[1]);
    let (broker, settings) =
        (client.broker(address), TopicSettings::new(2, Permission::READ_WRITE));
    let round = async |n: u32, deletes_topic: bool| {
        let (topic, group) =
            (format!("shop%t{}", n % 600).parse().unwrap(), format!("shop%g{n}").parse().unwrap());
        let queue =
            MessageQueue { topic, broker_name: "broker-a".into(), queue: Default::default() };
        broker.update_topic(&UpdateTopic::new(queue.topic.clone(), &settings)).await.unwrap();
        broker
            .update_group(&GroupConfig::new(Clone::clone(&group), &GroupSettings::default()))
            .await
            .unwrap();
        client.send(&Message::new(queue.topic.clone(), "x".into()), None, None).await.unwrap();
        broker.commit(&group, &queue, Default::default()).await.unwrap();
        broker
            .delete_group(&DeleteGroup { group, clean_offsets: false, disconnect: false })
            .await
            .unwrap();
        if deletes_topic {
            broker.delete_topic(&queue.topic).await.unwrap();
        }
    };
    for first in (0..1000).step_by(50) {
        join_all((first..first + 50).map(|n| round(n, true))).await;
    }
    admin.lines("sendMessage -t shop%listed -p x");
    admin.lines("setPolicy -t shop%listed ttl=1d");
    admin.lines("deleteTopic -c DefaultCluster -t shop%listed");
    assert_eq!(as_json(&admin, "findOrphans"), json!([]));

    round(0, false).await;
    admin.lines("setPolicy -t shop%never ttl=1d");
    fs::write(folder.join("apogee-data/store/commitlog/notes"), "mine").unwrap();
    let offsets = format!("offsets {address} group shop%g0 on shop%t0");
    admin.shows("findOrphans", &["file", &offsets, "catalog N/A topic shop%never", "Orphans: 3"]);
    let moved = as_json(
        &admin,
        &format!("findOrphans --clean --backup {}", folder.join("saved").display()),
    );
    for (n, content) in ["mine", "shop%g0", "shop%never"].iter().enumerate() {
        assert!(
            fs::read_to_string(moved[n]["backup"].as_str().unwrap()).unwrap().contains(content)
        );
    }
    assert_eq!(as_json(&admin, "findOrphans"), json!([]));
}

#[test]
fn a_tenants_admin_and_a_confined_account_reach_only_their_own() {
    let folder = installation();
    let accounts = "accounts:
- { accessKey: acme-admin, secretKey: acme-admin-hush }
- { accessKey: confined, secretKey: confined-hush, defaultTopicPerm: PUB, namespaces: [shop] }
- { accessKey: local-admin, secretKey: local-admin-hush, admin: true, namespaces: [shop] }";
    fs::create_dir(folder.join("conf/acl")).unwrap();
    fs::write(folder.join("conf/acl/tenants.yml"), accounts).unwrap();
    let names = serve(&folder, folder.mqnamesrv("aclEnable=true"));
    let votes = serve(&folder, folder.mqcontroller(&format!("aclEnable=true {ONE_CONTROLLER}")));
    let keys = format!(
        "aclEnable=true namesrvAddr={} controllerAddr={}",
        names.address(),
        votes.address()
    );
    let _broker = serve(&folder, folder.mqbroker(&keys));
    let run = |key: &str, args: &str| {
        let home = Folder::new();
        fs::create_dir(home.join("conf")).unwrap();
        fs::write(home.join("conf/tools.yml"), format!("accessKey: {key}\nsecretKey: {key}-hush"))
            .unwrap();
        crate::access::mqadmin(&home, &names, args)
    };
    until(|| run("operator", "updateTenant --tenant acme --adminKeys acme-admin").is_ok());
    for args in [
        "updateTenant --tenant rival",
        "updateNamespace --tenant rival --namespace bank",
        "sendMessage -t bank%pay -p x",
        "sendMessage -t legacy%t -p x",
    ] {
        run("operator", args).unwrap();
    }
    run("acme-admin", "updateNamespace --tenant acme --namespace shop").unwrap();
    for key in ["acme-admin", "local-admin"] {
        for args in [
            "updateTopic -c DefaultCluster -t shop%orders",
            "updateSubGroup -c DefaultCluster -g shop%billing",
            "setPolicy -t shop%orders ttl=1d",
            "sendMessage -t shop%orders -p x",
            "printMsg -t shop%orders",
            "deleteTopic -c DefaultCluster -t shop%orders",
        ] {
            run(key, args).unwrap_or_else(|error| panic!("{key} {args}: {error}"));
        }
        for args in
            ["tenantList", "namespaceList", "exportCatalog", "topicList", "consumerProgress"]
        {
            let shown = run(key, args).unwrap_or_else(|error| panic!("{key} {args}: {error}"));
            assert!(!["rival", "bank", "default"].iter().any(|it| shown.contains(it)), "{shown}");
        }
        for args in [
            "updateTenant --tenant acme --adminKeys acme-admin,friend",
            "deleteTenant --tenant acme --force",
            "updateNamespace --tenant acme --namespace bank",
            "updateNamespace --tenant acme --namespace legacy",
            "setPolicy --namespace bank ttl=1s",
            "deleteNamespace --namespace bank --force",
            "deleteTopic -c DefaultCluster -t bank%pay",
            "printMsg -t bank%pay",
            "getBrokerConfig -c DefaultCluster",
            "findOrphans",
        ] {
            run(key, args).expect_err(args);
        }
    }
    run("confined", "sendMessage -t shop%orders -p x").unwrap();
    assert!(run("confined", "sendMessage -t bank%pay -p x").unwrap_err().contains("confined"));
    run("confined", "namespaceList").unwrap_err();
    run("acme-admin", "deleteNamespace --namespace shop --force").unwrap();
    run("acme-admin", "updateNamespace --tenant acme --namespace shop").unwrap();
    run("confined", "sendMessage -t shop%orders -p x").unwrap();
}
