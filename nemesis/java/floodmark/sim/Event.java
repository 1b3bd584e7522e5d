package floodmark.sim;

/**
 * What the JVM tells floodmark. An event is its place in this list, as a byte, and then its fields.
 * {@code nemesis/src/sim/wire.rs} has the fields and their meanings.
 */
public enum Event {
  IDLE,
  DISK_CALL,
  CONNECTED,
  ACCEPTED,
  RECEIVED,
  ENDED,
  RESET,
  CONSUMED,
  EXITED,
  AFFECTED,
  CLOCK_READ,
  WARNING,
  FINISHED
}
