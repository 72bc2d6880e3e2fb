package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.awaitClockPast;
import static interop.Check.notBefore;
import static interop.Codes.refused;
import static interop.Env.SETUP;
import static interop.Messages.send;

import apache.rocketmq.v2.Code;
import interop.Case;
import interop.Env;
import interop.Inbox;
import interop.Receiver;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.message.MessageView;

/** How long a message that is out stays hidden. */
final class Invisibility {
    /** grpcRenewedInvisibleMillis on broker-b. */
    private static final long RENEWED_MILLIS = 1500;

    private static Receiver receiverOfOne(Env env, String group) throws Exception {
        String topic = env.topic("NORMAL");
        send(env.sdk().producer(topic), topic, List.of("only"));
        return env.sdk().simple(group, topic);
    }

    @Case(setup = SETUP)
    static void aChangeShortensOrLengthensIt(Env env) throws Exception {
        Receiver receiver = receiverOfOne(env, env.group());
        MessageView first = receiver.hold(1, Receiver.FOR_GOOD).get(0);
        receiver.client().changeInvisibleDuration(first, Duration.ofSeconds(1));

        MessageView second = receiver.hold(1, Duration.ofSeconds(3)).get(0);
        long changedAt = System.currentTimeMillis();
        receiver.client().changeInvisibleDuration(second, Duration.ofSeconds(5));
        receiver.expect(List.of("only"));
        notBefore(changedAt + 5000, System.currentTimeMillis());
    }

    @Case(setup = SETUP)
    static void aChangedHandleAcks(Env env) throws Exception {
        String group = env.group();
        Receiver receiver = receiverOfOne(env, group);
        MessageView message = receiver.hold(1, Receiver.FOR_GOOD).get(0);
        receiver.client().changeInvisibleDuration(message, Receiver.FOR_GOOD.multipliedBy(2));
        receiver.client().ack(message);
        env.awaitDone(group);
    }

    @Case(setup = SETUP)
    static void aStaleHandleIsRefused(Env env) throws Exception {
        Receiver receiver = receiverOfOne(env, env.group());
        MessageView stale = receiver.hold(1, Duration.ofSeconds(1)).get(0);
        MessageView fresh = receiver.hold(1, Receiver.FOR_GOOD).get(0);
        refused(Code.INVALID_RECEIPT_HANDLE, () -> receiver.client().ack(stale));
        refused(Code.INVALID_RECEIPT_HANDLE, () -> receiver.client().changeInvisibleDuration(stale, Duration.ZERO));
        receiver.client().ack(fresh);
    }

    @Case(setup = SETUP, apogeeOnly = "RocketMQ has no grpcRenewedInvisibleMillis")
    static void aSlowListenerKeepsItsMessage(Env env) throws Exception {
        String topic = env.topic("NORMAL", 1, "broker-a", "broker-b");
        String group = env.group();
        List<String> sent = send(env.sdk().producer(topic), topic, numbered("slow", 2));
        CompletableFuture<ConsumeResult> verdict = new CompletableFuture<>();
        try {
            // Its other threads would get whatever came again.
            Inbox inbox = env.sdk(env.at("broker-b")).push(group, topic, message -> verdict.join());
            inbox.expect(sent);
            awaitClockPast(System.currentTimeMillis() + 3 * RENEWED_MILLIS);
            verdict.complete(ConsumeResult.SUCCESS);
            env.awaitDone(group);
            inbox.expect(sent);
        } finally {
            verdict.complete(ConsumeResult.SUCCESS);
        }
    }
}
