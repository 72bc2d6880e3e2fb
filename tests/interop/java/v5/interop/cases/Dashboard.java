package interop.cases;

import static interop.Bodies.concat;
import static interop.Bodies.numbered;
import static interop.Check.awaitClockPast;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.fails;
import static interop.Check.sameElements;
import static interop.Env.unique;
import static interop.Messages.bodies;
import static interop.Messages.body;
import static interop.Messages.tagged;
import static java.util.stream.Collectors.toMap;

import interop.Case;
import interop.Codes;
import interop.Compat;
import interop.Env;
import interop.Member;
import interop.Quick;
import interop.Transactor;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.trace.TraceContext;
import org.apache.rocketmq.client.trace.TraceDataEncoder;
import org.apache.rocketmq.client.trace.TraceType;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.LanguageCode;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.ResponseCode;
import org.apache.rocketmq.remoting.protocol.admin.ConsumeStats;
import org.apache.rocketmq.remoting.protocol.body.CMResult;
import org.apache.rocketmq.remoting.protocol.body.Connection;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumeType;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.tools.admin.api.MessageTrack;
import org.apache.rocketmq.tools.admin.api.TrackType;
import org.apache.rocketmq.tools.command.stats.StatsAllSubCommand;

/** The pages and dialogs of Apache's rocketmq-dashboard: the calls behind each, and what it shows. */
@SuppressWarnings("deprecation") // It reads messages with DefaultMQPullConsumer.
final class Dashboard {
    private static final String TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC";
    private static final String TYPE = "message.type";
    private static final long HOUR_MILLIS = 3_600_000;

    /** The time that "skip the backlog" resets to. */
    private static final long NEWEST = -1;

    /** The charts of topics, which a task samples every minute. */
    @Case(setup = Quick.SETUP)
    static void home(Env env) throws Exception {
        var admin = new DashboardClients(env).admin;
        String topic = env.topic(2), group = unique("group");
        Member member = env.pushConsumer(group, topic);
        member.expect(env.send(topic, numbered("charted", 12)));
        member.commitAll(env);

        check(admin.fetchAllTopicList().getTopicList().contains(topic), "the topic is listed");
        equal(Set.of(group), admin.queryTopicConsumeByWho(topic).getGroupList());
        String master = admin.examineTopicRouteInfo(topic).getBrokerDatas().get(0).getBrokerAddrs().get(0L);
        for (var chart : Map.of("TOPIC_PUT_NUMS", topic, "GROUP_GET_NUMS", topic + "@" + group).entrySet()) {
            eventually(() -> {
                var figures = admin.viewBrokerStatsData(master, chart.getKey(), chart.getValue());
                equal(12L, StatsAllSubCommand.compute24HourSum(figures));
                checkRate(figures.getStatsMinute().getTps(), 12);
            });
        }
        checkRate(admin.examineConsumeStats(group).getConsumeTps(), 12);
    }

    /** Every broker's figures, which the home page charts too, and its config. */
    @Case(setup = "async-slave")
    static void cluster(Env env) throws Exception {
        var admin = new DashboardClients(env).admin;
        var replicas = Map.of(0L, env.broker(), 1L, env.address("broker-a-2"));
        eventually(() -> {
            var cluster = admin.examineBrokerClusterInfo();
            equal(Map.of(Env.CLUSTER, Set.of("broker-a")), cluster.getClusterAddrTable());
            equal(replicas, cluster.getBrokerAddrTable().get("broker-a").getBrokerAddrs());
        });
        for (var replica : replicas.entrySet()) {
            var config = admin.getBrokerConfig(replica.getValue());
            equal(
                    List.of(Env.CLUSTER, "broker-a", replica.getKey().toString(), replica.getValue().split(":")[1]),
                    Stream.of("brokerClusterName", "brokerName", "brokerId", "listenPort").map(config::get).toList());
            var figures = admin.fetchBrokerRuntimeStats(replica.getValue()).getTable();
            check(figures.get("brokerVersionDesc").startsWith("V5_"), "a version: " + figures);
            check(rates(figures, "getTotalTps").allMatch(rate -> rate >= 0), "rates: " + figures);
        }

        MessageQueue queue = env.queue();
        var before = admin.fetchBrokerRuntimeStats(env.broker()).getTable();
        env.read(queue, env.send(queue, numbered("counted", 7)).size());
        var after = admin.fetchBrokerRuntimeStats(env.broker()).getTable();
        for (String total : List.of("msgPutTotal", "msgGetTotal")) {
            equal(7L, Long.parseLong(after.get(total + "TodayNow")) - Long.parseLong(before.get(total + "TodayNow")));
            equal("0", after.get(total + "YesterdayMorning"));
            check(Long.parseLong(after.get(total + "TodayMorning")) >= 0, "a count for this morning");
        }
        eventually(() -> {
            // A rate is for the last ten seconds, so there must be traffic until it shows.
            long offset = env.send(queue, tagged(queue.getTopic(), "tag", "more")).getQueueOffset();
            env.pullConsumer().pull(queue, "*", offset, 1);
            var figures = admin.fetchBrokerRuntimeStats(env.broker()).getTable();
            for (String key : List.of("putTps", "getTransferredTps", "getTotalTps")) {
                check(rates(figures, key).findFirst().orElse(0.0) > 0, key + "=" + figures.get(key));
            }
        });
    }

