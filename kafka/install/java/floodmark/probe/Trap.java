package floodmark.probe;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** Stops a thread that gets to one of some points. It holds one thread at a time. */
final class Trap {
  private static final int FRAMES_TO_REPORT = 10;

  /**
   * A trap that repeats takes one of so many calls. If it took each, it would only ever catch the
   * first caller in a request.
   */
  private static final int CALLS_FOR_A_CATCH = 4;

  private final String fault;
  private final long stallNanos;
  private final boolean repeats;
  private final Set<String> points;
  private final Random random;
  private final CountDownLatch released = new CountDownLatch(1);

  /** For each point that has caught a thread, the time at which it may do so again. */
  private final Map<String, Long> restsUntil = new HashMap<>();

  private boolean isShut;

  /**
   * Reads a line of words: the fault's id, the stall in milliseconds or 0 for one without an end,
   * whether the trap repeats, and the points.
   */
  Trap(String line) {
    List<String> words = Arrays.asList(line.split(" "));
    long millis = Long.parseLong(words.get(1));
    fault = words.get(0);
    stallNanos = millis == 0 ? Long.MAX_VALUE : TimeUnit.MILLISECONDS.toNanos(millis);
    repeats = Boolean.parseBoolean(words.get(2));
    points = new HashSet<>(words.subList(3, words.size()));
    random = new Random(line.hashCode());
  }

  void release() {
    released.countDown();
  }

  void meet(String point) {
    if (!points.contains(point) || !shut(point)) {
      return;
    }
    List<StackTraceElement> stack = Arrays.asList(new Throwable().getStackTrace());
    // Every node of a simulation would wait for a thread that is initialising a class.
    boolean mayStall = stack.stream().noneMatch(frame -> frame.getMethodName().equals("<clinit>"));
    if (mayStall) {
      stall(point, stack);
    }
    if (repeats || !mayStall) {
      reopen();
    }
  }

  /** Decides whether to catch the caller. If it does, no other thread is caught meanwhile. */
  private synchronized boolean shut(String point) {
    if (!isShut && (!repeats || takeTurn(point))) {
      isShut = true;
      return true;
    }
    return false;
  }

  /**
   * Shares the stalls out evenly among the points, however often each is called. Together they take
   * at most half of the time.
   */
  private boolean takeTurn(String point) {
    if (random.nextInt(CALLS_FOR_A_CATCH) != 0) {
      return false;
    }
    long now = System.nanoTime();
    if (now - restsUntil.getOrDefault(point, now) < 0) {
      return false;
    }
    restsUntil.put(point, now);
    restsUntil.put(point, now + 2 * stallNanos * restsUntil.size());
    return true;
  }

  private synchronized void reopen() {
    isShut = false;
  }

  private void stall(String point, List<StackTraceElement> stack) {
    String thread = Thread.currentThread().getName();
    List<String> fields = new ArrayList<>(Arrays.asList("caught", fault, point, thread));
    stack.stream()
        .filter(frame -> !frame.getClassName().startsWith("floodmark."))
        .limit(FRAMES_TO_REPORT)
        .forEach(frame -> fields.add(frame.toString()));
    Probe.report(fields.toArray(new String[0]));
    awaitUninterruptibly();
    Probe.report("resumed", fault, point, thread);
  }

  /** A thread that the kernel has set aside does not notice an interrupt until it runs again. */
  private void awaitUninterruptibly() {
    long began = System.nanoTime();
    boolean wasInterrupted = false;
    while (true) {
      try {
        released.await(stallNanos - (System.nanoTime() - began), TimeUnit.NANOSECONDS);
        break;
      } catch (InterruptedException interrupted) {
        wasInterrupted = true;
      }
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
