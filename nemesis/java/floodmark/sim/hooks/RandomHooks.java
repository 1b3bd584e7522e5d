package floodmark.sim.hooks;

import floodmark.sim.Clock;
import floodmark.sim.SimThread;
import floodmark.sim.Simulation;
import java.security.SecureRandom;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Makes every generator that the program has not seeded draw from the run's seed. Such a generator
 * keeps no state, so one in a static field carries nothing from run to run.
 */
public final class RandomHooks {
  /** The seed that marks a {@link Random} as made without one. */
  private static final long UNSEEDED = 0x7e57_f100_d3a2_c0deL;

  private RandomHooks() {}

  private static SplittableRandom entropy() {
    return Simulation.current().scheduler.entropy();
  }

  /** {@code new Random()} takes its seed from this and the clock, which here cancels out. */
  public static long seedUniquifier() {
    return SimThread.isInside() ? UNSEEDED ^ Clock.nanoTime() : Random.realSeedUniquifier();
  }

  public static int next(Random random, int bits) {
    if (SimThread.isInside() && random.seed.get() == Random.initialScramble(UNSEEDED)) {
      return entropy().nextInt() >>> (Integer.SIZE - bits);
    }
    return random.realNext(bits);
  }

  public static long nextSeed(ThreadLocalRandom random) {
    return SimThread.isInside() ? entropy().nextLong() : random.realNextSeed();
  }

  public static void nextBytes(SecureRandom random, byte[] bytes) {
    if (SimThread.isInside()) {
      entropy().nextBytes(bytes);
    } else {
      random.realNextBytes(bytes);
    }
  }
}
