package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Messages.message;
import static interop.Messages.tagged;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** More of mqadmin: topics and their messages. */
final class MqadminTopics {
    @Case
    static void updateTopicPerm(Env env) throws Exception {
        String topic = env.topic(3);
        mqadmin(env, "updateTopicPerm", "-c", Env.CLUSTER, "-t", topic, "-p", "4")
                .says("update topic perm from 6 to 4 in " + env.broker() + " success");
        env.awaitRoute(topic, 3, 4);
    }

    @Case
    static void topicClusterListAndAllocateMQ(Env env) throws Exception {
        String topic = env.topic(2);
        mqadmin(env, "topicClusterList", "-t", topic).hasRow(Env.CLUSTER);
        // The official tool takes the queues in the order of their hashes.
        var shares = mqadmin(env, "allocateMQ", "-t", topic, "-i", "127.0.0.2,127.0.0.3");
        for (int n = 0; n < 2; n++) {
            shares.says("\"127.0.0." + (n + 2) + "\":[{")
                    .says("[{\"brokerName\":\"broker-a\",\"queueId\":" + n + ",\"topic\":\"" + topic + "\"}]");
        }
    }

    @Case
    static void updateOrderConf(Env env) throws Exception {
        String topic = env.topic(2);
        mqadmin(env, "updateOrderConf", "-t", topic, "-m", "put", "-v", "broker-a:2").says("update orderConf success");
        mqadmin(env, "updateOrderConf", "-t", topic, "-m", "get").says("orderConf=[broker-a:2]");
        mqadmin(env, "updateOrderConf", "-t", topic, "-m", "delete").says("delete orderConf success");
        fails(MQClientException.class, () -> env.admin().getKVConfig("ORDER_TOPIC_CONFIG", topic));
    }

    @Case
    static void queryMsgByUniqueKeyAndByOffset(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        env.send(queue, List.of("before"));
        String id = env.send(queue, tagged(topic, "tag", "wanted")).getMsgId();
        eventually(() -> env.admin().viewMessage(topic, id));
        for (var output : List.of(
                mqadmin(env, "queryMsgByUniqueKey", "-t", topic, "-i", id),
                mqadmin(env, "queryMsgByOffset", "-t", topic, "-b", "broker-a", "-i", "0", "-o", "1"))) {
            output.hasRow("Topic:", topic).hasRow("Tags:", "[tag]").hasRow("Queue Offset:", 1).says(id);
        }
    }

    @Case
    static void queryCq(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, numbered("entry", 3));
        MessageExt second = env.read(queue, 3).get(1);
        mqadmin(env, "queryCq", "-t", queue.getTopic(), "-q", "0", "-i", "1", "-c", "1")
                .hasRow("max: 3, min: 0")
                .hasRow("idx: 1")
                .says("physicOffset=" + second.getCommitLogOffset() + ", physicSize=" + second.getStoreSize());
    }

    @Case
    static void printMsgAndPrintMsgByQueue(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        env.send(queue, message(topic, "unpaid"));
        String id = env.send(queue, tagged(topic, "paid", "first")).getMsgId();
        env.send(queue, tagged(topic, "paid", "second"));
        var output = mqadmin(env, "printMsg", "-t", topic, "-s", "paid").hasRow("MSGID:", id).says("BODY: second");
        check(!output.text().contains("unpaid"), "only the tag's messages in: " + output.text());
        mqadmin(env, "printMsgByQueue", "-t", topic, "-a", "broker-a", "-i", "0", "-p", "true", "-d", "true", "-f", "true")
                .says("BODY: unpaid")
                .hasRow("Tag:", "paid", "Count:", 2);
    }

    @Case
    static void checkMsgSendRT(Env env) throws Exception {
        String topic = env.topic(2);
        mqadmin(env, "checkMsgSendRT", "-t", topic, "-a", "4", "-s", "10").hasRow("broker-a", 1, true).says("Avg RT: ");
        equal(10, env.read(Env.queue(topic, 1), 2).get(0).getBody().length);
    }

    @Case
    static void sendMsgStatus(Env env) throws Exception {
        var output = mqadmin(env, "sendMsgStatus", "-b", "broker-a", "-c", "3");
        equal(3, output.text().split("sendStatus=SEND_OK", -1).length - 1);
    }
}
