package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.eventually;
import static interop.Env.SETUP;
import static interop.Messages.message;
import static interop.Messages.send;
import static interop.MqadminTool.ownMqadmin;

import interop.Case;
import interop.Env;
import interop.Inbox;
import interop.Sdk;
import java.util.List;
import java.util.stream.Stream;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Where and how a client connects. */
final class Entry {
    private static final String WHY = "RocketMQ's brokers do not serve gRPC";

    @Case(setup = SETUP)
    static void onePortTakesTlsAndPlaintext(Env env) throws Exception {
        String topic = env.topic("NORMAL");
        List<Sdk> both = Stream.of(true, false).map(tls -> env.sdk(env.at("broker-a").enableSsl(tls))).toList();
        List<String> sent = numbered("message", 2);
        for (int n = 0; n < both.size(); n++) {
            send(both.get(n).producer(topic), topic, List.of(sent.get(n)));
        }
        for (Sdk sdk : both) {
            sdk.simple(env.group(), topic).expect(sent);
        }
    }

    @Case(setup = SETUP)
    static void oneAddressServesTwoGroups(Env env) throws Exception {
        String topic = env.topic("NORMAL", 1, "broker-a", "broker-b");
        String group = env.group();
        List<String> sent = send(env.sdk().producer(topic), topic, numbered("message", 10));
        eventually(() -> ownMqadmin(env, "topicStatus", "-t", topic)
                .hasRow("broker-a", 0, 0, 5)
                .hasRow("broker-b", 0, 0, 5));
        env.sdk(env.at("broker-b")).simple(group, topic).expect(sent);
        env.awaitDone(group);
    }

    @Case(setup = "grpc-slave", apogeeOnly = WHY)
    static void aSlaveServesForItsMaster(Env env) throws Exception {
        String topic = env.topic("MIXED", 2, "broker-a");
        String group = env.group();
        Sdk atSlave = env.sdk(env.at("broker-a-2"));
        Inbox inbox = atSlave.push(group, topic);
        Producer producer = atSlave.producer(topic, message -> TransactionResolution.COMMIT);
        producer.send(message(topic, "checked").build(), producer.beginTransaction());
        inbox.expect(concat(List.of("checked"), send(producer, topic, numbered("message", 10))));
        env.awaitDone(group);
    }
}
