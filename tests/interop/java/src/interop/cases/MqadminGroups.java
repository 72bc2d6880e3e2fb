package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import interop.Member;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageQueue;

/** More of mqadmin: groups and their clients. */
final class MqadminGroups {
    @Case
    static void getConsumerConfigAndDeleteSubGroup(Env env) throws Exception {
        String group = unique("group");
        mqadmin(env, "updateSubGroup", "-b", env.broker(), "-g", group, "-r", "7");
        mqadmin(env, "getConsumerConfig", "-g", group).says(Env.CLUSTER + ":broker-a").hasRow("retryMaxTimes", "=", 7);
        mqadmin(env, "deleteSubGroup", "-c", Env.CLUSTER, "-g", group)
                .says("delete subscription group [" + group + "] from broker [" + env.broker() + "]");
    }

    @Case(apogeeOnly = "RocketMQ 5.5.0 still lists the group afterwards")
    static void deletedGroupIsNotListed(Env env) throws Exception {
        String group = unique("group");
        mqadmin(env, "updateSubGroup", "-b", env.broker(), "-g", group);
        mqadmin(env, "deleteSubGroup", "-c", Env.CLUSTER, "-g", group);
        var groups = env.admin().getAllSubscriptionGroup(env.broker(), Env.TIMEOUT_MILLIS).getSubscriptionGroupTable();
        check(!groups.containsKey(group), "the group is gone");
    }

    @Case
    static void consumerStatus(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        Member member = env.pushConsumer(group, queue.getTopic());
        member.expect(env.send(queue, numbered("done", 3)));
        member.awaitRetryQueue();
        String id = member.client.buildMQClientId();
        mqadmin(env, "consumerStatus", "-g", group).says(id).says("Same subscription").says("Rebalance OK");
        mqadmin(env, "consumerStatus", "-g", group, "-i", id).says("#Consumer Offset#").hasRow(queue.getTopic(), "broker-a", 0, 3);
    }

    @Case
    static void producerConnectionAndProducer(Env env) throws Exception {
        String topic = env.topic(1);
        DefaultMQProducer producer = env.producer();
        env.introduce(producer, topic);
        String group = producer.getProducerGroup();
        mqadmin(env, "producerConnection", "-g", group, "-t", topic).hasRow("0001", producer.buildMQClientId());
        mqadmin(env, "producer", "-b", env.broker())
                .says("producer group (" + group + ") instance : clientId=" + producer.buildMQClientId());
    }

    @Case
    static void statsAllAndCloneGroupOffsetAndSkipAccumulatedMessage(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        String group = unique("group");
        Member member = env.pushConsumer(group, topic);
        member.expect(env.send(queue, numbered("done", 3)));
        member.commitAll(env);
        env.awaitRoute("%RETRY%" + group, 1, Env.READ_WRITE);
        member.client.shutdown();
        env.send(queue, numbered("waiting", 4));
        mqadmin(env, "statsAll", "-t", topic).hasRow(topic, group, 4);

        String copy = unique("group");
        mqadmin(env, "updateSubGroup", "-b", env.broker(), "-g", copy);
        mqadmin(env, "cloneGroupOffset", "-s", group, "-d", copy, "-t", topic).says("clone group offset success");
        equal(3L, env.committed(copy, queue));
        mqadmin(env, "skipAccumulatedMessage", "-g", group, "-t", topic).hasRow("broker-a", 0, 7);
        eventually(() -> equal(7L, env.committed(group, queue)));
    }
}
