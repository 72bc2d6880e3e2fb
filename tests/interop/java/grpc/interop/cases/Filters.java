package interop.cases;

import static interop.Codes.refused;
import static interop.Env.SETUP;
import static interop.Messages.message;

import apache.rocketmq.v2.Code;
import interop.Case;
import interop.Env;
import interop.Receiver;
import java.util.List;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Each case ends with a wanted message, so the others have had their chance by then. */
final class Filters {
    private static FilterExpression sql(String expression) {
        return new FilterExpression(expression, FilterExpressionType.SQL92);
    }

    @Case(setup = SETUP)
    static void tags(Env env) throws Exception {
        String topic = env.topic("NORMAL");
        String group = env.group();
        Producer producer = env.sdk().producer(topic);
        producer.send(message(topic, "untagged").build());
        // BB has the hash of Aa, and the SDK does not compare tags itself.
        for (String tag : List.of("Aa", "BB", "green", "red")) {
            producer.send(message(topic, tag).setTag(tag).build());
        }
        env.sdk().simple(group, topic, new FilterExpression("Aa || red")).expect(List.of("Aa", "red"));
        env.awaitDone(group);
    }

    @Case(setup = SETUP)
    static void sql(Env env) throws Exception {
        String topic = env.topic("NORMAL", 1, "broker-b");
        Producer producer = env.sdk().producer(topic);
        producer.send(message(topic, "no price").setTag("tea").build());
        producer.send(message(topic, "cheap tea").setTag("tea").addProperty("price", "3").build());
        producer.send(message(topic, "dear rum").setTag("rum").addProperty("price", "30").build());
        producer.send(message(topic, "dear tea").setTag("tea").addProperty("price", "12").build());
        env.sdk().simple(env.group(), topic, sql("price > 5 AND TAGS = 'tea'")).expect(List.of("dear tea"));
    }

    @Case(setup = SETUP, apogeeOnly = "RocketMQ's proxy reports an internal error")
    static void badSqlIsRefused(Env env) throws Exception {
        Receiver receiver = env.sdk().simple(env.group(), env.topic("NORMAL"), sql("price >"));
        refused(Code.ILLEGAL_FILTER_EXPRESSION, receiver::expectNothing);
    }
}
