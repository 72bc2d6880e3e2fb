package interop.cases;

import static interop.Check.awaitClockPast;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.MqadminTool.namespace;
import static interop.MqadminTool.ownMqadmin;

import interop.Bodies;
import interop.Case;
import interop.Env;
import interop.Messages;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Retention beyond the log, with a real S3 server. Segments have 16 MiB. */
@SuppressWarnings("deprecation") // The pull consumer.
final class Archive {
    private static final byte[] NOISE = Bodies.noise(1 << 20);

    private static void send(Env env, MessageQueue queue, int count, List<String> ids) throws Exception {
        for (int n = 0; n < count; n++) {
            ids.add(env.send(queue, new Message(queue.getTopic(), NOISE)).getMsgId());
        }
    }

    private static long figure(Env env, String server, String name) throws Exception {
        return Long.parseLong(env.admin().fetchBrokerRuntimeStats(env.address(server)).getTable().get(name));
    }

    private static void awaitArchived(Env env, long mebibytes) throws Exception {
        for (String server : List.of("broker-a", "broker-a-2")) {
            eventually(() -> {
                equal(0L, figure(env, server, "remnantBytes"));
                equal(mebibytes, figure(env, server, "archiveBytes") >> 20);
            });
        }
    }

    @Case(setup = "s3", apogeeOnly = "RocketMQ has no catalog")
    static void messagesMoveToS3AndAreReadThereByEitherReplica(Env env) throws Exception {
        String space = namespace(env, "retentionTime=30d");
        env.awaitCatalog(env.address("broker-a-2"));
        env.updateTopic(space + "%orders", 1, Env.READ_WRITE);
        MessageQueue queue = Env.queue(space + "%orders", 0);
        List<String> ids = new ArrayList<>();
        send(env, queue, 5, ids);
        long between = System.currentTimeMillis() + 1;
        awaitClockPast(between);
        send(env, queue, 12, ids);
        // Fifteen fill a segment, and are more than one part of an upload.
        awaitArchived(env, 15);

        env.control("kill", "s3");
        send(env, queue, 15, ids);
        eventually(() -> check(figure(env, "broker-a", "remnantBytes") > 0, "a remnant waits"));
        eventually(() -> {
            var failure = fails(AssertionError.class, () -> ownMqadmin(env, "doctor", "--watch", "0s"));
            check(failure.getMessage().contains("cannot use its archive"), failure.getMessage());
        });
        env.control("start", "s3");
        awaitArchived(env, 30);

        for (String next : List.of("broker-a-2", "broker-a")) {
            eventually(() -> {
                List<MessageExt> read = env.read(queue, ids.size());
                equal(ids, read.stream().map(MessageExt::getMsgId).toList());
                check(read.stream().allMatch(it -> Arrays.equals(NOISE, it.getBody())), "the bodies are whole");
            });
            equal(5L, env.pullConsumer().searchOffset(queue, between));
            env.control("elect", next);
        }
        ownMqadmin(env, "setPolicy", "--namespace", space, "retentionTime=1ms");
        awaitArchived(env, 0);
        ownMqadmin(env, "findOrphans").says("Orphans: 0");
    }
}
