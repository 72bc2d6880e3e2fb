package interop;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;

/** The part of {@link Env} that needs no client. Each protocol has an Env of its own. */
public abstract class Servers implements AutoCloseable {
    public static final String CLUSTER = "DefaultCluster";

    /** That of every account in driver/security.py. */
    public static final String SECRET = "012345678";

    private static final AtomicInteger NAMES = new AtomicInteger();

    public final String namesrvAddr;
    /** By broker name, the address of the master that each group started with. */
    public final Map<String, String> brokers;

    /** Java's options for mqadmin. */
    List<String> toolOptions = List.of();

    /** Whether mqadmin signs as an admin. */
    boolean toolSigns;

    private Map<String, String> addresses;

    Servers(String namesrvAddr, String masterList, String serverList) {
        this.namesrvAddr = namesrvAddr;
        brokers = byName(masterList);
        addresses = byName(serverList);
    }

    private static Map<String, String> byName(String list) {
        Map<String, String> parsed = new TreeMap<>();
        for (String server : list.split(";")) {
            String[] nameAndAddress = server.split("=");
            parsed.put(nameAndAddress[0], nameAndAddress[1]);
        }
        return parsed;
    }

    /** A name that no other case uses, in this process or another. */
    public static String unique(String prefix) {
        return prefix + "-" + ProcessHandle.current().pid() + "-" + NAMES.incrementAndGet();
    }

    /** The address of broker-a. */
    public String broker() {
        return brokers.get("broker-a");
    }

    /** The address of a server, such as broker-a-2 or controller-0. */
    public String address(String server) {
        return Objects.requireNonNull(addresses.get(server), server);
    }

    /** Has the driver do something to a server; see driver/actions.py. */
    public void control(String action, String server) throws IOException {
        addresses = byName(Main.askDriver(action, server).get(0));
    }

    @Override
    public abstract void close();
}
