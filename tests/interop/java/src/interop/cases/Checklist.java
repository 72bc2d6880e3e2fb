package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Replicas;
import interop.Traffic;
import java.util.List;
import java.util.stream.Stream;
import org.apache.rocketmq.common.message.MessageQueue;

/** What an operator tries before trusting a cluster: two name servers, and two masters with an async slave each. */
final class Checklist {
    private static final String SETUP = "two-groups";

    @Case(setup = SETUP)
    static void aMasterDies(Env env) throws Exception {
        String topic = env.topic(1);
        List<String> before = env.send(topic, numbered("before", 20));
        Replicas.awaitCopy(env);
        env.control("kill", "broker-a");

        // The producer still has the old route, and retries on the other master.
        List<String> during = env.send(topic, numbered("during", 10));
        equal(20L, env.admin().maxOffset(new MessageQueue(topic, "broker-b", 0)));
        Replicas.awaitNoMaster(env);
        env.pushConsumer(unique("group"), topic, Replicas::pollOften).expect(concat(before, during));
    }

    @Case(setup = SETUP)
    static void nameServersDie(Env env) throws Exception {
        String topic = env.topic(1);
        Member member = consumer(env, topic);
        Traffic traffic = traffic(env, topic);
        for (String namesrv : List.of("namesrv-0", "namesrv-1")) {
            env.control("kill", namesrv);
            traffic.awaitSpreadOver("broker-a", "broker-b");
        }
        List<String> sent = traffic.stopWithoutFailure();
        member.expect(sent);

        // The brokers fill the new name server's table without being asked.
        env.control("start", "namesrv-1");
        awaitEveryReplica(env, "namesrv-1", topic);
    }

    @Case(setup = SETUP)
    static void aSlaveDies(Env env) throws Exception {
        String topic = env.topic(1);
        Member member = consumer(env, topic);
        Traffic traffic = traffic(env, topic);
        env.control("kill", "broker-a-2");
        traffic.awaitSpreadOver("broker-a", "broker-b");
        List<String> sent = traffic.stopWithoutFailure();
        member.expect(sent);

        // It catches up by itself, and can then stand in for its master.
        env.control("start", "broker-a-2");
        Replicas.awaitCopy(env);
        env.control("kill", "broker-a");
        Replicas.awaitNoMaster(env);
        env.pushConsumer(unique("group"), topic, Replicas::pollOften).expect(sent);
    }

    /** A send that a restart cuts off is repeated on the other master, so it may arrive twice. */
    @Case(setup = SETUP)
    static void aNameServerIsAddedInARollingRestart(Env env) throws Exception {
        String topic = env.topic(1);
        Member member = consumer(env, topic);
        Traffic traffic = traffic(env, topic);
        env.control("add", "namesrv-2");
        for (String broker : List.of("broker-a-2", "broker-a", "broker-b-2", "broker-b")) {
            env.control("restart", broker);
            env.control("await-caught-up", broker);
            traffic.awaitSpreadOver("broker-a", "broker-b");
        }
        List<String> sent = traffic.stopWithoutFailure();
        eventually(() -> {
            member.refresh();
            equal(2, member.queues().size());
        });
        member.expectAtLeast(sent);

        awaitEveryReplica(env, "namesrv-2", topic);
        env.pushConsumer(unique("group"), topic, client -> client.setNamesrvAddr(env.address("namesrv-2")))
                .expectAtLeast(sent);
    }

    @Case(setup = SETUP)
    static void aBrokerIsDrainedAndStopped(Env env) throws Exception {
        String topic = env.topic(1);
        Member member = consumer(env, topic);
        Traffic traffic = traffic(env, topic);
        mqadmin(env, "updateTopicPerm", "-b", env.broker(), "-t", topic, "-p", "4")
                .says("update topic perm from 6 to 4 in " + env.broker() + " success");
        traffic.awaitSpreadOver("broker-b");

        MessageQueue drained = Env.queue(topic, 0);
        long end = env.admin().maxOffset(drained);
        check(end > 0, "it took messages before");
        eventually(() -> equal(end, env.committed(member.client.getConsumerGroup(), drained)));
        equal(end, env.admin().maxOffset(drained));
        env.control("stop", "broker-a-2");
        env.control("stop", "broker-a");
        traffic.awaitSpreadOver("broker-b");
        member.expect(traffic.stopWithoutFailure());
    }

    private static Member consumer(Env env, String topic) throws Exception {
        Member member = env.pushConsumer(unique("group"), topic, Replicas::pollOften);
        member.awaitQueues(2);
        return member;
    }

    private static Traffic traffic(Env env, String topic) throws Exception {
        return env.traffic(env.producer(Replicas::pollOften), topic, Traffic.Style.SYNC);
    }

    private static void awaitEveryReplica(Env env, String namesrv, String topic) throws Exception {
        var asker = env.admin(env.address(namesrv));
        var expected = Stream.of("broker-a", "broker-a-2", "broker-b", "broker-b-2").map(env::address).toList();
        eventually(() -> {
            var groups = asker.examineTopicRouteInfo(topic).getBrokerDatas().stream();
            sameElements(expected, groups.flatMap(group -> group.getBrokerAddrs().values().stream()).toList());
        });
    }
}
