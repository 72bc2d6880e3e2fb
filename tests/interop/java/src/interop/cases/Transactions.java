package interop.cases;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.notBefore;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.message;
import static interop.Messages.tagged;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;
import static org.apache.rocketmq.common.sysflag.MessageSysFlag.TRANSACTION_COMMIT_TYPE;
import static org.apache.rocketmq.common.sysflag.MessageSysFlag.TRANSACTION_ROLLBACK_TYPE;

import interop.Case;
import interop.Codes;
import interop.Env;
import interop.Quick;
import interop.Transactor;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Half messages, verdicts, and the broker's checks. */
final class Transactions {
    private static final int END_TRANSACTION = 37;

    /** In the default setup the first check is too far off to help. */
    @Case
    static void commitAndRollback(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        Transactor producer = Transactor.start(env, unique("producers"), topic);
        producer.send(message(topic, "undecided"), UNKNOW);
        producer.send(message(topic, "rolled back"), ROLLBACK_MESSAGE);
        Message message = tagged(topic, "tag", "committed");
        message.setKeys("key");
        message.putUserProperty("colour", "red");
        SendResult sent = producer.send(message, COMMIT_MESSAGE);

        MessageExt stored = env.read(queue, 1).get(0);
        equal(List.of("committed", "tag", "key"), List.of(body(stored), stored.getTags(), stored.getKeys()));
        equal(List.of(sent.getMsgId(), "red"), List.of(stored.getMsgId(), stored.getUserProperty("colour")));
        equal(0L, stored.getQueueOffset());
        env.pushConsumer(unique("group"), topic, client -> client.subscribe(topic, "tag")).expect(List.of("committed"));
    }

    @Case(setup = Quick.SETUP)
    static void checksDecide(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        Transactor producer = Transactor.start(
                env, unique("producers"), topic, Map.of("yes", COMMIT_MESSAGE, "no", ROLLBACK_MESSAGE));
        // Bodies of this size are compressed, and a check must say so.
        String large = "large".repeat(1000);
        producer.answer(large, ROLLBACK_MESSAGE);
        long began = System.currentTimeMillis();
        producer.send(message(topic, "no"), UNKNOW);
        producer.send(message(topic, large), UNKNOW);
        SendResult sent = producer.send(tagged(topic, "tag", "yes"), UNKNOW);

        var asked = producer.awaitChecks("yes", 1).get(0);
        notBefore(began + Quick.TRANSACTION_TIMEOUT_MILLIS, asked.atMillis());
        equal(List.of(topic, "tag"), List.of(asked.message().getTopic(), asked.message().getTags()));
        equal(sent.getMsgId(), asked.message().getTransactionId());
        producer.awaitChecks("no", 1);
        producer.awaitChecks(large, 1);
        equal(List.of("yes"), bodies(env.read(queue, 1)));
    }

    @Case(setup = Quick.SETUP)
    static void anotherProducerOfTheGroupIsAsked(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        String group = unique("producers");
        Transactor stranger = Transactor.start(env, unique("producers"), topic);
        Transactor.start(env, group, topic, Map.of("orphan", COMMIT_MESSAGE));
        Transactor sender = Transactor.start(env, group, topic);
        sender.send(message(topic, "orphan"), UNKNOW);
        sender.client.shutdown();
        equal(List.of("orphan"), bodies(env.read(queue, 1)));
        equal(List.of(), stranger.checks("orphan"));
    }

