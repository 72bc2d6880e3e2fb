import java.util.Arrays;
import java.util.Collections;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * Synchronous sends from many threads through one stock producer.
 *
 * <p>Arguments: name servers, topic, threads, body bytes. Each number on standard input starts a
 * run of that many messages, which is reported in the JSON of {@code mqadmin bench}.
 */
public record JavaSender(DefaultMQProducer producer, String topic, int threads, byte[] body) {
    private static final int SEND_TIMEOUT_MILLIS = 30_000;

    public static void main(String[] args) {
        // The client's threads would keep the process alive after a failure.
        try (Scanner counts = new Scanner(System.in)) {
            DefaultMQProducer producer = new DefaultMQProducer("bench");
            producer.setNamesrvAddr(args[0]);
            producer.setRetryTimesWhenSendFailed(0);
            producer.setSendMsgTimeout(SEND_TIMEOUT_MILLIS);
            producer.start();
            byte[] body = new byte[Integer.parseInt(args[3])];
            Arrays.fill(body, (byte) 'x');
            JavaSender sender = new JavaSender(producer, args[1], Integer.parseInt(args[2]), body);
            while (counts.hasNextInt()) {
                System.out.println(sender.run(counts.nextInt()));
            }
            System.exit(0);
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private String run(int count) throws Exception {
        long[] nanos = new long[count];
        AtomicInteger next = new AtomicInteger();
        Callable<Void> sendUntilDone = () -> {
            for (int i = next.getAndIncrement(); i < count; i = next.getAndIncrement()) {
                nanos[i] = timeOneSend();
            }
            return null;
        };
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        long started = System.nanoTime();
        for (Future<Void> thread : pool.invokeAll(Collections.nCopies(threads, sendUntilDone))) {
            thread.get();
        }
        double seconds = (System.nanoTime() - started) / 1e9;
        pool.shutdown();
        Arrays.sort(nanos);
        return "{\"messages\":%s,\"seconds\":%s,\"latency_micros\":{\"p50\":%s,\"p99\":%s}}"
            .formatted(count, seconds, nanos[count / 2] / 1e3, nanos[(int) (count * 0.99)] / 1e3);
    }

    private long timeOneSend() throws Exception {
        long started = System.nanoTime();
        SendResult result = producer.send(new Message(topic, "bench", body));
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("a send was answered with " + result.getSendStatus());
        }
        return System.nanoTime() - started;
    }
}