    /** The list sorts topics into system topics, retries and the message types. */
    @Case(setup = "async-slave")
    static void topicList(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        String plain = env.topic(1), group = unique("group"), retries = "%RETRY%" + group;
        env.pushConsumer(group, plain).awaitRetryQueue();
        Map<String, String> typed = Stream.of("NORMAL", "FIFO", "DELAY", "TRANSACTION")
                .collect(toMap(type -> unique("topic"), type -> type));
        for (var topic : typed.entrySet()) {
            saveTopic(env, dashboard, topic.getKey(), 2, topic.getValue());
        }

        var paged = dashboard.admin.getAllTopicConfig(env.broker(), Env.TIMEOUT_MILLIS).getTopicConfigTable();
        for (var configs : List.of(dashboard.topicConfigs(env.broker()), paged)) {
            typed.forEach((topic, type) -> equal(Map.of(TYPE, type), configs.get(topic).getAttributes()));
            equal(Map.of(), configs.get(plain).getAttributes());
            equal(retries, configs.get(retries).getTopicName());
        }

        Set<String> listed = dashboard.admin.fetchAllTopicList().getTopicList(), system = dashboard.systemTopics();
        check(system.containsAll(Set.of(Env.CLUSTER, "broker-a", "TBW102")), "all in " + system);
        // Whatever the broker made for itself would otherwise be shown as a user's topic.
        sameElements(
                concat(List.copyOf(typed.keySet()), List.of(plain, retries)),
                listed.stream().filter(topic -> !system.contains(topic) && !topic.startsWith("rmq_sys")).toList());
    }

    /** Adding, changing and deleting a topic, on every broker and name server. */
    @Case(setup = "two-masters")
    static void topicConfig(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        var admin = dashboard.admin;
        String topic = unique("topic");
        for (int queues : List.of(2, 5)) {
            saveTopic(env, dashboard, topic, queues, "FIFO");
            for (var broker : admin.examineTopicRouteInfo(topic).getBrokerDatas()) {
                equal(env.brokers.get(broker.getBrokerName()), broker.selectBrokerAddr());
                TopicConfig shown = dashboard.topicConfig(broker.selectBrokerAddr(), topic);
                equal(
                        List.of(topic, queues, queues, Env.READ_WRITE, false, Map.of(TYPE, "FIFO")),
                        List.of(shown.getTopicName(), shown.getReadQueueNums(), shown.getWriteQueueNums(),
                                shown.getPerm(), shown.isOrder(), shown.getAttributes()));
            }
        }
        // The dialog reads the attributes without a test for null.
        equal(Map.of(), dashboard.topicConfig(env.broker(), env.topic(1)).getAttributes());

        admin.deleteTopicInBroker(Set.copyOf(env.brokers.values()), topic);
        admin.deleteTopicInNameServer(Set.of(env.namesrvAddr.split(";")), topic);
        for (String broker : env.brokers.values()) {
            check(!dashboard.topicConfigs(broker).containsKey(topic), "gone from " + broker);
        }
        equal(Codes.TOPIC_NOT_EXIST, env.responseCode(RequestCode.GET_TOPIC_CONFIG, Map.of("topic", topic)));
        for (String namesrv : env.namesrvAddr.split(";")) {
            var asker = env.admin(namesrv);
            eventually(() -> check(!asker.fetchAllTopicList().getTopicList().contains(topic), "gone from " + namesrv));
        }
    }

