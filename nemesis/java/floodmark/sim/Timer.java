package floodmark.sim;

import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * An action that is due at a simulated time. It is a {@link Future} because a virtual thread
 * cancels its timeout through that interface.
 */
public final class Timer implements Comparable<Timer>, Future<Void> {
  final long due;

  /** Of two timers that are due at once, the one that was set first fires first. */
  private final long number;

  /** This is null once the timer has been cancelled. */
  private Runnable action;

  Timer(long due, long number, Runnable action) {
    this.due = due;
    this.number = number;
    this.action = action;
  }

  void fire() {
    action.run();
  }

  @Override
  public int compareTo(Timer other) {
    return due != other.due ? Long.compare(due, other.due) : Long.compare(number, other.number);
  }

  @Override
  public boolean cancel(boolean mayInterrupt) {
    action = null;
    return true;
  }

  @Override
  public boolean isCancelled() {
    return action == null;
  }

  @Override
  public boolean isDone() {
    return isCancelled() || due <= Clock.now;
  }

  @Override
  public Void get() {
    throw new UnsupportedOperationException("a timer has no result to wait for");
  }

  @Override
  public Void get(long timeout, TimeUnit unit) {
    return get();
  }
}
