package floodmark.sim;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.function.ToIntFunction;

/**
 * A process's standard input, output and error. To floodmark they are two streams: the first has
 * the input and the output, and the process's own number.
 */
final class StandardStreams implements HarnessStream {
  private final Harness harness;
  private final int mainStream;
  private final int errorStream;
  private final ByteQueue input = new ByteQueue();
  private final Waiters readers = new Waiters();
  private boolean hasInputEnded;

  StandardStreams(Harness harness, int mainStream, int errorStream) {
    this.harness = harness;
    this.mainStream = mainStream;
    this.errorStream = errorStream;
  }

  /** Makes {@code System.in}, {@code out} and {@code err} those of whichever process uses them. */
  static void install() {
    System.setIn(new SharedInput());
    System.setOut(printStream(streams -> streams.mainStream));
    System.setErr(printStream(streams -> streams.errorStream));
  }

  private static PrintStream printStream(ToIntFunction<StandardStreams> stream) {
    return new PrintStream(new SharedOutput(stream, System.err), true, StandardCharsets.UTF_8);
  }

  @Override
  public void send(byte[] bytes) {
    input.add(bytes);
    readers.wake();
  }

  @Override
  public void shutdown() {
    hasInputEnded = true;
    readers.wake();
  }

  @Override
  public void close() {
    shutdown();
  }

  /** Output is never held back, since a thread must not block while it has the logger's lock. */
  @Override
  public void consumed(int bytes) {}

  /** Ends both streams, and tells floodmark how the process ended. */
  void close(boolean isSignal, int status) {
    harness.tell(Event.ENDED).putInt(mainStream);
    harness.tell(Event.ENDED).putInt(errorStream);
    harness.tell(Event.EXITED).putInt(mainStream).putBoolean(isSignal).putInt(status);
  }

  void print(String text) {
    harness.tell(Event.RECEIVED).putInt(mainStream).putText(text);
  }

  private int read(ByteBuffer target) throws IOException {
    while (input.isEmpty() && !hasInputEnded && target.hasRemaining()) {
      readers.awaitChange(Long.MAX_VALUE);
    }
    if (input.isEmpty() && hasInputEnded) {
      return -1;
    }
    int count = input.moveTo(target);
    harness.tell(Event.CONSUMED).putInt(mainStream).putInt(count);
    return count;
  }

  /** Reads the standard input of the caller's process. */
  private static final class SharedInput extends InputStream {
    @Override
    public int read() throws IOException {
      byte[] one = new byte[1];
      return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
    }

    @Override
    public int read(byte[] bytes, int offset, int length) throws IOException {
      return SimProcess.current().streams.read(ByteBuffer.wrap(bytes, offset, length));
    }
  }

  /** Writes to a stream of the caller's process. What the JVM's own threads print goes elsewhere. */
  private static final class SharedOutput extends OutputStream {
    private final ToIntFunction<StandardStreams> stream;
    private final PrintStream elsewhere;

    SharedOutput(ToIntFunction<StandardStreams> stream, PrintStream elsewhere) {
      this.stream = stream;
      this.elsewhere = elsewhere;
    }

    @Override
    public void write(int value) {
      write(new byte[] {(byte) value}, 0, 1);
    }

    @Override
    public void write(byte[] bytes, int offset, int length) {
      if (SimThread.isInside()) {
        StandardStreams streams = SimProcess.current().streams;
        Frame event = streams.harness.tell(Event.RECEIVED).putInt(stream.applyAsInt(streams));
        event.putBytes(ByteBuffer.wrap(bytes, offset, length));
      } else {
        elsewhere.write(bytes, offset, length);
      }
    }
  }
}
