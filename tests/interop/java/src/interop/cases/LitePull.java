package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;

import interop.Case;
import interop.Env;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.MessageQueue;

/** The lite pull consumer. */
@SuppressWarnings("deprecation") // 4.x has only commitSync().
final class LitePull {
    @Case
    static void subscribe(Env env) throws Exception {
        String topic = env.topic(4);
        List<String> sent = env.send(topic, numbered("lite", 20));
        String group = unique("group");
        var consumer = env.litePullConsumer(group, client -> client.subscribe(topic, "*"));
        sameElements(sent, poll(consumer, 20));

        consumer.commitSync();
        consumer.shutdown();
        for (int id = 0; id < 4; id++) {
            MessageQueue queue = Env.queue(topic, id);
            eventually(() -> equal(5L, env.committed(group, queue)));
        }
    }

    @Case
    static void assign(Env env) throws Exception {
        String topic = env.topic(2);
        env.send(Env.queue(topic, 0), numbered("other", 3));
        List<String> sent = env.send(Env.queue(topic, 1), numbered("mine", 5));
        var consumer = env.litePullConsumer(unique("group"), client -> {});
        sameElements(List.of(Env.queue(topic, 0), Env.queue(topic, 1)), consumer.fetchMessageQueues(topic));
        consumer.assign(List.of(Env.queue(topic, 1)));
        equal(sent, poll(consumer, 5));
    }

    @Case
    static void seek(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("seek", 10));
        var consumer = env.litePullConsumer(unique("group"), client -> {});
        consumer.assign(List.of(queue));
        equal(sent, poll(consumer, 10));
        consumer.seek(queue, 6);
        equal(sent.subList(6, 10), poll(consumer, 4));
        consumer.seekToBegin(queue);
        equal(sent, poll(consumer, 10));
        fails(MQClientException.class, () -> consumer.seek(queue, 11));
    }

    private static List<String> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
        List<String> received = new ArrayList<>();
        eventually(() -> {
            received.addAll(bodies(consumer.poll(100)));
            check(received.size() >= count, count + " messages in " + received);
        });
        return received;
    }
}
