package interop;

import static interop.Check.check;
import static interop.Check.equal;
import static interop.Check.eventually;
import static interop.Check.sameElements;
import static interop.Messages.message;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.client.consumer.store.RemoteBrokerOffsetStore;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.netty.TlsSystemConfig;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** One case's view of the cluster. Clients that it makes are shut down when the case ends. */
@SuppressWarnings("deprecation") // DefaultMQPullConsumer is deprecated, and widely used.
public final class Env extends Servers {
    public static final int TIMEOUT_MILLIS = 15_000;
    public static final int READ_WRITE = PermName.PERM_READ | PermName.PERM_WRITE;

    /** Changes a client before it starts. */
    public interface Options<T> {
        void apply(T client) throws Exception;
    }

    /** What the clients that are made from now on sign with, if anything. */
    RPCHook signer;

    private boolean usesTls;
    private final List<Runnable> shutdowns = new ArrayList<>();
    private DefaultMQAdminExt admin;
    private DefaultMQProducer producer;
    private DefaultMQPullConsumer reader;

    Env(String namesrvAddr, String masterList, String serverList) {
        super(namesrvAddr, masterList, serverList);
    }

    /** The second cluster, in the setups that have one. Its servers are controlled from here. */
    public Env west() {
        String master = "broker-a=" + address("west/broker-a");
        Env west = new Env(address("west/namesrv-0"), master, master);
        shutdowns.add(west::close);
        return west;
    }

    /** The same cluster with new clients, once this server has become the master of broker-a. */
    public Env withMaster(String server) {
        String master = "broker-a=" + address(server);
        Env after = new Env(namesrvAddr, master, master);
        shutdowns.add(after::close);
        return after;
    }

    // Topics

    /** Creates a topic with this many queues on every broker. */
    public String topic(int queues) throws Exception {
        String topic = unique("topic");
        updateTopic(topic, queues, READ_WRITE);
        return topic;
    }

    /** Creates a topic with one queue, and returns that. */
    public MessageQueue queue() throws Exception {
        return queue(topic(1), 0);
    }

    public static MessageQueue queue(String topic, int id) {
        return new MessageQueue(topic, "broker-a", id);
    }

    /** Creates or changes a topic on every broker, and waits until all routes show that. */
    public void updateTopic(String topic, int queues, int perm) throws Exception {
        for (String broker : brokers.values()) {
            admin().createAndUpdateTopicConfig(broker, new TopicConfig(topic, queues, queues, perm));
        }
        awaitRoute(topic, queues, perm);
    }

    /** Waits until every name server has this route to every broker. */
    public void awaitRoute(String topic, int queues, int perm) throws Exception {
        for (String namesrv : namesrvAddr.split(";")) {
            var asker = namesrv.equals(namesrvAddr) ? admin() : admin(namesrv);
            eventually(() -> {
                var route = asker.examineTopicRouteInfo(topic).getQueueDatas();
                sameElements(brokers.keySet(), route.stream().map(q -> q.getBrokerName()).toList());
                for (var entry : route) {
                    equal(
                            List.of(queues, queues, perm),
                            List.of(entry.getReadQueueNums(), entry.getWriteQueueNums(), entry.getPerm()));
                }
            });
        }
    }

    // Clients

    /** Clients sign as this account from now on, and admin clients and mqadmin as an admin. */
    public Env signingAs(String accessKey) {
        signer = signer(accessKey, SECRET);
        toolSigns = true;
        return this;
    }

    /** Clients and mqadmin use TLS from now on, with these of the driver's certificates, if any. */
    public Env overTls(String authority, String identity) throws IOException {
        Path folder = Path.of(System.getProperty("certificates"));
        String keys = "tls.test.mode.enable=false\ntls.client.authServer=true\n"
                + "tls.client.trustCertPath=" + folder.resolve(authority + ".pem") + "\n";
        if (identity != null) {
            keys += "tls.client.certPath=" + folder.resolve(identity + ".pem") + "\n"
                    + "tls.client.keyPath=" + folder.resolve(identity + ".key") + "\n";
        }
        // Each new client reads the file, and keeps the last value of a key that it lacks.
        TlsSystemConfig.tlsClientCertPath = TlsSystemConfig.tlsClientKeyPath = null;
        TlsSystemConfig.tlsConfigFile = Files.writeString(MqadminTool.scratch(), keys).toString();
        toolOptions = List.of("-Dtls.enable=true", "-Dtls.config.file=" + TlsSystemConfig.tlsConfigFile);
        usesTls = true;
        return this;
    }

