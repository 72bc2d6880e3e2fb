package interop;

import static interop.Bodies.COMPRESSIBLE;
import static interop.Bodies.concat;
import static interop.Bodies.noise;
import static interop.Bodies.numbered;
import static interop.Check.awaitClockPast;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.notBefore;
import static interop.Check.sameElements;
import static interop.Env.TIMEOUT_MILLIS;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.tagged;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.message.MessageRequestMode;
import org.apache.rocketmq.remoting.protocol.header.UpdateConsumerOffsetRequestHeader;

/** Each method leaves something with RocketMQ, and returns the check that Apogee has it. */
@SuppressWarnings("deprecation") // Of the pull consumer.
public final class Belongings {
    /** The last delay level of the setups that move. RocketMQ has stopped by then. */
    public static final long PENDING_MILLIS = 40_000;
    /** It takes twice that. */
    private static final int LONG_LEVEL = 4;

    private final Env env;
    private final boolean isVersion5;
    private final List<Runnable> onceStopped = new ArrayList<>();

    public Belongings(Env env, boolean isVersion5) {
        this.env = env;
        this.isVersion5 = isVersion5;
    }

    /** Call it between RocketMQ's end and Apogee's start. */
    public void rocketMqHasStopped() {
        onceStopped.forEach(Runnable::run);
    }

    /** On a busy machine, RocketMQ's first answer can take longer than a client waits. */
    public static void warmUp(Env env) throws Exception {
        eventually(Duration.ofMinutes(2), () -> env.updateTopic("topic-warm", 1, Env.READ_WRITE));
    }

    /** Fills at least this many segments. */
    public static void fill(Env env, MessageQueue queue, int segments) throws Exception {
        for (int n = 0; n < 4 * segments; n++) {
            env.send(queue, new Message(queue.getTopic(), noise(270_000 + n)));
        }
    }

    public static void commit(Env env, String group, MessageQueue queue, long offset) throws Exception {
        var request = new UpdateConsumerOffsetRequestHeader();
        request.setConsumerGroup(group);
        request.setTopic(queue.getTopic());
        request.setQueueId(queue.getQueueId());
        request.setCommitOffset(offset);
        env.connection().getMQClientAPIImpl().updateConsumerOffset(env.broker(), request, TIMEOUT_MILLIS);
    }

