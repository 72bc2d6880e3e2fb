package interop.cases;

import static interop.Bodies.concat;
import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Env.unique;
import static interop.Messages.body;
import static interop.Messages.message;

import interop.Case;
import interop.Env;
import interop.Member;
import interop.Replicas;
import interop.Traffic;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.common.message.MessageExt;

/** Clients on both sides of a port mapping, and on IPv6. */
final class Addresses {
    private static final String NO_LISTENERS = "RocketMQ gives every client the same address";
    /** Where a broker sees a client that came through the mapping; see harness/gateway.py. */
    private static final String GATEWAY = "127.0.0.2";

    @Case(setup = "mapped", apogeeOnly = NO_LISTENERS)
    static void eachSideKeepsToItsListenerThroughAFailover(Env env) throws Exception {
        String topic = env.topic(4);
        Replicas.awaitCopy(env);
        String group = unique("group");
        Member outsider = env.pushConsumer(group, topic, client -> outside(env, client));
        Member insider = env.pushConsumer(unique("group"), topic, Replicas::pollOften);
        outsider.awaitQueues(4);
        insider.awaitQueues(4);
        Traffic inner = env.traffic(env.producer(Replicas::pollOften), topic, Traffic.Style.SYNC);
        Traffic outer = env.traffic(env.producer(client -> outside(env, client)), topic, Traffic.Style.SYNC);
        var vipProducer = env.producer(client -> outside(env, client).setVipChannelEnabled(true));
        Traffic vip = env.traffic(vipProducer, topic, Traffic.Style.SYNC);
        awaitListed(env, topic, Map.of(0L, "broker-a", 2L, "broker-a-2"));

        env.control("kill", "broker-a");
        awaitListed(env, topic, Map.of(0L, "broker-a-2"));
        for (Traffic traffic : List.of(inner, outer, vip)) {
            traffic.awaitMore();
        }
        env.control("start", "broker-a");
        awaitListed(env, topic, Map.of(0L, "broker-a-2", 1L, "broker-a"));

        List<String> acknowledged = concat(inner.stop(), concat(outer.stop(), vip.stop()));
        insider.expectAtLeast(acknowledged);
        outsider.expectAtLeast(acknowledged);
        equal(Set.of("127.0.0.1"), origins(outsider, inner));
        equal(Set.of(GATEWAY), origins(outsider, outer));
        equal(Set.of(GATEWAY), origins(outsider, vip));
        eventually(() -> {
            for (var member : env.admin().examineConsumerConnectionInfo(group).getConnectionSet()) {
                check(member.getClientAddr().startsWith(GATEWAY + ":"), member.getClientAddr() + " is the gateway");
            }
        });
    }

    @Case(setup = "mapped", apogeeOnly = NO_LISTENERS)
    static void anOutsiderWithTheOldRouteIsRelayed(Env env) throws Exception {
        String topic = env.topic(1);
        Replicas.awaitCopy(env);
        var producer = env.producer(client -> outside(env, client).setPollNameServerInterval(600_000));
        Traffic traffic = env.traffic(producer, topic, Traffic.Style.SELECTOR);
        Replicas.switchTo(env, "broker-a-2");
        traffic.awaitMore();
        List<String> sent = traffic.stopWithoutFailure();

        Member outsider = env.pushConsumer(unique("group"), topic, client -> outside(env, client));
        outsider.expect(sent);
        equal(Set.of(GATEWAY), origins(outsider, traffic));
    }

    @Case(setup = "ipv6")
    static void ipv6(Env env) throws Exception {
        String namesrv = env.namesrvAddr.replace("127.0.0.1", "[::1]");
        String topic = env.topic(1);
        var sent = env.producer(client -> client.setNamesrvAddr(namesrv)).send(message(topic, "six"));
        Member member = env.pushConsumer(unique("group"), topic, client -> client.setNamesrvAddr(namesrv));
        member.expect(List.of("six"));

        MessageExt received = member.received().get(0);
        InetAddress loopback = InetAddress.getByName("::1");
        equal(List.of(loopback, loopback), List.of(ip(received.getBornHost()), ip(received.getStoreHost())));
        equal("six", body(env.admin(namesrv).viewMessage(topic, sent.getOffsetMsgId())));
    }

    private static ClientConfig outside(Env env, ClientConfig client) {
        client.setNamesrvAddr(env.address("namesrv-0-outside"));
        Replicas.pollOften(client);
        return client;
    }

    /** Waits until the route and the cluster's table have these servers, as each side knows them. */
    private static void awaitListed(Env env, String topic, Map<Long, String> servers) throws Exception {
        for (String side : List.of("", "-outside")) {
            var admin = env.admin(env.address("namesrv-0" + side));
            var expected = servers.keySet().stream()
                    .collect(Collectors.toMap(id -> id, id -> env.address(servers.get(id) + side)));
            eventually(() -> {
                equal(expected, admin.examineTopicRouteInfo(topic).getBrokerDatas().get(0).getBrokerAddrs());
                equal(expected, admin.examineBrokerClusterInfo().getBrokerAddrTable().get("broker-a").getBrokerAddrs());
            });
        }
    }

    /** Where the broker saw the messages of this traffic come from. */
    private static Set<String> origins(Member reader, Traffic traffic) {
        return reader.received().stream()
                .filter(message -> !traffic.own(List.of(body(message))).isEmpty())
                .map(message -> ip(message.getBornHost()).getHostAddress())
                .collect(Collectors.toSet());
    }

    private static InetAddress ip(SocketAddress address) {
        return ((InetSocketAddress) address).getAddress();
    }
}
