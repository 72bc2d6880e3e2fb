package interop.cases;

import static interop.Check.equal;

import interop.Codes;
import interop.Env;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RemotingSerializable;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.body.ConsumerConnection;
import org.apache.rocketmq.remoting.protocol.body.SubscriptionGroupWrapper;
import org.apache.rocketmq.remoting.protocol.body.TopicConfigSerializeWrapper;
import org.apache.rocketmq.remoting.protocol.statictopic.TopicConfigAndQueueMapping;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** The dashboard's admin client and pull consumer, and the requests that it builds itself. */
@SuppressWarnings("deprecation") // It reads messages with DefaultMQPullConsumer.
final class DashboardClients {
    final DefaultMQAdminExt admin;

    private final Env env;
    private final MQClientInstance connection;
    private DefaultMQPullConsumer reader;

    DashboardClients(Env env) throws Exception {
        this.env = env;
        admin = env.admin(env.namesrvAddr);
        connection = MQClientManager.getInstance().getOrCreateMQClientInstance(admin);
        // A client that has started reads a copy of its config.
        connection.getClientConfig().setVipChannelEnabled(true);
    }

    /** The name server gives some, and the address of a broker that the client asks for the rest. */
    Set<String> systemTopics() throws Exception {
        return connection.getMQClientAPIImpl().getSystemTopicList(Env.TIMEOUT_MILLIS).getTopicList();
    }

    /** Without the paging fields that this version of the library would add. */
    Map<String, TopicConfig> topicConfigs(String broker) throws Exception {
        String vip = MixAll.brokerVIPChannel(true, broker);
        return ask(vip, RequestCode.GET_ALL_TOPIC_CONFIG, Map.of(), TopicConfigSerializeWrapper.class)
                .getTopicConfigTable();
    }

    TopicConfig topicConfig(String broker, String topic) throws Exception {
        return ask(broker, RequestCode.GET_TOPIC_CONFIG, Map.of("topic", topic), TopicConfigAndQueueMapping.class);
    }

    /** Null if the broker does not have the group. */
    SubscriptionGroupConfig groupConfig(String broker, String group) throws Exception {
        return ask(broker, RequestCode.GET_ALL_SUBSCRIPTIONGROUP_CONFIG, Map.of(), SubscriptionGroupWrapper.class)
                .getSubscriptionGroupTable()
                .get(group);
    }

    /** Asked of an address that the user gives. */
    ConsumerConnection members(String address, String group) throws Exception {
        var fields = Map.of("consumerGroup", group);
        return ask(address, RequestCode.GET_CONSUMER_CONNECTION_LIST, fields, ConsumerConnection.class);
    }

    private <T> T ask(String address, int code, Map<String, String> fields, Class<T> answer) throws Exception {
        RemotingCommand request = RemotingCommand.createRequestCommand(code, null);
        fields.forEach(request::addExtField);
        var remoting = connection.getMQClientAPIImpl().getRemotingClient();
        RemotingCommand response = remoting.invokeSync(address, request, Env.TIMEOUT_MILLIS);
        equal(Codes.SUCCESS, response.getCode());
        return RemotingSerializable.decode(response.getBody(), answer);
    }

    /** By unique id, at any time, in the topic's cluster. */
    MessageExt message(String topic, String id) throws Exception {
        equal(Set.of(Env.CLUSTER), admin.getTopicClusterList(topic));
        var found = connection.getMQAdminImpl().queryMessage(Env.CLUSTER, topic, id, 32, 0, Long.MAX_VALUE, true);
        return found.getMessageList().get(0);
    }

    DefaultMQPullConsumer reader() throws Exception {
        if (reader == null) {
            reader = env.pullConsumer(MixAll.TOOLS_CONSUMER_GROUP, client -> client.setVipChannelEnabled(true));
        }
        return reader;
    }

    /** By queue id, what lies between the offsets of two times. A page's total is their difference. */
    Map<Integer, List<MessageExt>> between(String topic, long begin, long end) throws Exception {
        Map<Integer, List<MessageExt>> found = new TreeMap<>();
        for (MessageQueue queue : reader().fetchSubscribeMessageQueues(topic)) {
            long first = reader.searchOffset(queue, begin), count = reader.searchOffset(queue, end) - first;
            List<MessageExt> messages = new ArrayList<>();
            while (messages.size() < count) {
                int wanted = (int) Math.min(32, count - messages.size());
                PullResult pulled = reader.pull(queue, "*", first + messages.size(), wanted);
                equal(PullStatus.FOUND, pulled.getPullStatus());
                messages.addAll(pulled.getMsgFoundList());
                equal(first + messages.size(), pulled.getNextBeginOffset());
            }
            found.put(queue.getQueueId(), messages);
        }
        return found;
    }
}
