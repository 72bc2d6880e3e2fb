package interop.cases;

import static interop.Check.fails;
import static interop.Codes.refused;
import static interop.Env.unique;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageQueue;

/** Name server and broker both have aclEnable=true. Other subjects' cases run as a plain account. */
final class Acl {
    static final String WHY = "RocketMQ 5.5 reads no plain_acl.yml";
    static final int NO_PERMISSION = 16;

    @Case(setup = "acl", apogeeOnly = WHY)
    static void sends(Env env) throws Exception {
        Send.sync(env.signingAs("shop-app"));
        Send.batch(env);
        Send.oneWay(env);
        Send.vipChannel(env);
        Replies.eachRequesterGetsItsOwn(env);
        Transactions.checksDecide(env);
    }

    @Case(setup = "acl", apogeeOnly = WHY)
    static void consumes(Env env) throws Exception {
        Ordered.eachKeyInOrder(env.signingAs("shop-app"));
        LitePull.seek(env);
        Retries.deadLetterAfterTheMaximum(env);
        Lookup.byKey(env);
        Lookup.byUniqueId(env);
        Lookup.byOffsetId(env);
    }

    @Case(setup = "acl", apogeeOnly = WHY)
    static void aReaderCannotSendNorAStrangerFindTheBroker(Env env) throws Exception {
        MessageQueue queue = env.signingAs("shop-app").queue();
        String topic = queue.getTopic();
        List<String> sent = env.send(queue, List.of("open"));
        env.signingAs("observer").pushConsumer(unique("group"), topic).expect(sent);
        DefaultMQProducer reader = env.producer(client -> {});
        refused(NO_PERMISSION, () -> reader.send(message(topic, "shut"), queue));

        var forger = new DefaultMQProducer(unique("producers"), Env.signer("shop-app", "12345678"));
        env.producer(forger, client -> {});
        fails(MQClientException.class, () -> forger.send(message(topic, "shut")));
        env.read(queue, 1);
    }
}
