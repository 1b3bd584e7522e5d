package floodmark.sim.net;

import floodmark.sim.Event;
import floodmark.sim.Harness;
import floodmark.sim.HarnessStream;

/** floodmark's end of a TCP connection. It passes on whatever happens to that end. */
final class HarnessEnd implements HarnessStream {
  private final Harness harness;
  private final int stream;
  private final TcpEnd end;

  /** The bytes that floodmark has sent, and has not been told were read. */
  private int uncredited;

  private boolean hasToldConnected;
  private boolean hasToldEnded;
  private boolean hasToldReset;

  HarnessEnd(Harness harness, int stream, TcpEnd end) {
    this.harness = harness;
    this.stream = stream;
    this.end = end;
    end.onChange = this::tellChanges;
  }

  private void tellChanges() {
    if (end.isEstablished && !hasToldConnected) {
      hasToldConnected = true;
      harness.tell(Event.CONNECTED).putInt(stream);
    }
    while (!end.received.isEmpty()) {
      harness.tell(Event.RECEIVED).putInt(stream).putBytes(end.received.remove());
    }
    if (uncredited - end.unread >= TcpEnd.WINDOW / 4) {
      harness.tell(Event.CONSUMED).putInt(stream).putInt(uncredited - end.unread);
      uncredited = end.unread;
    }
    if (end.hasEnded && !hasToldEnded) {
      hasToldEnded = true;
      harness.tell(Event.ENDED).putInt(stream);
    }
    if (end.isReset && !hasToldReset) {
      hasToldReset = true;
      harness.tell(Event.RESET).putInt(stream);
    }
  }

  @Override
  public void send(byte[] bytes) {
    uncredited += bytes.length;
    end.write(bytes);
  }

  @Override
  public void shutdown() {
    end.shutdownOutput();
  }

  @Override
  public void close() {
    end.close();
  }

  @Override
  public void consumed(int bytes) {
    end.noteRead(bytes);
  }
}
