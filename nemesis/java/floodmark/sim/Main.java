package floodmark.sim;

/**
 * A JVM that simulates a cluster of Java programs for floodmark, one run after another.
 *
 * <p>It supplies processes, a network, disks and a clock. It knows nothing of what the programs do,
 * and floodmark decides every fault.
 */
public final class Main {
  private Main() {}

  public static void main(String[] arguments) {
    StandardStreams.install();
    Watchdog.start();
    Harness harness = new Harness();
    try {
      for (Frame commands = harness.receive(); ; commands = harness.exchange()) {
        obey(commands, harness);
      }
    } catch (RuntimeException | Error error) {
      Simulation.fail("the simulation", error);
    }
  }

  /** Carries out one frame of commands, and ends the events with the one that floodmark awaits. */
  private static void obey(Frame commands, Harness harness) {
    while (commands.buffer().hasRemaining()) {
      Command command = commands.getChoice(Command.values());
      switch (command) {
        case BEGIN -> Simulation.begin(harness, commands);
        case FINISH -> {
          Simulation.finish();
          harness.tell(Event.FINISHED).putBoolean(hasRoomForAnotherRun());
          return;
        }
        default -> Simulation.current().obey(command, commands);
      }
    }
    harness.tell(Event.IDLE).putLong(Simulation.current().scheduler.nextDue());
  }

  /**
   * A thread that was killed while it waited in a monitor is never collected, and keeps its process
   * in memory. So a JVM is replaced once what is left of its runs fills a third of its heap.
   */
  private static boolean hasRoomForAnotherRun() {
    Runtime runtime = Runtime.getRuntime();
    if (runtime.totalMemory() - runtime.freeMemory() > runtime.maxMemory() / 3) {
      runtime.gc();
    }
    return runtime.totalMemory() - runtime.freeMemory() <= runtime.maxMemory() / 3;
  }
}
