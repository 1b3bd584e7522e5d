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
import java.util.stream.Collectors;

/** Stops a thread that gets to one of some points. It holds one thread at a time. */
final class Trap {
  private static final int FRAMES_TO_REPORT = 10;

  /** A trap that repeats looks at one of so many calls, since it must read the stack of each. */
  private static final int CALLS_FOR_A_LOOK = 4;

  /** The innermost frames, which tell the ways to a point apart. */
  private static final int FRAMES_OF_A_PATH = 6;

  private final String fault;
  private final long stallNanos;
  private final boolean repeats;
  private final Set<String> points;
  private final Random random;
  private final CountDownLatch released = new CountDownLatch(1);

  /** For each path on which a thread was caught, the time at which another may be. */
  private final Map<List<StackTraceElement>, Long> restsUntil = new HashMap<>();

  private volatile boolean isShut;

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
    if (isShut || !points.contains(point) || (repeats && random.nextInt(CALLS_FOR_A_LOOK) != 0)) {
      return;
    }
    List<StackTraceElement> stack =
        Arrays.stream(new Throwable().getStackTrace())
            .filter(frame -> !frame.getClassName().startsWith("floodmark."))
            .collect(Collectors.toList());
    // Every node of a simulation would wait for a thread that is initialising a class.
    boolean mayStall = stack.stream().noneMatch(frame -> frame.getMethodName().equals("<clinit>"));
    if (mayStall && shut(stack)) {
      stall(point, stack);
      isShut = !repeats;
    }
  }

  /** Decides whether to catch the caller. If it does, no other thread is caught meanwhile. */
  private synchronized boolean shut(List<StackTraceElement> stack) {
    if (isShut || (repeats && !takeTurn(stack))) {
      return false;
    }
    isShut = true;
    return true;
  }

  /**
   * Shares the stalls out evenly among the paths to the points. A race is often on a rare path to a
   * method that other callers keep busy. Together, the stalls take about half of the time.
   */
  private boolean takeTurn(List<StackTraceElement> stack) {
    List<StackTraceElement> path = stack.subList(0, Math.min(stack.size(), FRAMES_OF_A_PATH));
    long now = System.nanoTime();
    if (now - restsUntil.computeIfAbsent(path, unseen -> now) < 0) {
      return false;
    }
    restsUntil.put(path, now + 2 * stallNanos * restsUntil.size());
    return true;
  }

  private void stall(String point, List<StackTraceElement> stack) {
    String thread = Thread.currentThread().getName();
    List<String> fields = new ArrayList<>(Arrays.asList("caught", fault, point, thread));
    stack.stream().limit(FRAMES_TO_REPORT).forEach(frame -> fields.add(frame.toString()));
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
