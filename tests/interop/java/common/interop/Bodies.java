package interop;

import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** What to put in messages. */
public final class Bodies {
    /** So long that a remoting producer compresses it. */
    public static final String COMPRESSIBLE = "tea ".repeat(5000);

    private Bodies() {}

    /** "prefix-0", "prefix-1" and so on. */
    public static List<String> numbered(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(n -> prefix + "-" + n).toList();
    }

    public static List<String> concat(List<String> first, List<String> second) {
        return Stream.concat(first.stream(), second.stream()).toList();
    }

    /** Bytes that do not compress. */
    public static byte[] noise(int length) {
        byte[] bytes = new byte[length];
        new Random(length).nextBytes(bytes);
        return bytes;
    }
}
