package interop.cases;

import static interop.Bodies.noise;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.notBefore;
import static interop.Check.sameElements;
import static interop.Env.SETUP;
import static interop.Messages.body;
import static interop.Messages.message;

import interop.Bodies;
import interop.Case;
import interop.Env;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.SendReceipt;

/** A message keeps its fields, within a protocol and across the two. See RemotingPeer.java. */
final class Fields {
    private static void hasCommonFields(MessageView message, String topic, long sentAfter) {
        equal(topic, message.getTopic());
        sameElements(List.of("first", "second"), message.getKeys());
        equal(Optional.of("customer"), message.getMessageGroup());
        equal("杭州", message.getProperties().get("城市"));
        equal(Optional.empty(), message.getDeliveryTimestamp());
        notBefore(sentAfter, message.getBornTimestamp());
        notBefore(message.getBornTimestamp(), System.currentTimeMillis());
    }

    @Case(setup = SETUP)
    static void fromTheSdk(Env env) throws Exception {
        String topic = env.topic("FIFO");
        byte[] body = noise(100_000);
        Message message = message(topic, body)
                .setTag("red")
                .setKeys("first", "second")
                .setMessageGroup("customer")
                .addProperty("城市", "杭州")
                .build();
        long began = System.currentTimeMillis();
        SendReceipt sent = env.sdk().producer(topic).send(message);

        MessageView own = env.sdk().simple(env.group(), topic).take(1).get(0);
        hasCommonFields(own, topic, began);
        equal(sent.getMessageId(), own.getMessageId());
        equal(Optional.of("red"), own.getTag());
        equal(ByteBuffer.wrap(body), own.getBody());

        List<String> seen = env.remoting("read", topic);
        List<String> expected = List.of(
                "id=" + sent.getMessageId(),
                "bodyHash=" + Arrays.hashCode(body),
                "born=" + own.getBornTimestamp(),
                "TAGS=red",
                "KEYS=first second",
                "__SHARDINGKEY=customer",
                "__BORNHOST=" + own.getBornHost(),
                "城市=杭州");
        expected.forEach(line -> check(seen.contains(line), line + " in " + seen));
    }

    @Case(setup = SETUP)
    static void fromRemotingWithEachCodec(Env env) throws Exception {
        String topic = env.topic("FIFO");
        String[] codecs = {"NONE", "ZLIB", "LZ4", "ZSTD"};
        long began = System.currentTimeMillis();
        List<String> ids = env.remoting("send", topic, codecs);
        List<MessageView> messages = env.sdk().simple(env.group(), topic).take(codecs.length);
        equal(ids, messages.stream().map(message -> message.getMessageId().toString()).toList());
        for (int n = 0; n < codecs.length; n++) {
            MessageView message = messages.get(n);
            hasCommonFields(message, topic, began);
            equal(Optional.of(codecs[n]), message.getTag());
            check(body(message).equals(n == 0 ? "short" : Bodies.COMPRESSIBLE), "the body is whole: " + codecs[n]);
        }
    }
}
