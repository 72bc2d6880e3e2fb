package interop;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** A push consumer, and what it has received. */
@SuppressWarnings("deprecation") // Only deprecated getters show its queues and offsets.
public final class Member {
    public final DefaultMQPushConsumer client;
    private final String topic;
    private final boolean orderly;
    private final List<MessageExt> received = new CopyOnWriteArrayList<>();

    Member(String group, String topic, boolean orderly) {
        this.client = new DefaultMQPushConsumer(group);
        this.topic = topic;
        this.orderly = orderly;
        client.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    }

    void start() throws MQClientException {
        if (client.getDefaultMQPushConsumerImpl().getSubscriptionInner().isEmpty()) {
            client.subscribe(topic, "*");
        }
        if (orderly) {
            client.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                received.addAll(messages);
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            client.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                received.addAll(messages);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        client.start();
    }

    /** Makes a consumer want the queues with these ids, whoever else is in its group. */
    public static void claim(DefaultMQPushConsumer client, Integer... ids) {
        client.setAllocateMessageQueueStrategy(new AllocateMessageQueueAveragely() {
            @Override
            public List<MessageQueue> allocate(
                    String group, String self, List<MessageQueue> queues, List<String> members) {
                return queues.stream().filter(q -> List.of(ids).contains(q.getQueueId())).toList();
            }
        });
    }

    public List<MessageExt> received() {
        return List.copyOf(received);
    }

    public List<String> bodies() {
        return Messages.bodies(received());
    }

    /** Waits until it has received these bodies, once each, and no others. */
    public void expect(List<String> bodies) throws Exception {
        eventually(() -> sameElements(bodies, bodies()));
    }

    /** The topic's queues that it is reading now. */
    public Set<MessageQueue> queues() {
        var table = client.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable();
        return table.keySet().stream()
                .filter(queue -> queue.getTopic().equals(client.withNamespace(topic)))
                .collect(Collectors.toSet());
    }

    public void awaitQueues(int count) throws Exception {
        eventually(() -> equal(count, queues().size()));
    }

    /** Does now what the client does on timers: fetch the route, and rebalance. */
    public void refresh() {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(client);
        instance.updateTopicRouteInfoFromNameServer(topic);
        instance.rebalanceImmediately();
    }

    /** Commits until the broker has the group at the end of each of this member's queues. */
    public void commitAll(Env env) throws Exception {
        eventually(() -> {
            client.getOffsetStore().persistAll(queues());
            for (MessageQueue queue : queues()) {
                equal(env.admin().maxOffset(queue), env.committed(client.getConsumerGroup(), queue));
            }
        });
    }
}
