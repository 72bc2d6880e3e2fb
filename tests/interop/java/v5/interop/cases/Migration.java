package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.message;

import com.alibaba.fastjson2.JSONObject;
import interop.Belongings;
import interop.Case;
import interop.Check.Action;
import interop.DataDirectory;
import interop.Env;
import interop.Member;
import interop.Replicas;
import interop.Snapshot;
import interop.Traffic;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.statictopic.LogicQueueMappingItem;
import org.apache.rocketmq.remoting.protocol.statictopic.TopicQueueMappingDetail;

/** docs/migration.md, followed on directories that RocketMQ writes. */
final class Migration {
    private static final String MOVES = "the case moves from RocketMQ to Apogee";
    /** Named after the cluster, its replies, the broker and traces. */
    private static final long BUILT_IN_TOPICS = 4;
    /** For tools and self-tests. */
    private static final long BUILT_IN_GROUPS = 2;
    /** In a record with IPv4 addresses. */
    private static final int BODY_AT = 88;

    @Case(setup = "from-4", apogeeOnly = MOVES)
    static void fromVersion4(Env env) throws Exception {
        moveOneBroker(env, false, "stop");
    }

    @Case(setup = "from-5", apogeeOnly = MOVES)
    static void fromVersion5(Env env) throws Exception {
        moveOneBroker(env, true, "stop");
    }

    @Case(setup = "from-5", apogeeOnly = MOVES)
    static void afterAKill(Env env) throws Exception {
        moveOneBroker(env, true, "kill");
    }

    /** RocketMQ deletes nothing in its first minute. */
    @Case(setup = "from-5-idle", apogeeOnly = MOVES)
    static void withExpiredSegmentsAndInterruptions(Env env) throws Exception {
        Belongings.warmUp(env);
        var directory = new DataDirectory("broker-a");
        MessageQueue emptied = env.queue();
        MessageQueue queue = env.queue();
        String group = Belongings.group(env);
        env.send(emptied, numbered("expired", 3));
        Belongings.commit(env, group, emptied, 2);
        Belongings.fill(env, queue, 12);
        List<Path> old = directory.segments().subList(0, 2);
        for (Path segment : old) {
            Files.setLastModifiedTime(segment, FileTime.from(Instant.now().minus(Duration.ofDays(4))));
        }
        eventually(Duration.ofMinutes(2), () -> equal(6L, env.admin().minOffset(queue)));
        eventually(() -> equal(3L, env.admin().minOffset(emptied)));
        Snapshot snapshot = Snapshot.take(env);
        env.control("stop", "broker-a");

        JSONObject report = directory.report();
        equal(List.of(2L << 20, 42L), figures(report, "logStart", "messages"));
        var files = directory.checksums(report.getLong("logEnd"));
        env.control("install-apogee", "broker-a");
        env.control("interrupt-adoption", "broker-a");
        env.control("start", "broker-a");
        snapshot.isKept(env);
        equal(2L, env.committed(group, emptied));
        equal(3L, env.send(emptied, message(emptied.getTopic(), "new")).getQueueOffset());
        equal(48L, env.send(queue, message(queue.getTopic(), "new")).getQueueOffset());
        env.control("stop", "broker-a");
        directory.stillHas(files, report.getLong("logEnd"));
        equal(44L, directory.report().getLong("messages"));
    }

