package floodmark.sim;

/**
 * Ends the JVM if a step never returns, which happens when a thread loops without reading the clock
 * or blocks in a way that the simulation cannot see.
 */
final class Watchdog {
  /** A step may take so many real seconds. The property is there for floodmark's own tests. */
  private static final int LIMIT_SECONDS = Integer.getInteger("floodmark.sim.step-limit", 60);

  private static volatile boolean isBusy;
  private static volatile boolean hasProgressed;

  private Watchdog() {}

  static void start() {
    Thread.ofPlatform().name("watchdog").daemon().start(Watchdog::watch);
  }

  /** Says whether the JVM is at work, as opposed to waiting for floodmark. */
  static void setBusy(boolean isAtWork) {
    isBusy = isAtWork;
  }

  static void noteProgress() {
    if (!hasProgressed) {
      hasProgressed = true;
    }
  }

  private static void watch() {
    int quietSeconds = 0;
    while (quietSeconds < LIMIT_SECONDS) {
      try {
        Thread.sleep(1_000);
      } catch (InterruptedException interrupted) {
        return;
      }
      quietSeconds = isBusy && !hasProgressed ? quietSeconds + 1 : 0;
      hasProgressed = false;
    }
    SimThread stuck = SimThread.current();
    String name = stuck.facade.getName();
    Simulation.fail(
        "the thread " + name + " has held up every other for " + LIMIT_SECONDS + " s",
        stuck.virtual.getStackTrace());
  }
}
