package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Member;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Two masters in one cluster, with two name servers. */
final class Masters {
    @Case(setup = "two-masters")
    static void shareATopic(Env env) throws Exception {
        String topic = env.topic(2);
        for (String namesrv : env.namesrvAddr.split(";")) {
            var cluster = env.admin(namesrv).examineBrokerClusterInfo();
            equal(Map.of(Env.CLUSTER, env.brokers.keySet()), cluster.getClusterAddrTable());
            env.brokers.forEach((name, address) ->
                    equal(Map.of(0L, address), cluster.getBrokerAddrTable().get(name).getBrokerAddrs()));
        }
        List<String> sent = env.send(topic, numbered("spread", 20));
        Member member = env.pushConsumer(unique("group"), topic);
        member.expect(sent);
        var hosts = member.received().stream().map(message -> message.getStoreHost().toString()).toList();
        for (String address : env.brokers.values()) {
            equal(10L, hosts.stream().filter(("/" + address)::equals).count());
        }
        member.commitAll(env);
    }

    @Case(setup = "two-masters")
    static void oneMasterDies(Env env) throws Exception {
        String topic = env.topic(1);
        List<String> before = env.send(topic, numbered("before", 4));
        env.control("kill", "broker-b");
        // The producer still has the old route, and retries on the other master.
        List<String> during = env.send(topic, numbered("during", 4));
        eventually(() -> {
            var route = env.admin().examineTopicRouteInfo(topic).getQueueDatas();
            equal(List.of("broker-a"), route.stream().map(entry -> entry.getBrokerName()).toList());
        });
        env.control("start", "broker-b");
        env.awaitRoute(topic, 1, Env.READ_WRITE);
        env.pushConsumer(unique("group"), topic).expect(concat(before, during));
    }

    @Case(setup = "two-masters")
    static void oneNameServerDies(Env env) throws Exception {
        String topic = env.topic(1);
        env.control("kill", "namesrv-0");
        // A 5.x client that picks the dead name server fails that call, and moves on for the next.
        var producer = env.producer();
        eventually(() -> equal(2, producer.fetchPublishMessageQueues(topic).size()));
        List<String> sent = numbered("during", 4);
        for (String body : sent) {
            eventually(() -> producer.send(message(topic, body)));
        }
        List<Member> started = new ArrayList<>();
        eventually(() -> started.add(env.pushConsumer(unique("group"), topic)));
        started.get(0).expect(sent);
        env.control("start", "namesrv-0");
        env.awaitRoute(topic, 1, Env.READ_WRITE);
    }
}