    @Case(setup = "from-5-group", apogeeOnly = MOVES)
    static void aGroupAndThenAController(Env env) throws Exception {
        Belongings.warmUp(env);
        MessageQueue queue = env.queue();
        String group = Belongings.group(env);
        Belongings.fill(env, queue, 3);
        env.control("await-caught-up", "broker-a");
        env.control("stop", "broker-a-2");
        Belongings.fill(env, queue, 2);
        Belongings.commit(env, group, queue, 19);
        Action owed = new Belongings(env, true).timerAndTransaction();
        Snapshot snapshot = Snapshot.take(env);
        env.control("stop", "broker-a");

        Path kept = new DataDirectory("broker-a-2").segments().get(0);
        Object inode = Files.getAttribute(kept, "unix:ino");
        moveTo(env, "broker-a-2");
        moveTo(env, "broker-a");
        snapshot.isKept(env);
        equal(20L, env.send(queue, message(queue.getTopic(), "fixed roles")).getQueueOffset());
        Replicas.awaitCopy(env);
        Replicas.awaitOffset(env, "broker-a-2", group, queue, 19);
        equal(inode, Files.getAttribute(kept, "unix:ino"));

        env.control("stop", "broker-a");
        env.control("stop", "broker-a-2");
        env.control("use-controller", "broker-a");
        env.control("start", "broker-a");
        Replicas.awaitMaster(env, "broker-a");
        env.control("start", "broker-a-2");
        Replicas.awaitCopy(env);
        equal(21L, env.send(queue, message(queue.getTopic(), "controller")).getQueueOffset());
        env.control("kill", "broker-a");
        Replicas.awaitMaster(env, "broker-a-2");

        Env after = env.withMaster("broker-a-2");
        snapshot.isKept(after);
        equal(List.of("fixed roles", "controller"), bodies(after.read(queue, 22).subList(20, 22)));
        equal(19L, after.committed(group, queue));
        owed.run();
    }

    @Case(setup = "from-5-cluster", apogeeOnly = MOVES)
    static void aClusterUnderLoad(Env env) throws Exception {
        Belongings.warmUp(env);
        String topic = env.topic(2);
        env.admin().createAndUpdateKvConfig("space", "key", "value");
        Member running = env.pushConsumer(unique("group"), topic, Replicas::pollOften);
        running.awaitQueues(4);
        Traffic traffic = env.traffic(env.producer(Replicas::pollOften), topic, Traffic.Style.SYNC);
        // In this order, each system's brokers meet the other's name servers.
        for (String server : List.of("namesrv-0", "broker-a", "namesrv-1", "broker-b")) {
            env.control("stop", server);
            traffic.awaitMore();
            if (server.startsWith("broker")) {
                new DataDirectory(server).inspect(0).says("mqbroker can adopt it");
            }
            moveTo(env, server);
            env.awaitRoute(topic, 2, Env.READ_WRITE);
            traffic.awaitSpreadOver("broker-a", "broker-b");
        }
        List<String> acknowledged = traffic.stop();
        running.expectAtLeast(acknowledged);
        env.pushConsumer(unique("group"), topic).expectAtLeast(acknowledged);
        equal("value", env.admin().getKVConfig("space", "key"));
    }

    @Case(setup = "from-5-unsupported", apogeeOnly = MOVES)
    static void refusalsTouchNothing(Env env) throws Exception {
        MessageQueue queue = Env.queue(unique("topic"), 0);
        for (String broker : List.of("broker-a", "broker-b")) {
            var config = new TopicConfig(queue.getTopic(), 1, 1);
            eventually(() -> env.admin().createAndUpdateTopicConfig(env.address(broker), config));
        }
        Message light = message(queue.getTopic(), "light");
        light.putUserProperty("INNER_MULTI_DISPATCH", "%LMQ%light");
        eventually(() -> env.send(queue, light));
        eventually(() -> env.send(new MessageQueue(queue.getTopic(), "broker-b", 0), List.of("plain")));
        var fixed = new TopicQueueMappingDetail("fixed", 1, "broker-d", System.currentTimeMillis());
        TopicQueueMappingDetail.putMappingInfo(
                fixed, 0, List.of(new LogicQueueMappingItem(0, 0, "broker-d", 0, 0, -1, -1, -1)));
        eventually(() -> env.admin()
                .createStaticTopic(env.address("broker-d"), "TBW102", new TopicConfig("fixed", 1, 1), fixed, true));
        var compacted = new TopicConfig("latest", 1, 1);
        compacted.setAttributes(Map.of("+cleanup.policy", "COMPACTION"));
        eventually(() -> env.admin().createAndUpdateTopicConfig(env.address("broker-e"), compacted));

        var reasons = Map.of("broker-a", "LMQ", "broker-b", "RocksDB", "broker-c", "DLedger",
                "broker-d", "fixed is a static topic", "broker-e", "latest is a compacted topic");
        for (String broker : env.brokers.keySet()) {
            env.control("kill", broker);
        }
        for (String broker : env.brokers.keySet()) {
            new DataDirectory(broker).isRefused(reasons.get(broker));
        }
    }

