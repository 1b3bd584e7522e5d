package floodmark.sim;

/**
 * The simulated time, which stands in for the machine's clocks.
 *
 * <p>The JDK reads it while it boots, so this class has no initialiser.
 */
public final class Clock {
  public static final long MICROSECOND = 1_000;
  public static final long MILLISECOND = 1_000_000;
  public static final long SECOND = 1_000_000_000;

  /** Every run begins at 2025-01-01T00:00:00Z. */
  private static final long START_SECONDS = 1_735_689_600;

  /** What {@code nanoTime} says at the start. Some programs take zero to mean never. */
  private static final long START_NANOS = 1_000 * SECOND;

  /** The nanoseconds since the run began. Only the scheduler moves it. */
  static long now;

  /** The host of the running thread, if a fault has shifted that host's wall clock. */
  static Host shifted;

  private Clock() {}

  /** The nanoseconds since the run began. */
  public static long now() {
    return now;
  }

  public static long nanoTime() {
    return START_NANOS + now;
  }

  public static long currentTimeMillis() {
    return wallSecondsAtStart() * 1_000 + now / MILLISECOND;
  }

  /** The nanoseconds from {@code seconds} after 1970 until now, which {@code Instant} asks for. */
  public static long getNanoTimeAdjustment(long seconds) {
    return (wallSecondsAtStart() - seconds) * SECOND + now;
  }

  /** The true time in milliseconds, whatever the host's wall clock says. */
  static long trueMillis() {
    return START_SECONDS * 1_000 + now / MILLISECOND;
  }

  private static long wallSecondsAtStart() {
    return shifted != null && SimThread.isInside()
        ? START_SECONDS + shifted.readClockShift()
        : START_SECONDS;
  }
}
