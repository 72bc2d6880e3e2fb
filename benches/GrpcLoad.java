import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.producer.Producer;

/**
 * Load from the official gRPC SDK, with TLS as is its default.
 *
 * <p>Arguments: endpoint, topic, threads, and either body bytes to send, or the group and the
 * invisible seconds with which to receive and ack. Each number on standard input starts a run of
 * that many messages, which is reported in the JSON of {@code mqadmin bench}.
 */
public final class GrpcLoad {
    private static final ClientServiceProvider SDK = ClientServiceProvider.loadService();
    private static final int BATCH = 32;

    /** Handles up to so many messages, and returns how many it did. */
    private interface Step {
        int take(int most) throws Exception;
    }

    private GrpcLoad() {}

    public static void main(String[] args) {
        // The SDK's threads would keep the process alive after a failure.
        try (Scanner counts = new Scanner(System.in)) {
            ClientConfiguration config = ClientConfiguration.newBuilder()
                .setEndpoints(args[0]).setRequestTimeout(Duration.ofSeconds(30)).build();
            boolean sends = args.length == 4;
            Step step = sends ? sender(config, args[1], Integer.parseInt(args[3]))
                : receiver(config, args[1], args[3], Duration.ofSeconds(Long.parseLong(args[4])));
            while (counts.hasNextInt()) {
                int threads = Integer.parseInt(args[2]);
                System.out.println(run(step, sends ? 1 : BATCH, threads, counts.nextInt()));
            }
            System.exit(0);
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static Step sender(ClientConfiguration config, String topic, int size) throws Exception {
        Producer producer = SDK.newProducerBuilder().setClientConfiguration(config).setTopics(topic).build();
        byte[] body = "x".repeat(size).getBytes();
        return most -> {
            producer.send(SDK.newMessageBuilder().setTopic(topic).setTag("bench").setBody(body).build());
            return 1;
        };
    }

    private static Step receiver(ClientConfiguration config, String topic, String group, Duration invisible)
        throws Exception {
        SimpleConsumer consumer = SDK.newSimpleConsumerBuilder().setClientConfiguration(config)
            .setConsumerGroup(group).setAwaitDuration(Duration.ofSeconds(5))
            .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL)).build();
        return most -> {
            List<CompletableFuture<Void>> acks =
                consumer.receive(most, invisible).stream().map(consumer::ackAsync).toList();
            acks.forEach(CompletableFuture::join);
            return acks.size();
        };
    }

    private static String run(Step step, int batch, int threads, int count) throws Exception {
        AtomicInteger left = new AtomicInteger(count);
        Callable<List<Long>> untilDone = () -> {
            List<Long> nanos = new ArrayList<>();
            for (int share; (share = Math.min(batch, left.getAndAdd(-batch))) > 0;) {
                while (share > 0) {
                    long started = System.nanoTime();
                    share -= step.take(share);
                    nanos.add(System.nanoTime() - started);
                }
            }
            return nanos;
        };
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        List<Long> all = new ArrayList<>();
        long started = System.nanoTime();
        for (Future<List<Long>> thread : pool.invokeAll(Collections.nCopies(threads, untilDone))) {
            all.addAll(thread.get());
        }
        double seconds = (System.nanoTime() - started) / 1e9;
        pool.shutdown();
        long[] nanos = all.stream().mapToLong(Long::longValue).toArray();
        Arrays.sort(nanos);
        return "{\"messages\":%s,\"seconds\":%s,\"latency_micros\":{\"p50\":%s,\"p99\":%s}}".formatted(
            count, seconds, nanos[nanos.length / 2] / 1e3, nanos[(int) (nanos.length * 0.99)] / 1e3);
    }
}
