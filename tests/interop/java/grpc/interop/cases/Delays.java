package interop.cases;

import static interop.Check.equal;
import static interop.Check.notBefore;
import static interop.Env.SETUP;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Receiver;
import java.util.List;
import java.util.Optional;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;

/** Messages with a delivery timestamp. */
final class Delays {
    /** RocketMQ's timers fire up to a second early. */
    private static final long PRECISION_MILLIS = 1000;

    @Case(setup = SETUP)
    static void aMessageIsNotEarly(Env env) throws Exception {
        String topic = env.topic("DELAY");
        Receiver receiver = env.sdk().simple(env.group(), topic);
        Producer producer = env.sdk().producer(topic);
        long due = System.currentTimeMillis() + 3000;
        producer.send(message(topic, "later").setDeliveryTimestamp(due).build());
        MessageView message = receiver.expect(List.of("later")).get(0);
        notBefore(due - PRECISION_MILLIS, System.currentTimeMillis());
        equal(Optional.of(due), message.getDeliveryTimestamp());
    }

    @Case(setup = SETUP)
    static void aRecalledMessageNeverComes(Env env) throws Exception {
        String topic = env.topic("DELAY", 1, "broker-b");
        Receiver receiver = env.sdk().simple(env.group(), topic);
        Producer producer = env.sdk().producer(topic);
        // A first send can be so slow that its message is due on arrival, and gets no handle.
        producer.send(message(topic, "first").setDeliveryTimestamp(System.currentTimeMillis()).build());
        long due = System.currentTimeMillis() + 5000;
        SendReceipt sent = producer.send(message(topic, "recalled").setDeliveryTimestamp(due).build());
        equal(sent.getMessageId(), producer.recallMessage(topic, sent.getRecallHandle()).getMessageId());
        producer.send(message(topic, "kept").setDeliveryTimestamp(due + PRECISION_MILLIS).build());
        receiver.expect(List.of("first", "kept"));
    }
}
