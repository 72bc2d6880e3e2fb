package interop;

import static interop.Check.check;
import static interop.Check.equal;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import java.util.zip.CRC32C;

/** A broker's storePathRootDir. */
public final class DataDirectory {
    public final Path root;
    private final String server;

    public DataDirectory(String server) throws IOException {
        this.server = server;
        root = Path.of(Main.askDriver("store", server).get(1));
    }

    /** Runs inspectStore, which must end with this status, and returns what it printed. */
    public MqadminTool.Output inspect(int status, String... options) throws Exception {
        var line = new ArrayList<>(List.of(System.getenv("OWN_MQADMIN"), "inspectStore", root.toString()));
        line.addAll(List.of(options));
        Process process = new ProcessBuilder(line).redirectErrorStream(true).start();
        String text = new String(process.getInputStream().readAllBytes(), UTF_8);
        System.err.println("$ " + String.join(" ", line) + "\n" + text);
        check(process.waitFor() == status, "inspectStore ends with " + status + ": " + text);
        return new MqadminTool.Output(text);
    }

    public JSONObject report() throws Exception {
        return JSON.parseObject(inspect(0, "--json").text());
    }

    /** Starts Apogee with the broker's config. It must give up, and this is its output. */
    public MqadminTool.Output refusal() throws IOException {
        return new MqadminTool.Output(String.join("\n", Main.askDriver("refusal", server)));
    }

    /** Both the tool and the broker give this reason, and neither changes anything. */
    public void isRefused(String reason) throws Exception {
        Map<Path, Long> before = checksums(Long.MAX_VALUE);
        inspect(1).says(reason);
        refusal().says(reason);
        equal(before, checksums(Long.MAX_VALUE));
    }

    public List<Path> segments() throws IOException {
        try (Stream<Path> files = Files.walk(root, 2)) {
            return files.filter(file -> file.toString().matches(".*/commitlog/\\d{20}")).sorted().toList();
        }
    }

    /** Of every file, with 0 for a folder. The log counts up to this offset. */
    public Map<Path, Long> checksums(long logEnd) throws IOException {
        Map<Path, Long> sums = new TreeMap<>();
        List<Path> segments = segments();
        try (Stream<Path> paths = Files.walk(root)) {
            for (Path path : paths.toList()) {
                long limit = segments.contains(path) ? logEnd - Long.parseLong("" + path.getFileName()) : Long.MAX_VALUE;
                if (limit > 0) {
                    sums.put(root.relativize(path), Files.isDirectory(path) ? 0 : checksum(path, limit));
                }
            }
        }
        return sums;
    }

    /** There may be more files now. */
    public void stillHas(Map<Path, Long> before, long logEnd) throws IOException {
        Map<Path, Long> now = checksums(logEnd);
        equal(List.of(), before.keySet().stream().filter(path -> !before.get(path).equals(now.get(path))).toList());
    }

    private static long checksum(Path file, long limit) throws IOException {
        var sum = new CRC32C();
        byte[] buffer = new byte[1 << 20];
        try (var bytes = Files.newInputStream(file)) {
            for (int count; (count = bytes.read(buffer, 0, (int) Math.min(limit, buffer.length))) > 0; limit -= count) {
                sum.update(buffer, 0, count);
            }
        }
        return sum.getValue();
    }
}
