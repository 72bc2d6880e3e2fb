package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.tagged;

import interop.Case;
import interop.Compat;
import interop.Env;
import interop.Member;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

/** Push consumers, and how the members of a group share a topic. */
final class Groups {
    private static final String OWN_SUBSCRIPTIONS =
            "each member keeps its subscription; in RocketMQ the latest heartbeat replaces all";

    @Case
    static void backlogThenLive(Env env) throws Exception {
        String topic = env.topic(4);
        List<String> backlog = env.send(topic, numbered("backlog", 200));
        Member member = env.pushConsumer(unique("group"), topic);
        member.expect(backlog);
        member.expect(concat(backlog, env.send(topic, numbered("live", 20))));
    }

    @Case
    static void rebalanceOnJoinAndLeave(Env env) throws Exception {
        String topic = env.topic(4);
        String group = unique("group");
        Member first = env.pushConsumer(group, topic);
        first.awaitQueues(4);

        Member second = env.pushConsumer(group, topic);
        first.awaitQueues(2);
        second.awaitQueues(2);
        List<String> shared = env.send(topic, numbered("shared", 20));
        eventually(() -> sameElements(shared, concat(first.bodies(), second.bodies())));
        equal(10, second.bodies().size());

        List<String> firstsHalf = first.bodies();
        second.commitAll(env);
        second.client.shutdown();
        first.awaitQueues(4);
        first.expect(concat(firstsHalf, env.send(topic, numbered("alone", 8))));
    }

    @Case
    static void eachGroupGetsEverything(Env env) throws Exception {
        String topic = env.topic(2);
        List<String> sent = env.send(topic, numbered("all", 10));
        Member first = env.pushConsumer(unique("group"), topic);
        first.expect(sent);
        first.commitAll(env);
        env.pushConsumer(unique("group"), topic).expect(sent);
    }

    @Case
    static void broadcast(Env env) throws Exception {
        String topic = env.topic(4);
        String group = unique("group");
        Member first = env.pushConsumer(group, topic, Compat::broadcast);
        Member second = env.pushConsumer(group, topic, Compat::broadcast);
        List<String> sent = env.send(topic, numbered("everyone", 12));
        first.expect(sent);
        second.expect(sent);
    }

    /** Producers use the new queues before the group, which starts from the last offset, does. */
    @Case
    static void addedQueuesSkipNothing(Env env) throws Exception {
        String topic = env.topic(2);
        Member member = env.pushConsumer(unique("group"), topic,
                client -> client.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET));
        member.awaitQueues(2);
        List<String> sent = env.send(topic, numbered("old", 4));
        member.expect(sent);

        env.updateTopic(topic, 4, Env.READ_WRITE);
        sent = concat(sent, env.send(Env.queue(topic, 2), numbered("third", 3)));
        sent = concat(sent, env.send(Env.queue(topic, 3), numbered("fourth", 3)));
        member.refresh();
        member.expect(sent);
    }

    @Case(apogeeOnly = OWN_SUBSCRIPTIONS)
    static void membersWithDifferentTopics(Env env) throws Exception {
        String group = unique("group");
        String apples = env.topic(1);
        String pears = env.topic(1);
        Member first = env.pushConsumer(group, apples, client -> Member.claim(client, 0));
        Member second = env.pushConsumer(group, pears, client -> Member.claim(client, 0));
        first.awaitQueues(1);
        second.awaitQueues(1);
        var topics = env.admin().examineConsumerConnectionInfo(group).getSubscriptionTable().keySet();
        check(topics.containsAll(List.of(apples, pears)), "both topics in " + topics);
        for (int count = 1; count <= 3; count++) {
            env.send(apples, List.of("apple-" + (count - 1)));
            env.send(pears, List.of("pear-" + (count - 1)));
            first.expect(numbered("apple", count));
            second.expect(numbered("pear", count));
        }
    }

    @Case(apogeeOnly = OWN_SUBSCRIPTIONS)
    static void membersWithDifferentTags(Env env) throws Exception {
        String group = unique("group");
        String topic = env.topic(2);
        List<String> tags = List.of("red", "blue");
        List<Member> members = new ArrayList<>();
        for (String tag : tags) {
            members.add(env.pushConsumer(group, topic, client -> {
                client.subscribe(topic, tag);
                Member.claim(client, tags.indexOf(tag));
            }));
        }
        // The second round is served to pulls that began after both heartbeats.
        for (int round = 0; round < 2; round++) {
            for (int id = 0; id < 2; id++) {
                for (String tag : tags) {
                    env.send(Env.queue(topic, id), tagged(topic, tag, tag + "-" + round));
                }
                members.get(id).expect(numbered(tags.get(id), round + 1));
            }
        }
    }
}
