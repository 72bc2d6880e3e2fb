package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.notBefore;
import static interop.Check.sameElements;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.tagged;
import static interop.Popper.LONG_MILLIS;
import static interop.Popper.handle;
import static interop.Popper.poppedAt;

import interop.Case;
import interop.Codes;
import interop.Env;
import interop.Popper;
import interop.Quick;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.rocketmq.client.consumer.AckResult;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.common.constant.ConsumeInitMode;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.subscription.CustomizedRetryPolicy;
import org.apache.rocketmq.remoting.protocol.subscription.GroupRetryPolicyType;

/** POP, request by request. PopGroups has the push consumer. */
final class Pop {
    /** Long enough to ack within, on a busy machine. */
    private static final long BRIEF_MILLIS = 2000;

    @Case(setup = Quick.SETUP)
    static void eachMessageIsLentOnce(Env env) throws Exception {
        String topic = env.topic(3);
        List<String> left = env.send(Env.queue(topic, 0), numbered("left", 3));
        List<String> middle = env.send(Env.queue(topic, 1), numbered("middle", 3));
        List<String> right = env.send(Env.queue(topic, 2), numbered("right", 3));
        Popper popper = new Popper(env, topic);

        List<MessageExt> first = popper.pop(request -> {
            request.setQueueId(1);
            request.setMaxMsgNums(2);
        });
        equal(middle.subList(0, 2), bodies(first));
        equal(List.of(1, 1L, 0), List.of(
                first.get(1).getQueueId(), first.get(1).getQueueOffset(), first.get(1).getReconsumeTimes()));
        List<MessageExt> rest = popper.take(7, LONG_MILLIS);
        sameElements(concat(concat(left, right), middle.subList(2, 3)), bodies(rest));
        equal(List.of(), popper.pop(request -> {}));

        popper.ackTogether(first);
        popper.ackTogether(rest);
        eventually(() -> equal(0L, popper.lag()));
        equal(9, new Popper(env, topic).take(9, LONG_MILLIS).size());
    }

    @Case(setup = Quick.SETUP)
    static void aLongPollEndsWithAMessageOrItsTime(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Popper popper = new Popper(env, queue.getTopic());
        var held = popper.popLater(request -> request.setPollTime(30_000));
        equal(List.of(), popper.pop(request -> request.setPollTime(500)));
        check(!held.isDone(), "the longer poll is still held");
        equal(env.send(queue, List.of("awaited")), bodies(held.get()));
    }

