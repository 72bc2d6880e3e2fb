package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Codes.refused;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.tagged;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Codes;
import interop.Compat;
import interop.Env;
import interop.Member;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** mqadmin. Each command's effect is also checked through the clients. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Mqadmin {
    @Case(apogeeOnly = Compat.CLUSTER_LIST_DIFFERENCE)
    static void clusterList(Env env) throws Exception {
        mqadmin(env, "clusterList").hasRow(Env.CLUSTER, "broker-a", 0, env.broker()).says(" V5_");
    }

    @Case
    static void updateTopicAndDeleteTopic(Env env) throws Exception {
        String topic = unique("topic");
        mqadmin(env, "updateTopic", "-c", Env.CLUSTER, "-t", topic, "-r", "3", "-w", "3")
                .says("create topic to " + env.broker() + " success");
        env.awaitRoute(topic, 3, Env.READ_WRITE);
        env.send(Env.queue(topic, 0), List.of("doomed"));

        mqadmin(env, "deleteTopic", "-c", Env.CLUSTER, "-t", topic).says("from NameServer success");
        eventually(() -> {
            var gone = fails(MQClientException.class, () -> env.admin().examineTopicRouteInfo(topic));
            equal(Codes.TOPIC_NOT_EXIST, gone.getResponseCode());
        });
        env.updateTopic(topic, 1, Env.READ_WRITE);
        equal(PullStatus.NO_NEW_MSG, env.pullConsumer().pull(Env.queue(topic, 0), "*", 0, 1).getPullStatus());
    }

    @Case
    static void topicList(Env env) throws Exception {
        String topic = env.topic(1);
        mqadmin(env, "topicList").hasRow(topic).hasRow("TBW102");
    }

    @Case
    static void topicRoute(Env env) throws Exception {
        mqadmin(env, "topicRoute", "-t", env.topic(3))
                .withoutSpaces()
                .says("\"" + env.broker() + "\"")
                .says("\"brokerName\":\"broker-a\"")
                .says("\"readQueueNums\":3")
                .says("\"perm\":6");
    }

    @Case
    static void topicStatus(Env env) throws Exception {
        String topic = env.topic(2);
        MessageQueue queue = Env.queue(topic, 1);
        env.send(queue, numbered("status", 3));
        String updated = UtilAll.timeMillisToHumanString2(env.read(queue, 3).get(2).getStoreTimestamp());
        mqadmin(env, "topicStatus", "-t", topic).hasRow("broker-a", 0, 0, 0).hasRow("broker-a", 1, 0, 3, updated);
    }

    @Case
    static void updateSubGroup(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        mqadmin(env, "updateSubGroup", "-c", Env.CLUSTER, "-g", group, "-s", "false")
                .says("create subscription group to " + env.broker() + " success");
        refused(Codes.NO_PERMISSION, () -> env.pullConsumer(group, client -> {}).pull(queue, "*", 0, 1));
    }

    @Case
    static void sendMessage(Env env) throws Exception {
        MessageQueue queue = env.queue();
        var output = mqadmin(env, "sendMessage", "-t", queue.getTopic(), "-p", "by hand", "-k", "key", "-c", "tag");
        MessageExt stored = env.read(queue, 1).get(0);
        output.hasRow("broker-a", 0, "SEND_OK", stored.getMsgId());
        equal(List.of("by hand", "key", "tag"), List.of(body(stored), stored.getKeys(), stored.getTags()));
    }

    @Case
    static void consumeMessage(Env env) throws Exception {
        String topic = env.topic(2);
        List<String> sent = concat(
                env.send(Env.queue(topic, 0), numbered("left", 2)),
                env.send(Env.queue(topic, 1), numbered("right", 2)));
        var output = mqadmin(env, "consumeMessage", "-t", topic);
        sent.forEach(body -> output.says("BODY: " + body));
    }

    @Case
    static void consumerProgressAndConnection(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        String group = unique("group");
        Member member = env.pushConsumer(group, topic);
        member.expect(env.send(queue, numbered("done", 3)));
        member.commitAll(env);
        env.awaitRoute("%RETRY%" + group, 1, Env.READ_WRITE);
        mqadmin(env, "consumerConnection", "-g", group)
                .says(member.client.buildMQClientId())
                .says(" JAVA ")
                .says(MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION))
                .hasRow(topic, "*")
                .hasRow("ConsumeType:", "CONSUME_PASSIVELY")
                .hasRow("MessageModel:", "CLUSTERING")
                .hasRow("ConsumeFromWhere:", "CONSUME_FROM_FIRST_OFFSET");

        member.client.shutdown();
        env.send(queue, numbered("waiting", 4));
        mqadmin(env, "consumerProgress", "-g", group).hasRow(topic, "broker-a", 0, 7, 3, 4).says("Diff Total: 4");
    }

    @Case
    static void queryMsgById(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before"));
        String id = env.send(queue, tagged(queue.getTopic(), "tag", "wanted")).getOffsetMsgId();
        mqadmin(env, "queryMsgById", Compat.queryMsgByIdArguments(queue.getTopic(), id).toArray(String[]::new))
                .hasRow("OffsetID:", id)
                .hasRow("Topic:", queue.getTopic())
                .hasRow("Tags:", "[tag]")
                .hasRow("Queue Offset:", 1)
                .hasRow("Store Host:", env.broker());
    }

    @Case
    static void queryMsgByKey(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before"));
        Message message = message(queue.getTopic(), "wanted");
        message.setKeys("key");
        String id = env.send(queue, message).getMsgId();
        eventually(() -> env.admin().queryMessage(queue.getTopic(), "key", 1, 0, Long.MAX_VALUE));
        mqadmin(env, "queryMsgByKey", "-t", queue.getTopic(), "-k", "key").hasRow(id, 0, 1);
    }

    @Case(setup = "two-masters")
    static void wipeWritePermAndAddWritePerm(Env env) throws Exception {
        String topic = env.topic(1);
        var wiped = mqadmin(env, "wipeWritePerm", "-b", "broker-b");
        for (String namesrv : env.namesrvAddr.split(";")) {
            wiped.says("in name server[" + namesrv + "] OK");
        }
        List<String> sent = env.send(topic, numbered("drained", 4));
        equal(sent, bodies(env.read(Env.queue(topic, 0), 4)));
        equal(2, env.pullConsumer().fetchSubscribeMessageQueues(topic).size());

        mqadmin(env, "addWritePerm", "-b", "broker-b").says("] OK");
        env.awaitRoute(topic, 1, Env.READ_WRITE);
    }

    @Case
    static void updateKvConfigAndDeleteKvConfig(Env env) throws Exception {
        String namespace = unique("namespace");
        mqadmin(env, "updateKvConfig", "-s", namespace, "-k", "key", "-v", "a value").says("success");
        equal("a value", env.admin().getKVConfig(namespace, "key"));
        equal(Map.of("key", "a value"), env.admin().getKVListByNamespace(namespace).getTable());

        mqadmin(env, "deleteKvConfig", "-s", namespace, "-k", "key").says("success");
        var gone = fails(MQClientException.class, () -> env.admin().getKVConfig(namespace, "key"));
        equal(Codes.QUERY_NOT_FOUND, gone.getResponseCode());
    }
}
