package floodmark.sim.hooks;

import floodmark.sim.Disk;
import floodmark.sim.RunFolder;
import java.io.File;
import java.io.IOException;
import java.io.UnixFileSystem;
import java.nio.charset.StandardCharsets;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import sun.nio.fs.UnixException;
import sun.nio.fs.UnixFileSystemProvider;
import sun.nio.fs.UnixNativeDispatcher;
import sun.nio.fs.UnixPath;

/**
 * Keeps the machine's file system from showing through: where the run's folder is, the order of a
 * listing, the times of files, and the free space.
 */
public final class PathHooks {
  /** The size of every disk, which is always said to be free. */
  private static final long SPACE = 2L << 30;

  private PathHooks() {}

  public static String getPathForSysCalls(UnixFileSystem system, String path) {
    return system.realGetPathForSysCalls(RunFolder.toReal(path));
  }

  public static File getFileForSysCalls(UnixFileSystem system, File file) {
    return RunFolder.contains(file.getPath())
        ? new File(RunFolder.toReal(file.getPath()))
        : system.realGetFileForSysCalls(file);
  }

  public static byte[] getByteArrayForSysCalls(UnixPath path) {
    return Disk.holds(path.toString())
        ? RunFolder.toReal(path.toString()).getBytes(StandardCharsets.UTF_8)
        : path.realGetByteArrayForSysCalls();
  }

  public static Path toRealPath(UnixPath path, LinkOption[] options) throws IOException {
    Path real = path.realToRealPath(options);
    return Disk.holds(path.toString()) ? path.normalize() : real;
  }

  public static boolean createFileExclusively(UnixFileSystem system, String path)
      throws IOException {
    boolean isNew = system.realCreateFileExclusively(RunFolder.toReal(path));
    if (isNew && Disk.holds(path)) {
      Disk.current().touch(path);
    }
    return isNew;
  }

  public static boolean rename(UnixFileSystem system, File from, File to) {
    boolean isDone = system.realRename(from, to);
    if (isDone && Disk.holds(from.getPath())) {
      Disk.current().renamed(from.getPath(), to.getPath());
    }
    return isDone;
  }

  public static void rename(UnixPath from, UnixPath to) throws UnixException {
    UnixNativeDispatcher.realRename(from, to);
    if (Disk.holds(from.toString())) {
      Disk.current().renamed(from.toString(), to.toString());
    }
  }

  public static String[] list(UnixFileSystem system, File folder) {
    String[] names = system.realList(folder);
    if (names != null) {
      Arrays.sort(names);
    }
    return names;
  }

  public static DirectoryStream<Path> newDirectoryStream(
      UnixFileSystemProvider provider, Path folder, DirectoryStream.Filter<? super Path> filter)
      throws IOException {
    DirectoryStream<Path> unsorted = provider.realNewDirectoryStream(folder, filter);
    if (!Disk.holds(folder.toString())) {
      return unsorted;
    }
    try (unsorted) {
      List<Path> entries = new ArrayList<>();
      unsorted.forEach(entries::add);
      entries.sort(null);
      return new Listing(entries);
    }
  }

  /** A folder's entries, which have all been read. */
  private record Listing(List<Path> entries) implements DirectoryStream<Path> {
    @Override
    public Iterator<Path> iterator() {
      return entries.iterator();
    }

    @Override
    public void close() {}
  }

  public static long getSpace(UnixFileSystem system, File file, int kind) {
    return Disk.holds(file.getPath()) ? SPACE : system.realGetSpace(file, kind);
  }

  public static long getLastModifiedTime(UnixFileSystem system, File file) {
    long real = system.realGetLastModifiedTime(file);
    boolean exists = real != 0;
    return exists && Disk.holds(file.getPath()) ? Disk.current().modified(file.getPath()) : real;
  }

  public static FileTime getLastModifiedTime(Path path, LinkOption[] options) throws IOException {
    FileTime real = Files.realGetLastModifiedTime(path, options);
    return Disk.holds(path.toString())
        ? FileTime.fromMillis(Disk.current().modified(path.toString()))
        : real;
  }

  public static boolean setLastModifiedTime(UnixFileSystem system, File file, long millis) {
    if (!Disk.holds(file.getPath())) {
      return system.realSetLastModifiedTime(file, millis);
    }
    Disk.current().setModified(file.getPath(), millis);
    return file.exists();
  }

  public static Path setLastModifiedTime(Path path, FileTime time) throws IOException {
    Files.realSetLastModifiedTime(path, time);
    if (Disk.holds(path.toString())) {
      Disk.current().setModified(path.toString(), time.toMillis());
    }
    return path;
  }
}
