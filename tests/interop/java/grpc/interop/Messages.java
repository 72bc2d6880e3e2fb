package interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Messages whose bodies are text. */
public final class Messages {
    private Messages() {}

    public static MessageBuilder message(String topic, String body) {
        return message(topic, body.getBytes(UTF_8));
    }

    public static MessageBuilder message(String topic, byte[] body) {
        return Sdk.PROVIDER.newMessageBuilder().setTopic(topic).setBody(body);
    }

    /** Sends them in turn, and returns the bodies. */
    public static List<String> send(Producer producer, String topic, List<String> bodies) throws ClientException {
        for (String body : bodies) {
            producer.send(message(topic, body).build());
        }
        return bodies;
    }

    public static String body(MessageView message) {
        return UTF_8.decode(message.getBody()).toString();
    }

    public static List<String> bodies(List<MessageView> messages) {
        return messages.stream().map(Messages::body).toList();
    }
}
