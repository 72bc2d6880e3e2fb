package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.tagged;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import interop.Case;
import interop.Env;
import interop.Links;
import interop.Member;
import interop.Replicas;
import interop.Traffic;
import interop.Transactor;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Topics that are copied to another cluster. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer is deprecated, and widely used.
final class Regions {
    @Case(setup = Links.SETUP, apogeeOnly = Links.WHY)
    static void aCopyHasTheFieldsOfItsOriginal(Env east) throws Exception {
        Env west = east.west();
        MessageQueue queue = Env.queue(east.topic(3), 2);
        String topic = queue.getTopic();
        Message sent = tagged(topic, "标签", "a large body that compresses well; ".repeat(1000));
        sent.setKeys(List.of("order-1", "订单"));
        sent.setFlag(-7);
        sent.putUserProperty("城市", "杭州");
        east.send(queue, sent);
        Links.copy(topic, east, west);
        west.awaitRoute(topic, 3, Env.READ_WRITE);

        MessageExt original = east.read(queue, 1).get(0);
        MessageExt copy = west.read(queue, 1).get(0);
        check(body(original).equals(body(copy)), "the body is intact");
        equal(original.getMsgId(), copy.getMsgId());
        equal(original.getBornTimestamp(), copy.getBornTimestamp());
        equal(original.getBornHost(), copy.getBornHost());
        equal(-7, copy.getFlag());
        for (String key : List.of("TAGS", "KEYS", "城市", "CLUSTER")) {
            equal(original.getProperty(key), copy.getProperty(key));
        }
        eventually(() -> {
            var found = west.admin().queryMessage(topic, "订单", 8, 0, Long.MAX_VALUE).getMessageList();
            equal(List.of(copy.getMsgId()), found.stream().map(MessageExt::getMsgId).toList());
        });
    }

    @Case(setup = Links.SETUP, apogeeOnly = Links.WHY)
    static void bothWaysNothingEchoesAndOnlyCommitsTravel(Env east) throws Exception {
        Env west = east.west();
        MessageQueue queue = east.queue();
        String topic = queue.getTopic();
        Links.copy(topic, east, west);
        west.awaitRoute(topic, 1, Env.READ_WRITE);
        Links.copy(topic, west, east);

        Transactor transactor = Transactor.start(east, unique("producers"), topic);
        transactor.send(message(topic, "rolled back"), ROLLBACK_MESSAGE);
        transactor.send(message(topic, "open"), UNKNOW);
        transactor.send(message(topic, "committed"), COMMIT_MESSAGE);
        // An application may send on what it has received, with the marks of a copy.
        west.send(queue, west.read(queue, 1).get(0));
        List<String> sent = concat(east.send(queue, numbered("east", 20)), west.send(queue, numbered("west", 20)));
        Links.awaitCopied(east, topic);
        Links.awaitCopied(west, topic);
        for (Env region : List.of(east, west)) {
            sameElements(concat(sent, List.of("committed", "committed")), bodies(region.read(queue, 42)));
        }
    }

    @Case(setup = Links.SETUP, apogeeOnly = Links.WHY)
    static void aConsumerMovesWithARetryPending(Env east) throws Exception {
        Env west = east.west();
        String topic = east.topic(2);
        String group = unique("group");
        west.updateTopic(topic, 3, Env.READ_WRITE);
        List<String> local = west.send(topic, numbered("west", 5));
        Links.copy(topic, east, west);

        Member before = east.pushConsumer(group, topic);
        before.failWhen(message -> body(message).equals("consumed-3"));
        before.retryAtLevel(18); // Two hours.
        before.expectAtLeast(east.send(topic, numbered("consumed", 10)));
        before.commitAll(east);
        before.client.shutdown();
        List<String> left = concat(local, concat(List.of("consumed-3"), east.send(topic, numbered("left", 4))));

        Links.awaitCopied(east, topic);
        Links.awaitLag(west, group, topic, left.size());
        west.pushConsumer(group, topic).expect(left);
    }

    /** Four queues on two brokers go into one. A send that was tried again is there twice on both sides. */
    @Case(setup = "regions-with-slaves", apogeeOnly = Links.WHY)
    static void killedMastersOnBothSidesRepeatAndLoseNothing(Env east) throws Exception {
        Env west = east.west();
        String topic = east.topic(2);
        west.updateTopic(topic, 1, Env.READ_WRITE);
        Links.copy(topic, east, west);
        Traffic traffic = east.traffic(east.producer(Replicas::pollOften), topic, Traffic.Style.ASYNC);
        for (String master : List.of("west/broker-a", "broker-a")) {
            traffic.awaitMore();
            east.control("kill", master);
            traffic.awaitMore();
        }
        Replicas.awaitMaster(east, "broker-a-2");
        traffic.awaitSpreadOver("broker-a", "broker-b");
        List<String> acknowledged = traffic.stop();
        Links.awaitCopied(east, topic);

        List<List<String>> queues = new ArrayList<>();
        for (MessageQueue queue : east.pullConsumer().fetchSubscribeMessageQueues(topic)) {
            queues.add(bodies(east.read(queue, (int) east.pullConsumer().maxOffset(queue))));
        }
        List<String> originals = queues.stream().flatMap(List::stream).toList();
        List<String> copies = bodies(west.read(Env.queue(topic, 0), originals.size()));
        check(copies.containsAll(acknowledged), "all that was acknowledged has arrived");
        sameElements(originals, copies);
        for (List<String> queue : queues) {
            var rest = copies.iterator();
            for (String body : queue) {
                boolean found = false;
                while (!found && rest.hasNext()) {
                    found = rest.next().equals(body);
                }
                check(found, body + " is in its queue's order");
            }
        }
    }
}
