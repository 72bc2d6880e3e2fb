package interop.cases;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.notBefore;
import static interop.Env.SETUP;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.send;
import static interop.MqadminTool.ownMqadmin;

import interop.Case;
import interop.Env;
import interop.Inbox;
import interop.Receiver;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.SendReceipt;

/** Messages that fail, outside FIFO groups. */
final class Retries {
    @Case(setup = SETUP)
    static void aPushConsumerFollowsItsGroupsPolicy(Env env) throws Exception {
        String topic = env.topic("NORMAL");
        String group = Env.unique("group");
        // The first wait is longer than any that the server would choose.
        String policy = "{\"type\":\"CUSTOMIZED\",\"customizedRetryPolicy\":{\"next\":[3500,1000]}}";
        ownMqadmin(env, "updateSubGroup", "-c", Env.CLUSTER, "-g", group, "-r", "2", "-p", policy);
        send(env.sdk().producer(topic), topic, List.of("bad"));
        Inbox inbox = env.sdk().push(group, topic, message -> ConsumeResult.FAILURE);

        List<Inbox.Delivery> tries = inbox.expect(List.of("bad", "bad", "bad"));
        equal(List.of(1, 2, 3), tries.stream().map(Inbox.Delivery::attempt).toList());
        notBefore(tries.get(0).atMillis() + 3500, tries.get(1).atMillis());
        notBefore(tries.get(1).atMillis() + 1000, tries.get(2).atMillis());
        MessageView letter = env.deadLetter(group);
        equal("bad", body(letter));
        equal(tries.get(0).id(), letter.getMessageId().toString());
        equal(3, inbox.bodies().size());
    }

    @Case(setup = SETUP)
    static void aSimpleConsumerGetsItAgainUntilItIsADeadLetter(Env env) throws Exception {
        String topic = env.topic("NORMAL", 1, "broker-b");
        String group = env.group("-r", "1");
        SendReceipt sent = env.sdk().producer(topic).send(message(topic, "bad").setTag("red").build());
        Receiver receiver = env.sdk().simple(group, topic, new FilterExpression("red"));
        Duration invisible = Duration.ofSeconds(1);
        long began = System.currentTimeMillis();
        equal(1, receiver.hold(1, invisible).get(0).getDeliveryAttempt());
        MessageView again = receiver.hold(1, invisible).get(0);
        notBefore(began + invisible.toMillis(), System.currentTimeMillis());
        equal(2, again.getDeliveryAttempt());
        equal(topic, again.getTopic());
        equal(sent.getMessageId(), again.getMessageId());

        // It takes a receive to find that the attempts are used up.
        List<MessageView> more = new ArrayList<>();
        eventually(() -> {
            more.addAll(receiver.client().receive(1, invisible));
            ownMqadmin(env, "topicRoute", "-t", "%DLQ%" + group).says("broker-b");
        });
        equal(List.of(), bodies(more));
        equal(sent.getMessageId(), env.deadLetter(group).getMessageId());
    }
}