    /** A topic's offsets, and those of the groups that read it. */
    @Case(setup = Quick.SETUP)
    static void topicStatus(Env env) throws Exception {
        var admin = new DashboardClients(env).admin;
        String topic = env.topic(2), group = unique("group");
        MessageQueue used = Env.queue(topic, 0), empty = Env.queue(topic, 1);
        List<MessageExt> stored = env.read(used, env.send(used, numbered("stored", 5)).size());

        var queues = admin.examineTopicStats(topic).getOffsetTable();
        equal(
                Map.of(used, List.of(0L, 5L, stored.get(4).getStoreTimestamp()), empty, List.of(0L, 0L, 0L)),
                mapValues(queues, it -> List.of(it.getMinOffset(), it.getMaxOffset(), it.getLastUpdateTimestamp())));
        equal(List.of(0L, 5L), List.of(admin.minOffset(used), admin.maxOffset(used)));
        equal(Set.of(), admin.queryTopicConsumeByWho(topic).getGroupList());

        addGroupAt(env, group, used, 2);
        equal(Set.of(group), admin.queryTopicConsumeByWho(topic).getGroupList());
        ConsumeStats progress = admin.examineConsumeStats(group, topic);
        equal(Map.of(used, List.of(2L, 5L), empty, List.of(0L, 0L)), offsets(progress, topic));
        equal(3L, progress.computeTotalDiff());
        equal(stored.get(1).getStoreTimestamp(), progress.getOffsetTable().get(used).getLastTimestamp());
    }

    /** The dialog sends in a transaction if that is the topic's type. */
    @Case(setup = Quick.SETUP)
    static void topicSend(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        String normal = unique("topic"), transactional = unique("topic");
        saveTopic(env, dashboard, normal, 1, "NORMAL");
        saveTopic(env, dashboard, transactional, 1, "TRANSACTION");
        equal("TRANSACTION", dashboard.topicConfig(env.broker(), transactional).getAttributes().get(TYPE));

        var producer = env.producer(
                new DefaultMQProducer(MixAll.SELF_TEST_PRODUCER_GROUP), client -> client.setVipChannelEnabled(true));
        var transactor = Transactor.start(env, MixAll.SELF_TEST_PRODUCER_GROUP, transactional);
        transactor.client.setVipChannelEnabled(true);
        for (SendResult sent : List.of(
                producer.send(keyed(normal, "key", "typed in")),
                transactor.send(keyed(transactional, "key", "typed in"), LocalTransactionState.COMMIT_MESSAGE))) {
            MessageExt stored = env.read(sent.getMessageQueue(), 1).get(0);
            equal(
                    List.of(sent.getMsgId(), "tag", "key", "typed in"),
                    List.of(stored.getMsgId(), stored.getTags(), stored.getKeys(), body(stored)));
        }
    }

    /** Going back to a time, and skipping the backlog. */
    @Case(setup = Quick.SETUP)
    static void topicReset(Env env) throws Exception {
        var admin = new DashboardClients(env).admin;
        MessageQueue queue = env.queue();
        String topic = queue.getTopic(), online = unique("group"), offline = unique("group");
        List<String> early = env.send(queue, numbered("early", 3));
        long middle = aMomentWithoutMessages();
        List<String> late = env.send(queue, numbered("late", 2));

        // What it falls back on if a broker answers that the group is not online.
        addGroupAt(env, offline, queue, 1);
        for (long[] timeAndOffset : new long[][] {{NEWEST, 5}, {middle, 3}}) {
            var moved = admin.resetOffsetByTimestampOld(offline, topic, timeAndOffset[0], true);
            equal(List.of(timeAndOffset[1]), moved.stream().map(it -> it.getRollbackOffset()).toList());
            equal(timeAndOffset[1], env.committed(offline, queue));
        }
        equal(Map.of(queue, 5L), admin.resetOffsetByTimestamp(topic, offline, NEWEST, true));
        equal(Map.of(queue, List.of(5L, 5L)), offsets(admin.examineConsumeStats(offline, topic), topic));

        Member member = env.pushConsumer(online, topic);
        member.expect(concat(early, late));
        member.commitAll(env);
        equal(Map.of(queue, 3L), admin.resetOffsetByTimestamp(topic, online, middle, true));
        // RocketMQ tells the consumer at its next pull, and a message ends the one that is waiting.
        List<String> last = env.send(queue, List.of("last"));
        for (String body : late) {
            eventually(() -> {
                member.refresh();
                equal(2L, member.bodies().stream().filter(body::equals).count());
            });
        }
        member.expectAtLeast(last);
        equal(early, member.bodies().stream().filter(early::contains).sorted().toList());
    }

