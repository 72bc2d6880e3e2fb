import java.util.List;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * Stock producers that send through a failover, and report their longest run of failed sends.
 *
 * <p>Arguments: name servers, topic, pause between sends, and a {@code pollNameServerInterval} for
 * each producer, all in milliseconds. It prints {@code ready} once all are sending. A line on
 * standard input says that the new master serves. Each producer then goes on until its sends have
 * worked for a second, and prints {@code outage INTERVAL MILLISECONDS}.
 */
public final class JavaWitness {
    private static final long STEADY_NANOS = TimeUnit.SECONDS.toNanos(1);
    private static final int SENDS_BEFORE_READY = 20;

    private final String topic;
    private final long pauseMillis;
    private volatile boolean switched;

    private JavaWitness(String topic, long pauseMillis) {
        this.topic = topic;
        this.pauseMillis = pauseMillis;
    }

    public static void main(String[] args) {
        // The client's threads would keep the process alive after a failure.
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        try (Scanner input = new Scanner(System.in)) {
            JavaWitness witness = new JavaWitness(args[1], Long.parseLong(args[2]));
            CountDownLatch ready = new CountDownLatch(args.length - 3);
            for (String interval : List.of(args).subList(3, args.length)) {
                DefaultMQProducer producer = start(args[0], Integer.parseInt(interval));
                new Thread(() -> System.out.println("outage " + interval + " " + witness.watch(producer, ready))).start();
            }
            ready.await();
            System.out.println("ready");
            input.nextLine();
            witness.switched = true;
            input.hasNextLine(); // Until the input ends.
            System.exit(0);
        } catch (MQClientException | InterruptedException failure) {
            throw new IllegalStateException(failure);
        }
    }

    private static DefaultMQProducer start(String namesrvAddr, int pollMillis) throws MQClientException {
        DefaultMQProducer producer = new DefaultMQProducer("witness-" + pollMillis);
        producer.setNamesrvAddr(namesrvAddr);
        producer.setInstanceName("witness-" + pollMillis); // Or the producers would share their routes.
        producer.setPollNameServerInterval(pollMillis);
        producer.start();
        return producer;
    }

    /** The longest time from the start of a failed send to the next acknowledgement, in milliseconds. */
    private double watch(DefaultMQProducer producer, CountDownLatch ready) {
        for (int sent = 0; sent < SENDS_BEFORE_READY; ) {
            sent = pauseAndSend(producer) ? sent + 1 : 0;
        }
        ready.countDown();
        long longest = 0;
        Long failingSince = null;
        for (long steadySince = System.nanoTime(); System.nanoTime() - steadySince < STEADY_NANOS; ) {
            long started = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(pauseMillis);
            boolean acknowledged = pauseAndSend(producer);
            long ended = System.nanoTime();
            if (!switched || !acknowledged || failingSince != null) {
                steadySince = ended;
            }
            if (acknowledged && failingSince != null) {
                longest = Math.max(longest, ended - failingSince);
                failingSince = null;
            } else if (!acknowledged && failingSince == null) {
                failingSince = started;
            }
        }
        return longest / 1e6;
    }

    private boolean pauseAndSend(DefaultMQProducer producer) {
        try {
            Thread.sleep(pauseMillis);
            return producer.send(new Message(topic, "bench", new byte[128])).getSendStatus() == SendStatus.SEND_OK;
        } catch (Exception failed) {
            return false;
        }
    }
}
