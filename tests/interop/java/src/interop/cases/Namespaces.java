package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Env.unique;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Member;
import java.util.Map;
import org.apache.rocketmq.common.message.MessageQueue;

/** Clients put "namespace%" before the names of topics and groups. */
@SuppressWarnings("deprecation") // 5.x prefers namespaceV2, which leaves names as they are.
final class Namespaces {
    @Case
    static void keepTopicsAndGroupsApart(Env env) throws Exception {
        String topic = unique("topic");
        String group = unique("group");
        Map<String, Integer> counts = Map.of("east", 2, "west", 3);
        for (String namespace : counts.keySet()) {
            env.updateTopic(namespace + "%" + topic, 1, Env.READ_WRITE);
            var producer = env.producer(client -> client.setNamespace(namespace));
            for (String body : numbered(namespace, counts.get(namespace))) {
                producer.send(message(topic, body));
            }
        }
        for (String namespace : counts.keySet()) {
            Member member = env.pushConsumer(group, topic, client -> client.setNamespace(namespace));
            member.expect(numbered(namespace, counts.get(namespace)));
            equal(topic, member.received().get(0).getTopic());
            member.commitAll(env);
            MessageQueue queue = Env.queue(namespace + "%" + topic, 0);
            equal((long) counts.get(namespace), env.committed(namespace + "%" + group, queue));
            env.awaitRoute("%RETRY%" + namespace + "%" + group, 1, Env.READ_WRITE);
        }
    }
}
