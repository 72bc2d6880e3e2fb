package interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Collection;
import java.util.List;
import org.apache.rocketmq.common.message.Message;

/** Making messages and looking at them. */
public final class Messages {
    private Messages() {}

    public static Message message(String topic, String body) {
        return new Message(topic, body.getBytes(UTF_8));
    }

    public static Message tagged(String topic, String tag, String body) {
        return new Message(topic, tag, body.getBytes(UTF_8));
    }

    public static String body(Message message) {
        return new String(message.getBody(), UTF_8);
    }

    public static List<String> bodies(Collection<? extends Message> messages) {
        return messages.stream().map(Messages::body).toList();
    }
}
