package floodmark.sim.hooks;

import floodmark.sim.SimProcess;
import floodmark.sim.SimThread;
import floodmark.sim.Simulation;
import java.io.FileDescriptor;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ProtocolFamily;
import java.net.UnknownHostException;
import jdk.internal.misc.Signal;

/** Confines what a program does to its JVM or its machine to its own simulated process. */
public final class ProcessHooks {
  private ProcessHooks() {}

  public static void exit(Runtime runtime, int code) {
    if (SimThread.isInside()) {
      SimProcess.current().exit(code);
    } else {
      runtime.realExit(code);
    }
  }

  public static void halt(Runtime runtime, int code) {
    if (SimThread.isInside()) {
      SimProcess.current().halt(code);
    } else {
      runtime.realHalt(code);
    }
  }

  public static void addShutdownHook(Runtime runtime, Thread hook) {
    if (SimThread.isInside()) {
      SimProcess.current().shutdownHooks.add(hook);
    } else {
      runtime.realAddShutdownHook(hook);
    }
  }

  public static boolean removeShutdownHook(Runtime runtime, Thread hook) {
    return SimThread.isInside()
        ? SimProcess.current().shutdownHooks.remove(hook)
        : runtime.realRemoveShutdownHook(hook);
  }

  /** A simulated process answers SIGTERM with its shutdown hooks, and has no other handlers. */
  public static Signal.Handler handle(Signal signal, Signal.Handler handler) {
    return SimThread.isInside() ? Signal.Handler.SIG_DFL : Signal.realHandle(signal, handler);
  }

  /** The processes share {@code System.out}, so none may replace it. */
  public static void setOut(PrintStream stream) {
    if (!SimThread.isInside()) {
      System.realSetOut(stream);
    }
  }

  public static InetAddress getLocalHost() throws UnknownHostException {
    return SimThread.isInside()
        ? SimProcess.current().host.address
        : InetAddress.realGetLocalHost();
  }

  public static FileDescriptor socket(ProtocolFamily family, boolean isStream) {
    throw Simulation.refuse("opens a socket that has no channel");
  }

  public static FileDescriptor serverSocket(ProtocolFamily family) {
    return socket(family, true);
  }
}
