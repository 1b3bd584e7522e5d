package floodmark.sim.hooks;

import static floodmark.sim.OpenFile.AT_POSITION;

import floodmark.sim.OpenFile;
import floodmark.sim.RunFolder;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.SyncFailedException;

/** Shows the simulated disks each call that a program makes through {@code java.io}. */
public final class StreamHooks {
  /** The bit of a {@link RandomAccessFile}'s mode that says it may be written. */
  private static final int READ_WRITE = 2;

  private StreamHooks() {}

  private static FileNotFoundException withoutRealPath(FileNotFoundException error) {
    return new FileNotFoundException(RunFolder.hideIn(error.getMessage()));
  }

  public static void open(FileInputStream file, String path) throws IOException {
    try {
      file.realOpen(RunFolder.toReal(path));
    } catch (FileNotFoundException error) {
      throw withoutRealPath(error);
    }
    OpenFile.opened(file.getFD(), file, path, false);
  }

  public static void open(FileOutputStream file, String path, boolean appends) throws IOException {
    try {
      file.realOpen(RunFolder.toReal(path), appends);
    } catch (FileNotFoundException error) {
      throw withoutRealPath(error);
    }
    OpenFile.opened(file.getFD(), file, path, true);
  }

  public static void open(RandomAccessFile file, String path, int mode) throws IOException {
    try {
      file.realOpen(RunFolder.toReal(path), mode);
    } catch (FileNotFoundException error) {
      throw withoutRealPath(error);
    }
    OpenFile.opened(file.getFD(), file, path, (mode & READ_WRITE) != 0);
  }

  public static int read(FileInputStream file) throws IOException {
    OpenFile.beforeRead(file.getFD(), AT_POSITION, 1);
    return file.realRead();
  }

  public static int read(FileInputStream file, byte[] bytes) throws IOException {
    return read(file, bytes, 0, bytes.length);
  }

  public static int read(FileInputStream file, byte[] bytes, int offset, int length)
      throws IOException {
    OpenFile.beforeRead(file.getFD(), AT_POSITION, length);
    return file.realRead(bytes, offset, length);
  }

  public static int read(RandomAccessFile file) throws IOException {
    OpenFile.beforeRead(file.getFD(), AT_POSITION, 1);
    return file.realRead();
  }

  public static int readBytes(RandomAccessFile file, byte[] bytes, int offset, int length)
      throws IOException {
    OpenFile.beforeRead(file.getFD(), AT_POSITION, length);
    return file.realReadBytes(bytes, offset, length);
  }

  public static void write(FileOutputStream file, int value) throws IOException {
    OpenFile.beforeWrite(file.getFD(), AT_POSITION, 1);
    file.realWrite(value);
  }

  public static void write(FileOutputStream file, byte[] bytes) throws IOException {
    write(file, bytes, 0, bytes.length);
  }

  public static void write(FileOutputStream file, byte[] bytes, int offset, int length)
      throws IOException {
    OpenFile.beforeWrite(file.getFD(), AT_POSITION, length);
    file.realWrite(bytes, offset, length);
  }

  public static void write(RandomAccessFile file, int value) throws IOException {
    OpenFile.beforeWrite(file.getFD(), AT_POSITION, 1);
    file.realWrite(value);
  }

  public static void writeBytes(RandomAccessFile file, byte[] bytes, int offset, int length)
      throws IOException {
    OpenFile.beforeWrite(file.getFD(), AT_POSITION, length);
    file.realWriteBytes(bytes, offset, length);
  }

  public static void setLength(RandomAccessFile file, long length) throws IOException {
    OpenFile.beforeResize(file.getFD(), length);
    file.realSetLength(length);
  }

  public static void sync(FileDescriptor descriptor) throws SyncFailedException {
    if (descriptor.simulated == null) {
      descriptor.realSync();
      return;
    }
    try {
      descriptor.simulated.sync();
    } catch (IOException error) {
      throw new SyncFailedException("sync failed");
    }
  }

  public static void close(FileDescriptor descriptor) throws IOException {
    OpenFile.closed(descriptor);
    descriptor.realClose();
  }
}
