package floodmark.sim;

import java.io.Closeable;
import java.io.FileDescriptor;
import java.io.IOException;
import jdk.internal.access.SharedSecrets;
import sun.nio.ch.UnixFileDispatcherImpl;

/**
 * One of the run's files, as a process has it open. The static methods do nothing for any other
 * file, such as a jar.
 */
public final class OpenFile {
  /** The offset of a call that goes by the file's own position. */
  public static final long AT_POSITION = -1;

  private final SimProcess process;
  private final Disk disk;

  /** The stream or channel that closes the file. */
  private final Closeable owner;

  String path;

  private OpenFile(SimProcess process, Closeable owner, String path) {
    this.process = process;
    this.owner = owner;
    this.path = path;
    disk = process.host.disk;
  }

  /** Takes note of a file that has just been opened, and perhaps made or emptied by that. */
  public static void opened(FileDescriptor descriptor, Closeable owner, String path, boolean writes)
      throws IOException {
    if (descriptor.simulated != null || !Disk.holds(path)) {
      return;
    }
    OpenFile file = new OpenFile(SimProcess.current(), owner, path);
    descriptor.simulated = file;
    file.process.own(owner);
    file.disk.openFiles.add(file);
    long size = new UnixFileDispatcherImpl().size(descriptor);
    if (size == 0 && writes) {
      beforeResize(descriptor, 0);
    } else if (size == 0) {
      // A program may see that a file is empty without a read, and that is all there is to read.
      beforeRead(descriptor, 0, 0);
    }
  }

  public static void closed(FileDescriptor descriptor) {
    OpenFile file = descriptor.simulated;
    if (file != null) {
      descriptor.simulated = null;
      file.disk.openFiles.remove(file);
      file.process.disown(file.owner);
    }
  }

  public static void beforeRead(FileDescriptor descriptor, long offset, long length)
      throws IOException {
    before(Disk.Call.READ, descriptor, offset, length);
  }

  public static void beforeWrite(FileDescriptor descriptor, long offset, long length)
      throws IOException {
    before(Disk.Call.WRITE, descriptor, offset, length);
    touch(descriptor);
  }

  public static void beforeResize(FileDescriptor descriptor, long length) throws IOException {
    before(Disk.Call.RESIZE, descriptor, length, 0);
    touch(descriptor);
  }

  /** The disk sees no access to a mapped file, so mapping counts as a read of all that is mapped. */
  public static void beforeMap(FileDescriptor descriptor, long offset, long length)
      throws IOException {
    before(Disk.Call.MAP, descriptor, offset, length);
  }

  /** Syncs the file as far as floodmark is concerned. */
  public void sync() throws IOException {
    if (disk.isWatched(Disk.Call.SYNC, path)) {
      disk.admit(Disk.Call.SYNC, this, 0, 0);
    }
  }

  private static void touch(FileDescriptor descriptor) {
    if (descriptor.simulated != null) {
      descriptor.simulated.disk.touch(descriptor.simulated.path);
    }
  }

  private static void before(Disk.Call call, FileDescriptor descriptor, long offset, long length)
      throws IOException {
    OpenFile file = descriptor.simulated;
    if (file != null && file.disk.isWatched(call, file.path)) {
      file.disk.admit(call, file, offset == AT_POSITION ? position(descriptor) : offset, length);
    }
  }

  private static long position(FileDescriptor descriptor) throws IOException {
    UnixFileDispatcherImpl system = new UnixFileDispatcherImpl();
    boolean appends = SharedSecrets.getJavaIOFileDescriptorAccess().getAppend(descriptor);
    return appends ? system.size(descriptor) : system.seek(descriptor, -1);
  }
}
