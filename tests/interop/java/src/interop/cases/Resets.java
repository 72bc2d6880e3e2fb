package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.awaitClockPast;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Compat;
import interop.Env;
import interop.Member;
import interop.Quick;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/** Resetting a group's offsets by time, with the official mqadmin and its library. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer.
final class Resets {
    /** A queue with two messages from before {@code time} and three from after it. */
    private record History(MessageQueue queue, List<String> early, long time, List<String> late) {
        static History write(Env env) throws Exception {
            MessageQueue queue = env.queue();
            List<String> early = env.send(queue, numbered("early", 2));
            long time = System.currentTimeMillis() + 1;
            awaitClockPast(time);
            return new History(queue, early, time, env.send(queue, numbered("late", 3)));
        }

        List<String> all() {
            return concat(early, late);
        }

        void resetByTool(Env env, String group) throws Exception {
            mqadmin(env, "resetOffsetByTime", "-g", group, "-t", queue.getTopic(), "-s", "" + time)
                    .hasRow("broker-a", 0, early.size());
        }

        /** The call that the tool makes, without the seconds that it takes to start and stop. */
        long reset(Env env, String group, long when) throws Exception {
            return env.admin().resetOffsetByTimestamp(queue.getTopic(), group, when, true).get(queue);
        }
    }

    @Case(setup = Quick.SETUP)
    static void anOnlineGroupGoesBack(Env env) throws Exception {
        History history = History.write(env);
        String group = unique("group");
        Member member = env.pushConsumer(group, history.queue.getTopic());
        member.expect(history.all());
        member.commitAll(env);

        history.resetByTool(env, group);
        // RocketMQ says nothing until the held pull ends, which a new message brings about.
        List<String> again = concat(history.late, env.send(history.queue, List.of("new")));
        expectAfterRebalance(member, concat(history.all(), again));
        member.commitAll(env);
    }

    @Case(setup = Quick.SETUP)
    static void anOfflineGroupGoesForwardAndBack(Env env) throws Exception {
        History history = History.write(env);
        String group = createGroup(env);
        env.admin().updateConsumeOffset(env.broker(), group, history.queue, 1);

        equal(5L, history.reset(env, group, System.currentTimeMillis() + 1));
        equal(5L, env.committed(group, history.queue));
        history.resetByTool(env, group);
        equal(2L, env.committed(group, history.queue));
        expectAfterRebalance(env.pushConsumer(group, history.queue.getTopic()), history.late);
    }

    /** A pull consumer ignores the broker's notice, and goes on from where it was. */
    @Case(setup = Quick.SETUP)
    static void aStaleCommitDoesNotUndoIt(Env env) throws Exception {
        History history = History.write(env);
        MessageQueue queue = history.queue;
        String group = createGroup(env);
        DefaultMQPullConsumer consumer = env.pullConsumer(group, client -> {});
        equal(5L, consumer.pull(queue, "*", 0, 32).getNextBeginOffset());
        env.admin().updateConsumeOffset(env.broker(), group, queue, 5);

        equal(2L, history.reset(env, group, history.time));
        env.admin().updateConsumeOffset(env.broker(), group, queue, 5);
        equal(2L, env.committed(group, queue));
        PullResult told = consumer.pull(queue, "*", 5, 32);
        equal(List.of(PullStatus.OFFSET_ILLEGAL, 2L), List.of(told.getPullStatus(), told.getNextBeginOffset()));

        equal(history.late, bodies(consumer.pull(queue, "*", 2, 32).getMsgFoundList()));
        env.admin().updateConsumeOffset(env.broker(), group, queue, 5);
        equal(5L, env.committed(group, queue));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ tells only the first member that pulls")
    static void everyBroadcastMemberGoesBack(Env env) throws Exception {
        History history = History.write(env);
        String group = unique("group");
        String topic = history.queue.getTopic();
        List<Member> members = List.of(
                env.pushConsumer(group, topic, Compat::broadcast), env.pushConsumer(group, topic, Compat::broadcast));
        for (Member member : members) {
            member.expect(history.all());
        }
        equal(2L, history.reset(env, group, history.time));
        for (Member member : members) {
            member.expect(concat(history.all(), history.late));
        }
    }

    private static String createGroup(Env env) throws Exception {
        String group = unique("group");
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), Compat.groupConfig(group));
        return group;
    }

    /** Told that its offset has moved, a 4.x client drops the queue for 10 s and then until a rebalance. */
    private static void expectAfterRebalance(Member member, List<String> bodies) throws Exception {
        eventually(() -> {
            member.refresh();
            sameElements(bodies, member.bodies());
        });
    }
}
