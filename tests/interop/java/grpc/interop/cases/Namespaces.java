package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Codes.refused;
import static interop.Env.SETUP;
import static interop.Messages.send;
import static interop.MqadminTool.namespace;
import static interop.MqadminTool.ownMqadmin;

import apache.rocketmq.v2.Code;
import interop.Case;
import interop.Env;
import interop.Receiver;
import interop.Sdk;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.apis.producer.Producer;

/** An SDK's namespace is a prefix of names, and brings that namespace's policy. */
final class Namespaces {
    /** Creates the topic "orders" and the group "billing" there. */
    private static Sdk join(Env env, String space, String broker) throws Exception {
        env.updateTopic(space + "%orders", "NORMAL", 1, broker);
        env.updateGroup(space + "%billing");
        return env.sdk(env.at("broker-a").setNamespace(space));
    }

    @Case(setup = SETUP, apogeeOnly = "RocketMQ's proxy ignores namespaces")
    static void keepTopicsAndGroupsApart(Env env) throws Exception {
        Map<String, Sdk> spaces = new HashMap<>();
        for (String space : List.of(Env.unique("east"), Env.unique("west"))) {
            spaces.put(space, join(env, space, "broker-a"));
            send(spaces.get(space).producer("orders"), "orders", numbered(space, 2));
        }
        for (String space : spaces.keySet()) {
            List<String> sent = numbered(space, 2);
            equal("orders", spaces.get(space).simple("billing", "orders").expect(sent).get(0).getTopic());
            eventually(() -> ownMqadmin(env, "consumerProgress", "-g", space + "%billing")
                    .hasRow(space + "%orders", "broker-a", 0, 2, 2, 0));
            env.sdk().simple(env.group(), space + "%orders").expect(sent);
        }
    }

    @Case(setup = SETUP, apogeeOnly = "RocketMQ has no catalog")
    static void aFullBacklogRefusesUntilItIsConsumed(Env env) throws Exception {
        Sdk sdk = join(env, namespace(env, "backlogQuota=1B"), "broker-b");
        Producer producer = sdk.producer("orders");
        Receiver receiver = sdk.simple("billing", "orders");
        // A group has a backlog only once it has progress.
        receiver.expect(send(producer, "orders", List.of("first")));
        List<String> backlog = send(producer, "orders", List.of("second"));
        String why = refused(Code.TOO_MANY_REQUESTS, () -> send(producer, "orders", List.of("refused")));
        check(why.contains("backlogQuota"), why);
        receiver.expect(backlog);
        receiver.expect(send(producer, "orders", List.of("third")));
    }
}
