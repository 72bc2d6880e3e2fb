package interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Collection;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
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

    /** "prefix-0", "prefix-1" and so on. */
    public static List<String> numbered(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(n -> prefix + "-" + n).toList();
    }

    public static List<String> concat(List<String> first, List<String> second) {
        return Stream.concat(first.stream(), second.stream()).toList();
    }

    /** Bytes that do not compress. */
    public static byte[] noise(int length) {
        byte[] bytes = new byte[length];
        new Random(length).nextBytes(bytes);
        return bytes;
    }
}
