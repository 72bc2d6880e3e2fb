package interop;

import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.body.LockBatchRequestBody;
import org.apache.rocketmq.remoting.protocol.body.UnlockBatchRequestBody;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** What must be written differently for 5.x, mostly because classes moved between packages. */
public final class Compat {
    public static final String CLUSTER_LIST_DIFFERENCE = "";

    public static final List<CompressionType> CODECS = List.of(CompressionType.values());

    private Compat() {}

    public static SubscriptionGroupConfig groupConfig(String group) {
        var config = new SubscriptionGroupConfig();
        config.setGroupName(group);
        return config;
    }

    public static void broadcast(DefaultMQPushConsumer consumer) {
        consumer.setMessageModel(MessageModel.BROADCASTING);
    }

    public static void compress(DefaultMQProducer producer, CompressionType codec) {
        producer.setCompressType(codec);
    }

    /** Asks for queue locks in the name of a client, and returns those that it now holds. */
    public static Set<MessageQueue> lock(
            Env env, String group, String clientId, Set<MessageQueue> queues) throws Exception {
        var request = new LockBatchRequestBody();
        request.setConsumerGroup(group);
        request.setClientId(clientId);
        request.setMqSet(queues);
        MQClientInstance client = env.connection();
        return client.getMQClientAPIImpl().lockBatchMQ(env.broker(), request, Env.TIMEOUT_MILLIS);
    }

    public static void unlock(Env env, String group, String clientId, Set<MessageQueue> queues)
            throws Exception {
        var request = new UnlockBatchRequestBody();
        request.setConsumerGroup(group);
        request.setClientId(clientId);
        request.setMqSet(queues);
        MQClientInstance client = env.connection();
        client.getMQClientAPIImpl().unlockBatchMQ(env.broker(), request, Env.TIMEOUT_MILLIS, false);
    }

    public static List<String> queryMsgByIdArguments(String topic, String id) {
        return List.of("-t", topic, "-i", id);
    }
}
