//! What an SDK's signature is good for.

use std::fs;

use apogee_grpc::proto::Code;
use apogee_remoting::protocol::{code, status};

use crate::fixture::{Cluster, Fields, TOPIC, sdk::*, until};

const TIME: &str = "20261229T213607Z";
/// Of that time, with the secret that all accounts have.
const SIGNATURE: &str = "4F1A74C1B3A6A3BD026348D075CC3489D7F0E51C";
const ACCOUNTS: &str = "
accounts:
- { accessKey: operator, secretKey: '012345678', admin: true }
- { accessKey: shop-app, secretKey: '012345678', topicPerms: [broker-a=PUB] }
";

#[test]
fn a_signed_time_opens_what_the_account_may_do_as_an_sdk() {
    let cluster = Cluster::start(0);
    let home = cluster.path("home");
    fs::create_dir_all(home.join("conf")).unwrap();
    fs::write(home.join("conf/plain_acl.yml"), ACCOUNTS).unwrap();
    fs::write(home.join("conf/tools.yml"), "accessKey: operator\nsecretKey: '012345678'").unwrap();
    let keys = [PORT, ("aclEnable", "true"), ("rocketmqHome", home.to_str().unwrap())];
    let broker = cluster.replica(&keys).started();

    let (mut sdk, mut message, mut request) = (broker.sdk(), message("x"), receive());
    (message.topic, request.queue.topic) = (named("broker-a"), named("broker-a"));
    assert_eq!(sdk.send(&[message.clone()]).status.code(), Code::Unauthorized);
    let proof = format!("Credential=shop-app, SignedHeaders=x-mq-date-time, Signature={SIGNATURE}");
    let authorization = format!("MQv2-HMAC-SHA1 {proof}");
    sdk.headers.extend([("authorization", authorization), ("x-mq-date-time", TIME.into())]);
    until(|| sdk.send(&[message.clone()]).status.code() == Code::Ok);
    assert_eq!(sdk.try_receive(&request).0, Code::Forbidden);

    let overheard = [
        ("topic", TOPIC),
        ("AccessKey", "operator"),
        ("SignedTime", TIME),
        ("Signature", SIGNATURE),
    ];
    let reply = broker.connect().call(code::DELETE_TOPIC, &Fields(&overheard), &[]);
    reply.refused(status::NO_PERMISSION, "signature is wrong");
}
