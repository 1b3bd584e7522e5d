package floodmark.sim;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;

/**
 * The connection to floodmark, over the JVM's real standard input and output. The two take turns:
 * each sends one frame, after its length, and then waits for the other's.
 */
public final class Harness {
  private final DataInputStream input =
      new DataInputStream(new BufferedInputStream(new FileInputStream(FileDescriptor.in)));
  private final OutputStream output = new FileOutputStream(FileDescriptor.out);

  /** The events that have yet to be sent, after room for their length. */
  private final Frame events = new Frame(ByteBuffer.allocate(1 << 16)).putInt(0);

  /** Begins an event. The caller adds its fields. */
  public Frame tell(Event event) {
    return events.putChoice(event);
  }

  /** Waits for floodmark's next frame. The JVM ends here once floodmark has gone. */
  Frame receive() {
    Watchdog.setBusy(false);
    try {
      byte[] frame = new byte[input.readInt()];
      input.readFully(frame);
      return new Frame(ByteBuffer.wrap(frame));
    } catch (IOException gone) {
      throw Simulation.halt(0);
    } finally {
      Watchdog.setBusy(true);
    }
  }

  /** Sends the events so far, and returns floodmark's answer. */
  Frame exchange() {
    ByteBuffer buffer = events.buffer();
    buffer.putInt(0, buffer.position() - Integer.BYTES);
    try {
      output.write(buffer.array(), 0, buffer.position());
    } catch (IOException gone) {
      throw Simulation.halt(0);
    }
    buffer.position(Integer.BYTES);
    return receive();
  }
}
