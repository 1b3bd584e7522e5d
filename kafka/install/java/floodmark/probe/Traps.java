package floodmark.probe;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * The traps that are open on one node.
 *
 * <p>At each change, floodmark writes them all to a new file, with one on each line. The files are
 * called 1, 2 and so on, so that one look for the next name shows whether there is news.
 */
final class Traps {
  private static final long LOOK_PAUSE_MS = 5;

  private final File folder;
  private int revision;

  /** The open traps, by the lines that describe them. */
  private Map<String, Trap> byLine = new LinkedHashMap<>();

  private volatile Trap[] open = {};

  private Traps(File folder) {
    this.folder = folder;
  }

  /** Opens the traps that {@code folder} has now, and starts a thread that follows its changes. */
  static Traps follow(File folder) {
    Traps traps = new Traps(folder);
    traps.catchUp();
    Thread follower = new Thread(traps::keepUp, "floodmark-probe");
    follower.setDaemon(true);
    follower.start();
    return traps;
  }

  /** Lets each trap that waits at {@code point} act on the calling thread. */
  void meet(String point) {
    for (Trap trap : open) {
      trap.meet(point);
    }
  }

  private void keepUp() {
    try {
      while (true) {
        Thread.sleep(LOOK_PAUSE_MS);
        catchUp();
      }
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private void catchUp() {
    int known = revision;
    while (file(revision + 1).exists()) {
      revision++;
    }
    if (revision > known) {
      apply(file(revision));
      Probe.report("applied", Integer.toString(revision));
    }
  }

  private File file(int number) {
    return new File(folder, Integer.toString(number));
  }

  private void apply(File file) {
    Map<String, Trap> next = new LinkedHashMap<>();
    try {
      for (String line : Files.readAllLines(file.toPath())) {
        next.put(line, byLine.containsKey(line) ? byLine.remove(line) : new Trap(line));
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    Probe.OPEN_TRAPS.addAndGet(next.size() - open.length);
    open = next.values().toArray(new Trap[0]);
    byLine.values().forEach(Trap::release);
    byLine = next;
  }
}
