package interop;

import java.time.Duration;
import java.util.Collection;
import java.util.Objects;

/** Assertions. */
public final class Check {
    /** Only a failing case waits this long. */
    public static final Duration PATIENCE = Duration.ofSeconds(40);

    public interface Action {
        void run() throws Exception;
    }

    private Check() {}

    public static void check(boolean holds, String claim) {
        if (!holds) {
            throw new AssertionError("not true: " + claim);
        }
    }

    public static <T> void equal(T expected, T actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError("expected " + expected + " but got " + actual);
        }
    }

    /** The same elements, each as often, in any order. */
    public static <T extends Comparable<T>> void sameElements(
            Collection<T> expected, Collection<T> actual) {
        equal(expected.stream().sorted().toList(), actual.stream().sorted().toList());
    }

    public static void notBefore(long dueMillis, long actualMillis) {
        check(actualMillis >= dueMillis, "not early, but it is by " + (dueMillis - actualMillis) + " ms");
    }

    public static void awaitClockPast(long millis) throws Exception {
        eventually(() -> check(System.currentTimeMillis() > millis, "the clock moves"));
    }

    public static <E extends Throwable> E fails(Class<E> type, Action action) {
        try {
            action.run();
        } catch (Exception | AssertionError thrown) {
            if (type.isInstance(thrown)) {
                return type.cast(thrown);
            }
            throw new AssertionError("expected " + type.getSimpleName() + ": " + thrown, thrown);
        }
        throw new AssertionError("expected " + type.getSimpleName() + " but the call succeeded");
    }

    /** Repeats the action until it neither throws nor fails an assertion. */
    public static void eventually(Action action) throws Exception {
        eventually(PATIENCE, action);
    }

    public static void eventually(Duration patience, Action action) throws Exception {
        long deadline = System.nanoTime() + patience.toNanos();
        while (true) {
            try {
                action.run();
                return;
            } catch (Exception | AssertionError notYet) {
                if (System.nanoTime() - deadline > 0) {
                    throw notYet;
                }
                Thread.sleep(50);
            }
        }
    }
}
