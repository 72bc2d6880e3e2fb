package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Env.SETUP;
import static interop.Messages.send;
import static interop.MqadminTool.ownMqadmin;

import interop.Case;
import interop.Env;
import interop.Receiver;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.producer.Producer;

/** What operators see of an SDK. */
final class Mqadmin {
    @Case(setup = SETUP, apogeeOnly = "RocketMQ's proxy keeps its clients from the brokers")
    static void consumerConnection(Env env) throws Exception {
        String topic = env.topic("NORMAL", 1, "broker-b");
        String group = env.group();
        Receiver receiver = env.sdk().simple(group, topic, new FilterExpression("red"));
        receiver.expectNothing();
        String process = "@" + ProcessHandle.current().pid() + "@"; // A part of the client's id.
        String[] arguments = {"-g", group, "-b", env.address("broker-b")};
        eventually(() -> ownMqadmin(env, "consumerConnection", arguments)
                .says(process)
                .says(" JAVA ")
                .hasRow(topic, "red"));

        receiver.client().close();
        eventually(() -> {
            var failure = fails(AssertionError.class, () -> ownMqadmin(env, "consumerConnection", arguments));
            check(failure.getMessage().contains("no member of the group"), failure.getMessage());
        });
    }

    @Case(setup = SETUP)
    static void consumerProgress(Env env) throws Exception {
        String topic = env.topic("NORMAL");
        String group = env.group();
        Producer producer = env.sdk().producer(topic);
        env.sdk().simple(group, topic).expect(send(producer, topic, numbered("done", 3)));
        send(producer, topic, numbered("waiting", 4));
        eventually(() -> ownMqadmin(env, "consumerProgress", "-g", group)
                .hasRow(topic, "broker-a", 0, 7, 3, 4)
                .says("Diff Total: 4"));
    }
}
