package interop.cases;

import static interop.Bodies.noise;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.MqadminTool.mqadmin;
import static interop.MqadminTool.scratch;

import interop.Case;
import interop.Compat;
import interop.Env;
import interop.MqadminTool.Output;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** More of mqadmin: brokers and name servers. */
final class MqadminServers {
    @Case
    static void brokerStatus(Env env) throws Exception {
        mqadmin(env, "brokerStatus", "-c", Env.CLUSTER).hasRow(env.broker(), "commitLogMaxOffset", ":").says("putTps");
    }

    @Case(setup = "exclusive")
    static void updateBrokerConfigOutlastsARestart(Env env) throws Exception {
        mqadmin(env, "updateBrokerConfig", "-c", Env.CLUSTER, "-k", "fileReservedTime", "-v", "100")
                .says("update broker config success, " + env.broker());
        env.control("restart", "broker-a");
        mqadmin(env, "getBrokerConfig", "-b", env.broker())
                .hasRow("fileReservedTime", "=", 100)
                .hasRow("brokerName", "=", "broker-a");
    }

    @Case(setup = "exclusive")
    static void updateNamesrvConfig(Env env) throws Exception {
        for (String value : List.of("true", "false")) {
            mqadmin(env, "updateNamesrvConfig", "-k", "orderMessageEnable", "-v", value).says("config success");
            mqadmin(env, "getNamesrvConfig").says("=" + env.namesrvAddr + "=").hasRow("orderMessageEnable", "=", value);
        }
    }

    @Case(setup = "expiring")
    static void cleaningRemovesWhatHasExpiredAndNoMore(Env env) throws Exception {
        MessageQueue queue = env.queue();
        for (int n = 0; n < 8; n++) {
            env.send(queue, new Message(queue.getTopic(), noise(300_000)));
        }
        for (String command : List.of("deleteExpiredCommitLog", "cleanExpiredCQ", "cleanUnusedTopic")) {
            mqadmin(env, command, "-b", env.broker()).says("success");
        }
        eventually(() -> check(env.admin().minOffset(queue) > 0, "old messages are gone"));
        equal(8L, env.admin().maxOffset(queue));
    }

    @Case
    static void exportMetadataAndExportConfigs(Env env) throws Exception {
        String topic = env.topic(1);
        String group = unique("group");
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), Compat.groupConfig(group));
        Path folder = scratch();
        mqadmin(env, "exportMetadata", "-c", Env.CLUSTER, "-f", folder.toString()).says("success");
        mqadmin(env, "exportConfigs", "-c", Env.CLUSTER, "-f", folder.toString()).says("success");
        holds(folder.resolve("metadata.json"), "\"topicName\":\"" + topic + "\"", "\"groupName\":\"" + group + "\"");
        holds(folder.resolve("configs.json"), "\"masterBrokerSize\":1", "\"brokerRole\":\"ASYNC_MASTER\"");
    }

    private static void holds(Path file, String... pieces) throws Exception {
        List.of(pieces).forEach(new Output(Files.readString(file)).withoutSpaces()::says);
    }
}
