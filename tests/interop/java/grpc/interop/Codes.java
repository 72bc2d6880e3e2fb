package interop;

import static interop.Check.fails;

import apache.rocketmq.v2.Code;
import java.util.Objects;
import java.util.stream.Stream;

/** Assertions on why a call fails. The SDK wraps causes, and has the code only in their text. */
public final class Codes {
    private Codes() {}

    /** Returns the text. */
    public static String refused(Code code, Check.Action action) {
        return failsWith("response-code=" + code.getNumber(), action);
    }

    public static String failsWith(String phrase, Check.Action action) {
        Exception failure = fails(Exception.class, action);
        return Stream.<Throwable>iterate(failure, Objects::nonNull, Throwable::getCause)
                .map(Throwable::toString)
                .filter(text -> text.contains(phrase))
                .findFirst()
                .orElseThrow(() -> new AssertionError("expected '" + phrase + "': " + failure, failure));
    }
}
