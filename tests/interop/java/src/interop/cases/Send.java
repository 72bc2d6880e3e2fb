package interop.cases;

import static interop.Bodies.noise;
import static interop.Bodies.numbered;
import static interop.Check.PATIENCE;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.sameElements;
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
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The ways to send. */
final class Send {
    private static final int MAX_BODY = 4 << 20;

    @Case
    static void sync(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> bodies = numbered("sync", 5);
        List<SendResult> results = new ArrayList<>();
        for (String body : bodies) {
            results.add(env.producer().send(message(queue.getTopic(), body)));
        }
        List<MessageExt> stored = env.read(queue, 5);
        equal(bodies, bodies(stored));
        for (int n = 0; n < 5; n++) {
            SendResult result = results.get(n);
            equal(SendStatus.SEND_OK, result.getSendStatus());
            equal(queue, result.getMessageQueue());
            equal((long) n, result.getQueueOffset());
            equal((long) n, stored.get(n).getQueueOffset());
            equal(result.getMsgId(), stored.get(n).getMsgId());
            equal(result.getOffsetMsgId(), ((MessageClientExt) stored.get(n)).getOffsetMsgId());
        }
    }

    @Case
    static void async(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Map<String, CompletableFuture<SendResult>> results = new TreeMap<>();
        for (String body : numbered("async", 200)) {
            var result = new CompletableFuture<SendResult>();
            results.put(body, result);
            env.producer().send(message(queue.getTopic(), body), new SendCallback() {
                @Override
                public void onSuccess(SendResult sent) {
                    result.complete(sent);
                }

                @Override
                public void onException(Throwable failure) {
                    result.completeExceptionally(failure);
                }
            });
        }
        List<MessageExt> stored = env.read(queue, 200);
        for (var sent : results.entrySet()) {
            SendResult result = sent.getValue().get(PATIENCE.toSeconds(), TimeUnit.SECONDS);
            equal(SendStatus.SEND_OK, result.getSendStatus());
            equal(sent.getKey(), body(stored.get((int) result.getQueueOffset())));
        }
    }

    @Case
    static void oneWay(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> bodies = numbered("one-way", 50);
        for (String body : bodies) {
            env.producer().sendOneway(message(queue.getTopic(), body));
        }
        sameElements(bodies, bodies(env.read(queue, 50)));
    }

    @Case
    static void batch(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before"));
        List<Message> batch = new ArrayList<>();
        for (int n = 0; n < 10; n++) {
            Message message = tagged(queue.getTopic(), "tag-" + n, "batch-" + n);
            message.setKeys("key-" + n);
            message.setFlag(n);
            message.putUserProperty("n", "#" + n);
            batch.add(message);
        }
        SendResult result = env.producer().send(batch);
        equal(SendStatus.SEND_OK, result.getSendStatus());
        equal(1L, result.getQueueOffset());

        List<MessageExt> stored = env.read(queue, 11).subList(1, 11);
        equal(bodies(batch), bodies(stored));
        for (int n = 0; n < 10; n++) {
            MessageExt message = stored.get(n);
            equal("tag-" + n, message.getTags());
            equal("key-" + n, message.getKeys());
            equal(n, message.getFlag());
            equal("#" + n, message.getUserProperty("n"));
            equal(result.getMsgId().split(",")[n], message.getMsgId());
            equal(result.getOffsetMsgId().split(",")[n], ((MessageClientExt) message).getOffsetMsgId());
        }
    }

    @Case
    static void acrossQueues(Env env) throws Exception {
        String topic = env.topic(4);
        List<String> sent = env.send(topic, numbered("spread", 12));
        List<String> stored = new ArrayList<>();
        for (int id = 0; id < 4; id++) {
            for (MessageExt message : env.read(Env.queue(topic, id), 3)) {
                equal(id, message.getQueueId());
                stored.add(body(message));
            }
        }
        sameElements(sent, stored);
    }

    @Case
    static void vipChannel(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var producer = env.producer(client -> client.setVipChannelEnabled(true));
        SendResult result = producer.send(message(queue.getTopic(), "vip"));
        // The id names the main port, whichever port took the message.
        equal("/" + env.broker(), MessageDecoder.decodeMessageId(result.getOffsetMsgId()).getAddress().toString());

        Member member = env.pushConsumer(unique("group"), queue.getTopic(),
                client -> client.setVipChannelEnabled(true));
        member.expect(List.of("vip"));
        member.commitAll(env);
    }

    @Case
    static void bodyLimit(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var producer = env.producer(client -> {
            client.setMaxMessageSize(2 * MAX_BODY);
            client.setCompressMsgBodyOverHowmuch(2 * MAX_BODY);
        });
        refused(Codes.MESSAGE_ILLEGAL, () -> producer.send(new Message(queue.getTopic(), noise(MAX_BODY + 1)), queue));

        byte[] largest = noise(MAX_BODY);
        equal(0L, producer.send(new Message(queue.getTopic(), largest), queue).getQueueOffset());
        check(Arrays.equals(largest, env.read(queue, 1).get(0).getBody()), "the largest body is intact");
    }
}
