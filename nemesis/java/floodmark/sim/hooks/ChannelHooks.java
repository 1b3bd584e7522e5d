package floodmark.sim.hooks;

import static floodmark.sim.OpenFile.AT_POSITION;

import floodmark.sim.OpenFile;
import java.io.Closeable;
import java.io.FileDescriptor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.util.Arrays;
import sun.nio.ch.FileChannelImpl;

/** Shows the simulated disks each call that a program makes through a {@link FileChannel}. */
public final class ChannelHooks {
  private ChannelHooks() {}

  public static FileChannel open(
      FileDescriptor descriptor,
      String path,
      boolean reads,
      boolean writes,
      boolean syncs,
      boolean isDirect,
      Closeable parent)
      throws IOException {
    FileChannel channel =
        FileChannelImpl.realOpen(descriptor, path, reads, writes, syncs, isDirect, parent);
    if (path != null) {
      OpenFile.opened(descriptor, channel, path, writes);
    }
    return channel;
  }

  private static long remaining(ByteBuffer[] buffers, int first, int count) {
    return Arrays.stream(buffers, first, first + count).mapToLong(ByteBuffer::remaining).sum();
  }

  public static int read(FileChannelImpl channel, ByteBuffer target) throws IOException {
    OpenFile.beforeRead(channel.fd, AT_POSITION, target.remaining());
    return channel.realRead(target);
  }

  public static int read(FileChannelImpl channel, ByteBuffer target, long offset)
      throws IOException {
    OpenFile.beforeRead(channel.fd, offset, target.remaining());
    return channel.realRead(target, offset);
  }

  public static long read(FileChannelImpl channel, ByteBuffer[] targets, int first, int count)
      throws IOException {
    OpenFile.beforeRead(channel.fd, AT_POSITION, remaining(targets, first, count));
    return channel.realRead(targets, first, count);
  }

  public static int write(FileChannelImpl channel, ByteBuffer source) throws IOException {
    OpenFile.beforeWrite(channel.fd, AT_POSITION, source.remaining());
    return channel.realWrite(source);
  }

  public static int write(FileChannelImpl channel, ByteBuffer source, long offset)
      throws IOException {
    OpenFile.beforeWrite(channel.fd, offset, source.remaining());
    return channel.realWrite(source, offset);
  }

  public static long write(FileChannelImpl channel, ByteBuffer[] sources, int first, int count)
      throws IOException {
    OpenFile.beforeWrite(channel.fd, AT_POSITION, remaining(sources, first, count));
    return channel.realWrite(sources, first, count);
  }

  public static FileChannel truncate(FileChannelImpl channel, long length) throws IOException {
    if (channel.fd.simulated != null && length < channel.size()) {
      OpenFile.beforeResize(channel.fd, length);
    }
    return channel.realTruncate(length);
  }

  public static void force(FileChannelImpl channel, boolean withMetadata) throws IOException {
    if (channel.fd.simulated == null) {
      channel.realForce(withMetadata);
    } else {
      // This fails as a real sync would, if the thread has been interrupted.
      channel.size();
      channel.fd.simulated.sync();
    }
  }

  public static MappedByteBuffer map(
      FileChannelImpl channel, FileChannel.MapMode mode, long offset, long length)
      throws IOException {
    OpenFile.beforeMap(channel.fd, offset, length);
    MappedByteBuffer buffer = channel.realMap(mode, offset, length);
    buffer.simulated = channel.fd.simulated;
    return buffer;
  }

  public static MappedByteBuffer force(MappedByteBuffer buffer, int offset, int length) {
    if (buffer.simulated == null) {
      return buffer.realForce(offset, length);
    }
    try {
      buffer.simulated.sync();
      return buffer;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
