package interop;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Messages.body;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A transactional producer that the broker knows, and the checks that it has received. */
public final class Transactor implements TransactionListener {
    public record CheckBack(MessageExt message, long atMillis) {}

    public final TransactionMQProducer client;
    private final Map<String, LocalTransactionState> answers = new ConcurrentHashMap<>();
    private final List<CheckBack> checks = new CopyOnWriteArrayList<>();

    private Transactor(Env env, String group) {
        client = new TransactionMQProducer(group, env.signer);
        client.setTransactionListener(this);
    }

    public static Transactor start(Env env, String group, String topic) throws Exception {
        return start(env, group, topic, Map.of());
    }

    /** It answers checks by body, and says that it does not know about any other. */
    public static Transactor start(Env env, String group, String topic, Map<String, LocalTransactionState> answers)
            throws Exception {
        Transactor transactor = new Transactor(env, group);
        transactor.answers.putAll(answers);
        env.introduce(env.producer(transactor.client, client -> {}), topic);
        return transactor;
    }

    public void answer(String body, LocalTransactionState state) {
        answers.put(body, state);
    }

    /** Sends a half message, and then the outcome of the local transaction. */
    public SendResult send(Message message, LocalTransactionState outcome) throws Exception {
        SendResult result = client.sendMessageInTransaction(message, outcome);
        equal(SendStatus.SEND_OK, result.getSendStatus());
        return result;
    }

    public List<CheckBack> checks(String body) {
        return checks.stream().filter(asked -> body(asked.message()).equals(body)).toList();
    }

    public List<CheckBack> awaitChecks(String body, int atLeast) throws Exception {
        eventually(() -> check(checks(body).size() >= atLeast, atLeast + " checks, not " + checks(body).size()));
        return checks(body);
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
        return (LocalTransactionState) outcome;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        checks.add(new CheckBack(message, System.currentTimeMillis()));
        return answers.getOrDefault(body(message), LocalTransactionState.UNKNOW);
    }
}
