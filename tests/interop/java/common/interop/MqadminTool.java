package interop;

import static interop.Check.check;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The official mqadmin of this client's version as a process, or Apogee's in its place. */
public final class MqadminTool {
    /** What a command printed. */
    public record Output(String text) {
        public Output says(String phrase) {
            check(text.contains(phrase), "'" + phrase + "' in: " + text);
            return this;
        }

        /** For JSON. */
        public Output withoutSpaces() {
            return new Output(text.replaceAll("\\s", ""));
        }

        /** Some line starts with these whitespace-separated cells. */
        public Output hasRow(Object... cells) {
            check(showsRow(cells), "a row " + List.of(cells) + " in: " + text);
            return this;
        }

        public boolean showsRow(Object... cells) {
            String row = Stream.of(cells).map(cell -> cell + " ").collect(Collectors.joining());
            return text.lines()
                    .anyMatch(line -> (line.strip().replaceAll("\\s+", " ") + " ").startsWith(row));
        }
    }

    private MqadminTool() {}

    /** A path for a command to read or write, which no other case uses. */
    public static Path scratch() {
        return Path.of(System.getProperty("user.home"), Env.unique("scratch"));
    }

    /** Runs a command, and fails if it prints a stack trace: its exit status is always 0. */
    public static Output mqadmin(Env env, String command, String... arguments) throws Exception {
        return run(official(System.getProperty("java.class.path")), env, command, arguments);
    }

    /** For the commands that Apogee's tool alone has. */
    public static Output ownMqadmin(Env env, String command, String... arguments) throws Exception {
        return run(null, env, command, arguments);
    }

    /** Creates a tenant and a namespace of one name, with this policy, and returns the name. */
    public static String namespace(Env env, String... policy) throws Exception {
        String name = Env.unique("space");
        Check.eventually(() -> ownMqadmin(env, "updateTenant", "--tenant", name));
        ownMqadmin(env, "updateNamespace", "--tenant", name, "--namespace", name);
        ownMqadmin(env, "setPolicy", Stream.concat(Stream.of("--namespace", name), Stream.of(policy))
                .toArray(String[]::new));
        // A broker that is asked for the catalog catches up with it first.
        for (String broker : env.brokers.values()) {
            env.awaitCatalog(broker);
        }
        return name;
    }

    private static String official(String classPath) {
        return Boolean.getBoolean("mqadmin.own") ? null : classPath;
    }

    /** The same for the commands that 5.3.3 removed. */
    public static Output aclMqadmin(Env env, String command, String... arguments) throws Exception {
        return run(official(System.getProperty("acl.class.path")), env, command, arguments);
    }

    /**
     * Its first call to a controller, which changes nothing, has 3 s. A cold JVM on a busy machine
     * spends them loading classes.
     */
    private static boolean startedTooSlowly(String text) {
        return text.contains("RemotingTimeoutException") && text.contains("MQClientAPIImpl.getControllerMetaData(");
    }

    /** Without a class path, it is Apogee's. */
    private static Output run(String classPath, Env env, String command, String... arguments) throws Exception {
        Path home = Path.of(System.getProperty("user.home"), "mqadmin");
        Files.createDirectories(home.resolve("conf"));
        Files.writeString(home.resolve("conf/logback_tools.xml"), "<configuration/>"); // For 4.x.
        String account = "accessKey: operator\nsecretKey: '" + Env.SECRET + "'";
        Files.writeString(home.resolve("conf/tools.yml"), env.toolSigns ? account : "");
        Path output = home.resolve("output.txt");

        List<String> line = new ArrayList<>();
        if (classPath == null) {
            line.add(System.getenv("OWN_MQADMIN"));
        } else {
            line.addAll(List.of("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")); // To start sooner.
            line.addAll(List.of("-Duser.home=" + home, "-Dfile.encoding=UTF-8"));
            line.addAll(env.toolOptions);
            line.addAll(List.of("-cp", classPath, "org.apache.rocketmq.tools.command.MQAdminStartup"));
        }
        line.addAll(List.of(command, "-n", env.namesrvAddr));
        line.addAll(List.of(arguments));
        var builder = new ProcessBuilder(line).redirectErrorStream(true).redirectOutput(output.toFile());
        builder.directory(home.toFile());
        builder.environment().put("JAVA_OPT_EXT", String.join(" ", env.toolOptions));
        builder.environment().put("ROCKETMQ_HOME", home.toString());
        builder.environment().put("NAMESRV_ADDR", env.namesrvAddr);

        String text;
        int tries = 0;
        do {
            Process process = builder.start();
            boolean ended = process.waitFor(2 * Check.PATIENCE.toSeconds(), TimeUnit.SECONDS);
            process.destroyForcibly();
            text = Files.readString(output);
            System.err.println("$ mqadmin " + command + " " + String.join(" ", arguments) + "\n" + text);
            check(ended && process.exitValue() == 0, command + " ends well: " + text);
        } while (startedTooSlowly(text) && ++tries < 4);
        check(!text.contains("\tat org.apache.rocketmq"), command + " throws nothing: " + text);
        return new Output(text);
    }
}
