package floodmark.sim;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;

/**
 * One host's disk. Its files are real, and are never really synced.
 *
 * <p>In a run with faults of disks, floodmark hears of each call before it is made. It keeps track
 * of what is synced, and says whether the call fails or is slow.
 */
public final class Disk {
  /** The calls that a disk sees, in the order of their numbers on the wire. */
  enum Call {
    READ,
    WRITE,
    SYNC,
    RESIZE,
    MAP
  }

  private final Harness harness;
  private final int host;
  private final boolean isModelled;
  private final Waiters delayed = new Waiters();
  private String dataFolder = "";
  private int mends;

  /** Reads are many, so floodmark hears of them only while one could meet a fault. */
  boolean areReadsWatched;

  /** The simulated time at which each file was last changed, by its path. */
  private final TreeMap<String, Long> modified = new TreeMap<>();

  final List<OpenFile> openFiles = new ArrayList<>();

  Disk(Harness harness, int host, boolean isModelled) {
    this.harness = harness;
    this.host = host;
    this.isModelled = isModelled;
  }

  /** Whether the caller is a simulated thread, and {@code path} is one of the run's files. */
  public static boolean holds(String path) {
    return SimThread.isInside() && RunFolder.contains(path);
  }

  /** The disk of the caller's host. */
  public static Disk current() {
    return SimProcess.current().host.disk;
  }

  void setDataFolder(String folder) {
    dataFolder = folder;
  }

  /** A file that floodmark made counts as changed when a program first asks. */
  public long modified(String path) {
    return modified.computeIfAbsent(path, unknown -> Clock.trueMillis());
  }

  public void setModified(String path, long millis) {
    modified.put(path, millis);
  }

  public void touch(String path) {
    setModified(path, Clock.trueMillis());
  }

  /** Follows a file or a folder to its new name. */
  public void renamed(String from, String to) {
    for (String path : List.copyOf(modified.subMap(from, from + Character.MAX_VALUE).keySet())) {
      if (isWithin(from, path)) {
        modified.put(to + path.substring(from.length()), modified.remove(path));
      }
    }
    for (OpenFile file : openFiles) {
      if (isWithin(from, file.path)) {
        file.path = to + file.path.substring(from.length());
      }
    }
  }

  private static boolean isWithin(String folder, String path) {
    return path.startsWith(folder)
        && (path.length() == folder.length() || path.charAt(folder.length()) == '/');
  }

  boolean isWatched(Call call, String path) {
    boolean isWanted = isModelled && (call != Call.READ || areReadsWatched);
    return isWanted && !dataFolder.isEmpty() && isWithin(dataFolder, path);
  }

  /** Tells floodmark of a call that is watched. Returns once it may be made, or fails it. */
  void admit(Call call, OpenFile file, long offset, long length) throws IOException {
    Frame answer = ask(call, file, offset, length, true);
    String error = answer.getText();
    long delay = answer.getLong();
    if (delay > 0) {
      waitOut(delay);
      error = ask(call, file, offset, length, false).getText();
    }
    if (!error.isEmpty()) {
      throw new IOException(error);
    }
  }

  private Frame ask(Call call, OpenFile file, long offset, long length, boolean mayWait) {
    String inFolder = file.path.substring(Math.min(dataFolder.length() + 1, file.path.length()));
    Frame event = harness.tell(Event.DISK_CALL).putInt(host).putChoice(call).putText(inFolder);
    event.putLong(offset).putLong(length).putBoolean(mayWait);
    return harness.exchange();
  }

  /** A call to a disk cannot be interrupted. */
  private void waitOut(long delay) {
    long end = Clock.now + delay;
    boolean wasInterrupted = false;
    for (int mendsBefore = mends; Clock.now < end && mends == mendsBefore; ) {
      wasInterrupted |= Thread.interrupted();
      delayed.park(end - Clock.now);
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  void endDelays() {
    mends++;
    delayed.wake();
  }
}
