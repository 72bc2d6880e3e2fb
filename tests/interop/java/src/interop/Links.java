package interop;

import static interop.Check.eventually;
import static interop.MqadminTool.ownMqadmin;

/** Copying topics between the two clusters of a setup that has a west. */
public final class Links {
    public static final String SETUP = "regions";
    public static final String WHY = "RocketMQ copies nothing between clusters";

    private Links() {}

    /** Has the topic copied one way, with the progress of its groups. */
    public static void copy(String topic, Env from, Env to) throws Exception {
        String name = to.admin().examineBrokerClusterInfo().getClusterAddrTable().keySet().iterator().next();
        eventually(() -> ownMqadmin(from, "updateRemoteCluster", "--cluster", name, "--namesrv", to.namesrvAddr));
        ownMqadmin(from, "setPolicy", "-t", topic, "replicationClusters=" + name, "replicateSubscriptions=true");
        awaitCopied(from, topic);
    }

    /** Waits until the other cluster has stored all that the topic holds here. */
    public static void awaitCopied(Env from, String topic) throws Exception {
        eventually(() -> ownMqadmin(from, "replicationStatus", "-t", topic)
                .hasRow("connected", true)
                .hasRow("replicationBacklog", 0));
    }

    /** Waits until consumerProgress would show this lag. */
    public static void awaitLag(Env env, String group, String topic, long lag) throws Exception {
        var api = env.connection().getMQClientAPIImpl();
        eventually(() -> {
            var stats = api.getConsumeStats(env.broker(), group, topic, Env.TIMEOUT_MILLIS);
            Check.check(!stats.getOffsetTable().isEmpty(), "the group is known");
            Check.equal(lag, stats.computeTotalDiff());
        });
    }
}
