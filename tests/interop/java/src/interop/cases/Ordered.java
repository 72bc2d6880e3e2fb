package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.Messages.message;

import interop.Case;
import interop.Compat;
import interop.Env;
import interop.Member;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.common.message.MessageQueue;

/** Ordered consumption, and the queue locks under it. */
final class Ordered {
    @Case
    static void eachKeyInOrder(Env env) throws Exception {
        String topic = env.topic(3);
        List<String> keys = List.of("a", "b", "c", "d", "e");
        MessageQueueSelector byKey = (queues, message, key) -> queues.get(key.hashCode() % queues.size());
        for (int n = 0; n < 20; n++) {
            for (String key : keys) {
                env.producer().send(message(topic, key + "-" + n), byKey, key);
            }
        }
        Member member = env.orderlyConsumer(unique("group"), topic, client -> {});
        eventually(() -> equal(100, member.bodies().size()));
        for (String key : keys) {
            equal(numbered(key, 20), member.bodies().stream().filter(body -> body.startsWith(key)).toList());
        }
    }

    @Case
    static void locksHaveOneHolder(Env env) throws Exception {
        String topic = env.topic(2);
        String group = unique("group");
        Set<MessageQueue> first = Set.of(Env.queue(topic, 0));
        Set<MessageQueue> second = Set.of(Env.queue(topic, 1));
        Set<MessageQueue> both = Set.of(Env.queue(topic, 0), Env.queue(topic, 1));

        equal(first, Compat.lock(env, group, "ann", first));
        equal(second, Compat.lock(env, group, "bob", both));
        equal(first, Compat.lock(env, group, "ann", both));
        equal(both, Compat.lock(env, unique("group"), "bob", both));

        Compat.unlock(env, group, "bob", first); // Not his to release.
        equal(Set.of(), Compat.lock(env, group, "cat", both));
        Compat.unlock(env, group, "ann", first);
        equal(first, Compat.lock(env, group, "cat", both));
    }

    /** Both members want the queue, so only the lock keeps the second out. */
    @Case
    static void takeoverWhenTheHolderLeaves(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        Member holder = env.orderlyConsumer(group, queue.getTopic(), client -> Member.claim(client, 0));
        holder.awaitQueues(1);
        Member rival = env.orderlyConsumer(group, queue.getTopic(), client -> Member.claim(client, 0));
        List<String> before = env.send(queue, numbered("before", 20));
        eventually(() -> equal(before, holder.bodies()));
        holder.commitAll(env);
        equal(Set.of(), rival.queues());

        holder.client.shutdown();
        List<String> after = env.send(queue, numbered("after", 20));
        eventually(() -> equal(after, rival.bodies()));
    }
}
