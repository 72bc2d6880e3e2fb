package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Replicas;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.impl.consumer.PullResultExt;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/** A master and a slave with fixed roles. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer, and a push consumer's offset store.
final class Slaves {
    private static final String MASTER = "broker-a";
    private static final String SLAVE = "broker-a-2";

    @Case(setup = "sync-slave")
    static void sendOkMeansThatTheSlaveHasIt(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Replicas.awaitCopy(env);
        env.control("pause", SLAVE);
        equal(SendStatus.FLUSH_SLAVE_TIMEOUT, send(env, queue, "late"));
        env.control("resume", SLAVE);
        env.control("await-caught-up", SLAVE);

        List<String> sent = env.send(queue.getTopic(), numbered("copied", 50));
        env.control("kill", MASTER);
        Replicas.awaitNoMaster(env);
        env.pushConsumer(unique("group"), queue.getTopic()).expect(concat(List.of("late"), sent));
    }

    @Case(setup = "sync-slave", apogeeOnly = "without a slave, RocketMQ 5 waits and says FLUSH_SLAVE_TIMEOUT")
    static void aSyncMasterSaysWhenItHasNoSlave(Env env) throws Exception {
        MessageQueue queue = env.queue();
        equal(SendStatus.SEND_OK, send(env, queue, "with"));
        env.control("kill", SLAVE);
        eventually(() -> equal(SendStatus.SLAVE_NOT_AVAILABLE, send(env, queue, "without")));
        env.control("start", SLAVE);
        env.control("await-caught-up", SLAVE);
        equal(SendStatus.SEND_OK, send(env, queue, "with again"));
    }

    /** One consumer runs throughout. The other starts when there is only the slave to ask for its offset. */
    @Case(setup = "async-slave")
    static void consumersGoOnFromTheSlave(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        Member running = env.pushConsumer(unique("group"), queue.getTopic(), Replicas::pollOften);
        List<String> before = env.send(queue, numbered("before", 10));
        running.expect(before);
        consumeAndLeave(env, group, queue, before);
        running.client.suspend();
        List<String> waiting = env.send(queue, numbered("waiting", 10));
        loseTheMaster(env, group, queue, before.size());

        running.client.resume();
        env.pushConsumer(group, queue.getTopic()).expect(waiting);
        running.expect(concat(before, waiting));

        env.control("start", MASTER);
        Replicas.awaitMaster(env, MASTER);
        List<String> after = env.send(queue, numbered("after", 10));
        running.expect(concat(concat(before, waiting), after));
    }

    /** The consumer has left by then, so only the slave knows how far the group came. */
    @Case(setup = "async-slave", apogeeOnly = "RocketMQ's master returns with the offsets that it had")
    static void theReturningMasterRewindsNobody(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("group");
        consumeAndLeave(env, group, queue, env.send(queue, numbered("before", 10)));
        List<String> waiting = env.send(queue, numbered("waiting", 5));
        loseTheMaster(env, group, queue, 10);

        Member member = env.pushConsumer(group, queue.getTopic());
        member.expect(waiting);
        eventually(() -> {
            member.client.getOffsetStore().persistAll(Set.of(queue));
            equal(15L, env.committed(group, queue));
        });
        member.client.shutdown();

        env.control("start", MASTER);
        Replicas.awaitMaster(env, MASTER);
        Member next = env.pushConsumer(group, queue.getTopic());
        next.expect(env.send(queue, numbered("after", 5)));
    }

    @Case(setup = "slave-reads")
    static void aLaggingReaderIsSteeredToTheSlave(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("backlog", 20));
        Replicas.awaitCopy(env);
        equal(1L, suggestion(env.pullConsumer().pull(queue, "*", 0, 1)));
        env.control("pause", MASTER); // Only the slave can answer now.
        equal(sent.subList(1, 6), bodies(env.pullConsumer().pull(queue, "*", 1, 5).getMsgFoundList()));
    }

    @Case(setup = "async-slave")
    static void byDefaultReadersStayWithTheMaster(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, numbered("backlog", 20));
        equal(0L, suggestion(env.pullConsumer().pull(queue, "*", 0, 1)));
    }

    private static SendStatus send(Env env, MessageQueue queue, String body) throws Exception {
        return env.producer().send(message(queue.getTopic(), body), queue).getSendStatus();
    }

    private static long suggestion(PullResult pulled) {
        return ((PullResultExt) pulled).getSuggestWhichBrokerId();
    }

    private static void consumeAndLeave(Env env, String group, MessageQueue queue, List<String> bodies)
            throws Exception {
        Member member = env.pushConsumer(group, queue.getTopic());
        member.expect(bodies);
        member.commitAll(env);
        member.client.shutdown();
    }

    /** Kills the master once the slave has the topic, its messages and the group's offset. */
    private static void loseTheMaster(Env env, String group, MessageQueue queue, long offset) throws Exception {
        Replicas.awaitCopy(env);
        Replicas.awaitOffset(env, SLAVE, group, queue, offset);
        env.control("kill", MASTER);
        Replicas.awaitNoMaster(env);
        env.connection().updateTopicRouteInfoFromNameServer(queue.getTopic());
    }
}
