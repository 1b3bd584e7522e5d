package floodmark.sim.net;

/**
 * One direction of a connection, as the rules of links see it.
 *
 * @param from the number of the host that sends, or {@link #OBSERVER}
 * @param listenerPort the port that was dialled, whichever end sends
 */
record Route(int from, int to, int listenerPort) {
  /** The place from which floodmark reaches a host by a way that no rule touches. */
  static final int OBSERVER = -1;

  Route reversed() {
    return new Route(to, from, listenerPort);
  }
}
