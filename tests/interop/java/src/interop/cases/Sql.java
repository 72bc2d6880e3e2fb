package interop.cases;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Codes.refused;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static org.apache.rocketmq.client.consumer.MessageSelector.bySql;

import interop.Case;
import interop.Codes;
import interop.Env;
import interop.Member;
import interop.Quick;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** SQL92 filters. Clients do not apply these again, so what arrives is the broker's choice. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Sql {
    /** Each expression, and the messages from {@link #sendSamples} that it selects. */
    private static final String[][] SELECTIONS = {
        {"n = 5", "b"},
        {"n <> 5", "a c"},
        {"n > 1 AND n <= 10", "b c"},
        {"n BETWEEN 1 AND 5", "a b"},
        {"n NOT BETWEEN 1 AND 5", "c"},
        {"price < 2.5", "a"},
        {"price > -1.5E0", "a b"},
        {"colour = 'red'", "a"},
        {"colour = 'it''s 蓝'", "c"},
        {"colour IN ('red', 'green')", "a b"},
        {"colour not in ('red')", "b c"},
        {"colour CONTAINS 'ee'", "b"},
        {"colour STARTSWITH 'r' OR colour ENDSWITH 'n'", "a b"},
        {"urgent = TRUE", "a"},
        {"TAGS = 'tag-b'", "b"},
        {"n = 1 OR n = 5 AND colour = 'green'", "a b"},
        {"(n = 1 OR n = 5) AND colour = 'green'", "b"},
        {"n IS NULL", "d"},
        {"price IS NOT NULL", "a b"},
        // A missing property is unknown, which NOT leaves unknown and OR can overrule.
        {"NOT (n > 1)", "a"},
        {"price > 0.5 OR n = 10", "a b c"},
        {"NOT (price > 0.5 AND n = 1)", "b c"},
        // A property that does not convert to the constant's type rejects the message, not the pull.
        {"colour > 1", ""},
        {"price > 1 OR n > 1", "c"},
    };

    @Case
    static void grammarAndNullRules(Env env) throws Exception {
        MessageQueue queue = env.queue();
        sendSamples(env, queue);
        DefaultMQPullConsumer reader = reader(env, queue);
        for (String[] selection : SELECTIONS) {
            PullResult pulled = reader.pull(queue, bySql(selection[0]), 0, 32);
            boolean found = pulled.getPullStatus() == PullStatus.FOUND;
            String selected = found ? String.join(" ", bodies(pulled.getMsgFoundList())) : "";
            equal(List.of(selection), List.of(selection[0], selected));
            equal(4L, pulled.getNextBeginOffset());
        }
    }

    /** Both what was stored before it came and what wakes its long poll, and then a retry. */
    @Case(setup = Quick.SETUP)
    static void pushConsumer(Env env) throws Exception {
        MessageQueue queue = env.queue();
        sendSamples(env, queue);
        Member member = subscribe(env, queue.getTopic(), "n >= 5 AND colour IS NOT NULL");
        member.expect(List.of("b", "c"));
        member.awaitRetryQueue();
        member.failWhen(message -> body(message).equals("f") && message.getReconsumeTimes() == 0);
        send(env, queue, "e", Map.of("n", "4", "colour", "red"));
        send(env, queue, "f", Map.of("n", "6", "colour", "red"));
        member.expect(List.of("b", "c", "f", "f"));
    }

    @Case
    static void aBadExpressionStopsAConsumerFromStarting(Env env) throws Exception {
        String topic = env.topic(1);
        for (String bad : List.of("n = = 1", "n > 'text'", "colour = 'open")) {
            var refusal = fails(MQClientException.class, () -> subscribe(env, topic, bad));
            equal(Codes.BAD_SUBSCRIPTION, refusal.getResponseCode());
        }
    }

    @Case(apogeeOnly = "RocketMQ lets a pull with a bad expression go unfiltered")
    static void aBadOrDeepExpressionIsRefusedWithItsPosition(Env env) throws Exception {
        MessageQueue queue = env.queue();
        DefaultMQPullConsumer reader = reader(env, queue);
        String deep = "(".repeat(2000) + "n = 1" + ")".repeat(2000);
        refused(Codes.BAD_SUBSCRIPTION, () -> reader.pull(queue, bySql(deep), 0, 1));

        String bad = "colour = 'red' AND n = = 1";
        var atPull = fails(MQBrokerException.class, () -> reader.pull(queue, bySql(bad), 0, 1));
        var atStart = fails(MQClientException.class, () -> subscribe(env, queue.getTopic(), bad));
        for (String said : List.of(atPull.getErrorMessage(), atStart.getErrorMessage())) {
            check(said.contains("position 24"), "the position in: " + said);
        }
    }

    /** The client sends no SQL until the answer to a heartbeat has told it the broker's version. */
    private static DefaultMQPullConsumer reader(Env env, MessageQueue queue) throws Exception {
        DefaultMQPullConsumer reader = env.pullConsumer();
        eventually(() -> {
            MQClientManager.getInstance().getOrCreateMQClientInstance(reader).sendHeartbeatToAllBrokerWithLock();
            reader.pull(queue, bySql("n = 1"), 0, 1);
        });
        return reader;
    }

    private static Member subscribe(Env env, String topic, String expression) throws Exception {
        return env.pushConsumer(unique("group"), topic, client -> client.subscribe(topic, bySql(expression)));
    }

    private static void sendSamples(Env env, MessageQueue queue) throws Exception {
        send(env, queue, "a", Map.of("n", "1", "colour", "red", "price", "1.5", "urgent", "true"));
        send(env, queue, "b", Map.of("n", "5", "colour", "green", "price", "2.5", "urgent", "false"));
        send(env, queue, "c", Map.of("n", "10", "colour", "it's 蓝"));
        send(env, queue, "d", Map.of());
    }

    private static void send(Env env, MessageQueue queue, String body, Map<String, String> properties)
            throws Exception {
        Message message = message(queue.getTopic(), body);
        message.setTags("tag-" + body);
        properties.forEach(message::putUserProperty);
        env.send(queue, message);
    }
}
