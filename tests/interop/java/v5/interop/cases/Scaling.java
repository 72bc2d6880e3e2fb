package interop.cases;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.MqadminTool.ownMqadmin;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Quick;
import interop.Replicas;
import interop.Traffic;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/** docs/scaling.md: a broker group joins or leaves under steady load. */
final class Scaling {
    private static final String SETUP = "scaling";
    private static final int QUEUES = 2;
    private static final Map<String, Integer> ON_BOTH = Map.of("broker-a", QUEUES, "broker-b", QUEUES);
    /** The sends by which a share is judged. */
    private static final int SAMPLE = 200;

    @Case(setup = SETUP, apogeeOnly = "RocketMQ has no elastic topics")
    static void aNewGroupTakesItsShare(Env env) throws Exception {
        String topic = elasticTopic(env);
        String ordered = elasticTopic(env);
        env.orderlyConsumer(unique("group"), ordered, client -> {}).awaitQueues(QUEUES);
        Member consumer = env.pushConsumer(unique("group"), topic,
                client -> client.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET));
        consumer.awaitQueues(QUEUES);
        Traffic traffic = env.traffic(env.producer(Replicas::pollOften), topic, Traffic.Style.SYNC);

        env.control("add", "broker-b");
        traffic.awaitSpreadOver("broker-a", "broker-b");
        int joined = traffic.acks().size();
        equal(ON_BOTH, writeQueues(env, topic));
        // The consumer comes to the new queues only now that they hold messages.
        consumer.refresh();
        eventually(() -> check(traffic.acks().size() >= joined + SAMPLE, "sends go on"));

        // Once a later topic has spread, the controller has looked at the first two again.
        String later = elasticTopic(env);
        eventually(() -> equal(ON_BOTH, writeQueues(env, later)));
        equal(ON_BOTH, writeQueues(env, topic));
        equal(Map.of("broker-a", QUEUES), writeQueues(env, ordered));
        String log = ownMqadmin(env, "placementLog", "-t", topic).says("spread").text();
        equal(1L, log.lines().filter(line -> line.contains(topic)).count());
        ownMqadmin(env, "placementLog", "-t", ordered).says("left").says("consumes it in order");

        consumer.expectAtLeast(traffic.stopWithoutFailure());
        var since = traffic.acks().stream().skip(joined).map(Traffic.Ack::brokerName).toList();
        int percent = 100 * Collections.frequency(since, "broker-b") / since.size();
        check(percent >= 45 && percent <= 55, "broker-b takes about half, not " + percent + " %");
    }

    @Case(setup = SETUP, apogeeOnly = "RocketMQ has no drainBroker")
    static void aDrainedGroupTakesNothingWithIt(Env env) throws Exception {
        String topic = elasticTopic(env);
        Member consumer = env.pushConsumer(unique("group"), topic, client -> {
            Replicas.pollOften(client);
            client.setPersistConsumerOffsetInterval(200);
        });
        consumer.awaitRetryQueue();
        consumer.retryAtLevel(Quick.LAST_LEVEL);
        consumer.failWhen(it -> Set.of("retried", "delayed").contains(body(it)) && it.getReconsumeTimes() == 0);
        Traffic traffic = env.traffic(env.producer(Replicas::pollOften), topic, Traffic.Style.SYNC);
        env.control("add", "broker-b");
        traffic.awaitSpreadOver("broker-a", "broker-b");
        consumer.awaitQueues(2 * QUEUES);

        // One fails before the drain. The other is due, and fails, when broker-a refuses sends.
        Message delayed = message(topic, "delayed");
        delayed.setDelayTimeLevel(Quick.LAST_LEVEL);
        env.send(Env.queue(topic, 0), List.of("retried"));
        consumer.awaitDeliveries("retried", 1);
        env.send(Env.queue(topic, 0), delayed);
        var output = ownMqadmin(env, "drainBroker", "--brokerName", "broker-a");
        List<String> consumed = consumer.bodies();
        env.control("stop", "broker-a");

        output.says("broker-a is draining").says("broker-a owes nothing, and is safe to remove");
        equal(2, Collections.frequency(consumed, "retried"));
        equal(2, Collections.frequency(consumed, "delayed"));
        var itsOwn = traffic.acks().stream().filter(ack -> ack.brokerName().equals("broker-a"));
        equal(List.of(), itsOwn.map(Traffic.Ack::body).filter(it -> !consumed.contains(it)).toList());
        traffic.awaitSpreadOver("broker-b");
        consumer.expectAtLeast(traffic.stopWithoutFailure());
    }

    /** It starts on broker-a alone. */
    private static String elasticTopic(Env env) throws Exception {
        String topic = env.topic(QUEUES);
        eventually(() -> ownMqadmin(env, "setPolicy", "-t", topic, "placement=elastic"));
        return topic;
    }

    private static Map<String, Integer> writeQueues(Env env, String topic) throws Exception {
        return env.admin().examineTopicRouteInfo(topic).getQueueDatas().stream()
                .collect(Collectors.toMap(it -> it.getBrokerName(), it -> it.getWriteQueueNums()));
    }
}
