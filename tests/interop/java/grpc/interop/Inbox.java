package interop;

import static interop.Check.check;
import static interop.Check.eventually;
import static interop.Check.sameElements;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.apis.message.MessageView;

/** What a push consumer's listener has been given, in that order. */
public final class Inbox {
    /** A copy, because a FIFO consumer counts attempts in the message itself. */
    public record Delivery(String id, String body, int attempt, long atMillis) {}

    private final List<Delivery> deliveries = new CopyOnWriteArrayList<>();

    void add(MessageView message) {
        String id = message.getMessageId().toString();
        long now = System.currentTimeMillis();
        deliveries.add(new Delivery(id, Messages.body(message), message.getDeliveryAttempt(), now));
    }

    public List<String> bodies() {
        return deliveries.stream().map(Delivery::body).toList();
    }

    /** All deliveries so far have these bodies, in any order. */
    public List<Delivery> expect(List<String> bodies) throws Exception {
        eventually(() -> check(deliveries.size() >= bodies.size(), bodies + " come, not only " + bodies()));
        sameElements(bodies, bodies());
        return List.copyOf(deliveries);
    }
}
