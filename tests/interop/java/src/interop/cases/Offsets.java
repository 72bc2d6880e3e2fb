package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.noise;
import static interop.Bodies.numbered;
import static interop.Check.PATIENCE;
import static interop.Check.awaitClockPast;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Member;
import java.util.List;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Committed offsets, where a new group starts, and finding offsets by time. */
final class Offsets {
    @Case
    static void surviveAConsumerRestart(Env env) throws Exception {
        String topic = env.topic(2);
        String group = unique("group");
        consumeAndLeave(env, group, topic, env.send(topic, numbered("before", 10)));
        List<String> after = env.send(topic, numbered("after", 6));
        env.pushConsumer(group, topic).expect(after);
    }

    @Case(setup = "exclusive")
    static void surviveABrokerKill(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        List<String> consumed = env.send(queue, numbered("consumed", 10));
        consumeAndLeave(env, group, queue.getTopic(), consumed);
        List<String> waiting = env.send(queue, numbered("waiting", 5));

        env.control("await-saved-offsets", "broker-a");
        env.control("kill", "broker-a");
        env.control("start", "broker-a");
        env.awaitRoute(queue.getTopic(), 1, Env.READ_WRITE);

        equal(10L, env.committed(group, queue));
        equal(concat(consumed, waiting), bodies(env.read(queue, 15)));
        equal(15L, env.send(queue, message(queue.getTopic(), "new")).getQueueOffset());
        env.pushConsumer(group, queue.getTopic()).expect(concat(waiting, List.of("new")));
    }

    @Case
    static void mayMoveBack(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        List<String> sent = env.send(queue, numbered("again", 6));
        consumeAndLeave(env, group, queue.getTopic(), sent);
        env.admin().updateConsumeOffset(env.broker(), group, queue, 2);
        equal(2L, env.committed(group, queue));
        env.pushConsumer(group, queue.getTopic()).expect(sent.subList(2, 6));
    }

    /** While a queue has its first message, the broker starts a new group there regardless. */
    @Case
    static void youngQueuesAreReadFromTheStart(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("young", 5));
        startingAt(env, queue, ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET, 0).expect(sent);
    }

    /** So consumeFromWhere only shows once the head of the queue has expired. */
    @Case(setup = "expiring")
    static void consumeFromWhere(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, numbered("expired", 3));
        expireAllSoFar(env, queue);
        equal(3L, env.admin().minOffset(queue));

        List<String> early = env.send(queue, numbered("early", 3));
        long nextSecond = (System.currentTimeMillis() / 1000 + 1) * 1000;
        awaitClockPast(nextSecond);
        List<String> late = env.send(queue, numbered("late", 3));

        Member first = startingAt(env, queue, ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET, 0);
        Member timed = startingAt(env, queue, ConsumeFromWhere.CONSUME_FROM_TIMESTAMP, nextSecond);
        Member last = startingAt(env, queue, ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET, 0);
        last.awaitQueues(1);
        List<String> live = env.send(queue, List.of("live"));
        last.expect(live);
        timed.expect(concat(late, live));
        eventually(() -> {
            first.refresh(); // Told that offset 0 has gone, it drops the queue until a rebalance.
            sameElements(concat(early, concat(late, live)), first.bodies());
        });
    }

    @Case
    static void searchByTime(Env env) throws Exception {
        MessageQueue queue = env.queue();
        for (String body : numbered("timed", 5)) {
            env.send(queue, List.of(body));
            awaitClockPast(System.currentTimeMillis() + 2);
        }
        List<Long> times = env.read(queue, 5).stream().map(MessageExt::getStoreTimestamp).toList();
        for (int offset = 0; offset < 5; offset++) {
            equal((long) offset, env.admin().searchOffset(queue, times.get(offset)));
            equal((long) offset, env.admin().searchOffset(queue, times.get(offset) - 1));
        }
        equal(0L, env.admin().searchOffset(queue, 0));
        equal(5L, env.admin().searchOffset(queue, times.get(4) + 60_000));
    }

    @Case
    static void boundsOfAQueue(Env env) throws Exception {
        MessageQueue queue = env.queue();
        equal(0L, env.admin().minOffset(queue));
        equal(0L, env.admin().maxOffset(queue));
        equal(0L, env.admin().searchOffset(queue, System.currentTimeMillis()));
        env.send(queue, numbered("bound", 7));
        equal(0L, env.admin().minOffset(queue));
        equal(7L, env.admin().maxOffset(queue));
        equal(env.read(queue, 7).get(0).getStoreTimestamp(), env.admin().earliestMsgStoreTime(queue));
    }

    private static void consumeAndLeave(Env env, String group, String topic, List<String> bodies) throws Exception {
        Member member = env.pushConsumer(group, topic);
        member.expect(bodies);
        member.commitAll(env);
        member.client.shutdown();
    }

    private static Member startingAt(Env env, MessageQueue queue, ConsumeFromWhere where, long time) throws Exception {
        return env.pushConsumer(unique("group"), queue.getTopic(), client -> {
            client.setConsumeFromWhere(where);
            client.setConsumeTimestamp(UtilAll.timeMillisToHumanString3(time));
        });
    }

    /** Fills the 1 MiB segment from another topic. RocketMQ expires nothing in its first minute. */
    private static void expireAllSoFar(Env env, MessageQueue queue) throws Exception {
        MessageQueue filler = env.queue();
        for (int n = 0; n < 3; n++) {
            env.send(filler, new Message(filler.getTopic(), noise(400_000)));
        }
        eventually(PATIENCE.multipliedBy(3), () -> equal(env.admin().maxOffset(queue), env.admin().minOffset(queue)));
    }
}
