package floodmark.sim.net;

import floodmark.sim.ByteQueue;
import java.net.InetSocketAddress;

/** One end of a TCP connection, as a kernel keeps it. It outlives the socket that closes it. */
final class TcpEnd {
  /** The most bytes that may have been sent and not yet read. */
  static final int WINDOW = 1 << 20;

  final InetSocketAddress local;
  final InetSocketAddress remote;
  final ByteQueue received = new ByteQueue();

  /** This runs whenever something has arrived, or the other end has read something. */
  Runnable onChange = () -> {};

  /** Whether the handshake is over. */
  boolean isEstablished;

  /** Whether the other end has said that it will send no more. */
  boolean hasEnded;

  /** Whether the other end has refused the connection, or bytes that came after it had closed. */
  boolean isReset;

  boolean isClosed;

  /** The bytes that this end has sent, and the other has yet to read. */
  int unread;

  private final Lane outgoing;
  private TcpEnd peer;
  private boolean isShutDown;

  TcpEnd(InetSocketAddress local, InetSocketAddress remote, Lane outgoing) {
    this.local = local;
    this.remote = remote;
    this.outgoing = outgoing;
  }

  /** Joins this end, which a listener has just made, to the one that dialled. */
  void accept(TcpEnd dialler) {
    peer = dialler;
    dialler.peer = this;
    isEstablished = true;
    toPeer(() -> dialler.isEstablished = true);
  }

  private void toPeer(Runnable arrival) {
    outgoing.send(
        () -> {
          arrival.run();
          peer.onChange.run();
        });
  }

  int room() {
    return Math.max(0, WINDOW - unread);
  }

  /** Sends the bytes, whatever room there is. It takes the array over. */
  void write(byte[] bytes) {
    unread += bytes.length;
    toPeer(() -> peer.receive(bytes));
  }

  private void receive(byte[] bytes) {
    if (isClosed) {
      toPeer(() -> peer.isReset = true);
    } else {
      received.add(bytes);
    }
  }

  /** Gives the other end room for as many bytes as have been read here. */
  void noteRead(int bytes) {
    peer.unread -= bytes;
    peer.onChange.run();
  }

  void shutdownOutput() {
    if (peer != null && !isShutDown) {
      isShutDown = true;
      toPeer(() -> peer.hasEnded = true);
    }
  }

  void close() {
    isClosed = true;
    onChange = () -> {};
    shutdownOutput();
  }
}
