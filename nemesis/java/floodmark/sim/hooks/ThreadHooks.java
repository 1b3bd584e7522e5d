package floodmark.sim.hooks;

import floodmark.sim.SimProcess;
import floodmark.sim.SimThread;
import floodmark.sim.Simulation;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import jdk.internal.misc.InnocuousThread;
import jdk.internal.vm.ThreadContainer;

/** Turns each thread that a program starts into a simulated one, and passes its calls on to that. */
public final class ThreadHooks {
  private ThreadHooks() {}

  /** The JDK's own threads, such as its cleaners, stay real. */
  private static boolean isSimulated(Thread thread) {
    return SimThread.isInside() && !(thread instanceof InnocuousThread);
  }

  public static void start(Thread thread) {
    if (isSimulated(thread)) {
      SimThread.start(SimProcess.current(), thread);
    } else {
      thread.realStart();
    }
  }

  public static void start(Thread thread, ThreadContainer container) {
    if (isSimulated(thread)) {
      SimThread.start(SimProcess.current(), thread);
    } else {
      thread.realStart(container);
    }
  }

  public static void interrupt(Thread thread) {
    if (thread.simulated != null) {
      thread.simulated.virtual.interrupt();
    } else {
      thread.realInterrupt();
    }
  }

  public static boolean isInterrupted(Thread thread) {
    return thread.simulated != null
        ? thread.simulated.virtual.isInterrupted()
        : thread.realIsInterrupted();
  }

  public static boolean alive(Thread thread) {
    return thread.simulated != null ? thread.simulated.virtual.isAlive() : thread.realAlive();
  }

  public static Thread.State threadState(Thread thread) {
    return thread.simulated != null
        ? thread.simulated.virtual.getState()
        : thread.realThreadState();
  }

  public static void join(Thread thread, long millis) throws InterruptedException {
    standIn(thread).realJoin(millis);
  }

  public static void unpark(Thread thread) {
    LockSupport.realUnpark(thread == null ? null : standIn(thread));
  }

  private static Thread standIn(Thread thread) {
    return thread.simulated != null ? thread.simulated.virtual : thread;
  }

  /** Sets the timeout of a virtual thread's park, sleep or wait. */
  public static Future<?> schedule(VirtualThread thread, Runnable wake, long delay, TimeUnit unit) {
    return Simulation.current().scheduler.after(unit.toNanos(delay), wake);
  }

  public static void parkOnCarrierThread(VirtualThread thread, boolean isTimed, long nanos) {
    if (!SimThread.current().isPausingForSpin()) {
      throw Simulation.refuse("waits in a class's initialiser or under native code");
    }
  }

  /** The scheduler does this thread's job, at a point that does not depend on chance. */
  public static void unblockVirtualThreads() {}
}
