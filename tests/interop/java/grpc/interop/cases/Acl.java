package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.fails;
import static interop.Codes.refused;
import static interop.Messages.message;
import static interop.Messages.send;

import apache.rocketmq.v2.Code;
import interop.Case;
import interop.Env;
import interop.Inbox;
import interop.Receiver;
import interop.Sdk;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.apache.rocketmq.client.apis.SessionCredentials;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** The accounts of driver/security.py. Clients enter at broker-a, which forwards to broker-b. */
final class Acl {
    private static final String SETUP = "grpc-acl";
    private static final String WHY = "RocketMQ 5.5 reads no plain_acl.yml";

    /** The SDK asks for each call. */
    private static Sdk as(Env env, Supplier<String> account, Supplier<String> secret) {
        return env.sdk(env.at("broker-a")
                .setCredentialProvider(() -> new SessionCredentials(account.get(), secret.get())));
    }

    private static Sdk as(Env env, String account) {
        return as(env, () -> account, () -> Env.SECRET);
    }

    @Case(setup = SETUP, apogeeOnly = WHY)
    static void anAccountUsesEveryBroker(Env env) throws Exception {
        String topic = env.topic("MIXED", 1, "broker-a", "broker-b");
        Sdk shop = as(env, "shop-app");
        Inbox inbox = shop.push(env.group("-r", "1"), topic, message ->
                message.getDeliveryAttempt() == 1 ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS);
        Producer producer = shop.producer(topic, message -> TransactionResolution.COMMIT);
        List<String> checked = numbered("checked", 2);
        for (String body : checked) {
            producer.send(message(topic, body).build(), producer.beginTransaction());
        }
        List<String> sent = concat(checked, send(producer, topic, numbered("plain", 2)));
        inbox.expect(concat(sent, sent));
    }

    @Case(setup = SETUP, apogeeOnly = WHY)
    static void aWrongOrMissingKeyGetsNoRoute(Env env) throws Exception {
        String topic = env.topic("NORMAL");
        for (Sdk stranger : List.of(env.sdk(), as(env, "stranger"), as(env, () -> "shop-app", () -> "wrong"))) {
            refused(Code.UNAUTHORIZED, () -> stranger.producer(topic));
        }
    }

    @Case(setup = SETUP, apogeeOnly = WHY)
    static void everyCallNeedsTheRightKey(Env env) throws Exception {
        var secret = new AtomicReference<>(Env.SECRET);
        Sdk shop = as(env, () -> "shop-app", secret::get);
        for (String broker : env.brokers.keySet()) {
            String topic = env.topic("NORMAL", 1, broker);
            Producer producer = shop.producer(topic);
            Receiver receiver = shop.simple(env.group(), topic);
            send(producer, topic, List.of("before"));
            MessageView held = receiver.hold(1, Receiver.FOR_GOOD).get(0);

            secret.set("wrong");
            refused(Code.UNAUTHORIZED, () -> send(producer, topic, List.of("refused")));
            refused(Code.UNAUTHORIZED, receiver::expectNothing);
            refused(Code.UNAUTHORIZED, () -> receiver.client().ack(held));

            secret.set(Env.SECRET);
            receiver.client().ack(held);
            receiver.expect(send(producer, topic, List.of("after")));
        }
    }

    @Case(setup = SETUP, apogeeOnly = WHY)
    static void anAccountKeepsToItsPermissions(Env env) throws Exception {
        String group = env.group();
        Sdk doorbell = as(env, "doorbell");
        var account = new AtomicReference<>("observer");
        Sdk observer = as(env, account::get, () -> Env.SECRET);
        for (String broker : env.brokers.keySet()) {
            String topic = env.topic("NORMAL", 1, broker);
            refused(Code.FORBIDDEN, () -> send(observer.producer(topic), topic, List.of("refused")));
            List<String> sent = send(doorbell.producer(topic), topic, List.of("allowed"));
            // It gets no settings. The SDK tries again on the same stream, and reports only that.
            fails(Exception.class, () -> doorbell.simple(group, topic).expectNothing());

            Receiver receiver = observer.simple(group, topic);
            account.set("doorbell");
            refused(Code.FORBIDDEN, receiver::expectNothing);
            account.set("observer");
            receiver.expect(sent);
        }
    }
}
