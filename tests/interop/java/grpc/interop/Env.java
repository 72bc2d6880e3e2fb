package interop;

import static interop.Check.eventually;
import static interop.Check.fails;

import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientConfigurationBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;

/** The servers of one case for the gRPC SDK, and the clients that it has started. */
public final class Env extends Servers {
    public static final String SETUP = "grpc";

    private static boolean isWarm;

    private final List<Closeable> clients = new ArrayList<>();

    Env(String namesrvAddr, String masterList, String serverList) {
        super(namesrvAddr, masterList, serverList);
    }

    /** Makes clients that enter at broker-a, with the SDK's defaults. */
    public Sdk sdk() {
        return sdk(at("broker-a"));
    }

    public Sdk sdk(ClientConfigurationBuilder configuration) {
        warmUp();
        return new Sdk(configuration.build(), clients);
    }

    /** On a busy machine, loading the SDK's classes outlasts the 3 s that it gives its first call. */
    private void warmUp() {
        if (!isWarm) {
            isWarm = true;
            var patient = at("broker-a").setRequestTimeout(Check.PATIENCE).setMaxStartupAttempts(1);
            fails(IllegalStateException.class, () -> sdk(patient).producer(unique("missing")));
        }
    }

    /** With RocketMQ, every broker's name leads to the proxy. */
    public ClientConfigurationBuilder at(String broker) {
        return ClientConfiguration.newBuilder().setEndpoints(address(broker + "-grpc"));
    }

    /** A new topic with one queue on broker-a. */
    public String topic(String type) throws IOException {
        return topic(type, 1, "broker-a");
    }

    public String topic(String type, int queues, String... brokerNames) throws IOException {
        String topic = unique("topic");
        updateTopic(topic, type, queues, brokerNames);
        return topic;
    }

    /** An empty type sets none. */
    public void updateTopic(String topic, String type, int queues, String... brokerNames) throws IOException {
        errand("topic", List.of(topic, type, String.valueOf(queues)), brokerNames);
    }

    /** A new group that retries every second, with these options of updateSubGroup. */
    public String group(String... options) throws IOException {
        String group = unique("group");
        updateGroup(group, options);
        return group;
    }

    public void updateGroup(String group, String... options) throws IOException {
        errand("group", List.of(group), options);
    }

    /** Waits for the group's first dead letter. */
    public MessageView deadLetter(String group) throws Exception {
        String topic = "%DLQ%" + group;
        // RocketMQ's proxy would remember that it has no route.
        eventually(() -> MqadminTool.ownMqadmin(this, "topicRoute", "-t", topic).says("broker-"));
        return sdk().simple(group(), topic).take(1).get(0);
    }

    /** Waits until the group has nothing left to ack. */
    public void awaitDone(String group) throws Exception {
        eventually(() -> MqadminTool.ownMqadmin(this, "consumerProgress", "-g", group).says("Diff Total: 0\n"));
    }

    /** Runs RemotingPeer.java, and returns what it prints. */
    public List<String> remoting(String verb, String topic, String... codecs) throws IOException {
        return errand("remoting", List.of(verb, topic), codecs);
    }

    public void awaitCatalog(String broker) throws IOException {
        errand("catalog", List.of(broker));
    }

    /** Adds a line to the suite's output. */
    public void note(String line) throws IOException {
        errand("note", List.of(line));
    }

    private static List<String> errand(String verb, List<String> first, String... rest) throws IOException {
        String[] arguments = Stream.concat(first.stream(), Stream.of(rest)).toArray(String[]::new);
        return Main.askDriver(verb, arguments).stream().skip(1).toList();
    }

    /** It does not wait, since a push consumer takes until its long polls end: 20 s. */
    @Override
    public void close() {
        for (Closeable client : clients) {
            new Thread(() -> {
                try {
                    client.close();
                } catch (IOException failure) {
                    failure.printStackTrace();
                }
            }).start();
        }
    }
}
