package interop.cases;

import static interop.Bodies.numbered;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Env.unique;
import static interop.MqadminTool.mqadmin;

import interop.Case;
import interop.Env;
import interop.Member;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.exception.MQClientException;

/** What Apache's rocketmq-exporter and rocketmq-dashboard ask of a broker through the admin library. */
final class Exporter {
    private static final String DECIMAL = "\\d+(\\.\\d+)?(E-?\\d+)?";
    private static final String SIZE = DECIMAL + " ([KMGTPE]i)?B";
    private static final String CLASSES =
            "<=0ms 0~10ms 10~50ms 50~100ms 100~200ms 200~500ms 500ms~1s 1~2s 2~3s 3~4s 4~5s 5~10s 10s~";

    /** For each pattern, the keys that the exporter's BrokerRuntimeStats parses in that way. */
    private static final Map<String, String> FORMATS = Map.of(
            "-?\\d+",
            """
            msgPutTotalTodayNow msgPutTotalTodayMorning msgPutTotalYesterdayMorning
            msgGetTotalTodayNow msgGetTotalTodayMorning msgGetTotalYesterdayMorning
            sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills
            pullThreadPoolQueueSize pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills
            queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
            bootTimestamp commitLogMinOffset commitLogMaxOffset earliestMessageTimeStamp
            dispatchMaxBuffer dispatchBehindBytes pageCacheLockTimeMills remainTransientStoreBufferNumbs
            getMessageEntireTimeMax putMessageEntireTimeMax putMessageTimesTotal putMessageSizeTotal
            startAcceptSendRequestTimeStamp
            """,
            DECIMAL,
            "commitLogDiskRatio consumeQueueDiskRatio putMessageAverageSize putLatency99 putLatency999",
            SIZE,
            "remainHowManyDataToFlush",
            "Total : " + SIZE + ", Free : " + SIZE + "\\.",
            "commitLogDirCapacity",
            CLASSES.replaceAll("(\\S+) ?", "\\\\[$1]:\\\\d+ "),
            "putMessageDistributeTime",
            "\\[ \\d+ days, \\d+ hours, \\d+ minutes, \\d+ seconds ]",
            "runtime",
            "V5_.*",
            "brokerVersionDesc");

    @Case
    static void runtimeStats(Env env) throws Exception {
        env.send(env.queue(), numbered("counted", 3));
        // RocketMQ has no putMessageDistributeTime in its first minute.
        eventually(Duration.ofSeconds(100), () -> {
            Map<String, String> table = env.admin().fetchBrokerRuntimeStats(env.broker()).getTable();
            FORMATS.forEach((format, keys) -> checkFormat(table, format, keys));
            check(Long.parseLong(table.get("putMessageTimesTotal")) >= 3, "the sends are counted");
        });
    }

    @Case(apogeeOnly = "RocketMQ 5.5.0 has no brokerVersion, and lacks a rate until its window has passed")
    static void versionAndThreeRates(Env env) throws Exception {
        Map<String, String> table = env.admin().fetchBrokerRuntimeStats(env.broker()).getTable();
        checkFormat(table, "\\d+", "brokerVersion");
        checkFormat(table, DECIMAL + "( " + DECIMAL + "){2}", "putTps getMissTps getFoundTps getTotalTps getTransferredTps");
    }

    private static void checkFormat(Map<String, String> table, String format, String keys) {
        for (String key : keys.strip().split("\\s+")) {
            String value = String.valueOf(table.get(key));
            check(value.matches(format), key + "=" + value + " matches " + format);
        }
    }

    @Case(setup = "quick", apogeeOnly = "RocketMQ's sums leave out what came before its first sample")
    static void rates(Env env) throws Exception {
        String topic = env.topic(1), group = unique("group"), both = topic + "@" + group;
        Member member = env.pushConsumer(group, topic);
        member.awaitRetryQueue();
        member.failWhen(message -> message.getQueueOffset() == 0 && message.getReconsumeTimes() == 0);
        List<String> sent = env.send(topic, numbered("counted", 5));
        member.awaitDeliveries(sent.get(0), 2);
        member.expectAtLeast(sent);

        equal(5L, sum(env, "TOPIC_PUT_NUMS", topic));
        equal(5L, sum(env, "GROUP_GET_NUMS", both));
        equal(1L, sum(env, "SNDBCK_PUT_NUMS", both));
        long bytes = env.read(Env.queue(topic, 0), 5).stream().mapToLong(it -> it.getStoreSize()).sum();
        equal(bytes, sum(env, "TOPIC_PUT_SIZE", topic));
        equal(bytes, sum(env, "GROUP_GET_SIZE", both));
        for (String name : List.of("BROKER_PUT_NUMS", "BROKER_GET_NUMS")) {
            var rates = env.admin().viewBrokerStatsData(env.broker(), name, Env.CLUSTER);
            check(rates.getStatsMinute().getTps() > 0, name + " has a rate");
        }
        String all = mqadmin(env, "statsAll", "-t", topic).text();
        check(all.matches("(?s).*" + group + "( +[\\d.]+){3} +5 +5\\s.*"), "five in and out: " + all);
    }

    @Case
    static void unknownRates(Env env) throws Exception {
        // The one code that the exporter does not log.
        equal(1, fails(MQClientException.class, () -> sum(env, "TOPIC_PUT_NUMS", "none")).getResponseCode());
    }

    private static long sum(Env env, String name, String key) throws Exception {
        return env.admin().viewBrokerStatsData(env.broker(), name, key).getStatsDay().getSum();
    }
}
