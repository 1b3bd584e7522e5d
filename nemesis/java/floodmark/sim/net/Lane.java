package floodmark.sim.net;

import floodmark.sim.Clock;
import java.util.ArrayDeque;

/**
 * One direction of a TCP connection. What is sent on it arrives in order, after the network's
 * latency and any delay. A cut holds it back until a retransmission finds the link open.
 */
final class Lane {
  /** Linux retransmits after this long at the soonest. */
  private static final long RETRANSMISSION = 200 * Clock.MILLISECOND;

  /** Something on its way, which would arrive at {@code due} over an open link. */
  private record Segment(long due, Runnable arrival) {}

  private final Network network;
  private final Route route;
  private final ArrayDeque<Segment> segments = new ArrayDeque<>();

  Lane(Network network, Route route) {
    this.network = network;
    this.route = route;
  }

  /** Has {@code arrival} run when a segment that is sent now reaches the far end. */
  void send(Runnable arrival) {
    long latency = network.latency();
    segments.add(new Segment(Clock.now() + latency, arrival));
    network.rules.noteTraffic(route);
    if (segments.size() == 1) {
      network.scheduler.after(latency, this::deliver);
    }
  }

  private void deliver() {
    long delay = network.rules.delay(route);
    if (delay == Rules.CUT) {
      network.rules.noteTraffic(route);
      network.scheduler.after(RETRANSMISSION, this::deliver);
      return;
    }
    while (!segments.isEmpty() && segments.element().due + delay <= Clock.now()) {
      // The segment stays in the queue meanwhile, so that a send which it causes sets no timer.
      segments.element().arrival.run();
      segments.remove();
    }
    if (!segments.isEmpty()) {
      long left = segments.element().due + delay - Clock.now();
      network.scheduler.after(Math.min(left, RETRANSMISSION), this::deliver);
    }
  }
}
