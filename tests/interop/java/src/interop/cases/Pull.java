package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.PATIENCE;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Env.unique;
import static interop.Messages.bodies;

import interop.Case;
import interop.Env;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.PullCallback;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/** The pull consumer, which shows the broker's answers as they are. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Pull {
    @Case
    static void pages(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("page", 10));
        for (int from = 0; from < 10; from += 4) {
            int to = Math.min(from + 4, 10);
            PullResult page = env.pullConsumer().pull(queue, "*", from, 4);
            expect(page, PullStatus.FOUND, to, 10);
            equal(sent.subList(from, to), bodies(page.getMsgFoundList()));
        }
    }

    @Case
    static void atAndPastTheEnd(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var consumer = env.pullConsumer();
        expect(consumer.pull(queue, "*", 0, 1), PullStatus.NO_NEW_MSG, 0, 0);
        expect(consumer.pull(queue, "*", 5, 1), PullStatus.OFFSET_ILLEGAL, 0, 0);
        env.send(queue, numbered("end", 3));
        expect(consumer.pull(queue, "*", 3, 1), PullStatus.NO_NEW_MSG, 3, 3);
        expect(consumer.pull(queue, "*", 9, 1), PullStatus.OFFSET_ILLEGAL, 3, 3);
    }

    /** The poll may last longer than the case waits, so only the send can end it. */
    @Case
    static void longPollIsWokenByASend(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var consumer = env.pullConsumer(unique("group"), client -> {
            client.setBrokerSuspendMaxTimeMillis(3 * PATIENCE.toMillis());
            client.setConsumerTimeoutMillisWhenSuspend(4 * PATIENCE.toMillis());
        });
        var poll = new CompletableFuture<PullResult>();
        consumer.pullBlockIfNotFound(queue, "*", 0, 32, new PullCallback() {
            @Override
            public void onSuccess(PullResult result) {
                poll.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                poll.completeExceptionally(failure);
            }
        });
        // A later request on the same connection overtakes the poll.
        expect(consumer.pull(queue, "*", 0, 32), PullStatus.NO_NEW_MSG, 0, 0);
        check(!poll.isDone(), "the poll waits");

        List<String> sent = env.send(queue, List.of("wake up"));
        PullResult woken = poll.get(PATIENCE.toSeconds(), TimeUnit.SECONDS);
        expect(woken, PullStatus.FOUND, 1, 1);
        equal(sent, bodies(woken.getMsgFoundList()));
    }

    @Case
    static void longPollEndsEmpty(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var consumer = env.pullConsumer(unique("group"), client -> client.setBrokerSuspendMaxTimeMillis(300));
        expect(consumer.pullBlockIfNotFound(queue, "*", 0, 32), PullStatus.NO_NEW_MSG, 0, 0);
    }

    private static void expect(PullResult result, PullStatus status, long next, long max) {
        equal(status, result.getPullStatus());
        equal(next, result.getNextBeginOffset());
        equal(0L, result.getMinOffset());
        equal(max, result.getMaxOffset());
    }
}
