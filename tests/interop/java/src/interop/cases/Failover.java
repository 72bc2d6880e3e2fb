package interop.cases;

import static interop.Bodies.concat;
import static interop.Env.unique;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Replicas;
import interop.Traffic;
import java.util.List;

/** Replicas that die under load in controller mode. */
final class Failover {
    /** A send that failed may have been stored too, and a consumer may see a message again. */
    @Case(setup = "three-controllers")
    static void aKilledMasterLosesNothing(Env env) throws Exception {
        String topic = env.topic(4);
        Replicas.awaitCopy(env);
        Member running = env.pushConsumer(unique("group"), topic, Replicas::pollOften);
        running.awaitQueues(4);
        var producer = env.producer(Replicas::pollOften);
        Traffic sync = env.traffic(producer, topic, Traffic.Style.SYNC);
        Traffic async = env.traffic(producer, topic, Traffic.Style.ASYNC);

        env.control("kill", "broker-a");
        sync.awaitMore();
        async.awaitMore();
        List<String> acknowledged = concat(sync.stop(), async.stop());

        running.expectAtLeast(acknowledged);
        // Nor is anything taken back that a consumer has seen.
        env.pushConsumer(unique("group"), topic, Replicas::pollOften).expectAtLeast(running.bodies());
    }

    @Case(setup = Replicas.CONTROLLER, apogeeOnly = "RocketMQ waits 15 s before it drops a slave")
    static void aLostSlaveFailsNoSend(Env env) throws Exception {
        String topic = env.topic(1);
        Traffic traffic = env.traffic(env.producer(), topic, Traffic.Style.SELECTOR);
        env.control("kill", "broker-a-2");
        traffic.awaitMore();
        env.control("start", "broker-a-2");
        env.control("await-caught-up", "broker-a-2");
        env.control("pause", "broker-a-2");
        traffic.awaitMore();
        List<String> sent = traffic.stopWithoutFailure();

        env.control("resume", "broker-a-2");
        env.control("await-caught-up", "broker-a-2");
        env.control("kill", "broker-a");
        Replicas.awaitMaster(env, "broker-a-2");
        env.pushConsumer(unique("group"), topic).expect(sent);
    }
}
