package floodmark.sim.net;

import floodmark.sim.Clock;
import floodmark.sim.Waiters;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.spi.AbstractSelectableChannel;
import java.nio.channels.spi.AbstractSelectionKey;
import java.nio.channels.spi.AbstractSelector;
import java.nio.channels.spi.SelectorProvider;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** A selector over simulated channels, whose timeouts are in simulated time. */
final class SimSelector extends AbstractSelector {
  /**
   * A poll that finds nothing takes this long, and twice as long each time in a row, up to {@link
   * #LONGEST_POLL}. Otherwise a loop of polls would freeze the simulated time.
   */
  private static final long SHORTEST_POLL = 20 * Clock.MICROSECOND;

  private static final long LONGEST_POLL = Clock.MILLISECOND;

  private final List<Key> keys = new ArrayList<>();
  private final Set<SelectionKey> selected = new LinkedHashSet<>();
  private final Waiters selecting = new Waiters();
  private boolean isWoken;
  private long pollTime = SHORTEST_POLL;

  SimSelector(SelectorProvider provider) {
    super(provider);
  }

  /** The registration of one channel with this selector. */
  final class Key extends AbstractSelectionKey {
    private final SelectableChannel channel;
    private final Readiness readiness;
    private int interests;
    private int ready;

    private Key(SelectableChannel channel, int interests) {
      this.channel = channel;
      this.interests = interests;
      readiness = ((Readiness.Source) channel).readiness();
    }

    private int readyNow() {
      return isValid() ? readiness.operations.getAsInt() & interests : 0;
    }

    void wakeIfReady() {
      if (readyNow() != 0) {
        selecting.wake();
      }
    }

    private void ensureValid() {
      if (!isValid()) {
        throw new CancelledKeyException();
      }
    }

    @Override
    public SelectableChannel channel() {
      return channel;
    }

    @Override
    public Selector selector() {
      return SimSelector.this;
    }

    @Override
    public int interestOps() {
      ensureValid();
      return interests;
    }

    @Override
    public SelectionKey interestOps(int operations) {
      ensureValid();
      interests = operations;
      return this;
    }

    @Override
    public int readyOps() {
      ensureValid();
      return ready;
    }
  }

  private void ensureOpen() {
    if (!isOpen()) {
      throw new ClosedSelectorException();
    }
  }

  @Override
  protected SelectionKey register(
      AbstractSelectableChannel channel, int interests, Object attachment) {
    ensureOpen();
    Key key = new Key(channel, interests);
    key.attach(attachment);
    keys.add(key);
    key.readiness.keys.add(key);
    return key;
  }

  @Override
  public Set<SelectionKey> keys() {
    ensureOpen();
    return Collections.unmodifiableSet(new LinkedHashSet<>(keys));
  }

  @Override
  public Set<SelectionKey> selectedKeys() {
    ensureOpen();
    return selected;
  }

  @Override
  public int selectNow() {
    long time = pollTime;
    pollTime = Math.min(pollTime * 2, LONGEST_POLL);
    return selectWithin(time);
  }

  @Override
  public int select(long millis) {
    pollTime = SHORTEST_POLL;
    return selectWithin(millis == 0 ? Long.MAX_VALUE : TimeUnit.MILLISECONDS.toNanos(millis));
  }

  @Override
  public int select() {
    return select(0);
  }

  private int selectWithin(long nanos) {
    ensureOpen();
    long began = Clock.now();
    while (!isWoken && !isAnyReady() && !Thread.currentThread().isInterrupted()) {
      long left = nanos - (Clock.now() - began);
      if (left <= 0) {
        break;
      }
      selecting.park(left);
    }
    isWoken = false;
    dropCancelledKeys();
    return selectReadyKeys();
  }

  private boolean isAnyReady() {
    for (Key key : keys) {
      if (key.readyNow() != 0) {
        return true;
      }
    }
    return false;
  }

  /** Returns how many keys have gained an operation, as a real selector does. */
  private int selectReadyKeys() {
    int updated = 0;
    for (Key key : keys) {
      int ready = key.readyNow();
      if (ready != 0) {
        int before = selected.add(key) ? 0 : key.ready;
        key.ready = before | ready;
        updated += key.ready == before ? 0 : 1;
        pollTime = SHORTEST_POLL;
      }
    }
    return updated;
  }

  private void dropCancelledKeys() {
    for (SelectionKey cancelled : cancelledKeys()) {
      Key key = (Key) cancelled;
      keys.remove(key);
      selected.remove(key);
      key.readiness.keys.remove(key);
      deregister(key);
    }
    cancelledKeys().clear();
  }

  @Override
  public Selector wakeup() {
    isWoken = true;
    selecting.wake();
    return this;
  }

  @Override
  protected void implCloseSelector() {
    wakeup();
    keys.forEach(Key::cancel);
    dropCancelledKeys();
  }
}
