package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.notBefore;
import static interop.MqadminTool.namespace;

import interop.Case;
import interop.Env;
import interop.Member;
import java.util.List;

/** A rate is for all queues of all brokers together. Each case would be twice as quick otherwise. */
final class Rates {
    private static final String WHY = "RocketMQ has no catalog";

    private static String topicWith(Env env, String policy) throws Exception {
        String topic = namespace(env, policy) + "%orders";
        env.updateTopic(topic, 4, Env.READ_WRITE);
        return topic;
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void aProducerIsSlowedAndLosesNothing(Env env) throws Exception {
        String topic = topicWith(env, "publishRate=40/s");
        env.send(topic, numbered("while the brokers agree", 100));
        long began = System.currentTimeMillis();
        env.send(topic, numbered("timed", 200));
        notBefore(began + 4000, System.currentTimeMillis());
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void aConsumerIsSlowedAndMissesNothing(Env env) throws Exception {
        String topic = topicWith(env, "dispatchRate=40/s");
        List<String> sent = env.send(topic, numbered("message", 280));
        long began = System.currentTimeMillis();
        Member member = env.pushConsumer(Env.unique("group"), topic);
        member.expect(sent);
        notBefore(began + 5000, System.currentTimeMillis());
    }
}
