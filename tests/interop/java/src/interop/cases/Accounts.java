package interop.cases;

import static interop.Codes.refused;
import static interop.Messages.message;
import static interop.MqadminTool.aclMqadmin;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageQueue;

/** The official mqadmin signs from conf/tools.yml, and changes a broker's accounts. */
final class Accounts {
    @Case(setup = "acl-private", apogeeOnly = Acl.WHY)
    static void areChangedAndDeleted(Env env) throws Exception {
        MessageQueue queue = env.signingAs("observer").queue();
        String topic = queue.getTopic();
        DefaultMQProducer producer = env.producer();
        mqadmin(env, "topicStatus", "-t", topic).hasRow("broker-a", 0);
        refused(Acl.NO_PERMISSION, () -> producer.send(message(topic, "early"), queue));

        aclMqadmin(env, "updateAclConfig", "-c", Env.CLUSTER, "-a", "observer", "-s", Env.SECRET, "-t", topic + "=PUB");
        producer.send(message(topic, "granted"), queue);
        aclMqadmin(env, "deleteAccessConfig", "-b", env.broker(), "-a", "observer");
        refused(Acl.NO_PERMISSION, () -> producer.send(message(topic, "late"), queue));
        aclMqadmin(env, "updateGlobalWhiteAddr", "-b", env.broker(), "-g", "10.0.0.1,127.0.0.*");
        producer.send(message(topic, "listed"), queue);

        aclMqadmin(env, "clusterAclConfigVersion", "-c", Env.CLUSTER)
                .hasRow(Env.CLUSTER, "broker-a", env.broker())
                .says("conf/plain_acl.yml  3 ");
        env.read(queue, 2);
    }
}
