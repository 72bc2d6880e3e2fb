package interop;

import static interop.Check.check;
import static interop.Check.sameElements;
import static interop.Messages.bodies;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;

/** A simple consumer. Unlike with {@code eventually}, a receive that fails here fails the case. */
public record Receiver(SimpleConsumer client) {
    public static final int BATCH = 32;

    /** No case lasts so long. */
    public static final Duration FOR_GOOD = Duration.ofMinutes(10);

    /** Receives until there are at least so many, and acks none. */
    public List<MessageView> hold(int count, Duration invisible) throws ClientException {
        long deadline = System.nanoTime() + Check.PATIENCE.toNanos();
        List<MessageView> held = new ArrayList<>();
        while (held.size() < count) {
            check(System.nanoTime() - deadline < 0, count + " messages come, not only " + bodies(held));
            held.addAll(client.receive(BATCH, invisible));
        }
        return held;
    }

    /** Receives and acks until there are at least so many. */
    public List<MessageView> take(int count) throws ClientException {
        List<MessageView> taken = new ArrayList<>();
        while (taken.size() < count) {
            for (MessageView message : hold(1, FOR_GOOD)) {
                client.ack(message);
                taken.add(message);
            }
        }
        return taken;
    }

    /** The next messages have these bodies, in any order. */
    public List<MessageView> expect(List<String> bodies) throws ClientException {
        List<MessageView> taken = take(bodies.size());
        sameElements(bodies, bodies(taken));
        return taken;
    }

    public void expectNothing() throws ClientException {
        Check.equal(List.of(), bodies(client.receive(BATCH, FOR_GOOD)));
    }
}