    public static RPCHook signer(String accessKey, String secret) {
        return new AclClientRPCHook(new SessionCredentials(accessKey, secret));
    }

    public DefaultMQAdminExt admin() throws Exception {
        if (admin == null) {
            admin = admin(namesrvAddr);
        }
        return admin;
    }

    /** An admin client that knows only these name servers. */
    public DefaultMQAdminExt admin(String namesrvs) throws Exception {
        var client = connect(new DefaultMQAdminExt(signer == null ? null : signer("operator", SECRET), TIMEOUT_MILLIS));
        client.setNamesrvAddr(namesrvs);
        client.start();
        shutdowns.add(client::shutdown);
        return client;
    }

    /** The layer under {@link #admin()}, for requests that have no public method. */
    public MQClientInstance connection() throws Exception {
        return MQClientManager.getInstance().getOrCreateMQClientInstance(admin());
    }

    public DefaultMQProducer producer() throws Exception {
        if (producer == null) {
            producer = producer(client -> {});
        }
        return producer;
    }

    public DefaultMQProducer producer(Options<DefaultMQProducer> options) throws Exception {
        return producer(new DefaultMQProducer(unique("producers"), signer), options);
    }

    /** Starts a producer that needs a class or a constructor of its own. */
    public <T extends DefaultMQProducer> T producer(T client, Options<T> options) throws Exception {
        connect(client).setSendMsgTimeout(TIMEOUT_MILLIS);
        options.apply(client);
        client.start();
        shutdowns.add(client::shutdown);
        Replicas.awaitFirstPoll(client);
        return client;
    }

    /** Has a producer send its heartbeat now. Until then the broker cannot call it. */
    public void introduce(DefaultMQProducer client, String topic) throws Exception {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(client);
        eventually(() -> {
            instance.updateTopicRouteInfoFromNameServer(topic);
            instance.sendHeartbeatToAllBrokerWithLock();
            var known = admin().examineProducerConnectionInfo(client.getProducerGroup(), topic).getConnectionSet();
            check(known.stream().anyMatch(c -> c.getClientId().equals(instance.getClientId())), "the broker knows it");
        });
    }

    public DefaultMQPullConsumer pullConsumer() throws Exception {
        if (reader == null) {
            reader = pullConsumer(unique("group"), client -> {});
        }
        return reader;
    }

    public DefaultMQPullConsumer pullConsumer(String group, Options<DefaultMQPullConsumer> options)
            throws Exception {
        var client = connect(new DefaultMQPullConsumer(group, signer));
        options.apply(client);
        client.start();
        shutdowns.add(client::shutdown);
        return client;
    }

    public DefaultLitePullConsumer litePullConsumer(
            String group, Options<DefaultLitePullConsumer> options) throws Exception {
        var client = connect(new DefaultLitePullConsumer(group, signer));
        client.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        client.setAutoCommit(false);
        options.apply(client);
        client.start();
        shutdowns.add(client::shutdown);
        return client;
    }

    public Member pushConsumer(String group, String topic) throws Exception {
        return pushConsumer(group, topic, client -> {});
    }

    /** A push consumer of the whole topic from its first offset, unless the options differ. */
    public Member pushConsumer(String group, String topic, Options<DefaultMQPushConsumer> options)
            throws Exception {
        return pushConsumer(newPushConsumer(group), topic, options);
    }

    public Member pushConsumer(DefaultMQPushConsumer client, String topic, Options<DefaultMQPushConsumer> options)
            throws Exception {
        return start(new Member(client, topic, false), options);
    }

    public Member orderlyConsumer(String group, String topic, Options<DefaultMQPushConsumer> options)
            throws Exception {
        return start(new Member(newPushConsumer(group), topic, true), options);
    }

    private DefaultMQPushConsumer newPushConsumer(String group) {
        return new DefaultMQPushConsumer(group, signer, new AllocateMessageQueueAveragely());
    }

    private Member start(Member member, Options<DefaultMQPushConsumer> options) throws Exception {
        options.apply(connect(member.client));
        member.start();
        shutdowns.add(member.client::shutdown);
        return member;
    }

