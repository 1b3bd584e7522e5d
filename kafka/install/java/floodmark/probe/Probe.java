package floodmark.probe;

import java.io.File;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Starts a broker whose methods have probes, and is what those probes call.
 *
 * <p>In a simulation, all the nodes of a release share this class. So a node's traps belong to its
 * threads, and not to a static field.
 */
public final class Probe {
  /** How many traps are open on any node. While there is none, a probe costs only one read. */
  static final AtomicInteger OPEN_TRAPS = new AtomicInteger();

  private static final ThreadLocal<Traps> OWN_TRAPS = new InheritableThreadLocal<>();

  private Probe() {}

  /** The arguments are the folder of the node's traps, the real main class, and its arguments. */
  public static void main(String[] arguments) throws Throwable {
    OWN_TRAPS.set(Traps.follow(new File(arguments[0])));
    String[] rest = Arrays.copyOfRange(arguments, 2, arguments.length);
    try {
      Class.forName(arguments[1]).getMethod("main", String[].class).invoke(null, (Object) rest);
    } catch (InvocationTargetException thrown) {
      throw thrown.getCause();
    }
  }

  /** Each method with a probe calls this first, with its point's name. */
  public static void at(String point) {
    if (OPEN_TRAPS.get() != 0) {
      Traps traps = OWN_TRAPS.get();
      if (traps != null) {
        traps.meet(point);
      }
    }
  }

  /** Tells floodmark of something, in a line that {@code kafka/src/server/points.rs} reads. */
  static void report(String... fields) {
    System.out.println("floodmark-probe\t" + String.join("\t", fields));
  }
}
