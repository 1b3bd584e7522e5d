package floodmark.sim.net;

import floodmark.sim.Waiters;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntSupplier;

/** What one channel is ready for, and who waits for that to change. */
final class Readiness {
  /** A channel that a {@link SimSelector} can watch. */
  interface Source {
    Readiness readiness();
  }

  /** The threads that are in a blocking call of the channel. */
  final Waiters blocked = new Waiters();

  final List<SimSelector.Key> keys = new ArrayList<>();

  /** Gives the operations that would not block now, as bits of a selection key. */
  final IntSupplier operations;

  Readiness(IntSupplier operations) {
    this.operations = operations;
  }

  void noteChange() {
    blocked.wake();
    for (int place = 0; place < keys.size(); place++) {
      keys.get(place).wakeIfReady();
    }
  }
}
