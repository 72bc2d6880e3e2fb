package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.equal;
import static interop.Check.notBefore;
import static interop.Messages.bodies;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Links;
import interop.Popper;
import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Individual acks and timers on a topic that is copied to another cluster. */
final class RegionsPop {
    @Case(setup = Links.SETUP, apogeeOnly = Links.WHY)
    static void aConsumerMovesWithHoles(Env east) throws Exception {
        Env west = east.west();
        MessageQueue queue = east.queue();
        Links.copy(queue.getTopic(), east, west);
        Popper popper = new Popper(east, queue.getTopic());
        east.send(queue, numbered("lent", 6));
        List<MessageExt> lent = popper.take(6, Popper.LONG_MILLIS);
        popper.ackTogether(List.of(lent.get(0), lent.get(2), lent.get(3), lent.get(5)));

        Links.awaitLag(west, popper.group, queue.getTopic(), 2);
        west.pushConsumer(popper.group, queue.getTopic()).expect(List.of("lent-1", "lent-4"));
    }

    @Case(setup = Links.SETUP, apogeeOnly = Links.WHY)
    static void aTimerFiresOnceInEachClusterUnlessItIsRecalled(Env east) throws Exception {
        Env west = east.west();
        MessageQueue queue = east.queue();
        Links.copy(queue.getTopic(), east, west);
        west.awaitRoute(queue.getTopic(), 1, Env.READ_WRITE);
        Links.copy(queue.getTopic(), west, east);
        east.send(queue, List.of("warm-up"));
        long due = System.currentTimeMillis() + 4000;
        SendResult recalled = schedule(east, queue, "recalled", due);
        SendResult kept = schedule(east, queue, "kept", due);
        east.producer().recallMessage(queue.getTopic(), recalled.getRecallHandle());
        Links.awaitCopied(east, queue.getTopic());

        // So it can only have travelled before it was due.
        east.control("kill", "broker-a");
        MessageExt fired = west.read(queue, 2).get(1);
        equal(kept.getMsgId(), fired.getMsgId());
        notBefore(due, fired.getStoreTimestamp());

        east.control("start", "broker-a");
        east.awaitRoute(queue.getTopic(), 1, Env.READ_WRITE);
        east.read(queue, 2);
        east.send(queue, List.of("last"));
        for (Env region : List.of(east, west)) {
            equal(List.of("warm-up", "kept", "last"), bodies(region.read(queue, 3)));
        }
    }

    private static SendResult schedule(Env env, MessageQueue queue, String body, long due) throws Exception {
        Message message = message(queue.getTopic(), body);
        message.setDeliverTimeMs(due);
        return env.producer().send(message, queue);
    }
}
