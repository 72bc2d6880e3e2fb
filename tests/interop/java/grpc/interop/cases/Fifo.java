package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Env.SETUP;
import static interop.Messages.body;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Inbox;
import interop.Receiver;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Message groups, for consumer groups that updateSubGroup has made FIFO. */
final class Fifo {
    private static List<String> sendInOrder(Producer producer, String topic, String messageGroup, int count)
            throws Exception {
        List<String> sent = numbered(messageGroup, count);
        for (String body : sent) {
            producer.send(message(topic, body).setMessageGroup(messageGroup).build());
        }
        return sent;
    }

    @Case(setup = SETUP)
    static void aPushConsumerKeepsEachGroupsOrder(Env env) throws Exception {
        String topic = env.topic("FIFO", 2, "broker-a", "broker-b");
        Inbox inbox = env.sdk().push(env.group("-o", "true"), topic);
        Producer producer = env.sdk().producer(topic);
        List<String> customers = List.of("ann", "bob", "cyd", "dee", "eve");
        int count = Receiver.BATCH + 8;
        List<String> sent = new ArrayList<>();
        for (String customer : customers) {
            sent.addAll(sendInOrder(producer, topic, customer, count));
        }
        inbox.expect(sent);
        for (String customer : customers) {
            equal(numbered(customer, count), inbox.bodies().stream().filter(it -> it.startsWith(customer)).toList());
        }
    }

    @Case(setup = SETUP)
    static void aFailureHoldsUpTheRestUntilItIsADeadLetter(Env env) throws Exception {
        String topic = env.topic("FIFO");
        String group = env.group("-o", "true", "-r", "2");
        sendInOrder(env.sdk().producer(topic), topic, "ann", 3);
        Inbox inbox = env.sdk().push(group, topic, message ->
                body(message).equals("ann-1") ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS);

        List<String> expected = List.of("ann-0", "ann-1", "ann-1", "ann-1", "ann-2");
        List<Inbox.Delivery> deliveries = inbox.expect(expected);
        equal(expected, inbox.bodies());
        equal(List.of(1, 1, 2, 3, 1), deliveries.stream().map(Inbox.Delivery::attempt).toList());
        MessageView letter = env.deadLetter(group);
        equal("ann-1", body(letter));
        equal(deliveries.get(1).id(), letter.getMessageId().toString());
        env.awaitDone(group);
    }

    @Case(setup = SETUP)
    static void aQueueGivesNothingWhileAMessageIsOut(Env env) throws Exception {
        String topic = env.topic("FIFO");
        String group = env.group("-o", "true");
        Producer producer = env.sdk().producer(topic);
        Receiver holder = env.sdk().simple(group, topic);
        Receiver other = env.sdk().simple(group, topic);
        producer.send(message(topic, "first").setMessageGroup("ann").build());
        MessageView first = holder.hold(1, Receiver.FOR_GOOD).get(0);
        equal(Optional.of("ann"), first.getMessageGroup());

        producer.send(message(topic, "second").setMessageGroup("ann").build());
        other.expectNothing();
        holder.client().ack(first);
        other.expect(List.of("second"));
    }
}
