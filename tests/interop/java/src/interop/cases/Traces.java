package interop.cases;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Env.unique;
import static interop.Messages.message;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Codes;
import interop.Env;
import interop.Member;
import interop.Quick;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.trace.TraceView;

/** Message traces, which clients write to a topic that traceTopicEnable creates. */
final class Traces {
    private static final String TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC";

    @Case(setup = Quick.SETUP)
    static void fromProducerToConsumer(Env env) throws Exception {
        env.awaitRoute(TRACE_TOPIC, 1, Env.READ_WRITE);
        String topic = env.topic(1);
        String producers = unique("producers");
        String group = unique("group");
        var consumer = new DefaultMQPushConsumer(group, null, new AllocateMessageQueueAveragely(), true, null);
        Member member = env.pushConsumer(consumer, topic, client -> {});
        DefaultMQProducer producer = env.producer(new DefaultMQProducer(producers, true, null), client -> {});
        String id = producer.send(message(topic, "traced")).getMsgId();
        member.expect(List.of("traced"));

        eventually(() -> equal(List.of("Pub", "SubAfter", "SubBefore"), steps(env, id)));
        mqadmin(env, "queryMsgTraceById", "-i", id).hasRow("Pub", producers).hasRow("Sub", group).says("success");
    }

    @Case
    static void thereIsNoTopicByDefault(Env env) throws Exception {
        var absent = fails(MQClientException.class, () -> env.admin().examineTopicRouteInfo(TRACE_TOPIC));
        equal(Codes.TOPIC_NOT_EXIST, absent.getResponseCode());
    }

    private static List<String> steps(Env env, String id) throws Exception {
        return env.admin().queryMessage(TRACE_TOPIC, id, 32, 0, Long.MAX_VALUE).getMessageList().stream()
                .flatMap(batch -> TraceView.decodeFromTraceTransData(id, batch).stream())
                .map(TraceView::getMsgType)
                .sorted()
                .toList();
    }
}