    /** Sends from now until it is stopped. */
    public Traffic traffic(DefaultMQProducer client, String topic, Traffic.Style style) throws Exception {
        Traffic traffic = new Traffic(client, topic, style);
        shutdowns.add(traffic::abandon);
        traffic.start();
        return traffic;
    }

    /** Gives each client its own id and connections, as if it were a process of its own. */
    private <T extends ClientConfig> T connect(T client) {
        client.setNamesrvAddr(namesrvAddr);
        client.setUseTLS(usesTls);
        client.setInstanceName(unique("client"));
        client.setMqClientApiTimeout(TIMEOUT_MILLIS);
        // A client drops the heartbeat that follows a rebalance if a periodic one is under way.
        // RocketMQ then refuses its pulls until the next, which by default is 30 s later.
        client.setHeartbeatBrokerInterval(3000);
        return client;
    }

    // Shorthands

    /** Sends the bodies in turn to the topic's queues. */
    public List<String> send(String topic, List<String> bodies) throws Exception {
        for (String body : bodies) {
            equal(SendStatus.SEND_OK, producer().send(message(topic, body)).getSendStatus());
        }
        return bodies;
    }

    /** Sends the bodies to one queue, and waits until they can be read. */
    public List<String> send(MessageQueue queue, List<String> bodies) throws Exception {
        for (String body : bodies) {
            send(queue, message(queue.getTopic(), body));
        }
        return bodies;
    }

    /** Sends a message, and waits until it can be read: RocketMQ answers before that. */
    public SendResult send(MessageQueue queue, Message message) throws Exception {
        SendResult result = producer().send(message, queue);
        equal(SendStatus.SEND_OK, result.getSendStatus());
        eventually(() -> check(producer().maxOffset(queue) > result.getQueueOffset(), "readable"));
        return result;
    }

    /** Waits until the queue holds exactly this many messages, and pulls them. */
    public List<MessageExt> read(MessageQueue queue, int count) throws Exception {
        eventually(() -> equal((long) count, pullConsumer().maxOffset(queue)));
        List<MessageExt> messages = new ArrayList<>();
        while (messages.size() < count) {
            PullResult pulled = pullConsumer().pull(queue, "*", messages.size(), 32);
            equal(PullStatus.FOUND, pulled.getPullStatus());
            messages.addAll(pulled.getMsgFoundList());
        }
        equal(count, messages.size());
        return messages;
    }

    /** The offset that the broker gives the group for a queue, asked without joining the group. */
    public long committed(String group, MessageQueue queue) throws Exception {
        return new RemoteBrokerOffsetStore(connection(), group)
                .readOffset(queue, ReadOffsetType.READ_FROM_STORE);
    }

    /** Waits until the group has exactly this many dead letters, and pulls them. */
    public List<MessageExt> deadLetters(String group, int count) throws Exception {
        awaitRoute("%DLQ%" + group, 1, READ_WRITE);
        return read(queue("%DLQ%" + group, 0), count);
    }

    /** Sends broker-a a request, and returns the response code, which the clients hide for some. */
    public int responseCode(int requestCode, Map<String, Object> fields) throws Exception {
        RemotingCommand request = RemotingCommand.createRequestCommand(requestCode, null);
        fields.forEach((key, value) -> request.addExtField(key, value.toString()));
        var remoting = connection().getMQClientAPIImpl().getRemotingClient();
        return remoting.invokeSync(broker(), request, TIMEOUT_MILLIS).getCode();
    }

    /** A broker that is asked for Apogee's catalog first takes the controller's newest. */
    public void awaitCatalog(String broker) throws Exception {
        var remoting = connection().getMQClientAPIImpl().getRemotingClient();
        Check.eventually(() -> {
            RemotingCommand request = RemotingCommand.createRequestCommand(7051, null);
            Check.equal(0, remoting.invokeSync(broker, request, TIMEOUT_MILLIS).getCode());
        });
    }

    /** Does not wait: a 5.x client takes up to 3 s to stop its last thread. */
    @Override
    public void close() {
        TlsSystemConfig.tlsConfigFile = "";
        TlsSystemConfig.tlsTestModeEnable = true;
        shutdowns.forEach(shutdown -> new Thread(shutdown).start());
    }
}
