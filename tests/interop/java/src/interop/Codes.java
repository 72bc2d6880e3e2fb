package interop;

import static interop.Check.check;
import static interop.Check.fails;

import interop.Check.Action;
import org.apache.rocketmq.client.exception.MQBrokerException;

/** Response codes. The clients' own table is in a different package in each version. */
public final class Codes {
    public static final int SUCCESS = 0;
    public static final int MESSAGE_ILLEGAL = 13;
    public static final int NO_PERMISSION = 16;
    public static final int TOPIC_NOT_EXIST = 17;
    public static final int QUERY_NOT_FOUND = 22;
    public static final int BAD_SUBSCRIPTION = 23;
    public static final int GROUP_NOT_EXIST = 26;
    public static final int STALE_HANDLE = 208;
    public static final int ILLEGAL_OPERATION = 604;
    public static final int CANNOT_RETIRE = 2009;

    private Codes() {}

    /** The broker answers with this response code. */
    public static void refused(int code, Action action) {
        MQBrokerException refusal = fails(MQBrokerException.class, action);
        check(refusal.getResponseCode() == code, "code " + code + " in " + refusal.getMessage());
    }
}
