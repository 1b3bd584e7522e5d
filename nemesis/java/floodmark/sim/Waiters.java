package floodmark.sim;

import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** The threads that wait for something to change. It needs no lock, since only one thread runs. */
public final class Waiters {
  private final List<Thread> threads = new ArrayList<>();

  /** Waits for a change, an interrupt or the end of the time. It may also return for no reason. */
  public void park(long nanos) {
    threads.add(Thread.currentThread());
    LockSupport.parkNanos(nanos);
    threads.remove(Thread.currentThread());
  }

  /** Waits as {@link #park} does, for a call that an interrupt must fail. */
  public void awaitChange(long nanos) throws InterruptedIOException {
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException();
    }
    park(nanos);
  }

  public void wake() {
    for (int place = 0; place < threads.size(); place++) {
      LockSupport.unpark(threads.get(place));
    }
  }
}