    /** As with pulls, a queue that still has its first message is read from there regardless. */
    @Case(setup = Quick.SETUP)
    static void aYoungQueueIsReadFromTheStart(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("young", 3));
        Popper popper = new Popper(env, queue.getTopic());
        equal(sent, bodies(popper.pop(request -> request.setInitMode(ConsumeInitMode.MAX))));
    }

    @Case(setup = Quick.SETUP)
    static void filters(Env env) throws Exception {
        MessageQueue queue = env.queue();
        for (int n = 0; n < 6; n++) {
            Message message = tagged(queue.getTopic(), n % 2 == 0 ? "even" : "odd", "" + n);
            message.putUserProperty("n", "" + n);
            env.send(queue, message);
        }
        for (var filter : List.of(List.of("TAG", "even", "0 2 4"), List.of("SQL92", "n IN ('1', '2', '4')", "1 2 4"))) {
            Popper popper = new Popper(env, queue.getTopic());
            List<MessageExt> popped = popper.take(3, request -> {
                request.setExpType(filter.get(0));
                request.setExp(filter.get(1));
            });
            equal(filter.get(2), String.join(" ", bodies(popped)));
            popper.ackTogether(popped);
            eventually(() -> equal(0L, popper.lag()));
        }
    }

    @Case(setup = Quick.SETUP)
    static void onlyWhatIsNotAckedReturns(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("lent", 12));
        Popper popper = new Popper(env, queue.getTopic());
        List<MessageExt> lent = popper.take(12, BRIEF_MILLIS);
        popper.ack(lent.get(0));
        popper.ack(lent.get(5));
        // These span two bytes of the request's bit set.
        popper.ackTogether(List.of(2, 3, 4, 6, 7, 9, 10).stream().map(lent::get).toList());

        List<MessageExt> again = popper.take(3, LONG_MILLIS);
        sameElements(List.of(sent.get(1), sent.get(8), sent.get(11)), bodies(again));
        for (MessageExt message : again) {
            MessageExt original = lent.get(sent.indexOf(body(message)));
            notBefore(poppedAt(original) + BRIEF_MILLIS, poppedAt(message));
            equal(List.of(original.getMsgId(), 1), List.of(message.getMsgId(), message.getReconsumeTimes()));
            popper.ack(message);
        }
        equal(List.of(), popper.pop(request -> {}));
    }

    @Case(setup = Quick.SETUP)
    static void invisibilityCanBeLengthenedOrShortened(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Popper popper = new Popper(env, queue.getTopic());
        env.send(queue, List.of("lengthened"));
        AckResult lengthened = popper.hideFor(handle(popper.take(1, BRIEF_MILLIS).get(0)), LONG_MILLIS);
        equal(AckStatus.OK, lengthened.getStatus());
        env.send(queue, List.of("shortened", "acked"));
        List<MessageExt> lent = popper.take(2, LONG_MILLIS);
        equal(AckStatus.OK, popper.ack(popper.hideFor(handle(lent.get(1)), BRIEF_MILLIS).getExtraInfo()));
        AckResult shortened = popper.hideFor(handle(lent.get(0)), BRIEF_MILLIS);

        // The other two would have been due before it.
        MessageExt again = popper.take(1, LONG_MILLIS).get(0);
        equal(List.of("shortened", 1), List.of(body(again), again.getReconsumeTimes()));
        notBefore(shortened.getPopTime() + BRIEF_MILLIS, poppedAt(again));
        equal(AckStatus.OK, popper.ack(lengthened.getExtraInfo()));
        equal(List.of(), popper.pop(request -> {}));
    }

    @Case(setup = Quick.SETUP)
    static void anOrderedPopHoldsItsQueue(Env env) throws Exception {
        String topic = env.topic(2);
        List<String> sent = env.send(Env.queue(topic, 0), numbered("ordered", 4));
        Popper popper = new Popper(env, topic);
        equal(sent.subList(0, 2), bodies(popper.pop(ordered("first", LONG_MILLIS))));
        equal(List.of(), popper.pop(ordered("second", LONG_MILLIS)));
        equal(env.send(Env.queue(topic, 1), List.of("other")), bodies(popper.pop(ordered("third", LONG_MILLIS))));

        // A client that never saw the answer asks again with the same attempt id.
        List<MessageExt> repeated = popper.pop(ordered("first", LONG_MILLIS));
        equal(sent.subList(0, 2), bodies(repeated));
        popper.ack(repeated.get(0));
        equal(List.of(), popper.pop(ordered("fourth", LONG_MILLIS)));
        var held = popper.popLater(ordered("fifth", LONG_MILLIS).andThen(request -> request.setPollTime(30_000)));
        popper.ack(repeated.get(1));
        equal(sent.subList(2, 4), bodies(held.get()));
    }

    @Case(setup = Quick.SETUP)
    static void anOrderedRedeliveryComesBeforeLaterMessages(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("ordered", 3));
        Popper popper = new Popper(env, queue.getTopic());
        List<MessageExt> lent = popper.pop(ordered("first", 500));
        List<MessageExt> again = popper.take(2, ordered("second", LONG_MILLIS));
        equal(sent.subList(0, 2), bodies(again));
        equal(List.of(1, 1), again.stream().map(MessageExt::getReconsumeTimes).toList());
        notBefore(poppedAt(lent.get(0)) + 500, poppedAt(again.get(0)));

        popper.ackTogether(again);
        MessageExt last = popper.take(1, ordered("third", LONG_MILLIS)).get(0);
        equal(List.of(sent.get(2), 0), List.of(body(last), last.getReconsumeTimes()));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ's broker redelivers without back-off or end")
    static void backOffAndThenADeadLetter(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("before"));
        String id = env.send(queue, tagged(queue.getTopic(), "tag", "poison")).getMsgId();
        Popper popper = new Popper(env, queue.getTopic(), config -> config.setRetryMaxTimes(2));
        popper.ack(popper.pop(request -> request.setMaxMsgNums(1)).get(0));

        long due = 0;
        for (int redeliveries = 0; redeliveries <= 2; redeliveries++) {
            MessageExt lent = popper.take(1, 200).get(0);
            equal(List.of(id, redeliveries), List.of(lent.getMsgId(), lent.getReconsumeTimes()));
            equal(1L, lent.getQueueOffset());
            notBefore(due, poppedAt(lent));
            due = poppedAt(lent) + 200 + (redeliveries == 0 ? 0 : Quick.levelMillis(redeliveries));
        }
        eventually(() -> {
            equal(List.of(), popper.pop(request -> {}));
            equal(0L, popper.lag());
        });
        MessageExt dead = env.deadLetters(popper.group, 1).get(0);
        equal(List.of("poison", "tag", id), List.of(body(dead), dead.getTags(), dead.getMsgId()));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ leaves a group's retry policy to its proxy")
    static void theGroupsRetryPolicySetsTheBackOff(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("slow"));
        var policy = new CustomizedRetryPolicy();
        policy.setNext(new long[] {1700, 1700, 1700, 1700, 1700});
        Popper popper = new Popper(env, queue.getTopic(), config -> {
            config.getGroupRetryPolicy().setType(GroupRetryPolicyType.CUSTOMIZED);
            config.getGroupRetryPolicy().setCustomizedRetryPolicy(policy);
        });
        popper.take(1, 100);
        MessageExt second = popper.take(1, 100).get(0);
        notBefore(poppedAt(second) + 100 + 1700, poppedAt(popper.take(1, LONG_MILLIS).get(0)));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ accepts a stale handle, and redelivers the message")
    static void aStaleHandleIsRefused(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, List.of("extended"));
        Popper popper = new Popper(env, queue.getTopic());
        String stale = handle(popper.take(1, LONG_MILLIS).get(0));
        String fresh = popper.hideFor(stale, LONG_MILLIS).getExtraInfo();

        equal(Codes.STALE_HANDLE, env.responseCode(RequestCode.ACK_MESSAGE, Map.of(
                "consumerGroup", popper.group, "topic", queue.getTopic(), "queueId", 0, "offset", 0, "extraInfo", stale)));
        equal(AckStatus.NO_EXIST, popper.hideFor(stale, 1).getStatus());
        equal(1L, popper.lag());
        equal(AckStatus.OK, popper.ack(fresh));
        equal(AckStatus.OK, popper.ack(fresh));
        equal(0L, popper.lag());
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ counts a message as consumed once it is popped")
    static void lagCountsTheHoles(Env env) throws Exception {
        MessageQueue queue = env.queue();
        env.send(queue, numbered("lent", 6));
        Popper popper = new Popper(env, queue.getTopic());
        List<MessageExt> lent = popper.take(6, LONG_MILLIS);
        env.send(queue, numbered("waiting", 2));
        equal(8L, popper.lag());
        popper.ackTogether(List.of(lent.get(1), lent.get(3), lent.get(5)));
        equal(5L, popper.lag());
    }

    private static Consumer<PopMessageRequestHeader> ordered(String attemptId, long invisibleMillis) {
        return request -> {
            request.setOrder(true);
            request.setAttemptId(attemptId);
            request.setMaxMsgNums(2);
            request.setInvisibleTime(invisibleMillis);
        };
    }
}