    public static String group(Env env) throws Exception {
        String group = unique("group");
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), Compat.groupConfig(group));
        return group;
    }

    /** One pending message, which must be the first record of the log. */
    public Check.Action firstRecord(MessageQueue queue) throws Exception {
        long due = System.currentTimeMillis() + 2 * PENDING_MILLIS;
        check(sendAtLevel(queue, "first", LONG_LEVEL).getOffsetMsgId().endsWith("0".repeat(16)), "it is at 0");
        return () -> {
            awaitClockPast(due);
            notBefore(due, env.read(queue, 1).get(0).getStoreTimestamp());
        };
    }

    public Check.Action messages() throws Exception {
        String topic = env.topic(3);
        MessageQueue queue = Env.queue(topic, 1);
        env.send(queue, List.of("plain", COMPRESSIBLE));
        fill(env, Env.queue(topic, 0), 3);
        Message keyed = tagged(topic, "red", "keyed");
        keyed.setKeys(List.of("one", "订单"));
        keyed.putUserProperty("size", "7");
        SendResult sent = env.send(queue, keyed);
        awaitClockPast(System.currentTimeMillis());
        env.producer().send(numbered("batch", 3).stream().map(it -> tagged(topic, "blue", it)).toList(), queue);
        long storedAt = env.read(queue, 6).get(2).getStoreTimestamp();
        return () -> {
            equal(List.of("keyed"), bodies(env.pullConsumer().pull(queue, "red", 0, 32).getMsgFoundList()));
            for (String key : List.of("one", "订单")) {
                equal(List.of("keyed"), bodies(env.admin().queryMessage(topic, key, 32, 0, Long.MAX_VALUE).getMessageList()));
            }
            equal("keyed", body(env.connection().getMQAdminImpl().queryMessageByUniqKey(topic, sent.getMsgId())));
            equal(sent.getMsgId(), env.admin().viewMessage(topic, sent.getOffsetMsgId()).getMsgId());
            equal(2L, env.admin().searchOffset(queue, storedAt));
            equal(3L, env.admin().searchOffset(queue, storedAt + 1));
            equal(6L, env.send(queue, message(topic, "new")).getQueueOffset());
            equal(0L, env.send(Env.queue(topic, 2), message(topic, "new")).getQueueOffset());
        };
    }

    /** A {@link Snapshot} checks the settings. There are two committed offsets. */
    public Check.Action topicsAndGroups() throws Exception {
        var settings = new TopicConfig(unique("topic"), 5, 3, PermName.PERM_READ);
        settings.setOrder(true);
        settings.setAttributes(isVersion5 ? Map.of("+message.type", "FIFO") : Map.of());
        env.admin().createAndUpdateTopicConfig(env.broker(), settings);
        var group = Compat.groupConfig(unique("group"));
        group.setConsumeBroadcastEnable(false);
        group.setRetryMaxTimes(5);
        group.setRetryQueueNums(2);
        group.setWhichBrokerWhenConsumeSlowly(3);
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), group);

        MessageQueue deleted = env.queue();
        MessageQueue recreated = env.queue();
        for (MessageQueue queue : List.of(deleted, recreated)) {
            env.send(queue, numbered("deleted", 5));
            env.admin().deleteTopicInBroker(Set.of(env.broker()), queue.getTopic());
        }
        env.updateTopic(recreated.getTopic(), 1, Env.READ_WRITE);
        env.send(recreated, numbered("recreated", 2));

        String topic = env.topic(2);
        env.send(Env.queue(topic, 0), numbered("left", 4));
        env.send(Env.queue(topic, 1), numbered("right", 2));
        commit(env, group.getGroupName(), Env.queue(topic, 0), 3);
        commit(env, group.getGroupName(), Env.queue(topic, 1), 2);
        return () -> {
            equal(numbered("recreated", 2), bodies(env.read(recreated, 2)));
            check(!Snapshot.take(env).topics().containsKey(deleted.getTopic()), "it stays deleted");
            env.updateTopic(deleted.getTopic(), 1, Env.READ_WRITE);
            equal(0L, env.send(deleted, message(deleted.getTopic(), "new")).getQueueOffset());
            equal(3L, env.committed(group.getGroupName(), Env.queue(topic, 0)));
            equal(2L, env.committed(group.getGroupName(), Env.queue(topic, 1)));
            env.pushConsumer(group.getGroupName(), topic).expect(List.of("left-3"));
        };
    }

    /** One pending retry, and one committed offset. */
    public Check.Action retries() throws Exception {
        MessageQueue queue = env.queue();
        String group = group(env);
        env.send(queue, List.of("retried", "dead", "waiting"));
        List<MessageExt> failed = env.read(queue, 3);
        commit(env, group, queue, 3);
        var api = env.connection().getMQClientAPIImpl();
        long due = System.currentTimeMillis() + PENDING_MILLIS;
        int[] levels = {1, -1, Quick.LAST_LEVEL};
        for (int n = 0; n < levels.length; n++) {
            api.consumerSendMessageBack(env.broker(), "broker-a", failed.get(n), group, levels[n], TIMEOUT_MILLIS, 16);
        }
        env.read(Env.queue("%RETRY%" + group, 0), 1);
        env.deadLetters(group, 1);
        return () -> {
            Member member = env.pushConsumer(group, queue.getTopic());
            awaitClockPast(due);
            member.expect(List.of("retried", "waiting"));
            var delivery = member.awaitDeliveries("waiting", 1).get(0);
            notBefore(due, delivery.message().getStoreTimestamp());
            equal(List.of(1, failed.get(2).getMsgId()), List.of(delivery.reconsumeTimes(), delivery.message().getMsgId()));
            equal(List.of("dead"), bodies(env.deadLetters(group, 1)));
        };
    }

    /** Two that are open. */
    public Check.Action transactions() throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        Transactor producer = Transactor.start(env, unique("producers"), topic,
                Map.of("committed at a check", COMMIT_MESSAGE, "rolled back at a check", ROLLBACK_MESSAGE));
        producer.send(message(topic, "committed"), COMMIT_MESSAGE);
        producer.send(message(topic, "rolled back"), ROLLBACK_MESSAGE);
        for (String body : List.of("rolled back at a check", "committed at a check", "checked")) {
            producer.send(message(topic, body), UNKNOW);
        }
        Message immune = message(topic, "unchecked");
        immune.putUserProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "" + PENDING_MILLIS / 1000);
        producer.send(immune, UNKNOW);
        producer.awaitChecks("checked", 2);
        eventually(() -> equal(Set.of("committed", "committed at a check"), Set.copyOf(bodiesIn(queue))));
        // So whatever Apogee takes for open shows up.
        onceStopped.add(() -> List.of("committed", "rolled back", "rolled back at a check", "checked", "unchecked")
                .forEach(body -> producer.answer(body, COMMIT_MESSAGE)));
        env.control("await-saved-offsets", "broker-a");
        List<String> settled = bodiesIn(queue); // RocketMQ may have committed one twice.
        return () -> {
            producer.awaitChecks("unchecked", 1);
            sameElements(concat(settled, List.of("checked", "unchecked")), bodies(env.read(queue, settled.size() + 2)));
        };
    }

    /** One pending level, and in version 5 two pending timers, of which one stays so. */
    public Check.Action delays() throws Exception {
        MessageQueue queue = env.queue();
        sendAtLevel(queue, "delivered level", 1);
        if (isVersion5) {
            sendAt(queue, "delivered timer", System.currentTimeMillis() + 2000);
        }
        List<String> delivered = bodies(env.read(queue, isVersion5 ? 2 : 1));
        long due = System.currentTimeMillis() + PENDING_MILLIS;
        Map<String, String> pending = new HashMap<>();
        pending.put("level", sendAtLevel(queue, "level", Quick.LAST_LEVEL).getMsgId());
        if (isVersion5) {
            pending.put("timer", sendAt(queue, "timer", due).getMsgId());
            env.producer().recallMessage(queue.getTopic(), sendAt(queue, "recalled", due).getRecallHandle());
            sendAt(queue, "distant", due + Duration.ofDays(2).toMillis());
        }
        return () -> {
            awaitClockPast(due);
            int count = delivered.size() + pending.size();
            for (MessageExt fired : env.read(queue, count).subList(delivered.size(), count)) {
                equal(pending.remove(body(fired)), fired.getMsgId());
                notBefore(due, fired.getStoreTimestamp());
            }
            env.control("kill", "broker-a");
            env.control("start", "broker-a");
            eventually(() -> sendAtLevel(queue, "last", 1));
            equal("last", body(env.read(queue, count + 1).get(count)));
        };
    }

    /** For a group: its check holds for whichever replica is the master by then. */
    public Check.Action timerAndTransaction() throws Exception {
        MessageQueue queue = env.queue();
        String producers = unique("producers");
        Transactor first = Transactor.start(env, producers, queue.getTopic());
        first.send(message(queue.getTopic(), "open"), UNKNOW);
        sendAt(queue, "timer", System.currentTimeMillis() + PENDING_MILLIS / 2);
        return () -> {
            first.answer("open", COMMIT_MESSAGE);
            Transactor.start(env, producers, queue.getTopic(), Map.of("open", COMMIT_MESSAGE));
            env.pushConsumer(unique("group"), queue.getTopic()).expect(List.of("open", "timer"));
        };
    }

    /** One consume mode, and five messages that are out. */
    public Check.Action pops() throws Exception {
        MessageQueue expired = env.queue();
        Popper slow = new Popper(env, expired.getTopic());
        env.send(expired, numbered("expired", 4));
        slow.ack(slow.take(4, 2000).get(0));

        MessageQueue queue = env.queue();
        Popper popper = new Popper(env, queue.getTopic());
        env.admin().setMessageRequestMode(
                env.broker(), queue.getTopic(), popper.group, MessageRequestMode.POP, 0, TIMEOUT_MILLIS);
        env.send(queue, numbered("lent", 8));
        List<MessageExt> lent = popper.take(8, Popper.LONG_MILLIS);
        popper.ack(lent.get(0));
        popper.ackTogether(List.of(lent.get(2), lent.get(3)));
        popper.hideFor(Popper.handle(lent.get(4)), Popper.LONG_MILLIS);
        var extended = popper.hideFor(Popper.handle(lent.get(5)), Popper.LONG_MILLIS);
        String[] handle = Popper.handle(lent.get(5)).split(" ");
        handle[0] = "5";
        handle[1] = "" + extended.getPopTime();
        popper.ack(String.join(" ", handle));
        env.send(queue, List.of("never lent"));

        // Of the three that RocketMQ revives, one is then acked, one is out again, and one waits.
        var revived = Env.queue("%RETRY%" + slow.group + "_" + expired.getTopic(), 0);
        eventually(() -> equal(3L, env.admin().maxOffset(revived)));
        List<MessageExt> again = slow.take(2, request -> request.setMaxMsgNums(2));
        slow.ack(again.get(0));
        List<String> owed = new ArrayList<>(numbered("expired", 4).subList(1, 4));
        owed.remove(body(again.get(0)));
        return () -> {
            Member member = env.pushConsumer(popper.group, queue.getTopic(), it -> it.setClientRebalance(false));
            member.expect(List.of("lent-1", "lent-4", "lent-6", "lent-7", "never lent"));
            member.received().forEach(it -> check(Popper.handle(it) != null, "the group still pops"));
            List<MessageExt> taken = slow.take(2, Popper.LONG_MILLIS);
            sameElements(owed, bodies(taken));
            for (MessageExt message : taken) {
                slow.ack(message);
            }
            equal(List.of(), slow.pop(request -> {}));
        };
    }

    private List<String> bodiesIn(MessageQueue queue) throws Exception {
        return bodies(env.read(queue, (int) env.admin().maxOffset(queue)));
    }

    private SendResult sendAtLevel(MessageQueue queue, String body, int level) throws Exception {
        Message message = message(queue.getTopic(), body);
        message.setDelayTimeLevel(level);
        return env.producer().send(message, queue);
    }

    private SendResult sendAt(MessageQueue queue, String body, long due) throws Exception {
        Message message = message(queue.getTopic(), body);
        message.setDeliverTimeMs(due);
        return env.producer().send(message, queue);
    }
}
