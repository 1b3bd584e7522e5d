package floodmark.sim;

import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Set;

/** What a program's rewritten classes call in place of the JDK's methods. */
public final class ProgramCalls {
  private ProgramCalls() {}

  public static long nanoTime() {
    noteClockRead();
    return Clock.nanoTime();
  }

  public static long currentTimeMillis() {
    noteClockRead();
    return Clock.currentTimeMillis();
  }

  private static void noteClockRead() {
    if (SimThread.isInside()) {
      SimThread.current().spinGuard.noteClockRead();
    }
  }

  /** The thread object that the program started, and not the virtual thread that stands in. */
  public static Thread currentThread() {
    return SimThread.isInside() ? SimThread.current().facade : Thread.currentThread();
  }

  /**
   * An MBean server that keeps nothing. In the JVM's own, the processes would take each other's
   * names, and a killed one would stay in memory.
   */
  public static Object mBeanServer() throws ClassNotFoundException {
    ClassLoader loader = ClassLoader.getPlatformClassLoader();
    Class<?>[] type = {Class.forName("javax.management.MBeanServer", false, loader)};
    return Proxy.newProxyInstance(loader, type, (server, method, arguments) -> nothingFor(method));
  }

  private static Object nothingFor(Method method) {
    Class<?> type = method.getReturnType();
    if (type == boolean.class) {
      return false;
    }
    return type == Set.class ? Set.of() : null;
  }
}
