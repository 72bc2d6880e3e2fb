package interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.time.Instant;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Lists the cases, or runs those that the driver names. driver/runner.py has the protocol. */
public final class Main {
    private static final BufferedReader FROM_DRIVER =
            new BufferedReader(new InputStreamReader(System.in, UTF_8));
    private static final PrintStream TO_DRIVER = new PrintStream(System.out, true, UTF_8);

    private Main() {}

    public static void main(String[] arguments) throws Exception {
        System.setOut(System.err); // The clients log there.
        Map<String, Method> cases = findCases();
        if (List.of(arguments).equals(List.of("list"))) {
            cases.forEach((name, method) -> {
                Case about = method.getAnnotation(Case.class);
                TO_DRIVER.println(String.join("\t", name, about.setup(), about.apogeeOnly()));
            });
            return;
        }
        for (String line; (line = FROM_DRIVER.readLine()) != null; ) {
            String[] fields = line.split("\t");
            System.err.println("=== " + fields[0] + " at " + Instant.now());
            TO_DRIVER.println(run(cases.get(fields[0]), new Env(fields[1], fields[2], fields[3])));
        }
        System.exit(0); // The clients leave threads behind.
    }

    /** Returns the addresses of the servers that there are afterwards, and then any lines of output. */
    static List<String> askDriver(String verb, String... arguments) throws IOException {
        TO_DRIVER.println(verb + "\t" + String.join("\t", arguments));
        String answer = FROM_DRIVER.readLine();
        if (answer == null) {
            throw new IOException("the driver has gone");
        }
        return Stream.of(answer.split("\t")).skip(1).toList();
    }

    private static String run(Method method, Env env) throws IllegalAccessException {
        try (env) {
            method.invoke(null, env);
            return "pass";
        } catch (InvocationTargetException thrown) {
            Throwable failure = thrown.getCause();
            failure.printStackTrace();
            return "fail\t" + placeOf(failure) + failure.toString().replaceAll("\\s+", " ");
        }
    }

    private static String placeOf(Throwable failure) {
        return Stream.of(failure.getStackTrace())
                .filter(frame -> frame.getClassName().startsWith("interop.cases."))
                .map(frame -> frame.getFileName() + ":" + frame.getLineNumber() + ": ")
                .findFirst()
                .orElse("");
    }

    /** The method {@code batch} of the class {@code Send} is the case "send.batch". */
    private static Map<String, Method> findCases() throws Exception {
        Map<String, Method> cases = new TreeMap<>();
        for (String file : new File(Main.class.getResource("cases").toURI()).list()) {
            String subject = file.replace(".class", "");
            for (Method method : Class.forName("interop.cases." + subject).getDeclaredMethods()) {
                if (method.isAnnotationPresent(Case.class)) {
                    method.setAccessible(true);
                    cases.put(subject.toLowerCase(Locale.ROOT) + "." + method.getName(), method);
                }
            }
        }
        return cases;
    }
}
