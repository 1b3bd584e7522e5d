package floodmark.sim;

import java.util.ArrayList;
import java.util.List;
import java.util.PriorityQueue;
import java.util.SplittableRandom;

/**
 * Runs every thread of every process on one carrier, in an order that the seed decides.
 *
 * <p>A step runs one thread until it blocks. When no thread is ready, the clock jumps to the next
 * timer.
 */
public final class Scheduler {
  /** The simulated time that each step takes, so that threads which wake each other let it pass. */
  private static final long STEP_TIME = 5 * Clock.MICROSECOND;

  /** A longer wait is cut to this, so that its end fits in a long. It is about 36 years. */
  private static final long LONGEST_WAIT = 1L << 60;

  private static final int LEAST_TIMERS_TO_SWEEP = 1024;

  private final SplittableRandom random;
  private final long entropySeed;
  private final List<SimThread> ready = new ArrayList<>();
  private final PriorityQueue<Timer> timers = new PriorityQueue<>();

  /** The threads that wait to enter a monitor, or to be notified in one. */
  private final List<SimThread> inMonitors = new ArrayList<>();

  private long timersSet;
  private int timersToSweep = LEAST_TIMERS_TO_SWEEP;
  private long steps;

  /** The random numbers of the present step, once it has asked for one. */
  private SplittableRandom entropy;

  Scheduler(SplittableRandom random) {
    this.random = random;
    entropySeed = random.nextLong();
  }

  /**
   * Random numbers for the programs. Each step has a sequence of its own, so that a draw which only
   * a new JVM makes, as when it initialises a class, changes no later step.
   */
  public SplittableRandom entropy() {
    if (entropy == null) {
      entropy = new SplittableRandom(entropySeed + steps).split();
    }
    return entropy;
  }

  /** Sets a timer. Its action runs between two steps, and must not block. */
  public Timer after(long nanos, Runnable action) {
    if (timers.size() >= timersToSweep) {
      timers.removeIf(Timer::isCancelled);
      timersToSweep = Math.max(LEAST_TIMERS_TO_SWEEP, timers.size() * 2);
    }
    Timer timer = new Timer(Clock.now + Math.min(nanos, LONGEST_WAIT), timersSet++, action);
    timers.add(timer);
    return timer;
  }

  /** Drops every thread and timer, so that whatever outlives the run keeps none of them. */
  void clear() {
    ready.clear();
    timers.clear();
    inMonitors.clear();
  }

  void makeReady(SimThread thread) {
    ready.add(thread);
  }

  /** The time at which something next happens, unless floodmark acts first. */
  long nextDue() {
    return ready.isEmpty() ? nextTimer() : Clock.now;
  }

  /** Does all that is due before {@code end}, and leaves the clock there. */
  void runUntil(long end) {
    while (Clock.now < end) {
      while (nextTimer() <= Clock.now) {
        timers.remove().fire();
      }
      if (ready.isEmpty()) {
        Clock.now = Math.min(nextTimer(), end);
      } else {
        step();
      }
    }
  }

  private long nextTimer() {
    while (!timers.isEmpty() && timers.peek().isCancelled()) {
      timers.remove();
    }
    return timers.isEmpty() ? Long.MAX_VALUE : timers.peek().due;
  }

  private void step() {
    int place = random.nextInt(ready.size());
    SimThread thread = ready.set(place, ready.getLast());
    ready.removeLast();
    if (!thread.process.mayRun(thread)) {
      return;
    }
    steps++;
    entropy = null;
    Clock.now += STEP_TIME;
    Watchdog.noteProgress();
    thread.runUntilBlocked();
    if (thread.isInMonitor() && !inMonitors.contains(thread)) {
      inMonitors.add(thread);
    }
    wakeFromMonitors();
  }

  /**
   * Readies the threads whose monitors were released in the last step. The JVM only puts those on a
   * list, and a read of that list blocks while it is empty.
   */
  private void wakeFromMonitors() {
    boolean isAnyListed = false;
    for (int place = inMonitors.size() - 1; place >= 0; place--) {
      SimThread thread = inMonitors.get(place);
      if (thread.virtual.onWaitingList) {
        isAnyListed = true;
      } else if (!thread.isInMonitor() || thread.process.hasEnded()) {
        inMonitors.remove(place);
      }
    }
    VirtualThread listed = isAnyListed ? VirtualThread.takeVirtualThreadListToUnblock() : null;
    while (listed != null) {
      VirtualThread thread = listed;
      listed = thread.next;
      thread.next = null;
      thread.onWaitingList = false;
      thread.unblock();
    }
  }
}
