package interop.cases;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.notBefore;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.tagged;

import interop.Case;
import interop.Codes;
import interop.Compat;
import interop.Env;
import interop.Member;
import interop.Member.Delivery;
import interop.Quick;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Messages that a listener fails: retries, their back-off, and dead letters. */
final class Retries {
    private static final int SEND_BACK = 36;

    @Case(setup = Quick.SETUP)
    static void backOffUntilSuccess(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        Member member = env.pushConsumer(unique("group"), topic, client -> client.subscribe(topic, "tag"));
        member.failWhen(message -> body(message).equals("hard") && message.getReconsumeTimes() < 2);
        member.awaitRetryQueue();
        SendResult sent = env.send(queue, labelled(topic, "hard"));
        env.send(queue, labelled(topic, "easy"));

        List<Delivery> tries = member.awaitDeliveries("hard", 3);
        equal(List.of(0, 1, 2), tries.stream().map(Delivery::reconsumeTimes).toList());
        notBefore(tries.get(0).atMillis() + Quick.levelMillis(3), tries.get(1).atMillis());
        notBefore(tries.get(1).atMillis() + Quick.levelMillis(4), tries.get(2).atMillis());
        for (Delivery retry : tries.subList(1, 3)) {
            equal(topic, retry.message().getTopic());
            isCopyOf(sent, retry.message());
        }
        member.awaitDeliveries("easy", 1);
        member.commitAll(env);
        equal(2L, env.committed(member.client.getConsumerGroup(), queue));
    }

    @Case(setup = Quick.SETUP)
    static void theListenerChoosesTheLevel(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Member member = env.pushConsumer(unique("group"), queue.getTopic());
        member.failWhen(message -> message.getReconsumeTimes() == 0);
        member.retryAtLevel(4);
        member.awaitRetryQueue();
        env.send(queue, List.of("slow"));
        List<Delivery> tries = member.awaitDeliveries("slow", 2);
        notBefore(tries.get(0).atMillis() + Quick.levelMillis(4), tries.get(1).atMillis());
    }

    /** The client's maximum wins over the group's, and no other group sees the retries. */
    @Case(setup = Quick.SETUP)
    static void deadLetterAfterTheMaximum(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = groupWithMaximum(env, 0);
        Member bystander = env.pushConsumer(unique("group"), queue.getTopic());
        Member member = env.pushConsumer(group, queue.getTopic(), client -> client.setMaxReconsumeTimes(1));
        member.failWhen(message -> true);
        member.awaitRetryQueue();
        SendResult sent = env.send(queue, labelled(queue.getTopic(), "poison"));

        MessageExt dead = env.deadLetters(group, 1).get(0);
        isCopyOf(sent, dead);
        equal(List.of("poison", 2), List.of(body(dead), dead.getReconsumeTimes()));
        member.expect(List.of("poison", "poison"));
        bystander.expect(List.of("poison"));
        env.pushConsumer(unique("group"), "%DLQ%" + group).expect(List.of("poison"));
    }

    @Case(setup = Quick.SETUP)
    static void aNegativeLevelSkipsTheRetries(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        Member member = env.pushConsumer(group, queue.getTopic());
        member.failWhen(message -> true);
        member.retryAtLevel(-1);
        List<String> sent = env.send(queue, List.of("hopeless"));
        equal(sent, bodies(env.deadLetters(group, 1)));
        member.expect(sent);
    }

    /** The official clients always name a maximum, so this request is written by hand. */
    @Case(setup = Quick.SETUP)
    static void theGroupsMaximumIsTheDefault(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = groupWithMaximum(env, 1);
        List<String> sent = env.send(queue, List.of("poison"));
        sendBack(env, group, env.read(queue, 1).get(0));
        sendBack(env, group, env.read(Env.queue("%RETRY%" + group, 0), 1).get(0));
        equal(sent, bodies(env.deadLetters(group, 1)));
    }

    /** An orderly consumer retries by itself, and then sends the message to the retry topic. */
    @Case(setup = Quick.SETUP)
    static void orderlyConsumerHoldsTheQueueAndThenGivesUp(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        Member member = env.orderlyConsumer(group, queue.getTopic(), client -> client.setMaxReconsumeTimes(2));
        member.failWhen(message -> body(message).equals("poison"));
        member.awaitRetryQueue();
        env.send(queue, List.of("before"));
        SendResult sent = env.send(queue, labelled(queue.getTopic(), "poison"));
        env.send(queue, List.of("after"));

        MessageExt dead = env.deadLetters(group, 1).get(0);
        equal(List.of("poison", "tag", sent.getMsgId()), List.of(body(dead), dead.getTags(), dead.getMsgId()));
        equal(queue.getTopic(), dead.getProperty("RETRY_TOPIC"));
        eventually(() -> equal(List.of("before", "poison", "poison", "poison", "after"), member.bodies()));
        member.commitAll(env);
    }

    private static Message labelled(String topic, String body) {
        Message message = tagged(topic, "tag", body);
        message.setKeys("key");
        message.setFlag(7);
        message.putUserProperty("colour", "red");
        return message;
    }

    private static void isCopyOf(SendResult original, MessageExt copy) {
        equal(original.getMsgId(), copy.getMsgId());
        equal(original.getOffsetMsgId(), copy.getProperty("ORIGIN_MESSAGE_ID"));
        equal(original.getMessageQueue().getTopic(), copy.getProperty("RETRY_TOPIC"));
        equal(List.of("tag", "key", 7), List.of(copy.getTags(), copy.getKeys(), copy.getFlag()));
        equal("red", copy.getUserProperty("colour"));
    }

    private static String groupWithMaximum(Env env, int retries) throws Exception {
        var config = Compat.groupConfig(unique("group"));
        config.setRetryMaxTimes(retries);
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), config);
        return config.getGroupName();
    }

    private static void sendBack(Env env, String group, MessageExt message) throws Exception {
        equal(Codes.SUCCESS, env.responseCode(SEND_BACK, Map.of(
                "group", group,
                "originTopic", message.getTopic(),
                "offset", message.getCommitLogOffset(),
                "delayLevel", 0)));
    }
}
