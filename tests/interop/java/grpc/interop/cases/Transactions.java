package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.sameElements;
import static interop.Env.SETUP;
import static interop.Messages.body;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Receiver;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Half messages. With a queue on each broker, every other one goes past the entry point. */
final class Transactions {
    private static Transaction begin(Producer producer, String topic, String body) throws Exception {
        Transaction transaction = producer.beginTransaction();
        producer.send(message(topic, body).addProperty("note", body).build(), transaction);
        return transaction;
    }

    @Case(setup = SETUP)
    static void onlyACommitShowsAMessage(Env env) throws Exception {
        String topic = env.topic("TRANSACTION", 1, "broker-a", "broker-b");
        Receiver receiver = env.sdk().simple(env.group(), topic);
        Producer producer = env.sdk().producer(topic, message -> TransactionResolution.UNKNOWN);
        for (String body : numbered("rolled back", 2)) {
            begin(producer, topic, body).rollback();
        }
        List<Transaction> open = List.of(begin(producer, topic, "first"), begin(producer, topic, "second"));
        for (int broker = 0; broker < env.brokers.size(); broker++) {
            receiver.expectNothing();
        }
        for (Transaction transaction : open) {
            transaction.commit();
        }
        receiver.expect(List.of("first", "second"));
    }

    @Case(setup = SETUP)
    static void aCheckDecidesWhatIsLeftOpen(Env env) throws Exception {
        String topic = env.topic("TRANSACTION", 1, "broker-a", "broker-b");
        Receiver receiver = env.sdk().simple(env.group(), topic);
        Map<String, MessageView> checked = new ConcurrentHashMap<>();
        Producer producer = env.sdk().producer(topic, message -> {
            boolean isFirstCheck = checked.put(body(message), message) == null;
            if (body(message).startsWith("unwanted")) {
                return TransactionResolution.ROLLBACK;
            }
            return isFirstCheck ? TransactionResolution.UNKNOWN : TransactionResolution.COMMIT;
        });
        List<String> all = concat(numbered("unwanted", 2), numbered("wanted", 2));
        for (String body : all) {
            begin(producer, topic, body);
        }
        receiver.expect(numbered("wanted", 2));
        sameElements(all, checked.keySet());
        checked.forEach((body, message) -> {
            equal(topic, message.getTopic());
            equal(body, message.getProperties().get("note"));
        });
    }
}
