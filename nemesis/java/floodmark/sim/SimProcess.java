package floodmark.sim;

import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * One life of a Java program on a host. It ends when it is killed, when it calls {@code exit} or
 * {@code halt}, or when its {@code main} does.
 */
public final class SimProcess {
  /** The signals that floodmark sends, in the order of their numbers on the wire. */
  enum Signal {
    KILL,
    TERM,
    STOP,
    CONT,
    QUIT
  }

  private static final int SIGKILL = 9;
  private static final int SIGTERM = 15;

  /** A JVM that a signal has shut down exits with this plus the signal's number. */
  private static final int SIGNALLED = 128;

  public final Host host;
  public final List<Thread> shutdownHooks = new ArrayList<>();
  final List<SimThread> threads = new ArrayList<>();
  final StandardStreams streams;

  /** The files and sockets that the kernel would close at the process's end. */
  private final List<Closeable> resources = new ArrayList<>();

  /** The threads that became ready while the process was paused. */
  private final List<SimThread> held = new ArrayList<>();

  private boolean hasBegun;
  private boolean isPaused;
  private boolean isShuttingDown;
  private boolean hasEnded;

  SimProcess(Host host, StandardStreams streams) {
    this.host = host;
    this.streams = streams;
  }

  /** The process of the caller, which must be a simulated thread. */
  public static SimProcess current() {
    return SimThread.current().process;
  }

  /** Runs the program, after the time that a JVM would take to start. */
  void launch(JavaCommand command, long startTime) {
    Runnable main =
        () -> {
          hasBegun = true;
          exit(command.runMain());
        };
    host.simulation.scheduler.after(startTime, () -> startThread("main", main));
  }

  public void startThread(String name, Runnable work) {
    SimThread.start(this, new Thread(work, name));
  }

  public void own(Closeable resource) {
    resources.add(resource);
  }

  public void disown(Closeable resource) {
    resources.remove(resource);
  }

  boolean hasEnded() {
    return hasEnded;
  }

  /** Whether a thread that is ready may take its step. If it must wait for a resume, it is kept. */
  boolean mayRun(SimThread thread) {
    if (isPaused && !hasEnded) {
      held.add(thread);
    }
    return !isPaused && !hasEnded;
  }

  void signal(Signal signal) {
    switch (signal) {
      case KILL -> end(true, SIGKILL);
      case TERM -> {
        if (hasBegun) {
          startThread("SIGTERM handler", () -> exit(SIGNALLED + SIGTERM));
        } else {
          end(true, SIGTERM);
        }
      }
      case STOP -> isPaused = true;
      case CONT -> {
        isPaused = false;
        held.forEach(host.simulation.scheduler::makeReady);
        held.clear();
      }
      case QUIT -> printThreads();
    }
  }

  /** Runs the shutdown hooks and ends the process, as {@code System.exit} does. */
  public void exit(int code) {
    if (isShuttingDown) {
      blockForEver();
    }
    isShuttingDown = true;
    List<Thread> hooks = List.copyOf(shutdownHooks);
    hooks.forEach(Thread::start);
    for (Thread hook : hooks) {
      while (hook.isAlive()) {
        try {
          hook.join();
        } catch (InterruptedException interrupted) {
          // A JVM waits for its hooks whether or not it is interrupted.
        }
      }
    }
    halt(code);
  }

  /** Ends the process at once, from one of its own threads. */
  public void halt(int code) {
    end(false, code);
    blockForEver();
  }

  private static void blockForEver() {
    while (true) {
      SimThread.parkUninterruptibly(Long.MAX_VALUE);
    }
  }

  private void end(boolean isSignal, int status) {
    if (hasEnded) {
      return;
    }
    hasEnded = true;
    for (Closeable resource : List.copyOf(resources)) {
      try {
        resource.close();
      } catch (IOException error) {
        Simulation.fail("a process's end", error);
      }
    }
    streams.close(isSignal, status);
    threads.forEach(SimThread::abandon);
    threads.clear();
    shutdownHooks.clear();
    held.clear();
  }

  /** Prints every thread's stack, between the lines that a JVM's own dump has. */
  private void printThreads() {
    StringBuilder dump = new StringBuilder("Full thread dump of a simulated JVM:\n");
    for (SimThread thread : threads) {
      dump.append("\n\"" + thread.facade.getName() + "\" " + thread.virtual.getState());
      dump.append(SimThread.describe(thread.virtual.getStackTrace())).append('\n');
    }
    streams.print(dump.append("\nJNI global refs: none\n").toString());
  }
}
