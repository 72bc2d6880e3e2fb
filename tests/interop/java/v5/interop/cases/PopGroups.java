package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.notBefore;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.body;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Member.Delivery;
import interop.Popper;
import interop.Quick;
import interop.Replicas;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.message.MessageRequestMode;

/** Push consumers that let the broker assign their queues, and pop if the group's mode says so. */
final class PopGroups {
    /** The client's own first step of back-off, which it sets as the invisible time. */
    private static final long FIRST_RETRY_MILLIS = 10_000;

    @Case(setup = Quick.SETUP)
    static void moreConsumersThanQueues(Env env) throws Exception {
        String topic = env.topic(1);
        String group = unique("group");
        mqadmin(env, "setConsumeMode", "-c", Env.CLUSTER, "-t", topic, "-g", group, "-m", "POP")
                .says("set consume mode to " + env.broker() + " success");
        List<Member> members = List.of(join(env, group, topic), join(env, group, topic), join(env, group, topic));

        List<String> sent = new ArrayList<>();
        eventually(() -> {
            sent.addAll(env.send(topic, numbered("from-" + sent.size(), 20)));
            check(members.stream().noneMatch(member -> member.bodies().isEmpty()), "every member has a share");
        });
        eventually(() -> sameElements(sent, members.stream().flatMap(member -> member.bodies().stream()).toList()));
        members.forEach(member -> member.received().forEach(m -> check(Popper.handle(m) != null, "it was popped")));
        awaitNoLag(env, group, topic);
    }

    @Case(setup = Quick.SETUP)
    static void onlyTheFailedMessageReturns(Env env) throws Exception {
        String topic = env.topic(2);
        String group = unique("group");
        setPopMode(env, group, topic);
        Member member = join(env, group, topic);
        member.failWhen(message -> body(message).equals("job-3") && message.getReconsumeTimes() == 0);
        List<String> expected = new ArrayList<>(env.send(topic, numbered("job", 10)));

        List<Delivery> tries = member.awaitDeliveries("job-3", 2);
        equal(List.of(1, topic), List.of(tries.get(1).reconsumeTimes(), tries.get(1).message().getTopic()));
        notBefore(tries.get(0).atMillis() + FIRST_RETRY_MILLIS, tries.get(1).atMillis());
        expected.add("job-3");
        member.expect(expected);
        awaitNoLag(env, group, topic);
    }

    /** With no mode set the broker deals out queues to pull, and POP goes on from the offsets committed. */
    @Case(setup = Quick.SETUP)
    static void aGroupMovesFromPullToPop(Env env) throws Exception {
        String topic = env.topic(2);
        String group = unique("group");
        List<Member> pullers = List.of(join(env, group, topic), join(env, group, topic));
        eventually(() -> {
            pullers.forEach(Member::refresh);
            sameElements(
                    List.of(Env.queue(topic, 0), Env.queue(topic, 1)),
                    pullers.stream().flatMap(member -> member.queues().stream()).toList());
            equal(1, pullers.get(0).queues().size());
        });
        for (Member member : pullers) {
            MessageQueue queue = member.queues().iterator().next();
            member.expect(env.send(queue, numbered("pulled", 3)));
            member.commitAll(env);
        }
        pullers.forEach(member -> member.client.shutdown());

        setPopMode(env, group, topic);
        List<String> waiting = env.send(topic, numbered("popped", 4));
        Member popper = join(env, group, topic);
        popper.expect(waiting);
        popper.received().forEach(message -> check(Popper.handle(message) != null, "it was popped"));
    }

    @Case(setup = Replicas.CONTROLLER, apogeeOnly = Replicas.ONLY_APOGEE_RELAYS)
    static void goOnThroughTheOldMaster(Env env) throws Exception {
        String topic = env.topic(2);
        String group = unique("group");
        setPopMode(env, group, topic);
        Member member = join(env, group, topic);
        Popper popper = new Popper(env, topic);
        List<String> before = env.send(topic, numbered("before", 2));
        member.expect(before);
        List<MessageExt> lent = popper.take(2, Popper.LONG_MILLIS);

        Replicas.switchTo(env, "broker-a-2");
        // The new master knows of the deliveries that the old one made.
        popper.ack(lent.get(0));
        equal(AckStatus.OK, popper.hideFor(Popper.handle(lent.get(1)), 1).getStatus());
        equal(body(lent.get(1)), body(popper.take(1, Popper.LONG_MILLIS).get(0)));

        member.expect(concat(before, env.send(topic, numbered("after", 10))));
        member.received().forEach(message -> check(Popper.handle(message) != null, "it was popped"));
        Replicas.holdsTheOldRoute(env, member.client);
        awaitNoLag(env, group, topic);
    }

    /** The call that mqadmin makes, without the seconds that it takes to start and stop. */
    private static void setPopMode(Env env, String group, String topic) throws Exception {
        env.admin().setMessageRequestMode(env.broker(), topic, group, MessageRequestMode.POP, 0, Env.TIMEOUT_MILLIS);
    }

    private static Member join(Env env, String group, String topic) throws Exception {
        return env.pushConsumer(group, topic, client -> {
            client.setClientRebalance(false);
            client.setPopBatchNums(2);
        });
    }

    private static void awaitNoLag(Env env, String group, String topic) throws Exception {
        eventually(() -> equal(0L, env.admin().examineConsumeStats(group, topic).computeTotalDiff()));
    }
}
