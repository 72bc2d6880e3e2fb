package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.sameElements;
import static interop.Env.SETUP;
import static interop.Messages.bodies;
import static interop.Messages.send;

import interop.Case;
import interop.Env;
import interop.Receiver;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.java.message.MessageViewImpl;

/** What one call of a simple consumer gets. */
final class Receive {
    @Case(setup = SETUP)
    static void takesFromAllQueuesOfABroker(Env env) throws Exception {
        String topic = env.topic("NORMAL", 8, "broker-a");
        List<String> sent = send(env.sdk().producer(topic), topic, numbered("message", 8));
        // RocketMQ fills its queues a moment after it answers.
        env.sdk().simple(env.group(), topic).expect(sent);

        List<MessageView> batch = env.sdk().simple(env.group(), topic).hold(1, Receiver.FOR_GOOD);
        sameElements(sent, bodies(batch));
        // Each is the first of its queue.
        batch.forEach(message -> equal(0L, ((MessageViewImpl) message).getOffset()));
    }

    @Case(setup = SETUP)
    static void waitsUntilThereIsAMessage(Env env) throws Exception {
        String topic = env.topic("NORMAL", 4, "broker-b");
        Receiver receiver = env.sdk().simple(env.group(), topic, FilterExpression.SUB_ALL, Duration.ofSeconds(20));
        var waiting = receiver.client().receiveAsync(1, Receiver.FOR_GOOD);
        // Another group's whole wait gives that call the time to arrive.
        env.sdk().simple(env.group(), topic).expectNothing();
        check(!waiting.isDone(), "it waits");
        List<String> sent = send(env.sdk().producer(topic), topic, List.of("awaited"));
        equal(sent, bodies(waiting.get(10, TimeUnit.SECONDS)));
    }
}
