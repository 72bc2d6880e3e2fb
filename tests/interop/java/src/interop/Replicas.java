package interop;

import static interop.Check.equal;
import static interop.Check.eventually;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.message.MessageQueue;

/** Waiting for broker-a's master and slaves, in the setups that have them. */
public final class Replicas {
    public static final String CONTROLLER = "controller";
    public static final String ONLY_APOGEE_RELAYS = "RocketMQ's former master refuses its clients";

    /** A slave of RocketMQ fetches offsets once a minute. */
    private static final Duration COPYING = Duration.ofSeconds(100);

    private Replicas() {}

    /** For a client that is to notice a new route soon. */
    public static void pollOften(ClientConfig client) {
        client.setPollNameServerInterval(200);
    }

    /** Addresses by id, as one of the name servers lists them. */
    public static Map<Long, String> listed(Env env) throws Exception {
        var group = env.admin().examineBrokerClusterInfo().getBrokerAddrTable().get("broker-a");
        return group == null ? Map.of() : group.getBrokerAddrs();
    }

    public static void awaitMaster(Env env, String server) throws Exception {
        eventually(() -> equal(env.address(server), listed(env).get(0L)));
    }

    public static void awaitNoMaster(Env env) throws Exception {
        eventually(() -> equal(Map.of(1L, env.address("broker-a-2")), listed(env)));
    }

    /** A planned switch. */
    public static void switchTo(Env env, String server) throws Exception {
        env.control("elect", server);
        awaitMaster(env, server);
    }

    /** A client first polls for routes 10 ms after its start, which could fall into a quick failover. */
    static void awaitFirstPoll(ClientConfig client) throws Exception {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(client);
        var field = instance.getClass().getDeclaredField("scheduledExecutorService");
        field.setAccessible(true);
        ((ScheduledExecutorService) field.get(instance)).schedule(() -> {}, 10, TimeUnit.MILLISECONDS).get();
    }

    /** The client still takes the first master for the master. */
    public static void holdsTheOldRoute(Env env, ClientConfig client) {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(client);
        equal(env.broker(), instance.findBrokerAddressInPublish("broker-a"));
    }

    /** Waits until the slaves have the topics and the log that the master has now. */
    public static void awaitCopy(Env env) throws Exception {
        env.control("await-topics", "broker-a");
        env.control("await-caught-up", "broker-a");
    }

    /** Waits until the server itself has the group at this offset. */
    public static void awaitOffset(Env env, String server, String group, MessageQueue queue, long offset)
            throws Exception {
        var api = env.connection().getMQClientAPIImpl();
        eventually(COPYING, () -> {
            var stats = api.getConsumeStats(env.address(server), group, queue.getTopic(), Env.TIMEOUT_MILLIS);
            equal(offset, stats.getOffsetTable().get(queue).getConsumerOffset());
        });
    }
}
