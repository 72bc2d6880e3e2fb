package interop;

import static interop.Messages.message;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.List;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageConst;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * The remoting side of the cases for gRPC, whose SDKs share no process with this client. Its
 * arguments are the name servers, {@code send} or {@code read}, a topic on broker-a, and for a
 * send the codecs.
 */
public final class RemotingPeer {
    private RemotingPeer() {}

    public static void main(String[] arguments) {
        // The client finds the broker by its name.
        try (Env env = new Env(arguments[0], "broker-a=unused", "broker-a=unused")) {
            if (arguments[1].equals("send")) {
                send(env, arguments[2], List.of(arguments).subList(3, arguments.length));
            } else {
                read(env, arguments[2]);
            }
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0); // The clients leave threads behind.
    }

    /** Sends a message with every field for each codec, which is also its tag. Prints the ids. */
    private static void send(Env env, String topic, List<String> codecs) throws Exception {
        for (String codec : codecs) {
            boolean plain = codec.equals("NONE");
            Message message = message(topic, plain ? "short" : Bodies.COMPRESSIBLE);
            message.setTags(codec);
            message.setKeys(List.of("first", "second"));
            message.putUserProperty("城市", "杭州");
            MessageAccessor.putProperty(message, MessageConst.PROPERTY_SHARDING_KEY, "customer");
            if (!plain) {
                Compat.compress(env.producer(), CompressionType.valueOf(codec));
            }
            print(env.producer().send(message).getMsgId());
        }
    }

    /** Prints the only message in queue 0 as lines of NAME=VALUE. */
    private static void read(Env env, String topic) throws Exception {
        MessageExt message = env.read(Env.queue(topic, 0), 1).get(0);
        print("id=" + message.getMsgId());
        print("bodyHash=" + Arrays.hashCode(message.getBody()));
        print("born=" + message.getBornTimestamp());
        message.getProperties().forEach((name, value) -> print(name + "=" + value));
    }

    /** The mark sets it off from what the client prints. */
    private static void print(String line) {
        System.out.writeBytes(("> " + line + "\n").getBytes(UTF_8));
        System.out.flush();
    }
}
