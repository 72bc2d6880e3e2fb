package interop.cases;

import static interop.Check.equal;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.tagged;

import interop.Case;
import interop.Env;
import interop.Member;
import java.util.List;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/** Filtering by tag. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Tags {
    /** Clients filter again, so only the offsets show that the broker did. */
    @Case
    static void theBrokerFilters(Env env) throws Exception {
        MessageQueue queue = env.queue();
        sendEach(env, queue, "other", "other", "other", "想要", "other");
        PullResult found = env.pullConsumer().pull(queue, "想要", 0, 1);
        equal(List.of("想要"), bodies(found.getMsgFoundList()));
        equal(4L, found.getNextBeginOffset());

        PullResult none = env.pullConsumer().pull(queue, "absent", 0, 1);
        equal(PullStatus.NO_MATCHED_MSG, none.getPullStatus());
        equal(5L, none.getNextBeginOffset());
    }

    @Case
    static void pushConsumer(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        env.send(queue, List.of("untagged"));
        // "Aa" and "BB" have the same hash code; that of "negative-hash" is below zero.
        sendEach(env, queue, "red", "green", "蓝色", "BB", "Aa", "green", "negative-hash");
        Member member = env.pushConsumer(unique("group"), topic,
                client -> client.subscribe(topic, "red || 蓝色||Aa || negative-hash"));
        member.expect(List.of("red", "蓝色", "Aa", "negative-hash"));
    }

    private static void sendEach(Env env, MessageQueue queue, String... tags) throws Exception {
        for (String tag : tags) {
            env.send(queue, tagged(queue.getTopic(), tag, tag));
        }
    }
}