    /** The list of groups, and a group's clients and queues. */
    @Case(setup = Quick.SETUP)
    static void consumers(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        var admin = dashboard.admin;
        String topic = env.topic(3), group = unique("group");
        MessageQueue first = Env.queue(topic, 0), second = Env.queue(topic, 1), unread = Env.queue(topic, 2);
        Member one = env.pushConsumer(group, topic, client -> Member.claim(client, 0));
        Member other = env.pushConsumer(group, topic, client -> Member.claim(client, 1));
        one.awaitRetryQueue();
        one.expect(env.send(first, numbered("first", 3)));
        other.expect(env.send(second, numbered("second", 2)));
        env.send(unread, numbered("unread", 4));
        one.commitAll(env);
        other.commitAll(env);

        var groups = admin.getAllSubscriptionGroup(env.broker(), Env.TIMEOUT_MILLIS).getSubscriptionGroupTable();
        equal(false, groups.get(group).isConsumeMessageOrderly());
        equal(4L, admin.examineConsumeStats(group).computeTotalDiff());
        equal(
                Map.of(first, List.of(3L, 3L), second, List.of(2L, 2L), unread, List.of(0L, 4L)),
                offsets(admin.examineConsumeStats(env.broker(), group, null, Env.TIMEOUT_MILLIS), topic));

        var owners = Map.of(one.client.buildMQClientId(), first, other.client.buildMQClientId(), second);
        for (var members : List.of(
                admin.examineConsumerConnectionInfo(group),
                admin.examineConsumerConnectionInfo(group, env.broker()),
                dashboard.members(env.broker(), group))) {
            checkConnections(owners.keySet(), members.getConnectionSet());
            equal(MessageModel.CLUSTERING, members.getMessageModel());
            equal(ConsumeType.CONSUME_PASSIVELY, members.getConsumeType());
            equal(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET, members.getConsumeFromWhere());
            equal(
                    Map.of(topic, "*", "%RETRY%" + group, "*"),
                    mapValues(members.getSubscriptionTable(), it -> it.getSubString()));
        }
        for (var owner : owners.entrySet()) {
            var queues = admin.getConsumerRunningInfo(group, owner.getKey(), false).getMqTable().keySet();
            equal(List.of(owner.getValue()), queues.stream().filter(it -> it.getTopic().equals(topic)).toList());
        }
        String stacks = admin.getConsumerRunningInfo(group, one.client.buildMQClientId(), true).getJstack();
        check(stacks.contains("PullMessageService"), "the client's threads");
    }

    /** Adding, changing and deleting a group. */
    @Case(setup = Quick.SETUP)
    static void consumerConfig(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        var admin = dashboard.admin;
        String group = unique("group"), retries = "%RETRY%" + group;
        equal(null, dashboard.groupConfig(env.broker(), group));
        var form = Compat.groupConfig(group);
        for (int round : List.of(1, 2)) {
            form.setConsumeMessageOrderly(round == 1);
            form.setConsumeEnable(round == 2);
            form.setConsumeBroadcastEnable(round == 2);
            form.setRetryQueueNums(round);
            form.setRetryMaxTimes(5 * round);
            form.setConsumeTimeoutMinute(10 * round);
            form.setWhichBrokerWhenConsumeSlowly(round - 1);
            admin.createAndUpdateSubscriptionGroupConfig(env.broker(), form);
            equal(form.toString(), String.valueOf(dashboard.groupConfig(env.broker(), group)));
        }
        Codes.refused(ResponseCode.CONSUMER_NOT_ONLINE, () -> admin.examineConsumerConnectionInfo(group, env.broker()));

        MessageQueue queue = env.queue();
        env.send(queue, numbered("read", 2));
        env.updateTopic(retries, 2, Env.READ_WRITE);
        admin.updateConsumeOffset(env.broker(), group, queue, 1);
        equal(1L, admin.examineConsumeStats(group).computeTotalDiff());

        admin.deleteSubscriptionGroup(env.broker(), group, true);
        // It deletes the topic for dead letters whether or not there is one.
        for (String topic : List.of(retries, "%DLQ%" + group)) {
            admin.deleteTopicInBroker(Set.of(env.broker()), topic);
            admin.deleteTopicInNameServer(Set.of(env.namesrvAddr), topic);
        }
        equal(null, dashboard.groupConfig(env.broker(), group));
        equal(Set.of(), admin.queryTopicConsumeByWho(queue.getTopic()).getGroupList());
        check(!dashboard.topicConfigs(env.broker()).containsKey(retries), "the retry topic is gone");
    }

