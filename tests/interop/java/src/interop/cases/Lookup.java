package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Check.sameElements;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Finding stored messages. The key index is built behind the reply, so lookups may need to wait. */
final class Lookup {
    @Case
    static void byKey(Env env) throws Exception {
        MessageQueue queue = env.queue();
        MessageQueue elsewhere = env.queue();
        sendWithKeys(env, elsewhere, "other topic", "shared");
        sendWithKeys(env, queue, "one", "shared", "first");
        sendWithKeys(env, queue, "two", "订单", "shared");
        sendWithKeys(env, queue, "three", "third");
        String topic = queue.getTopic();
        eventually(() -> equal(List.of("three"), find(env, topic, "third", Long.MAX_VALUE)));
        equal(List.of("one"), find(env, topic, "first", Long.MAX_VALUE));
        equal(List.of("two"), find(env, topic, "订单", Long.MAX_VALUE));
        sameElements(List.of("one", "two"), find(env, topic, "shared", Long.MAX_VALUE));
        fails(MQClientException.class, () -> find(env, topic, "absent", Long.MAX_VALUE));
        long anHourAgo = System.currentTimeMillis() - 3_600_000;
        fails(MQClientException.class, () -> find(env, topic, "first", anHourAgo));
    }

    @Case
    static void byUniqueId(Env env) throws Exception {
        MessageQueue queue = env.queue();
        sendWithKeys(env, queue, "before", "key");
        String id = sendWithKeys(env, queue, "wanted", "key").getMsgId();
        // Not viewMessage(), which first takes the id for an offset id and dials the host in it.
        var admin = env.connection().getMQAdminImpl();
        eventually(() -> {
            MessageExt found = admin.queryMessageByUniqKey(queue.getTopic(), id);
            equal("wanted", body(found));
            equal(id, found.getMsgId());
        });
    }

    @Case
    static void byOffsetId(Env env) throws Exception {
        MessageQueue queue = env.queue();
        for (String body : numbered("stored", 3)) {
            SendResult sent = sendWithKeys(env, queue, body, "key");
            MessageExt found = env.admin().viewMessage(queue.getTopic(), sent.getOffsetMsgId());
            equal(body, body(found));
            equal(sent.getMsgId(), found.getMsgId());
            equal(sent.getQueueOffset(), found.getQueueOffset());
        }
    }

    private static SendResult sendWithKeys(Env env, MessageQueue queue, String body, String... keys) throws Exception {
        Message message = message(queue.getTopic(), body);
        message.setKeys(List.of(keys));
        return env.send(queue, message);
    }

    private static List<String> find(Env env, String topic, String key, long until) throws Exception {
        return bodies(env.admin().queryMessage(topic, key, 32, 0, until).getMessageList());
    }
}
