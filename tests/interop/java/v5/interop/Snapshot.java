package interop;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.TIMEOUT_MILLIS;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** What broker-a says of the topics and groups that a case has made, and all their messages. */
@SuppressWarnings("deprecation") // Of the pull consumer.
public record Snapshot(Map<String, List<?>> topics, Map<String, List<?>> groups, Map<MessageQueue, Run> queues) {
    public record Run(long first, List<List<?>> messages) {}

    public static Snapshot take(Env env) throws Exception {
        var snapshot = new Snapshot(new TreeMap<>(), new TreeMap<>(), new TreeMap<>());
        env.pullConsumer().fetchSubscribeMessageQueues("broker-a");
        for (TopicConfig it : env.admin().getAllTopicConfig(env.broker(), TIMEOUT_MILLIS).getTopicConfigTable().values()) {
            String name = it.getTopicName();
            if (name.matches(".*(topic|group)-.*")) {
                snapshot.topics.put(name, List.of(
                        it.getReadQueueNums(), it.getWriteQueueNums(), it.getPerm(), it.isOrder(), it.getAttributes()));
                for (int id = 0; id < it.getReadQueueNums(); id++) {
                    snapshot.queues.put(Env.queue(name, id), read(env, Env.queue(name, id)));
                }
            }
        }
        var groups = env.admin().getAllSubscriptionGroup(env.broker(), TIMEOUT_MILLIS).getSubscriptionGroupTable();
        groups.forEach((name, it) -> snapshot.groups.put(name, List.of(
                it.isConsumeEnable(), it.isConsumeBroadcastEnable(), it.isConsumeMessageOrderly(),
                it.getRetryMaxTimes(), it.getRetryQueueNums(), it.getWhichBrokerWhenConsumeSlowly())));
        snapshot.groups.keySet().removeIf(name -> !name.startsWith("group-"));
        return snapshot;
    }

    public long messages() {
        return queues.values().stream().mapToLong(run -> run.messages.size()).sum();
    }

    /** The broker has all this now, and perhaps more. */
    public void isKept(Env env) throws Exception {
        eventually(() -> equal(env.broker(), Replicas.listed(env).get(0L)));
        Snapshot now = take(env);
        topics.forEach((name, settings) -> equal(name + settings, name + now.topics.get(name)));
        groups.forEach((name, settings) -> equal(name + settings, name + now.groups.get(name)));
        queues.forEach((queue, run) -> {
            Run found = now.queues.get(queue);
            equal(queue + " from " + run.first, queue + " from " + found.first);
            for (int n = 0; n < run.messages.size(); n++) {
                equal(run.messages.get(n), n < found.messages.size() ? found.messages.get(n) : null);
            }
        });
    }

    private static Run read(Env env, MessageQueue queue) throws Exception {
        var reader = env.pullConsumer();
        var run = new Run(reader.minOffset(queue), new ArrayList<>());
        for (long end = reader.maxOffset(queue); run.first + run.messages.size() < end; ) {
            var pulled = reader.pull(queue, "*", run.first + run.messages.size(), 32);
            equal(queue + " " + PullStatus.FOUND, queue + " " + pulled.getPullStatus());
            pulled.getMsgFoundList().forEach(message -> run.messages.add(fields(message)));
        }
        return run;
    }

    private static List<?> fields(MessageExt it) {
        var properties = new TreeMap<>(it.getProperties());
        properties.remove("MAX_OFFSET");
        return List.of(it.getTopic(), it.getQueueId(), it.getQueueOffset(), it.getMsgId(),
                ((MessageClientExt) it).getOffsetMsgId(), Arrays.hashCode(it.getBody()), it.getFlag(), it.getSysFlag(),
                it.getBornTimestamp(), it.getBornHost(), it.getStoreTimestamp(), it.getReconsumeTimes(), properties);
    }
}
