package interop.cases;

import static interop.Check.equal;
import static interop.Check.notBefore;
import static interop.Codes.refused;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.tagged;

import interop.Case;
import interop.Codes;
import interop.Env;
import interop.Member;
import interop.Quick;
import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Messages due at any time, and recalling them. */
final class Timers {
    /** RocketMQ rounds a due time down to the second before. */
    private static final long ROUNDING_MILLIS = 1000;

    @Case(setup = Quick.SETUP)
    static void threeWaysToSayWhen(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Member member = listening(env, queue);
        long began = System.currentTimeMillis();
        send(env, queue, "distant", message -> message.setDelayTimeSec(Duration.ofDays(2).toSeconds()));
        send(env, queue, "seconds", message -> message.setDelayTimeSec(2));
        send(env, queue, "millis", message -> message.setDelayTimeMs(2000));
        send(env, queue, "instant", message -> message.setDeliverTimeMs(began + 2000));
        send(env, queue, "past", message -> message.setDeliverTimeMs(began - 60_000));
        for (String body : List.of("seconds", "millis", "instant")) {
            notBefore(began + 2000 - ROUNDING_MILLIS, member.awaitDeliveries(body, 1).get(0).atMillis());
        }
        member.expect(List.of("past", "seconds", "millis", "instant"));
    }

    @Case(setup = Quick.SETUP)
    static void theMessageKeepsItsQueueAndFields(Env env) throws Exception {
        MessageQueue queue = Env.queue(env.topic(3), 2);
        Message message = tagged(queue.getTopic(), "tag", "timed");
        message.setKeys("key");
        message.putUserProperty("colour", "red");
        long due = System.currentTimeMillis() + 1000;
        message.setDeliverTimeMs(due);
        SendResult sent = env.producer().send(message, queue);
        equal(queue, sent.getMessageQueue());

        MessageExt fired = env.read(queue, 1).get(0);
        equal(List.of("timed", "tag", "key"), List.of(body(fired), fired.getTags(), fired.getKeys()));
        equal(List.of(sent.getMsgId(), "red"), List.of(fired.getMsgId(), fired.getUserProperty("colour")));
        equal(due, fired.getDeliverTimeMs());
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ fires up to a second early, in any order within it")
    static void neverEarlyAndInOrderOfDueTime(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Member member = listening(env, queue);
        env.send(queue, List.of("warm-up"));
        long base = System.currentTimeMillis() + 1500;
        for (int offset : List.of(700, 1, 350, 0, 2)) {
            send(env, queue, "" + offset, message -> message.setDeliverTimeMs(base + offset));
        }
        for (int offset : List.of(0, 1, 2, 350, 700)) {
            notBefore(base + offset, member.awaitDeliveries("" + offset, 1).get(0).atMillis());
        }
        equal(List.of("warm-up", "0", "1", "2", "350", "700"), bodies(env.read(queue, 6)));
    }

    @Case(setup = Quick.SETUP)
    static void aBadTimeIsRefused(Env env) throws Exception {
        MessageQueue queue = env.queue();
        for (String time : List.of("soon", "" + Duration.ofDays(367).toSeconds())) {
            refused(Codes.MESSAGE_ILLEGAL, () ->
                    send(env, queue, "bad", message -> MessageAccessor.putProperty(message, "TIMER_DELAY_SEC", time)));
        }
        equal(0L, env.admin().maxOffset(queue));
    }

    @Case(setup = Quick.SETUP)
    static void aRecalledMessageNeverArrives(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("warm-up"));
        long due = System.currentTimeMillis() + 2500;
        SendResult recalled = send(env, queue, "recalled", message -> message.setDeliverTimeMs(due));
        equal(recalled.getMsgId(), recall(env, recalled));
        SendResult kept = send(env, queue, "kept", message -> message.setDeliverTimeMs(due));
        send(env, queue, "later", message -> message.setDeliverTimeMs(due + ROUNDING_MILLIS));

        equal(List.of("warm-up", "kept", "later"), bodies(env.read(queue, 3)));
        refused(Codes.ILLEGAL_OPERATION, () -> recall(env, kept));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ stops at 3 days, recalls no level, and accepts a second recall")
    static void anythingPendingCanBeRecalledOnce(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<Consumer<Message>> delays = List.of(
                message -> message.setDelayTimeSec(Duration.ofDays(364).toSeconds()),
                message -> message.setDelayTimeLevel(Quick.LAST_LEVEL));
        for (Consumer<Message> delay : delays) {
            SendResult sent = send(env, queue, "recalled", delay);
            equal(sent.getMsgId(), recall(env, sent));
            refused(Codes.ILLEGAL_OPERATION, () -> recall(env, sent));
        }
    }

    private static Member listening(Env env, MessageQueue queue) throws Exception {
        Member member = env.pushConsumer(unique("group"), queue.getTopic());
        member.awaitQueues(1);
        return member;
    }

    private static SendResult send(Env env, MessageQueue queue, String body, Consumer<Message> timing)
            throws Exception {
        Message message = message(queue.getTopic(), body);
        timing.accept(message);
        return env.producer().send(message, queue);
    }

    private static String recall(Env env, SendResult sent) throws Exception {
        return env.producer().recallMessage(sent.getMessageQueue().getTopic(), sent.getRecallHandle());
    }
}
