package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Codes.refused;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.message;

import interop.Case;
import interop.Codes;
import interop.Compat;
import interop.Env;
import interop.Member;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.CommunicationMode;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.consumer.PullAPIWrapper;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.common.message.MessageQueue;

/** A topic's read and write bits, and a group's switches. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Permissions {
    @Case
    static void readOnlyTopic(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, List.of("before"));
        env.updateTopic(queue.getTopic(), 1, PermName.PERM_READ);
        var newcomer = env.producer(client -> {});
        fails(MQClientException.class, () -> newcomer.send(message(queue.getTopic(), "after")));
        equal(sent, bodies(env.read(queue, 1)));
    }

    @Case
    static void writeOnlyTopic(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.updateTopic(queue.getTopic(), 1, PermName.PERM_WRITE);
        List<String> sent = env.send(queue, List.of("hidden"));
        refused(Codes.NO_PERMISSION, () -> env.pullConsumer().pull(queue, "*", 0, 1));
        env.updateTopic(queue.getTopic(), 1, Env.READ_WRITE);
        equal(sent, bodies(env.read(queue, 1)));
    }

    /** Operators drain a broker this way while producers still hold the old route. */
    @Case
    static void oldRoutesStillSendAtFirst(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before"));
        env.updateTopic(queue.getTopic(), 1, PermName.PERM_READ);
        env.send(queue, List.of("after"));
        equal(List.of("before", "after"), bodies(env.read(queue, 2)));
    }

    @Case(
            setup = "strict",
            apogeeOnly = "sends end writePermissionGraceMillis after the permission; RocketMQ never checks it")
    static void oldRoutesAreRefusedAfterTheGrace(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before"));
        env.updateTopic(queue.getTopic(), 1, PermName.PERM_READ);
        eventually(() -> refused(Codes.NO_PERMISSION, () -> env.send(queue, List.of("late"))));
        env.updateTopic(queue.getTopic(), 1, Env.READ_WRITE);
        env.send(queue, List.of("restored"));
    }

    @Case
    static void consumeEnable(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("held", 3));
        var config = Compat.groupConfig(unique("group"));
        config.setConsumeEnable(false);
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), config);
        Member member = env.pushConsumer(config.getGroupName(), queue.getTopic());
        member.awaitQueues(1);
        refused(Codes.NO_PERMISSION, () -> pullAsMember(member, queue));
        equal(List.of(), member.bodies());

        config.setConsumeEnable(true);
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), config);
        member.expect(sent);
    }

    @Case
    static void consumeBroadcastEnable(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("held", 3));
        var config = Compat.groupConfig(unique("group"));
        config.setConsumeBroadcastEnable(false);
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), config);
        Member member = env.pushConsumer(config.getGroupName(), queue.getTopic(), Compat::broadcast);
        member.awaitQueues(1);
        refused(Codes.NO_PERMISSION, () -> pullAsMember(member, queue));
        equal(List.of(), member.bodies());

        config.setConsumeBroadcastEnable(true);
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), config);
        member.expect(sent);
    }

    /** Makes the pull that a push consumer makes, whose refusal it would only log. */
    private static void pullAsMember(Member member, MessageQueue queue) throws Exception {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(member.client);
        new PullAPIWrapper(instance, member.client.getConsumerGroup(), false)
                .pullKernelImpl(queue, null, "TAG", 0, 0, 1, 0, 0, 0, Env.TIMEOUT_MILLIS, CommunicationMode.SYNC, null);
    }
}
