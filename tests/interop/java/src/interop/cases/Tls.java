package interop.cases;

import static interop.Bodies.noise;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Env.unique;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import java.util.List;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.exception.RemotingException;

/** TLS on the usual ports. */
final class Tls {
    private static final String WHY = "the driver starts RocketMQ without TLS";

    @Case(apogeeOnly = WHY)
    static void aServerWithoutKeysTakesBothKindsOfClient(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, List.of("plain"));
        env.pushConsumer(unique("group"), queue.getTopic(), client -> client.setUseTLS(true)).expect(sent);
    }

    /** A sync master with a slave: the nodes show each other their certificates too. */
    @Case(setup = "tls", apogeeOnly = WHY)
    static void clientsAndNodesShowCertificates(Env env) throws Exception {
        MessageQueue queue = env.overTls("authority", "client").queue();
        eventually(() -> env.send(env.queue(), List.of("the slave follows")));
        Send.sync(env);
        Send.batch(env);
        Ordered.eachKeyInOrder(env);
        env.send(queue, new Message(queue.getTopic(), noise(3 << 20)));
        env.read(queue, 1);
        mqadmin(env, "topicStatus", "-t", queue.getTopic()).hasRow("broker-a", 0, 0, 1);
    }

    @Case(setup = "tls", apogeeOnly = WHY)
    static void othersAreKeptOut(Env env) throws Exception {
        keptOut(env);
        keptOut(env.overTls("authority", null));
        keptOut(env.overTls("authority", "stranger"));
        keptOut(env.overTls("stranger", "client"));
        env.overTls("authority", "client").admin(env.namesrvAddr).getBrokerConfig(env.broker());
    }

    private static void keptOut(Env env) throws Exception {
        var admin = env.admin(env.namesrvAddr);
        fails(RemotingException.class, () -> admin.getBrokerConfig(env.broker()));
    }
}
