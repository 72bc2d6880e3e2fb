package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.message;
import static interop.Replicas.CONTROLLER;
import static interop.Replicas.ONLY_APOGEE_RELAYS;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import interop.Case;
import interop.Compat;
import interop.Env;
import interop.Member;
import interop.Replicas;
import interop.Traffic;
import interop.Transactor;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.message.MessageQueue;

/** Clients that go on talking to a former master, because they poll for routes only every 30 s. */
final class Relay {
    private static final String FIRST = "broker-a";
    private static final String SECOND = "broker-a-2";

    /** A send that the client had to repeat might be stored twice, so each must be there once. */
    @Case(setup = CONTROLLER, apogeeOnly = ONLY_APOGEE_RELAYS)
    static void aPlannedSwitchFailsNoSend(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var producer = env.producer(Relay::stockHeartbeat);
        Traffic sync = env.traffic(producer, queue.getTopic(), Traffic.Style.SYNC);
        Traffic async = env.traffic(producer, queue.getTopic(), Traffic.Style.ASYNC);
        Traffic selector = env.traffic(producer, queue.getTopic(), Traffic.Style.SELECTOR);
        List<Traffic> all = List.of(sync, async, selector);

        Replicas.switchTo(env, SECOND);
        awaitMore(all);
        Replicas.holdsTheOldRoute(env, producer);

        // The producer's next poll comes in mid-stream, and leaves it with the wrong route for the way back.
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(producer);
        instance.updateTopicRouteInfoFromNameServer(queue.getTopic());
        equal(env.address(SECOND), instance.findBrokerAddressInPublish("broker-a"));
        awaitMore(all);
        env.control("await-caught-up", FIRST);
        Replicas.switchTo(env, FIRST);
        awaitMore(all);

        List<String> inTurn = sync.stopWithoutFailure();
        List<String> atOnce = async.stopWithoutFailure();
        List<String> selected = selector.stopWithoutFailure();
        List<String> stored = bodies(env.read(queue, inTurn.size() + atOnce.size() + selected.size()));
        equal(inTurn, sync.own(stored));
        sameElements(atOnce, async.own(stored));
        equal(selected, selector.own(stored));
    }

    @Case(setup = CONTROLLER, apogeeOnly = ONLY_APOGEE_RELAYS)
    static void consumersGoOn(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String orderlyGroup = unique("group");
        Member push = env.pushConsumer(unique("group"), queue.getTopic(), Relay::stockHeartbeat);
        Member orderly = env.orderlyConsumer(orderlyGroup, queue.getTopic(), Relay::stockHeartbeat);
        push.awaitQueues(1);
        orderly.awaitQueues(1);
        Traffic traffic = env.traffic(env.producer(), queue.getTopic(), Traffic.Style.SELECTOR);

        Replicas.switchTo(env, SECOND);
        equal(Set.of(), Compat.lock(env, orderlyGroup, "rival", Set.of(queue)));
        traffic.awaitMore();
        List<String> sent = traffic.stopWithoutFailure();
        push.expect(sent);
        eventually(() -> equal(sent, orderly.bodies()));

        var api = env.connection().getMQClientAPIImpl();
        for (Member member : List.of(push, orderly)) {
            Replicas.holdsTheOldRoute(env, member.client);
            String group = member.client.getConsumerGroup();
            equal(
                    List.of(member.client.buildMQClientId()),
                    api.getConsumerIdListByGroup(env.address(SECOND), group, Env.TIMEOUT_MILLIS));
            member.commitAll(env);
        }
    }

    /** The new master has to call a producer that never connected to it. */
    @Case(setup = CONTROLLER, apogeeOnly = ONLY_APOGEE_RELAYS)
    static void aTransactionIsChecked(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Transactor producer = Transactor.start(env, unique("producers"), queue.getTopic());
        producer.send(message(queue.getTopic(), "from before"), UNKNOW);
        Replicas.switchTo(env, SECOND);
        producer.send(message(queue.getTopic(), "from after"), UNKNOW);
        producer.send(message(queue.getTopic(), "decided"), COMMIT_MESSAGE);
        producer.answer("from before", COMMIT_MESSAGE);
        producer.answer("from after", COMMIT_MESSAGE);
        sameElements(List.of("from before", "from after", "decided"), bodies(env.read(queue, 3)));
        Replicas.holdsTheOldRoute(env, producer.client);
    }

    @Case(setup = CONTROLLER, apogeeOnly = ONLY_APOGEE_RELAYS)
    static void aStoppedMasterForwardsOnceItIsBack(Env env) throws Exception {
        forwardsOnceItIsBack(env, "stop", "start");
    }

    @Case(setup = CONTROLLER, apogeeOnly = ONLY_APOGEE_RELAYS)
    static void aKilledMasterForwardsOnceItIsBack(Env env) throws Exception {
        forwardsOnceItIsBack(env, "kill", "start");
    }

    @Case(setup = CONTROLLER, apogeeOnly = ONLY_APOGEE_RELAYS)
    static void aHungMasterForwardsOnceItIsBack(Env env) throws Exception {
        forwardsOnceItIsBack(env, "pause", "resume");
    }

    private static void forwardsOnceItIsBack(Env env, String away, String back) throws Exception {
        MessageQueue queue = env.queue();
        List<String> before = env.send(queue, numbered("before", 10));
        env.control(away, FIRST);
        Replicas.awaitMaster(env, SECOND);
        env.control(back, FIRST);
        env.control("await-caught-up", FIRST);

        List<String> after = env.send(queue, numbered("after", 10));
        Replicas.holdsTheOldRoute(env, env.producer());
        equal(env.address(SECOND), Replicas.listed(env).get(0L));
        equal(concat(before, after), bodies(env.read(queue, 20)));
    }

    /** So that the new master hears of the client from the old one, or not at all. */
    private static void stockHeartbeat(ClientConfig client) {
        client.setHeartbeatBrokerInterval(new ClientConfig().getHeartbeatBrokerInterval());
    }

    private static void awaitMore(List<Traffic> all) throws Exception {
        for (Traffic traffic : all) {
            traffic.awaitMore();
        }
    }
}