    @Case(setup = "exclusive", apogeeOnly = "RocketMQ has no inspectStore")
    static void ourOwnStoreIsVerifiedAndDumped(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before", "the victim", "after"));
        List<MessageExt> stored = env.read(queue, 3);
        env.control("stop", "broker-a");
        var directory = new DataDirectory("broker-a");
        var files = directory.checksums(Long.MAX_VALUE);
        equal(List.of("Apogee", 3), List.of(directory.report().get("writer"), directory.report().get("messages")));
        long at = stored.get(1).getCommitLogOffset();
        var dump = directory.inspect(0, "--dump", "--from", "" + at);
        dump.hasRow(at, stored.get(1).getStoreSize(), "B").says(stored.get(2).getMsgId());
        check(!dump.text().contains(stored.get(0).getMsgId()), "it starts at the offset");
        equal(files, directory.checksums(Long.MAX_VALUE));

        Path segment = directory.segments().get(0);
        flip(segment, at + BODY_AT);
        directory.inspect(1).says("DAMAGE").says("" + at);
        flip(segment, at + BODY_AT);
        env.control("start", "broker-a");
    }

    private static void flip(Path path, long at) throws Exception {
        try (var file = new RandomAccessFile(path.toFile(), "rw")) {
            file.seek(at);
            int old = file.read();
            file.seek(at);
            file.write(~old);
        }
    }

    private static void moveOneBroker(Env env, boolean isVersion5, String ending) throws Exception {
        Belongings.warmUp(env);
        var directory = new DataDirectory("broker-a");
        var left = new Belongings(env, isVersion5);
        MessageQueue first = env.queue();
        List<Action> later = new ArrayList<>(List.of(left.firstRecord(first)));
        List<Action> atOnce = new ArrayList<>(List.of(left.messages(), left.topicsAndGroups()));
        if (isVersion5) {
            atOnce.add(left.pops());
        }
        long firstDue = System.currentTimeMillis() + Belongings.PENDING_MILLIS;
        later.addAll(0, List.of(left.retries(), left.transactions(), left.delays()));
        Snapshot snapshot = Snapshot.take(env);
        directory.inspect(0).says("RocketMQ is running");
        directory.refusal().says("stop it first");
        env.control("await-saved-offsets", "broker-a");
        env.control(ending, "broker-a");
        long stoppedAt = System.currentTimeMillis();
        left.rocketMqHasStopped();

        JSONObject report = directory.report();
        long end = report.getLongValue("logEnd");
        var files = directory.checksums(end);
        moveTo(env, "broker-a");
        snapshot.isKept(env);
        env.control("kill", "broker-a");
        env.control("start", "broker-a");
        snapshot.isKept(env);
        for (Action check : atOnce) {
            check.run();
        }
        for (Action check : later) {
            check.run();
        }
        // On a very slow machine, RocketMQ has delivered the first record itself.
        long fired = env.read(first, 1).get(0).getStoreTimestamp() < stoppedAt ? 1 : 0;
        env.control("stop", "broker-a");
        directory.stillHas(files, end);
        equal(List.of(isVersion5 ? 1L : 0L, 0L), figures(directory.report(), "timers", "transactions"));

        long messages = snapshot.messages() - snapshot.queues().get(first).messages().size() + fired;
        // On a slower one still, it has delivered others, which the checks above have seen arrive once.
        if (stoppedAt < firstDue) {
            equal(List.of(messages, (isVersion5 ? 5 : 3) - fired), figures(report, "messages", "timers"));
        }
        equal(List.of(snapshot.topics().size() + BUILT_IN_TOPICS, snapshot.groups().size() + BUILT_IN_GROUPS),
                figures(report, "topics", "groups"));
        equal(isVersion5 ? List.of(2L, 5L, 1L, 6L) : List.of(2L, 0L, 0L, 3L),
                figures(report, "transactions", "unacked", "modes", "offsets"));
    }

    private static void moveTo(Env env, String server) throws Exception {
        env.control("install-apogee", server);
        env.control("start", server);
    }

    private static List<Long> figures(JSONObject report, String... names) {
        return List.of(names).stream().map(report::getLong).toList();
    }
}
