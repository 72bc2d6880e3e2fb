package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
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
import org.apache.rocketmq.common.message.MessageQueue;

/** Topics and groups that come into being on first use, and the switches that forbid it. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Creation {
    @Case
    static void topicOnFirstSend(Env env) throws Exception {
        String topic = unique("topic");
        List<String> sent = env.send(topic, numbered("first", 8));
        env.awaitRoute(topic, 4, Env.READ_WRITE);
        env.pushConsumer(unique("group"), topic).expect(sent);
    }

    @Case
    static void queueCountIsCappedByTheDefaultTopic(Env env) throws Exception {
        String topic = unique("topic");
        env.producer(client -> client.setDefaultTopicQueueNums(100)).send(message(topic, "first"));
        env.awaitRoute(topic, 8, Env.READ_WRITE);
    }

    @Case
    static void groupAndRetryTopicOnFirstHeartbeat(Env env) throws Exception {
        String group = unique("group");
        Member member = env.pushConsumer(group, env.topic(1));
        env.awaitRoute("%RETRY%" + group, 1, Env.READ_WRITE);
        var connections = env.admin().examineConsumerConnectionInfo(group).getConnectionSet();
        equal(List.of(member.client.buildMQClientId()), connections.stream().map(c -> c.getClientId()).toList());
    }

    @Case(setup = "strict")
    static void topicSwitchOff(Env env) throws Exception {
        String topic = unique("topic");
        var noRoute = fails(MQClientException.class, () -> env.producer().send(message(topic, "no")));
        check(noRoute.getMessage().contains("No route info"), noRoute.getMessage());

        // Once the producer knows the broker's address, it can send past the missing route.
        env.send(env.queue(), List.of("elsewhere"));
        refused(Codes.TOPIC_NOT_EXIST, () -> env.producer().send(message(topic, "no"), Env.queue(topic, 0)));

        env.updateTopic(topic, 1, Env.READ_WRITE);
        equal(0L, env.producer().send(message(topic, "yes")).getQueueOffset());
    }

    @Case(setup = "strict")
    static void groupSwitchOff(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, List.of("waiting"));
        String group = unique("group");
        var consumer = env.pullConsumer(group, client -> {});
        refused(Codes.GROUP_NOT_EXIST, () -> consumer.pull(queue, "*", 0, 1));

        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), Compat.groupConfig(group));
        equal(sent, bodies(consumer.pull(queue, "*", 0, 1).getMsgFoundList()));
    }
}
