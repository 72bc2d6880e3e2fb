package interop;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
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
    /** One call of the listener. An orderly consumer reuses the message, so the count is a copy. */
    public record Delivery(MessageExt message, int reconsumeTimes, long atMillis) {}

    public final DefaultMQPushConsumer client;
    private final String topic;
    private final boolean orderly;
    private final List<Delivery> deliveries = new CopyOnWriteArrayList<>();
    private volatile Predicate<MessageExt> fails = message -> false;
    private volatile int retryLevel;

    Member(DefaultMQPushConsumer client, String topic, boolean orderly) {
        this.client = client;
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
                context.setSuspendCurrentQueueTimeMillis(10);
                return consume(messages)
                        ? ConsumeOrderlyStatus.SUCCESS
                        : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
            });
        } else {
            client.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                context.setDelayLevelWhenNextConsume(retryLevel);
                return consume(messages)
                        ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
                        : ConsumeConcurrentlyStatus.RECONSUME_LATER;
            });
        }
        client.start();
    }

    private boolean consume(List<MessageExt> messages) {
        long now = System.currentTimeMillis();
        messages.forEach(message -> deliveries.add(new Delivery(message, message.getReconsumeTimes(), now)));
        return messages.stream().noneMatch(fails);
    }

    /** From now on, its listener fails these messages. */
    public void failWhen(Predicate<MessageExt> condition) {
        fails = condition;
    }

    /** The delay level that its listener asks for when it fails; 0 leaves that to the broker. */
    public void retryAtLevel(int level) {
        retryLevel = level;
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
        return deliveries.stream().map(Delivery::message).toList();
    }

    /** Waits until it has received this body exactly so many times. */
    public List<Delivery> awaitDeliveries(String body, int count) throws Exception {
        eventually(() -> equal(count, deliveriesOf(body).size()));
        return deliveriesOf(body);
    }

    private List<Delivery> deliveriesOf(String body) {
        return deliveries.stream().filter(delivery -> Messages.body(delivery.message()).equals(body)).toList();
    }

    public List<String> bodies() {
        return Messages.bodies(received());
    }

    /** Waits until it has received these bodies, once each, and no others. */
    public void expect(List<String> bodies) throws Exception {
        eventually(() -> sameElements(bodies, bodies()));
    }

    /** Waits until it has received these bodies. Repeats and others may come too. */
    public void expectAtLeast(List<String> bodies) throws Exception {
        eventually(() -> {
            Set<String> received = Set.copyOf(bodies());
            equal(List.of(), bodies.stream().filter(body -> !received.contains(body)).toList());
        });
    }

    /** The topic's queues that it is reading now. */
    public Set<MessageQueue> queues() {
        return queuesOf(client.withNamespace(topic));
    }

    private Set<MessageQueue> queuesOf(String name) {
        var table = client.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable();
        return table.keySet().stream()
                .filter(queue -> queue.getTopic().equals(name))
                .collect(Collectors.toSet());
    }

    public void awaitQueues(int count) throws Exception {
        eventually(() -> equal(count, queues().size()));
    }

    /** Its first heartbeat creates the retry topic, which it would not look for again for 30 s. */
    public void awaitRetryQueue() throws Exception {
        String retries = "%RETRY%" + client.getConsumerGroup();
        eventually(() -> {
            refresh(retries);
            equal(1, queuesOf(retries).size());
        });
    }

    /** Does now what the client does on timers: fetch the route, and rebalance. */
    public void refresh() {
        refresh(topic);
    }

    public void heartbeat() {
        MQClientManager.getInstance().getOrCreateMQClientInstance(client).sendHeartbeatToAllBrokerWithLock();
    }

    private void refresh(String name) {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(client);
        instance.updateTopicRouteInfoFromNameServer(name);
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
