package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.awaitClockPast;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Messages.message;
import static interop.MqadminTool.namespace;
import static interop.MqadminTool.ownMqadmin;

import interop.Case;
import interop.Compat;
import interop.Env;
import interop.Member;
import interop.MqadminTool;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** What stock clients make of a namespace's policy. */
@SuppressWarnings("deprecation") // 5.x prefers namespaceV2, which leaves names as they are.
final class Policies {
    private static final String WHY = "RocketMQ has no catalog";

    /** Creates the topic "orders", with one queue on each broker, and returns that of broker-a. */
    private static MessageQueue orders(Env env, String space) throws Exception {
        env.updateTopic(space + "%orders", 1, Env.READ_WRITE);
        return Env.queue(space + "%orders", 0);
    }

    /** Gives the group "billing" progress at the start of the queue. */
    private static void begin(Env env, String space, MessageQueue queue) throws Exception {
        env.admin().updateConsumeOffset(env.broker(), space + "%billing", queue, 0);
    }

    private static Member billing(Env env, String space) throws Exception {
        return env.pushConsumer("billing", "orders", client -> client.setNamespace(space));
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void ttlSkipsWhatIsOldAndCountsFromTheDueTime(Env env) throws Exception {
        String space = namespace(env, "ttl=2s");
        MessageQueue queue = orders(env, space);
        begin(env, space, queue);
        env.send(queue, numbered("old", 3));
        awaitClockPast(System.currentTimeMillis() + 2000);
        Member member = billing(env, space);
        member.awaitQueues(2);
        Message delayed = message(queue.getTopic(), "delayed");
        delayed.setDelayTimeLevel(5);
        env.send(queue, delayed);
        member.expect(List.of("delayed"));
        ownMqadmin(env, "consumerProgress", "-g", space + "%billing").says("Expired Total: 3");
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void aFullBacklogRefusesUntilItIsConsumed(Env env) throws Exception {
        String space = namespace(env, "backlogQuota=1B");
        MessageQueue queue = orders(env, space);
        begin(env, space, queue);
        env.send(queue, List.of("first"));
        var refusal = fails(MQBrokerException.class, () -> env.send(queue, List.of("refused")));
        check(refusal.getMessage().contains("backlogQuota"), refusal.getMessage());
        Member member = billing(env, space);
        member.expect(List.of("first"));
        member.commitAll(env);
        env.send(queue, List.of("second"));
        member.expect(List.of("first", "second"));
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void aRunningConsumerGoesOnBehindAnEviction(Env env) throws Exception {
        String space = namespace(env, "backlogQuota=1B", "backlogPolicy=consumer_backlog_eviction");
        MessageQueue queue = orders(env, space);
        begin(env, space, queue);
        env.send(queue, List.of("evicted", "evicted too", "newest"));
        eventually(() -> equal(2L, env.committed(space + "%billing", queue)));
        Member member = billing(env, space);
        member.expect(List.of("newest"));
        env.send(queue, numbered("rush", 50));
        member.expectAtLeast(env.send(queue, List.of("last")));
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void aBodyIsCheckedWhateverCompressedIt(Env env) throws Exception {
        String space = namespace(env, "schemaValidation=true");
        MessageQueue queue = orders(env, space);
        Path schema = MqadminTool.scratch();
        Files.writeString(schema, "{\"properties\": {\"total\": {\"type\": \"number\"}}}");
        ownMqadmin(env, "updateSchema", "-t", queue.getTopic(), "--file", schema.toString());
        env.awaitCatalog(env.broker());
        for (CompressionType codec : Compat.CODECS) {
            DefaultMQProducer producer = env.producer(client -> Compat.compress(client, codec));
            String padding = " ".repeat(10_000);
            producer.send(message(queue.getTopic(), "{\"total\": 5}" + padding), queue);
            Message wrong = message(queue.getTopic(), "{\"total\": \"five\"}" + padding);
            var refusal = fails(MQBrokerException.class, () -> producer.send(wrong, queue));
            check(refusal.getResponseCode() == 13 && refusal.getMessage().contains("at /total"), refusal.getMessage());
        }
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void producersCreateTopicsUpToTheLimit(Env env) throws Exception {
        String space = namespace(env, "maxTopics=1");
        var producer = env.producer(client -> client.setNamespace(space));
        for (String body : numbered("first", 20)) {
            producer.send(message("first", body));
        }
        fails(Exception.class, () -> producer.send(message("second", "refused")));
        check(!ownMqadmin(env, "topicList").text().contains(space + "%second"), "there is no second topic");
    }

    @Case(setup = "catalog", apogeeOnly = WHY)
    static void aConnectedConsumerDoesNotBringADeletedNamespaceBack(Env env) throws Exception {
        String space = namespace(env, "ttl=1d");
        orders(env, space);
        Member member = billing(env, space);
        member.awaitQueues(2);
        ownMqadmin(env, "deleteTenant", "--tenant", space, "--force").says("delete group [" + space + "%billing]");
        member.refresh();
        member.heartbeat();
        for (String list : List.of("topicList", "namespaceList")) {
            check(!ownMqadmin(env, list).text().contains(space), list + " lacks it");
        }
        var groups = env.admin().getAllSubscriptionGroup(env.broker(), Env.TIMEOUT_MILLIS);
        check(!groups.getSubscriptionGroupTable().containsKey(space + "%billing"), "its group is gone");
    }
}
