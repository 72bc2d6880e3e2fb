package interop.cases;

import static interop.Bodies.noise;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Codes.failsWith;
import static interop.Codes.refused;
import static interop.Env.SETUP;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.MqadminTool.ownMqadmin;

import apache.rocketmq.v2.Code;
import interop.Case;
import interop.Env;
import interop.Inbox;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Normal messages, and what a topic refuses. */
final class Send {
    @Case(setup = SETUP)
    static void syncAndAsyncReachBothKindsOfConsumer(Env env) throws Exception {
        String topic = env.topic("NORMAL", 4, "broker-a");
        Inbox inbox = env.sdk().push(env.group(), topic);
        Producer producer = env.sdk().producer(topic);
        Map<String, String> ids = new HashMap<>();
        for (String body : numbered("sync", 10)) {
            ids.put(body, producer.send(message(topic, body).build()).getMessageId().toString());
        }
        Map<String, CompletableFuture<SendReceipt>> pending = new HashMap<>();
        numbered("async", 50).forEach(body -> pending.put(body, producer.sendAsync(message(topic, body).build())));
        pending.forEach((body, receipt) -> ids.put(body, receipt.join().getMessageId().toString()));

        List<String> sent = List.copyOf(ids.keySet());
        for (MessageView message : env.sdk().simple(env.group(), topic).expect(sent)) {
            equal(ids.get(body(message)), message.getMessageId().toString());
            equal(1, message.getDeliveryAttempt());
        }
        inbox.expect(sent).forEach(delivery -> equal(ids.get(delivery.body()), delivery.id()));
    }

    @Case(setup = SETUP)
    static void aMissingTopicIsNotCreated(Env env) throws Exception {
        String topic = Env.unique("missing");
        refused(Code.TOPIC_NOT_FOUND, () -> env.sdk().producer(topic));
        check(!ownMqadmin(env, "topicList").text().contains(topic), "there is no such topic");
    }

    @Case(setup = SETUP)
    static void aTopicTakesOnlyItsType(Env env) throws Exception {
        String topic = env.topic("NORMAL");
        Producer producer = env.sdk().producer(topic);
        // The SDK goes by the types in the route.
        Message fifo = message(topic, "fifo").setMessageGroup("customer").build();
        failsWith("acceptMessageTypes=[NORMAL]", () -> producer.send(fifo));

        // It keeps that route for 30 s, so now it is up to the server.
        env.updateTopic(topic, "FIFO", 1, "broker-a");
        Message normal = message(topic, "normal").build();
        eventually(() -> refused(Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, () -> producer.send(normal)));
    }

    @Case(setup = SETUP, apogeeOnly = "RocketMQ takes such a topic for NORMAL")
    static void aTopicWithoutATypeTakesAll(Env env) throws Exception {
        String topic = env.topic("");
        Producer producer = env.sdk().producer(topic, message -> TransactionResolution.UNKNOWN);
        producer.send(message(topic, "normal").build());
        producer.send(message(topic, "fifo").setMessageGroup("customer").build());
        producer.send(message(topic, "delayed").setDeliveryTimestamp(System.currentTimeMillis() + 200).build());
        Transaction transaction = producer.beginTransaction();
        producer.send(message(topic, "committed").build(), transaction);
        transaction.commit();
        env.sdk().simple(env.group(), topic).expect(List.of("normal", "fifo", "delayed", "committed"));
    }

    @Case(setup = "grpc-small")
    static void aProducerLearnsTheLargestBody(Env env) throws Exception {
        int limit = 512 << 10; // As driver/setups.py has it. The SDK's own is 4 MiB.
        String topic = env.topic("NORMAL");
        Producer producer = env.sdk().producer(topic);
        failsWith("max size=" + limit, () -> producer.send(message(topic, noise(limit + 1)).build()));
        producer.send(message(topic, noise(limit)).build());
        MessageView largest = env.sdk().simple(env.group(), topic).take(1).get(0);
        equal(ByteBuffer.wrap(noise(limit)), largest.getBody());
    }
}
