package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.notBefore;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.tagged;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Quick;
import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Delay levels. Delays of any length are in Timers, which only 5.x has. */
final class Delays {
    @Case(setup = Quick.SETUP)
    static void eachLevelWaitsItsTime(Env env) throws Exception {
        String topic = env.topic(1);
        Member member = env.pushConsumer(unique("group"), topic);
        member.awaitQueues(1);
        long began = System.currentTimeMillis();
        for (int level : List.of(99, 4, 1, 0)) {
            env.producer().send(delayed(message(topic, "level " + level), level));
        }
        notBefore(began + Quick.levelMillis(1), arrival(member, "level 1"));
        notBefore(began + Quick.levelMillis(4), arrival(member, "level 4"));
        notBefore(began + Quick.levelMillis(Quick.LAST_LEVEL), arrival(member, "level 99"));
        member.expect(List.of("level 0", "level 1", "level 4", "level 99"));
    }

    @Case(setup = Quick.SETUP)
    static void theMessageKeepsItsQueueAndFields(Env env) throws Exception {
        MessageQueue queue = Env.queue(env.topic(3), 2);
        Message message = tagged(queue.getTopic(), "tag", "delayed");
        message.setKeys("key");
        message.setFlag(7);
        message.putUserProperty("colour", "red");
        SendResult sent = env.producer().send(delayed(message, 1), queue);
        equal(queue, sent.getMessageQueue());

        MessageExt fired = env.read(queue, 1).get(0);
        equal(List.of("delayed", "tag", "key"), List.of(body(fired), fired.getTags(), fired.getKeys()));
        equal(7, fired.getFlag());
        equal(List.of(sent.getMsgId(), "red"), List.of(fired.getMsgId(), fired.getUserProperty("colour")));
        equal(List.of(queue.getTopic(), 2), List.of(fired.getTopic(), fired.getQueueId()));
    }

    @Case(setup = Quick.SETUP)
    static void oneLevelKeepsItsOrder(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = numbered("delayed", 50);
        for (String body : sent) {
            env.producer().send(delayed(message(queue.getTopic(), body), 1), queue);
        }
        equal(sent, bodies(env.read(queue, sent.size())));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ leaves the level on it, which delays it again if it is resent")
    static void theDeliveredMessageHasNoLevel(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.producer().send(delayed(message(queue.getTopic(), "delayed"), 1), queue);
        equal(0, env.read(queue, 1).get(0).getDelayTimeLevel());
    }

    private static Message delayed(Message message, int level) {
        message.setDelayTimeLevel(level);
        return message;
    }

    private static long arrival(Member member, String body) throws Exception {
        return member.awaitDeliveries(body, 1).get(0).atMillis();
    }
}