    @Case(setup = Quick.SETUP)
    static void producers(Env env) throws Exception {
        var admin = new DashboardClients(env).admin;
        String topic = env.topic(1), group = unique("producers");
        var one = env.producer(client -> client.setProducerGroup(group));
        var other = env.producer(client -> client.setProducerGroup(group));
        env.introduce(one, topic);
        env.introduce(other, topic);
        checkConnections(
                Set.of(one.buildMQClientId(), other.buildMQClientId()),
                admin.examineProducerConnectionInfo(group, topic).getConnectionSet());
        Codes.refused(ResponseCode.SYSTEM_ERROR, () -> admin.examineProducerConnectionInfo(unique("absent"), topic));
    }

    /** Searching by time and by key. */
    @Case(setup = Quick.SETUP)
    static void messages(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        String topic = env.topic(3);
        MessageQueue busy = Env.queue(topic, 0), quiet = Env.queue(topic, 1), empty = Env.queue(topic, 2);
        List<String> early = env.send(busy, numbered("early", 3));
        long begin = aMomentWithoutMessages();
        List<String> wanted = env.send(busy, numbered("more than one pull", 35));
        env.send(quiet, keyed(topic, "order-1", "placed"));
        env.send(quiet, keyed(topic, "order-2", "another"));
        env.send(quiet, keyed(topic, "order-1", "paid"));
        long end = aMomentWithoutMessages();
        List<String> late = env.send(busy, numbered("late", 2));

        List<String> orders = List.of("placed", "another", "paid"), none = List.of();
        equal(Map.of(0, wanted, 1, orders, 2, none), bodiesOf(dashboard.between(topic, begin, end)));
        equal(Map.of(0, early, 1, none, 2, none), bodiesOf(dashboard.between(topic, begin - HOUR_MILLIS, begin)));
        equal(Map.of(0, late, 1, none, 2, none), bodiesOf(dashboard.between(topic, end, end + HOUR_MILLIS)));
        // It also pulls from queues that have nothing in the range, and must not be kept waiting.
        equal(PullStatus.NO_NEW_MSG, dashboard.reader().pull(quiet, "*", 3, 32).getPullStatus());
        equal(PullStatus.NO_NEW_MSG, dashboard.reader().pull(empty, "*", 0, 32).getPullStatus());

        eventually(() -> {
            var found = dashboard.admin.queryMessage(topic, "order-1", 64, 0, System.currentTimeMillis());
            sameElements(List.of("placed", "paid"), bodies(found.getMessageList()));
        });
        var absent = fails(MQClientException.class, () -> dashboard.admin.queryMessage(topic, "order-3", 64, 0, end));
        equal(ResponseCode.NO_MESSAGE, absent.getResponseCode());
    }

