package interop;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Messages.message;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;

/** A thread that sends numbered messages, and what became of each. */
public final class Traffic {
    public enum Style {
        SYNC,
        ASYNC,
        /** Always to the first queue. The client retries none of these. */
        SELECTOR
    }

    public record Ack(String body, String brokerName) {}

    private static final int IN_FLIGHT = 8;
    /** Sets the rate, so that several cases can run side by side. */
    private static final int PAUSE_MILLIS = 5;

    public final DefaultMQProducer client;
    private final String topic;
    private final Style style;
    private final String prefix;
    private final List<Ack> acks = new CopyOnWriteArrayList<>();
    private final List<String> failures = new CopyOnWriteArrayList<>();
    private final Semaphore window = new Semaphore(IN_FLIGHT);
    private final Thread thread = new Thread(this::run);
    private volatile boolean ending;

    Traffic(DefaultMQProducer client, String topic, Style style) {
        this.client = client;
        this.topic = topic;
        this.style = style;
        prefix = Env.unique(style.name()) + "-";
    }

    void start() throws Exception {
        thread.start();
        awaitMore();
    }

    void abandon() {
        ending = true;
    }

    /** Waits for every send under way, and returns the bodies that got SEND_OK, in that order. */
    public List<String> stop() throws InterruptedException {
        abandon();
        thread.join();
        return acks.stream().map(Ack::body).toList();
    }

    /** The same, and no send may have failed. */
    public List<String> stopWithoutFailure() throws InterruptedException {
        List<String> acknowledged = stop();
        equal(List.of(), failures);
        return acknowledged;
    }

    /** Waits until sends that have yet to begin are acknowledged, by any broker. */
    public void awaitMore() throws Exception {
        int wanted = acks.size() + 2 * IN_FLIGHT;
        eventually(() -> check(acks.size() >= wanted, style + " sends go on; " + lastFailure()));
    }

    /** Waits until the latest sends went to these brokers, and to no others. */
    public void awaitSpreadOver(String... brokerNames) throws Exception {
        awaitMore();
        eventually(() -> {
            List<Ack> all = acks();
            var latest = all.subList(all.size() - IN_FLIGHT, all.size()).stream().map(Ack::brokerName);
            equal(List.of(brokerNames), latest.distinct().sorted().toList());
        });
    }

    /** The sends that have got SEND_OK so far, in that order. */
    public List<Ack> acks() {
        return List.copyOf(acks);
    }

    /** Those of the bodies that came from here. */
    public List<String> own(List<String> bodies) {
        return bodies.stream().filter(body -> body.startsWith(prefix)).toList();
    }

    private String lastFailure() {
        return failures.isEmpty() ? "none failed" : failures.get(failures.size() - 1);
    }

    private void run() {
        for (int n = 0; !ending; n++) {
            window.acquireUninterruptibly();
            Outcome outcome = new Outcome(prefix + n);
            try {
                Thread.sleep(PAUSE_MILLIS);
                var message = message(topic, outcome.body);
                switch (style) {
                    case SYNC -> outcome.onSuccess(client.send(message));
                    case ASYNC -> client.send(message, outcome);
                    case SELECTOR -> outcome.onSuccess(client.send(message, (queues, m, key) -> queues.get(0), 0));
                }
            } catch (Exception failure) {
                outcome.onException(failure);
            }
        }
        window.acquireUninterruptibly(IN_FLIGHT);
    }

    private final class Outcome implements SendCallback {
        final String body;

        Outcome(String body) {
            this.body = body;
        }

        @Override
        public void onSuccess(SendResult result) {
            if (result.getSendStatus() == SendStatus.SEND_OK) {
                acks.add(new Ack(body, result.getMessageQueue().getBrokerName()));
            } else {
                failures.add(body + ": " + result.getSendStatus());
            }
            window.release();
        }

        @Override
        public void onException(Throwable failure) {
            failures.add(body + ": " + failure);
            window.release();
        }
    }
}
