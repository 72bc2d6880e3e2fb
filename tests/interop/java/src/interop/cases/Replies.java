package interop.cases;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Env.unique;
import static interop.Messages.body;
import static interop.Messages.message;
import static java.nio.charset.StandardCharsets.UTF_8;

import interop.Case;
import interop.Env;
import interop.Member;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.exception.RequestTimeoutException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.RequestCallback;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Request-reply: the broker hands a consumer's reply straight to the producer that asked. */
final class Replies {
    @Case
    static void eachRequesterGetsItsOwn(Env env) throws Exception {
        String topic = env.topic(1);
        Member server = env.pushConsumer(unique("group"), topic);
        String group = unique("producers");
        DefaultMQProducer ann = requester(env, group, topic);
        DefaultMQProducer bob = requester(env, group, topic);

        var toAnn = new FutureTask<>(() -> ann.request(message(topic, "ann"), Env.TIMEOUT_MILLIS));
        new Thread(toAnn).start();
        var toBob = new CompletableFuture<Message>();
        bob.request(message(topic, "bob"), completing(toBob), Env.TIMEOUT_MILLIS);

        for (String name : List.of("bob", "ann")) {
            equal(SendStatus.SEND_OK, env.producer().send(replyTo(server, name)).getSendStatus());
        }
        Message reply = toAnn.get();
        equal(List.of("hello, ann", "red"), List.of(body(reply), reply.getUserProperty("colour")));
        equal("hello, bob", body(toBob.get(Env.TIMEOUT_MILLIS, TimeUnit.MILLISECONDS)));
    }

    @Case
    static void aReplyToAProducerThatHasLeftFails(Env env) throws Exception {
        String topic = env.topic(1);
        Member server = env.pushConsumer(unique("group"), topic);
        DefaultMQProducer ann = requester(env, unique("producers"), topic);
        // The time-out covers the send as well, which a busy machine may not finish in time.
        eventually(() -> fails(RequestTimeoutException.class, () -> ann.request(message(topic, "ann"), 500)));
        Message reply = replyTo(server, "ann");
        equal(SendStatus.SEND_OK, env.producer().send(reply).getSendStatus());
        ann.shutdown();
        eventually(() -> fails(MQClientException.class, () -> env.producer().send(reply)));
    }

    private static DefaultMQProducer requester(Env env, String group, String topic) throws Exception {
        DefaultMQProducer client = env.producer(options -> options.setProducerGroup(group));
        env.introduce(client, topic);
        return client;
    }

    private static Message replyTo(Member server, String name) throws Exception {
        eventually(() -> equal(true, server.bodies().contains(name)));
        MessageExt request = server.received().get(server.bodies().indexOf(name));
        Message reply = MessageUtil.createReplyMessage(request, ("hello, " + name).getBytes(UTF_8));
        equal(Env.CLUSTER + "_REPLY_TOPIC", reply.getTopic());
        reply.putUserProperty("colour", "red");
        return reply;
    }

    private static RequestCallback completing(CompletableFuture<Message> future) {
        return new RequestCallback() {
            @Override
            public void onSuccess(Message reply) {
                if (reply != null) { // 4.x also calls this when the request has been sent.
                    future.complete(reply);
                }
            }

            @Override
            public void onException(Throwable failure) {
                future.completeExceptionally(failure);
            }
        };
    }
}
