package interop.cases;

import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.MqadminTool.mqadmin;
import static interop.MqadminTool.scratch;

import interop.Case;
import interop.Env;
import java.nio.file.Files;

/** The commands of mqadmin that read a list from a file. */
final class MqadminLists {
    @Case
    static void updateTopicList(Env env) throws Exception {
        String first = unique("topic");
        String second = unique("topic");
        String entry = "{'topicName':'%s','readQueueNums':%d,'writeQueueNums':%<d,'perm':6}";
        submit(env, "updateTopicList", entry.formatted(first, 2) + "," + entry.formatted(second, 3));
        env.awaitRoute(first, 2, Env.READ_WRITE);
        env.awaitRoute(second, 3, Env.READ_WRITE);
    }

    @Case
    static void updateSubGroupList(Env env) throws Exception {
        String group = unique("group");
        submit(env, "updateSubGroupList", "{'groupName':'%s','retryMaxTimes':5}".formatted(group));
        eventually(() -> equal(5, env.admin().examineSubscriptionGroupConfig(env.broker(), group).getRetryMaxTimes()));
    }

    private static void submit(Env env, String command, String entries) throws Exception {
        String file = Files.writeString(scratch(), "[" + entries.replace('\'', '"') + "]").toString();
        mqadmin(env, command, "-c", Env.CLUSTER, "-f", file).says("config to " + env.broker() + " success");
    }
}
