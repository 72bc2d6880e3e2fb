package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Env.CLUSTER;
import static interop.Messages.bodies;
import static interop.Messages.message;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Codes;
import interop.Env;
import interop.MqadminTool.Output;
import interop.Replicas;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo.ReplicasInfo;

/** The official mqadmin's commands for controller mode. */
final class Controllers {
    /** Whichever node is asked, the tool is sent on to the leader. */
    @Case(setup = "three-controllers")
    static void showTheNodesAndTheInSyncSet(Env env) throws Exception {
        var metadata = env.admin().getControllerMetaData(env.address("controller-0"));
        String leader = metadata.getControllerLeaderId();
        String follower = env.address(leader.equals("n0") ? "controller-1" : "controller-0");
        Output nodes = mqadmin(env, "getControllerMetaData", "-a", follower)
                .hasRow("#ControllerGroup", "controllers")
                .hasRow("#ControllerLeaderId", leader)
                .hasRow("#ControllerLeaderAddress", env.address(leader.replace("n", "controller-")));
        for (int n = 0; n < 3; n++) {
            nodes.hasRow("#Peer:", "n" + n + ":" + env.address("controller-" + n));
        }

        mqadmin(env, "getSyncStateSet", "-a", follower, "-c", CLUSTER)
                .hasRow("#brokerName", "broker-a")
                .hasRow("#MasterBrokerId", 1)
                .hasRow("#MasterAddr", env.broker())
                .hasRow("#MasterEpoch", 1)
                .hasRow("#SyncStateSetEpoch", inSyncSet(env).getSyncStateSetEpoch())
                .hasRow("#SyncStateSetNums", 3)
                .hasRow("InSyncReplica:", replica(1, env.broker(), true))
                .hasRow("InSyncReplica:", replica(2, env.address("broker-a-2"), true))
                .hasRow("InSyncReplica:", replica(3, env.address("broker-a-3"), true));
    }

    @Case(setup = Replicas.CONTROLLER)
    static void haStatus(Env env) throws Exception {
        env.send(env.queue(), numbered("copied", 10));
        env.control("await-caught-up", "broker-a-2");
        long end = logEnd(env, "broker-a");
        check(end > 0, "the log has grown");

        Output master = mqadmin(env, "haStatus", "-c", CLUSTER)
                .hasRow("#MasterAddr", env.broker())
                .hasRow("#MasterCommitLogMaxOffset", end)
                .hasRow("#SlaveNum", 1)
                .hasRow("#InSyncSlaveNum", 1);
        String slaveRow = "\\S*127\\.0\\.0\\.1:\\d+ +" + end + " +0 +[\\d.]+ +OK +\\d+";
        check(master.text().lines().anyMatch(line -> line.matches(slaveRow)), "a level slave in: " + master.text());
        // The slave answers this itself, although it relays clients to the master.
        mqadmin(env, "haStatus", "-b", env.address("broker-a-2"))
                .says("#MasterAddr\t127.0.0.1:")
                .hasRow("#CommitLogMaxOffset", end);
    }

    @Case(setup = Replicas.CONTROLLER)
    static void electMaster(Env env) throws Exception {
        MessageQueue queue = env.queue();
        List<String> sent = env.send(queue, numbered("kept", 10));
        Replicas.awaitCopy(env);
        long firstEpochEnd = logEnd(env, "broker-a");
        String second = env.address("broker-a-2");

        mqadmin(env, "electMaster", "-a", env.address("controller-0"), "-c", CLUSTER, "-bn", "broker-a", "-b", "2")
                .hasRow("#ClusterName", CLUSTER)
                .hasRow("#BrokerName", "broker-a")
                .hasRow("#BrokerMasterAddr", second)
                .hasRow("#MasterEpoch", 2)
                .hasRow("#Broker", 1, env.broker())
                .hasRow("#Broker", 2, second);
        Replicas.awaitMaster(env, "broker-a-2");
        equal(sent, bodies(env.read(queue, sent.size())));
        var producer = env.producer(client -> {});
        producer.send(message(queue.getTopic(), "in the second epoch"));
        env.control("await-caught-up", "broker-a");
        eventually(() -> equal(Map.of(0L, second, 1L, env.broker()), Replicas.listed(env)));

        String epochs = """
                #Epoch: EpochEntry{epoch=1, startOffset=0, endOffset=%d}
                #Epoch: EpochEntry{epoch=2, startOffset=%<d, endOffset=%d}
                """.formatted(firstEpochEnd, logEnd(env, "broker-a-2"));
        mqadmin(env, "getBrokerEpoch", "-b", "broker-a")
                .says("#brokerName\tbroker-a\n#brokerAddr\t" + second + "\n#brokerId\t0\n" + epochs)
                .says("#brokerName\tbroker-a\n#brokerAddr\t" + env.broker() + "\n#brokerId\t1\n" + epochs);
    }

    @Case(setup = Replicas.CONTROLLER)
    static void cleanBrokerMetadata(Env env) throws Exception {
        String controller = env.address("controller-0");
        var refusal = fails(MQBrokerException.class, () ->
                env.admin().cleanControllerBrokerData(controller, CLUSTER, "broker-a", "2", false));
        equal(Codes.CANNOT_RETIRE, refusal.getResponseCode()); // It is alive.

        env.control("kill", "broker-a-2");
        eventually(() -> equal(1, inSyncSet(env).getInSyncReplicas().size()));
        eventually(() -> equal(false, inSyncSet(env).getNotInSyncReplicas().get(0).getAlive()));
        mqadmin(env, "getSyncStateSet", "-a", controller, "-b", "broker-a")
                .hasRow("#SyncStateSetNums", 1)
                .hasRow("NotInSyncReplica:", replica(2, env.address("broker-a-2"), false));

        mqadmin(env, "cleanBrokerMetadata", "-a", controller, "-c", CLUSTER, "-bn", "broker-a", "-b", "2")
                .says("clear broker broker-a metadata from controller success!");
        equal(List.of(), inSyncSet(env).getNotInSyncReplicas());
        equal(env.broker(), inSyncSet(env).getMasterAddress());
        env.send(env.queue(), List.of("the master goes on"));
    }

    private static ReplicasInfo inSyncSet(Env env) throws Exception {
        var sets = env.admin().getInSyncStateData(env.address("controller-0"), List.of("broker-a"));
        return sets.getReplicasInfoTable().get("broker-a");
    }

    private static long logEnd(Env env, String master) throws Exception {
        return env.admin().getBrokerHAStatus(env.address(master)).getMasterCommitLogMaxOffset();
    }

    private static String replica(int id, String address, boolean alive) {
        return "ReplicaIdentity{brokerName='broker-a', brokerId=%d, brokerAddress='%s', alive=%b}"
                .formatted(id, address, alive);
    }
}
