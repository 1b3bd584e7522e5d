package floodmark.sim;

/**
 * What floodmark tells the JVM. A command is its place in this list, as a byte, and then its fields.
 * {@code nemesis/src/sim/wire.rs} has the fields and their meanings.
 */
enum Command {
  BEGIN,
  RUN_UNTIL,
  START,
  SIGNAL,
  SET_RULE,
  TAP,
  CONNECT,
  SEND,
  SHUTDOWN,
  CLOSE,
  CONSUMED,
  SHIFT_CLOCK,
  MEND_DISK,
  WATCH_READS,
  FINISH
}
