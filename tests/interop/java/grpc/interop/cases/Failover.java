package interop.cases;

import static interop.Check.check;
import static interop.Messages.bodies;

import interop.Case;
import interop.Env;
import interop.Receiver;
import interop.Sdk;
import interop.Traffic;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Clients know one address: a balancer's, which prefers the first master. */
final class Failover {
    private static final Duration LONGEST_GAP = Duration.ofSeconds(2);

    @Case(setup = "grpc-failover", apogeeOnly = "RocketMQ's brokers do not serve gRPC")
    static void theMasterDiesUnderLoad(Env env) throws Exception {
        String topic = env.topic("NORMAL", 4, "broker-a");
        String group = env.group();
        env.control("await-caught-up", "broker-a");
        Sdk sdk = env.sdk(env.at("broker-a").setEndpoints(env.address("grpc-outside")));
        try (Traffic traffic = new Traffic(topic, sdk.producer(topic), sdk.simple(group, topic))) {
            traffic.awaitMore(500);
            long killedAt = System.nanoTime();
            env.control("kill", "broker-a");
            traffic.awaitMore(500);
            List<String> acknowledged = traffic.stop();
            Duration gap = traffic.longestGapSince(killedAt);
            env.note("grpc-java: the master's death stopped sends for " + gap.toMillis() + " ms");

            traffic.awaitReceived(acknowledged);
            // The old master may have given that group what the new one lacks.
            Receiver late = sdk.simple(env.group(), topic);
            Set<String> missing = new HashSet<>(acknowledged);
            while (!missing.isEmpty()) {
                bodies(late.hold(1, Receiver.FOR_GOOD)).forEach(missing::remove);
            }
            check(gap.compareTo(LONGEST_GAP) <= 0, "sends go on within 2 s, not after " + gap.toMillis() + " ms");
        }
    }
}