    @Case(setup = Quick.SETUP)
    static void immunityPutsOffTheFirstCheck(Env env) throws Exception {
        MessageQueue queue = env.queue();
        Transactor producer =
                Transactor.start(env, unique("producers"), queue.getTopic(), Map.of("immune", COMMIT_MESSAGE));
        Message message = message(queue.getTopic(), "immune");
        message.putUserProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "2");
        long began = System.currentTimeMillis();
        producer.send(message, UNKNOW);
        notBefore(began + 2000, producer.awaitChecks("immune", 1).get(0).atMillis());
        equal(List.of("immune"), bodies(env.read(queue, 1)));
    }

    @Case(setup = Quick.SETUP)
    static void checksStopAtAVerdictOrTheMaximum(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        Transactor producer = Transactor.start(env, unique("producers"), topic, Map.of("late", ROLLBACK_MESSAGE));
        producer.send(message(topic, "committed"), COMMIT_MESSAGE);
        producer.send(message(topic, "rolled back"), ROLLBACK_MESSAGE);
        producer.send(message(topic, "late"), UNKNOW);
        producer.send(message(topic, "undecided"), UNKNOW);
        producer.awaitChecks("undecided", Quick.CHECK_MAX);

        // By the time that a later one is checked, another check would have been due.
        producer.send(message(topic, "witness"), UNKNOW);
        producer.awaitChecks("witness", 1);
        equal(Quick.CHECK_MAX, producer.checks("undecided").size());
        for (String decided : List.of("committed", "rolled back", "late")) {
            check(producer.checks(decided).size() < Quick.CHECK_MAX, "the checks of '" + decided + "' stop");
        }
        equal(List.of("committed"), bodies(env.read(queue, 1)));
    }

    @Case(setup = Quick.SETUP, apogeeOnly = "RocketMQ counts checks that it had nobody to send to")
    static void checksWaitForAProducer(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        String group = unique("producers");
        sendHalf(env, queue, group, "patient");
        Transactor witness = Transactor.start(env, unique("producers"), topic);
        witness.send(message(topic, "witness"), UNKNOW);
        witness.awaitChecks("witness", Quick.CHECK_MAX);

        Transactor.start(env, group, topic, Map.of("patient", COMMIT_MESSAGE));
        equal(List.of("patient"), bodies(env.read(queue, 1)));
    }

    /** Flink's connector ends transactions like this, and waits for the answer. */
    @Case
    static void aVerdictMayAskForAnAnswer(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("producers");
        SendResult first = sendHalf(env, queue, group, "first");
        SendResult second = sendHalf(env, queue, group, "second");
        equal(Codes.SUCCESS, end(env, group, sendHalf(env, queue, group, "third"), TRANSACTION_ROLLBACK_TYPE));
        check(end(env, unique("producers"), first, TRANSACTION_COMMIT_TYPE) != Codes.SUCCESS, "no other group may");
        equal(Codes.SUCCESS, end(env, group, second, TRANSACTION_COMMIT_TYPE));
        equal(Codes.SUCCESS, end(env, group, first, TRANSACTION_COMMIT_TYPE));
        equal(List.of("second", "first"), bodies(env.read(queue, 2)));
    }

    @Case(apogeeOnly = "RocketMQ stores a copy for every commit, even after a rollback")
    static void theFirstVerdictStands(Env env) throws Exception {
        MessageQueue queue = env.queue();
        String group = unique("producers");
        SendResult kept = sendHalf(env, queue, group, "kept");
        SendResult dropped = sendHalf(env, queue, group, "dropped");
        equal(Codes.SUCCESS, end(env, group, kept, TRANSACTION_COMMIT_TYPE));
        equal(Codes.SUCCESS, end(env, group, kept, TRANSACTION_COMMIT_TYPE));
        equal(Codes.SUCCESS, end(env, group, dropped, TRANSACTION_ROLLBACK_TYPE));
        equal(Codes.ILLEGAL_OPERATION, end(env, group, dropped, TRANSACTION_COMMIT_TYPE));
        equal(Codes.ILLEGAL_OPERATION, end(env, group, kept, TRANSACTION_ROLLBACK_TYPE));
        env.send(queue, List.of("last"));
        equal(List.of("kept", "last"), bodies(env.read(queue, 2)));
    }

    /** Sends a half message for a group without joining it. */
    private static SendResult sendHalf(Env env, MessageQueue queue, String group, String body) throws Exception {
        Message message = message(queue.getTopic(), body);
        MessageAccessor.putProperty(message, "TRAN_MSG", "true");
        MessageAccessor.putProperty(message, "PGROUP", group);
        return env.producer().send(message, queue);
    }

    private static int end(Env env, String group, SendResult half, int verdict) throws Exception {
        return env.responseCode(END_TRANSACTION, Map.of(
                "producerGroup", group,
                "msgId", half.getMsgId(),
                "tranStateTableOffset", half.getQueueOffset(),
                "commitLogOffset", MessageDecoder.decodeMessageId(half.getOffsetMsgId()).getOffset(),
                "commitOrRollback", verdict,
                "fromTransactionCheck", true));
    }
}
