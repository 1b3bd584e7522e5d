package floodmark.sim;

import java.util.Arrays;
import java.util.concurrent.Executor;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import jdk.internal.misc.Unsafe;

/**
 * One thread of a simulated process. The program holds an ordinary {@link Thread}, which never
 * starts, and a virtual thread does its work. This is that virtual thread's scheduler.
 */
public final class SimThread implements Executor {
  private static final int FRAMES_IN_A_WARNING = 12;

  /** The thread that is taking its step, or that took the last one. */
  private static SimThread running;

  public final SimProcess process;

  /** The thread as the program knows it. */
  public final Thread facade;

  public final VirtualThread virtual;
  final SpinGuard spinGuard = new SpinGuard(this);
  private Runnable continuation;

  private SimThread(SimProcess process, Thread facade) {
    this.process = process;
    this.facade = facade;
    virtual = new VirtualThread(this, facade.getName(), 0, this::live);
    virtual.setContextClassLoader(facade.getContextClassLoader());
    // A thread inherits these from the one that made it, and not from the one that starts it.
    Unsafe unsafe = Unsafe.getUnsafe();
    long inherited = unsafe.objectFieldOffset(Thread.class, "inheritableThreadLocals");
    unsafe.putReference(virtual, inherited, unsafe.getReference(facade, inherited));
  }

  /** Starts {@code facade} as a thread of {@code process}. */
  public static void start(SimProcess process, Thread facade) {
    if (facade.simulated != null) {
      throw new IllegalThreadStateException("the thread has already been started");
    }
    SimThread thread = new SimThread(process, facade);
    facade.simulated = thread;
    process.threads.add(thread);
    thread.virtual.start();
  }

  /** Whether the caller is a simulated thread, and not the scheduler or one of the JVM's own. */
  public static boolean isInside() {
    return Thread.currentThread().isVirtual();
  }

  /** The caller's own thread, provided that it {@link #isInside}. */
  public static SimThread current() {
    return running;
  }

  /** Lets simulated time pass for the caller, which no interrupt cuts short. */
  static void parkUninterruptibly(long nanos) {
    boolean wasInterrupted = Thread.interrupted();
    // An earlier interrupt or wake-up has left a permit, with which the wait would end at once. It
    // is used up here and given back afterwards, which is at worst a wake-up for no reason.
    LockSupport.unpark(Thread.currentThread());
    LockSupport.park();
    LockSupport.parkNanos(nanos);
    LockSupport.unpark(Thread.currentThread());
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Whether the thread is in a pause that it can do without, should it be pinned to the carrier. */
  public boolean isPausingForSpin() {
    return spinGuard.isPausing;
  }

  /** The innermost frames of a stack, one to a line. */
  static String describe(StackTraceElement[] stack) {
    return Arrays.stream(stack)
        .filter(frame -> !frame.getClassName().startsWith("floodmark.sim."))
        .limit(FRAMES_IN_A_WARNING)
        .map(frame -> "\n  at " + frame)
        .collect(Collectors.joining());
  }

  /** The JDK calls this when the virtual thread can go on. */
  @Override
  public void execute(Runnable continuation) {
    this.continuation = continuation;
    if (!process.hasEnded()) {
      process.host.simulation.scheduler.makeReady(this);
    }
  }

  void runUntilBlocked() {
    running = this;
    Clock.shifted = process.host.hasShiftedClock() ? process.host : null;
    spinGuard.beginStep();
    continuation.run();
  }

  boolean isInMonitor() {
    int state = virtual.state;
    return state == VirtualThread.BLOCKED
        || state == VirtualThread.WAIT
        || state == VirtualThread.TIMED_WAIT;
  }

  /**
   * Lets go of the stack of a thread whose process has ended. The JVM holds on to a thread that is
   * in a monitor, and so would keep all of that process in memory.
   */
  void abandon() {
    if (isInMonitor()) {
      Unsafe unsafe = Unsafe.getUnsafe();
      Executor nowhere = task -> {};
      unsafe.putReference(virtual, unsafe.objectFieldOffset(VirtualThread.class, "cont"), null);
      unsafe.putReference(
          virtual, unsafe.objectFieldOffset(VirtualThread.class, "scheduler"), nowhere);
      virtual.clearReferences();
    }
  }

  private void live() {
    try {
      facade.run();
    } catch (LinkageError | VirtualMachineError error) {
      Simulation.fail("the thread " + facade.getName(), error);
    } catch (Throwable error) {
      warn("died of " + error, error.getStackTrace());
      facade.getUncaughtExceptionHandler().uncaughtException(facade, error);
    } finally {
      process.threads.remove(this);
    }
  }

  /** Tells floodmark of something that this thread should not have done. */
  void warn(String what, StackTraceElement[] stack) {
    process.host.warn("thread " + facade.getName() + " " + what + describe(stack));
  }
}