    /** One message, what each group has done with it, and the button that has one consume it again. */
    @Case(setup = Quick.SETUP)
    static void messageDetail(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        MessageQueue queue = env.queue();
        String topic = queue.getTopic();
        SendResult sent = env.send(queue, keyed(topic, "key", "tracked"));
        env.send(queue, tagged(topic, "other", "after it"));
        Member done = env.pushConsumer(unique("done"), topic);
        Member picky = env.pushConsumer(unique("picky"), topic, client -> client.subscribe(topic, "other"));
        Member idle = env.pushConsumer(unique("idle"), topic, client -> Member.claim(client));
        Member everyone = env.pushConsumer(unique("broadcast"), topic, Compat::broadcast);
        var puller = env.litePullConsumer(unique("puller"), client -> client.subscribe(topic, "*"));
        String away = unique("away");
        addGroupAt(env, away, queue, 0);
        env.updateTopic("%RETRY%" + away, 1, Env.READ_WRITE);
        done.expect(List.of("tracked", "after it"));
        picky.expect(List.of("after it"));
        done.commitAll(env);
        picky.commitAll(env);

        MessageExt shown = dashboard.message(topic, sent.getMsgId());
        equal(
                List.of("tracked", "tag", "key", 0L, "/" + env.broker()),
                List.of(body(shown), shown.getTags(), shown.getKeys(), shown.getQueueOffset(),
                        shown.getStoreHost().toString()));
        equal(CMResult.CR_SUCCESS, resend(dashboard, done, topic, sent.getOffsetMsgId()));
        equal(sent.getMsgId(), done.awaitDeliveries("tracked", 2).get(1).message().getMsgId());

        var tracks = Map.of(
                done.client.getConsumerGroup(), TrackType.CONSUMED,
                picky.client.getConsumerGroup(), TrackType.CONSUMED_BUT_FILTERED,
                idle.client.getConsumerGroup(), TrackType.NOT_CONSUME_YET,
                everyone.client.getConsumerGroup(), TrackType.CONSUME_BROADCASTING,
                puller.getConsumerGroup(), TrackType.PULL,
                away, TrackType.NOT_ONLINE);
        eventually(() -> equal(tracks, dashboard.admin.messageTrackDetail(shown).stream()
                .collect(toMap(MessageTrack::getConsumerGroup, MessageTrack::getTrackType))));
    }

    /** Listing, exporting and resending a group's dead letters. */
    @Case(setup = Quick.SETUP)
    static void deadLetters(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        MessageQueue queue = env.queue();
        String topic = queue.getTopic(), group = unique("group"), letters = "%DLQ%" + group;
        Member member = env.pushConsumer(group, topic, client -> client.setMaxReconsumeTimes(1));
        member.awaitRetryQueue();
        // The one code that gives an empty page instead of an error.
        var absent = fails(MQClientException.class, () -> dashboard.admin.examineTopicRouteInfo(letters));
        equal(Codes.TOPIC_NOT_EXIST, absent.getResponseCode());

        member.failWhen(message -> true);
        SendResult sent = env.send(queue, keyed(topic, "key", "poison"));
        env.deadLetters(group, 1);
        long now = System.currentTimeMillis();
        List<MessageExt> listed = dashboard.between(letters, now - HOUR_MILLIS, now + HOUR_MILLIS).get(0);
        equal(List.of("poison"), bodies(listed));
        for (MessageExt letter : List.of(listed.get(0), dashboard.message(letters, sent.getMsgId()))) {
            equal(
                    List.of(letters, sent.getMsgId(), "tag", "key", "poison", 2),
                    List.of(letter.getTopic(), letter.getMsgId(), letter.getTags(), letter.getKeys(), body(letter),
                            letter.getReconsumeTimes()));
            // The page resends the message that these two name.
            equal(topic, letter.getProperty("RETRY_TOPIC"));
            equal(sent.getOffsetMsgId(), letter.getProperty("ORIGIN_MESSAGE_ID"));
        }

        equal(CMResult.CR_LATER, resend(dashboard, member, topic, sent.getOffsetMsgId()));
        member.failWhen(message -> false);
        equal(CMResult.CR_SUCCESS, resend(dashboard, member, topic, sent.getOffsetMsgId()));
        member.awaitDeliveries("poison", 4);
    }

    @Case(setup = Quick.SETUP)
    static void messageTrace(Env env) throws Exception {
        var dashboard = new DashboardClients(env);
        var admin = dashboard.admin;
        env.awaitRoute(TRACE_TOPIC, 1, Env.READ_WRITE);
        check(dashboard.systemTopics().contains(TRACE_TOPIC), "it is not shown as a user's topic");
        String topic = env.topic(1), producers = unique("producers"), group = unique("group");
        var consumer = new DefaultMQPushConsumer(group, null, new AllocateMessageQueueAveragely(), true, null);
        Member member = env.pushConsumer(consumer, topic, client -> {});
        var producer = env.producer(new DefaultMQProducer(producers, true, null), client -> {});
        SendResult sent = producer.send(keyed(topic, "key", "traced"));
        member.expect(List.of("traced"));

        eventually(() -> {
            var batches = admin.queryMessage(TRACE_TOPIC, sent.getMsgId(), 64, 0, System.currentTimeMillis());
            Map<TraceType, TraceContext> steps = batches.getMessageList().stream()
                    .map(batch -> new String(batch.getBody(), StandardCharsets.UTF_8))
                    .flatMap(batch -> TraceDataEncoder.decoderFromTraceDataString(batch).stream())
                    .collect(toMap(TraceContext::getTraceType, step -> step));
            equal(
                    Map.of(TraceType.Pub, producers, TraceType.SubBefore, group, TraceType.SubAfter, group),
                    mapValues(steps, TraceContext::getGroupName));
            var stored = steps.get(TraceType.Pub).getTraceBeans().get(0);
            equal(
                    List.of(topic, sent.getOffsetMsgId(), env.broker()),
                    List.of(stored.getTopic(), stored.getOffsetMsgId(), stored.getStoreHost()));
            check(steps.get(TraceType.SubAfter).isSuccess(), "consumed");
        });
    }

