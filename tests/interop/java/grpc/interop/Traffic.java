package interop;

import static interop.Check.check;
import static interop.Check.eventually;
import static interop.Messages.message;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Threads that send numbered messages and one that consumes them, whatever fails. */
public final class Traffic implements AutoCloseable {
    private record Ack(String body, long atNanos) {}

    private static final int SENDERS = 4;
    /** Sets the rate, and keeps a thread whose calls fail from spinning. */
    private static final Duration PAUSE = Duration.ofMillis(5);
    /** What a dying broker has handed out comes again after this. */
    private static final Duration INVISIBLE = Duration.ofSeconds(3);

    private final Queue<Ack> acks = new ConcurrentLinkedQueue<>();
    private final Set<String> received = ConcurrentHashMap.newKeySet();
    private final AtomicInteger begun = new AtomicInteger();
    private final List<Thread> senders = new ArrayList<>();
    private volatile boolean sending = true;
    private volatile boolean consuming = true;
    private volatile String lastFailure = "none failed";

    public Traffic(String topic, Producer producer, Receiver receiver) {
        repeat(() -> consuming, () -> {
            for (MessageView message : receiver.client().receive(Receiver.BATCH, INVISIBLE)) {
                received.add(Messages.body(message));
                receiver.client().ackAsync(message);
            }
        });
        for (int n = 0; n < SENDERS; n++) {
            senders.add(repeat(() -> sending, () -> {
                String body = "message-" + begun.incrementAndGet();
                producer.send(message(topic, body).build());
                acks.add(new Ack(body, System.nanoTime()));
            }));
        }
    }

    public void awaitMore(int count) throws Exception {
        int wanted = acks.size() + count;
        eventually(() -> check(acks.size() >= wanted, "sends go on; " + lastFailure));
    }

    /** The longest time without an acknowledgement that ended after this moment. */
    public Duration longestGapSince(long nanos) {
        long[] times = acks.stream().mapToLong(Ack::atNanos).sorted().toArray();
        return Duration.ofNanos(IntStream.range(1, times.length)
                .filter(n -> times[n] - nanos > 0)
                .mapToLong(n -> times[n] - times[n - 1])
                .max()
                .orElseThrow());
    }

    /** Stops sending, and returns the bodies that were acknowledged. */
    public List<String> stop() throws InterruptedException {
        sending = false;
        for (Thread sender : senders) {
            sender.join();
        }
        return acks.stream().map(Ack::body).toList();
    }

    public void awaitReceived(List<String> bodies) throws Exception {
        eventually(() -> Check.equal(List.of(), bodies.stream().filter(it -> !received.contains(it)).toList()));
    }

    @Override
    public void close() {
        sending = false;
        consuming = false;
    }

    private Thread repeat(BooleanSupplier goesOn, Check.Action step) {
        Thread thread = new Thread(() -> {
            while (goesOn.getAsBoolean()) {
                try {
                    step.run();
                } catch (Exception failure) {
                    lastFailure = failure.toString();
                }
                LockSupport.parkNanos(PAUSE.toNanos());
            }
        });
        thread.start();
        return thread;
    }
}
