package interop;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Marks a {@code static void name(Env)} method in {@code interop.cases} as a case. */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface Case {
    /** The cluster that it runs against, from driver/setups.py. */
    String setup() default "default";

    /** How Apogee is meant to differ from RocketMQ here, if it is. */
    String apogeeOnly() default "";
}
