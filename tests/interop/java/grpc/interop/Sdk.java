package interop;

import java.io.Closeable;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.MessageListener;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.ProducerBuilder;
import org.apache.rocketmq.client.apis.producer.TransactionChecker;

/** Starts clients with one configuration. They are closed at the end of the case. */
public final class Sdk {
    static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();

    /** Short, because a simple consumer waits on one broker after the other. */
    private static final Duration WAIT = Duration.ofMillis(500);

    private final ClientConfiguration configuration;
    private final List<Closeable> started;

    Sdk(ClientConfiguration configuration, List<Closeable> started) {
        this.configuration = configuration;
        this.started = started;
    }

    public Producer producer(String topic) throws ClientException {
        return keep(producerOf(topic).build());
    }

    public Producer producer(String topic, TransactionChecker checker) throws ClientException {
        return keep(producerOf(topic).setTransactionChecker(checker).build());
    }

    public Receiver simple(String group, String topic) throws ClientException {
        return simple(group, topic, FilterExpression.SUB_ALL);
    }

    public Receiver simple(String group, String topic, FilterExpression filter) throws ClientException {
        return simple(group, topic, filter, WAIT);
    }

    public Receiver simple(String group, String topic, FilterExpression filter, Duration wait)
            throws ClientException {
        return new Receiver(keep(PROVIDER.newSimpleConsumerBuilder()
                .setClientConfiguration(configuration)
                .setConsumerGroup(group)
                .setSubscriptionExpressions(Map.of(topic, filter))
                .setAwaitDuration(wait)
                .build()));
    }

    public Inbox push(String group, String topic) throws ClientException {
        return push(group, topic, message -> ConsumeResult.SUCCESS);
    }

    public Inbox push(String group, String topic, MessageListener listener) throws ClientException {
        Inbox inbox = new Inbox();
        keep(PROVIDER.newPushConsumerBuilder()
                .setClientConfiguration(configuration)
                .setConsumerGroup(group)
                .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL))
                .setMessageListener(message -> {
                    inbox.add(message);
                    return listener.consume(message);
                })
                .build());
        return inbox;
    }

    private ProducerBuilder producerOf(String topic) {
        return PROVIDER.newProducerBuilder().setClientConfiguration(configuration).setTopics(topic);
    }

    private <T extends Closeable> T keep(T client) {
        started.add(client);
        return client;
    }
}
