package floodmark.sim;

/**
 * Keeps one thread's busy loop from freezing the simulated time.
 *
 * <p>A thread that reads the clock over and over without blocking is set aside for a moment, as a
 * real scheduler would do. One that goes on so for long is reported.
 */
final class SpinGuard {
  private static final int MOST_READS = 20_000;

  /** A thread that is known to spin gets only this many reads in a step, to save real time. */
  private static final int LEAST_READS = 50;

  private static final long PAUSE = 10 * Clock.MILLISECOND;
  private static final int PAUSES_BEFORE_A_WARNING = 100;

  private final SimThread thread;
  private int readsLeft;

  /** How often in a row the thread has been set aside. */
  private int pauses;

  boolean isPausing;

  SpinGuard(SimThread thread) {
    this.thread = thread;
  }

  void beginStep() {
    pauses = isPausing ? pauses + 1 : 0;
    readsLeft = Math.max(LEAST_READS, MOST_READS >> Math.min(pauses, Integer.SIZE - 1));
  }

  void noteClockRead() {
    if (--readsLeft > 0) {
      return;
    }
    if (pauses == PAUSES_BEFORE_A_WARNING) {
      thread.warn("spun for a second or more", new Throwable().getStackTrace());
    }
    isPausing = true;
    SimThread.parkUninterruptibly(PAUSE);
    isPausing = false;
  }
}
