package interop.cases;

import static interop.Bodies.noise;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Messages.body;
import static interop.Messages.tagged;

import interop.Case;
import interop.Env;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** What a consumer sees of the message that was sent. */
final class Fields {
    @Case
    static void roundTrip(Env env) throws Exception {
        MessageQueue queue = Env.queue(env.topic(3), 2);
        Map<String, String> properties = Map.of(
                "plain", "value",
                "城市", "杭州 🚀",
                "needs escapes", "\"quoted\" back\\slash\nnew line\ttab {\"a\":1} </>",
                "long", "x".repeat(20_000));
        byte[] body = noise(1000);
        Message sent = new Message(queue.getTopic(), "标签-é", body);
        sent.setKeys(List.of("order-1", "订单"));
        sent.setFlag(-123_456);
        properties.forEach(sent::putUserProperty);
        long before = System.currentTimeMillis();
        SendResult result = env.send(queue, sent);
        long after = System.currentTimeMillis();

        MessageExt got = env.read(queue, 1).get(0);
        check(Arrays.equals(body, got.getBody()), "the body is intact");
        equal(UtilAll.crc32(body), got.getBodyCRC());
        equal(queue.getTopic(), got.getTopic());
        equal(2, got.getQueueId());
        equal("标签-é", got.getTags());
        equal("order-1 订单", got.getKeys());
        equal(-123_456, got.getFlag());
        properties.forEach((key, value) -> equal(value, got.getUserProperty(key)));
        equal(Env.CLUSTER, got.getProperty("CLUSTER"));
        equal(0, got.getReconsumeTimes());
        equal(result.getMsgId(), got.getMsgId());
        equal(MessageDecoder.decodeMessageId(result.getOffsetMsgId()).getOffset(), got.getCommitLogOffset());
        equal("/" + env.broker(), got.getStoreHost().toString());
        equal("127.0.0.1", got.getBornHostString());
        for (long time : List.of(got.getBornTimestamp(), got.getStoreTimestamp())) {
            check(before <= time && time <= after, time + " is between " + before + " and " + after);
        }
    }

    @Case
    static void compressedBody(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String body = "a large body that compresses well; ".repeat(30_000);
        env.send(queue, List.of(body));
        MessageExt got = env.read(queue, 1).get(0);
        check(body.equals(body(got)), "the body is intact");
        check(got.getStoreSize() < body.length() / 10, "it was stored compressed");
    }

    /** The copy carries what the broker and the client added to the original. */
    @Case
    static void resendReceived(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Message original = tagged(queue.getTopic(), "tag", "again");
        original.setKeys("key");
        original.putUserProperty("colour", "green");
        env.send(queue, original);
        for (int count = 1; count <= 3; count++) {
            MessageExt received = env.read(queue, count).get(count - 1);
            equal((long) count, env.send(queue, received).getQueueOffset());
        }
        for (MessageExt copy : env.read(queue, 4)) {
            equal("again", body(copy));
            equal("tag", copy.getTags());
            equal("key", copy.getKeys());
            equal("green", copy.getUserProperty("colour"));
        }
    }
}
