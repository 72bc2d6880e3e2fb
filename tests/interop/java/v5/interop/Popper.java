package interop;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.TIMEOUT_MILLIS;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.AckCallback;
import org.apache.rocketmq.client.consumer.AckResult;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.consumer.PopCallback;
import org.apache.rocketmq.client.consumer.PopResult;
import org.apache.rocketmq.client.consumer.PopStatus;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.common.constant.ConsumeInitMode;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.header.AckMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.ChangeInvisibleTimeRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.ExtraInfoUtil;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** A group that pops and acks by single calls to the client's lowest layer, as RocketMQ's proxy does. */
public final class Popper {
    /** An invisible time that no case outlasts. */
    public static final long LONG_MILLIS = 600_000;

    public final String group = Env.unique("group");
    private final String topic;
    private final String broker;
    private final MQClientAPIImpl api;

    public Popper(Env env, String topic) throws Exception {
        this(env, topic, config -> {});
    }

    public Popper(Env env, String topic, Consumer<SubscriptionGroupConfig> options) throws Exception {
        this.topic = topic;
        broker = env.broker();
        api = env.connection().getMQClientAPIImpl();
        SubscriptionGroupConfig config = Compat.groupConfig(group);
        options.accept(config);
        env.admin().createAndUpdateSubscriptionGroupConfig(broker, config);
    }

    public static String handle(MessageExt message) {
        return message.getProperty("POP_CK");
    }

    /** When the broker lent the message out, by its own account. */
    public static long poppedAt(MessageExt message) {
        return ExtraInfoUtil.getPopTime(ExtraInfoUtil.split(handle(message)));
    }

    /** One request: up to 32 from any queue, from the first offset, without waiting, unless the options differ. */
    public CompletableFuture<List<MessageExt>> popLater(Consumer<PopMessageRequestHeader> options) throws Exception {
        var request = new PopMessageRequestHeader();
        request.setConsumerGroup(group);
        request.setTopic(topic);
        request.setQueueId(-1);
        request.setMaxMsgNums(32);
        request.setInvisibleTime(LONG_MILLIS);
        request.setInitMode(ConsumeInitMode.MIN);
        request.setBornTime(System.currentTimeMillis());
        options.accept(request);
        var popped = new CompletableFuture<List<MessageExt>>();
        api.popMessageAsync("broker-a", broker, request, request.getPollTime() + TIMEOUT_MILLIS, new PopCallback() {
            @Override
            public void onSuccess(PopResult result) {
                popped.complete(result.getPopStatus() == PopStatus.FOUND ? result.getMsgFoundList() : List.of());
            }

            @Override
            public void onException(Throwable failure) {
                popped.completeExceptionally(failure);
            }
        });
        return popped;
    }

    public List<MessageExt> pop(Consumer<PopMessageRequestHeader> options) throws Exception {
        return popLater(options).get();
    }

    /** Pops until it has this many, and fails if it gets more. */
    public List<MessageExt> take(int count, Consumer<PopMessageRequestHeader> options) throws Exception {
        List<MessageExt> taken = new ArrayList<>();
        eventually(() -> {
            taken.addAll(pop(options));
            check(taken.size() >= count, count + " messages in " + Messages.bodies(taken));
        });
        check(taken.size() == count, "only " + count + " messages in " + Messages.bodies(taken));
        return taken;
    }

    public List<MessageExt> take(int count, long invisibleMillis) throws Exception {
        return take(count, request -> request.setInvisibleTime(invisibleMillis));
    }

    public void ack(MessageExt message) throws Exception {
        equal(AckStatus.OK, ack(handle(message)));
    }

    public AckStatus ack(String handle) throws Exception {
        String[] parts = ExtraInfoUtil.split(handle);
        var request = new AckMessageRequestHeader();
        request.setConsumerGroup(group);
        request.setTopic(ExtraInfoUtil.getRealTopic(parts, topic, group));
        request.setQueueId(ExtraInfoUtil.getQueueId(parts));
        request.setOffset(ExtraInfoUtil.getQueueOffset(parts));
        request.setExtraInfo(handle);
        var answer = new Answer();
        api.ackMessageAsync(broker, TIMEOUT_MILLIS, answer, request);
        return answer.get().getStatus();
    }

    public void ackTogether(List<MessageExt> messages) throws Exception {
        var answer = new Answer();
        List<String> handles = messages.stream().map(Popper::handle).toList();
        api.batchAckMessageAsync(broker, TIMEOUT_MILLIS, answer, topic, group, handles);
        equal(AckStatus.OK, answer.get().getStatus());
    }

    /** Changes the invisible time, counted from now. The result has the new handle. */
    public AckResult hideFor(String handle, long invisibleMillis) throws Exception {
        String[] parts = ExtraInfoUtil.split(handle);
        var request = new ChangeInvisibleTimeRequestHeader();
        request.setConsumerGroup(group);
        request.setTopic(ExtraInfoUtil.getRealTopic(parts, topic, group));
        request.setQueueId(ExtraInfoUtil.getQueueId(parts));
        request.setOffset(ExtraInfoUtil.getQueueOffset(parts));
        request.setExtraInfo(handle);
        request.setInvisibleTime(invisibleMillis);
        var answer = new Answer();
        api.changeInvisibleTimeAsync("broker-a", broker, request, TIMEOUT_MILLIS, answer);
        return answer.get();
    }

    /** What consumerProgress would print as the total difference. */
    public long lag() throws Exception {
        return api.getConsumeStats(broker, group, topic, TIMEOUT_MILLIS).computeTotalDiff();
    }

    private static final class Answer extends CompletableFuture<AckResult> implements AckCallback {
        @Override
        public void onSuccess(AckResult result) {
            complete(result);
        }

        @Override
        public void onException(Throwable failure) {
            completeExceptionally(failure);
        }
    }
}
