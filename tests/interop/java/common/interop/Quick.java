package interop;

/** The setup with short delays, as driver/setups.py configures it. */
public final class Quick {
    public static final String SETUP = "quick";
    public static final int LAST_LEVEL = 5;
    public static final long TRANSACTION_TIMEOUT_MILLIS = 1000;
    public static final int CHECK_MAX = 6;

    private static final long[] LEVEL_MILLIS = {1000, 1000, 1000, 2000, 3000};

    private Quick() {}

    public static long levelMillis(int level) {
        return LEVEL_MILLIS[level - 1];
    }
}
