package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.message;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Popper;
import interop.Quick;
import interop.Transactor;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.message.MessageRequestMode;

/** SIGKILL while the broker still owes something. */
final class Crash {
    /** Long enough that the kill comes first. */
    private static final long PENDING_MILLIS = 6000;

    @Case(setup = "quick-exclusive")
    static void timersTransactionsAndPopsSurvive(Env env) throws Exception {
        MessageQueue timed = env.queue();
        MessageQueue transacted = env.queue();
        MessageQueue popped = env.queue();
        env.control("await-saved-acks", "broker-a"); // RocketMQ saves nothing in its first 10 s.

        Transactor producer = Transactor.start(env, unique("producers"), transacted.getTopic());
        producer.send(message(transacted.getTopic(), "open"), UNKNOW);
        producer.awaitChecks("open", 1);

        Popper popper = new Popper(env, popped.getTopic());
        env.admin().setMessageRequestMode(
                env.broker(), popped.getTopic(), popper.group, MessageRequestMode.POP, 0, Env.TIMEOUT_MILLIS);
        env.send(popped, numbered("lent", 6));
        List<MessageExt> lent = popper.take(6, PENDING_MILLIS);
        popper.ack(lent.get(0));
        popper.ackTogether(List.of(lent.get(2), lent.get(3), lent.get(5)));
        env.control("await-saved-acks", "broker-a");

        long due = System.currentTimeMillis() + PENDING_MILLIS;
        env.producer().recallMessage(timed.getTopic(), schedule(env, timed, "recalled", due).getRecallHandle());
        schedule(env, timed, "timer", due);
        schedule(env, timed, "later timer", due + 1000);
        Message levelled = message(timed.getTopic(), "level");
        levelled.setDelayTimeLevel(Quick.LAST_LEVEL);
        env.producer().send(levelled, timed);

        env.control("kill", "broker-a");
        producer.answer("open", COMMIT_MESSAGE);
        env.control("start", "broker-a");
        env.awaitRoute(timed.getTopic(), 1, Env.READ_WRITE);

        Member member = env.pushConsumer(popper.group, popped.getTopic(), client -> client.setClientRebalance(false));
        expectAtLeastOnce(env, transacted, Set.of("open"));
        expectAtLeastOnce(env, timed, Set.of("level", "timer", "later timer"));
        member.expect(List.of("lent-1", "lent-4"));
        for (MessageExt again : member.received()) {
            check(Popper.handle(again) != null, "the group still pops");
            equal(1, again.getReconsumeTimes());
        }
    }

    @Case(setup = "quick-exclusive", apogeeOnly = "after a kill, RocketMQ may fire a timer or commit twice")
    static void nothingArrivesTwice(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Transactor producer = Transactor.start(env, unique("producers"), queue.getTopic());
        producer.send(message(queue.getTopic(), "open"), UNKNOW);
        List<String> sent = numbered("timer", 200);
        long first = System.currentTimeMillis() + 2000;
        for (int n = 0; n < sent.size(); n++) {
            schedule(env, queue, sent.get(n), first + 5 * n);
        }
        eventually(() -> check(env.admin().maxOffset(queue) > 0, "they have begun to fire"));
        env.control("kill", "broker-a");
        producer.answer("open", COMMIT_MESSAGE);
        env.control("start", "broker-a");
        env.awaitRoute(queue.getTopic(), 1, Env.READ_WRITE);
        sameElements(concat(sent, List.of("open")), bodies(env.read(queue, sent.size() + 1)));
    }

    private static void expectAtLeastOnce(Env env, MessageQueue queue, Set<String> bodies) throws Exception {
        Member member = env.pushConsumer(unique("group"), queue.getTopic());
        eventually(() -> equal(bodies, Set.copyOf(member.bodies())));
    }

    private static SendResult schedule(Env env, MessageQueue queue, String body, long due) throws Exception {
        Message message = message(queue.getTopic(), body);
        message.setDeliverTimeMs(due);
        return env.producer().send(message, queue);
    }
}