    // What the pages do

    private static void saveTopic(Env env, DashboardClients dashboard, String topic, int queues, String type)
            throws Exception {
        var form = new TopicConfig(topic, queues, queues, Env.READ_WRITE);
        form.setAttributes(Map.of("+" + TYPE, type));
        for (var broker : dashboard.admin.examineBrokerClusterInfo().getBrokerAddrTable().values()) {
            dashboard.admin.createAndUpdateTopicConfig(broker.selectBrokerAddr(), form);
        }
        env.awaitRoute(topic, queues, Env.READ_WRITE);
    }

    /** Takes an offset id: given a unique id, the library would dial the host that it reads from that. */
    private static CMResult resend(DashboardClients dashboard, Member member, String topic, String offsetId)
            throws Exception {
        String group = member.client.getConsumerGroup();
        Connection client = dashboard.admin.examineConsumerConnectionInfo(group).getConnectionSet().iterator().next();
        return dashboard.admin.consumeMessageDirectly(group, client.getClientId(), topic, offsetId).getConsumeResult();
    }

    /** As strictly as the task that charts them, which one bad number stops for all brokers. */
    private static Stream<Double> rates(Map<String, String> figures, String key) {
        return Stream.of(figures.get(key).split(" ")).map(rate -> new BigDecimal(rate).doubleValue());
    }

    // Preparing and checking

    private static Message keyed(String topic, String key, String body) {
        Message message = tagged(topic, "tag", body);
        message.setKeys(key);
        return message;
    }

    private static void addGroupAt(Env env, String group, MessageQueue queue, long offset) throws Exception {
        env.admin().createAndUpdateSubscriptionGroupConfig(env.broker(), Compat.groupConfig(group));
        env.admin().updateConsumeOffset(env.broker(), group, queue, offset);
    }

    /** Later than all that was sent, and earlier than all that will be. */
    private static long aMomentWithoutMessages() throws Exception {
        long moment = System.currentTimeMillis() + 20;
        awaitClockPast(moment + 20);
        return moment;
    }

    /** The window is between a second and a little over a minute. */
    private static void checkRate(double perSecond, int count) {
        check(perSecond >= count / 75.0 && perSecond <= count, perSecond + "/s is a rate for " + count + " messages");
    }

    private static void checkConnections(Set<String> clientIds, Set<Connection> connections) {
        sameElements(clientIds, connections.stream().map(Connection::getClientId).toList());
        for (Connection connection : connections) {
            equal(LanguageCode.JAVA, connection.getLanguage());
            equal(MQVersion.CURRENT_VERSION, connection.getVersion());
            check(connection.getClientAddr().matches("127\\.0\\.0\\.1:\\d+"), connection.getClientAddr());
        }
    }

    /** For each of the topic's queues, the group's offset and the end. */
    private static Map<MessageQueue, List<Long>> offsets(ConsumeStats progress, String topic) {
        var all = mapValues(progress.getOffsetTable(), it -> List.of(it.getConsumerOffset(), it.getBrokerOffset()));
        all.keySet().removeIf(queue -> !queue.getTopic().equals(topic));
        return all;
    }

    private static Map<Integer, List<String>> bodiesOf(Map<Integer, List<MessageExt>> queues) {
        return mapValues(queues, messages -> bodies(messages));
    }

    private static <K, V, W> Map<K, W> mapValues(Map<K, V> map, Function<V, W> change) {
        return map.entrySet().stream().collect(toMap(Map.Entry::getKey, entry -> change.apply(entry.getValue())));
    }
}
