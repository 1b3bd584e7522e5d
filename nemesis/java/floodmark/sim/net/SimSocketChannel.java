package floodmark.sim.net;

import floodmark.sim.Clock;
import floodmark.sim.SimProcess;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.NoRouteToHostException;
import java.net.Socket;
import java.net.SocketAddress;
import java.net.SocketException;
import java.net.SocketOption;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.NoConnectionPendingException;
import java.nio.channels.NotYetConnectedException;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.nio.channels.UnresolvedAddressException;
import java.nio.channels.spi.SelectorProvider;
import java.util.Set;

/** A program's socket on the simulated network. */
final class SimSocketChannel extends SocketChannel implements Readiness.Source {
  static final long NO_TIMEOUT = Long.MAX_VALUE;

  private final SimProcess process;
  private final SocketOptions options = new SocketOptions();
  private final Readiness readiness = new Readiness(this::readyOperations);
  private final Socket socket = SocketAdaptor.of(this);

  /** This is null until the program dials. */
  TcpEnd end;

  /** Whether the program has seen the handshake end. */
  private boolean isConnected;

  SimSocketChannel(SelectorProvider provider, SimProcess process) {
    super(provider);
    this.process = process;
    process.own(this);
  }

  /** A channel for a connection that a listener has taken. */
  SimSocketChannel(SelectorProvider provider, SimProcess process, TcpEnd accepted) {
    this(provider, process);
    attach(accepted);
    isConnected = true;
  }

  private void attach(TcpEnd newEnd) {
    end = newEnd;
    end.onChange = readiness::noteChange;
  }

  @Override
  public Readiness readiness() {
    return readiness;
  }

  private int readyOperations() {
    if (end == null) {
      return 0;
    } else if (!isConnected) {
      return end.isEstablished || end.isReset ? SelectionKey.OP_CONNECT : 0;
    }
    boolean isReadable = !end.received.isEmpty() || end.hasEnded || end.isReset;
    boolean isWritable = end.room() > 0 || end.isReset;
    return (isReadable ? SelectionKey.OP_READ : 0) | (isWritable ? SelectionKey.OP_WRITE : 0);
  }

  /** Returns whether {@code operation} can be done. In blocking mode, it waits until it can. */
  boolean awaitReady(int operation, long timeout) throws IOException {
    long began = Clock.now();
    while (isOpen() && isBlocking() && (readyOperations() & operation) == 0) {
      long left = timeout - (Clock.now() - began);
      if (left <= 0) {
        throw new SocketTimeoutException("timed out");
      }
      readiness.blocked.awaitChange(left);
    }
    if (!isOpen()) {
      throw new ClosedChannelException();
    }
    return (readyOperations() & operation) != 0;
  }

  @Override
  public boolean connect(SocketAddress remote) throws IOException {
    dial((InetSocketAddress) remote);
    return finishConnect();
  }

  void dial(InetSocketAddress target) throws IOException {
    if (target.isUnresolved()) {
      throw new UnresolvedAddressException();
    }
    TcpEnd dialler = process.host.simulation.network.dial(process.host, target);
    if (dialler == null) {
      close();
      throw new NoRouteToHostException("No route to host");
    }
    attach(dialler);
  }

  @Override
  public boolean finishConnect() throws IOException {
    if (end == null) {
      throw new NoConnectionPendingException();
    }
    if (!isConnected && awaitReady(SelectionKey.OP_CONNECT, NO_TIMEOUT)) {
      if (!end.isEstablished) {
        close();
        throw new ConnectException("Connection refused");
      }
      isConnected = true;
    }
    return isConnected;
  }

  private boolean awaitConnected(int operation) throws IOException {
    if (isOpen() && !isConnected) {
      throw new NotYetConnectedException();
    }
    return awaitReady(operation, NO_TIMEOUT);
  }

  @Override
  public int read(ByteBuffer target) throws IOException {
    return (int) read(new ByteBuffer[] {target}, 0, 1);
  }

  @Override
  public long read(ByteBuffer[] targets, int first, int count) throws IOException {
    if (remaining(targets, first, count) == 0 || !awaitConnected(SelectionKey.OP_READ)) {
      return 0;
    } else if (end.received.isEmpty() && end.hasEnded) {
      return -1;
    } else if (end.received.isEmpty()) {
      throw new SocketException("Connection reset");
    }
    int total = 0;
    for (int place = first; place < first + count; place++) {
      total += end.received.moveTo(targets[place]);
    }
    end.noteRead(total);
    return total;
  }

  @Override
  public int write(ByteBuffer source) throws IOException {
    return (int) write(new ByteBuffer[] {source}, 0, 1);
  }

  @Override
  public long write(ByteBuffer[] sources, int first, int count) throws IOException {
    long wanted = remaining(sources, first, count);
    long written = 0;
    while (written < wanted && awaitConnected(SelectionKey.OP_WRITE)) {
      if (end.isReset) {
        throw new IOException("Broken pipe");
      }
      byte[] bytes = new byte[(int) Math.min(wanted - written, end.room())];
      for (int place = first, filled = 0; filled < bytes.length; place++) {
        int part = Math.min(sources[place].remaining(), bytes.length - filled);
        sources[place].get(bytes, filled, part);
        filled += part;
      }
      end.write(bytes);
      written += bytes.length;
    }
    return written;
  }

  private static long remaining(ByteBuffer[] buffers, int first, int count) {
    long total = 0;
    for (int place = first; place < first + count; place++) {
      total += buffers[place].remaining();
    }
    return total;
  }

  @Override
  public SocketChannel shutdownOutput() {
    if (end != null) {
      end.shutdownOutput();
    }
    return this;
  }

  @Override
  public SocketChannel shutdownInput() {
    if (end != null) {
      end.hasEnded = true;
      readiness.noteChange();
    }
    return this;
  }

  @Override
  protected void implCloseSelectableChannel() {
    if (end != null) {
      end.close();
    }
    process.disown(this);
    readiness.blocked.wake();
  }

  @Override
  protected void implConfigureBlocking(boolean blocks) {}

  /** A host has one address, and a dialler's port is chosen when it dials. */
  @Override
  public SocketChannel bind(SocketAddress local) {
    return this;
  }

  @Override
  public boolean isConnected() {
    return isConnected && isOpen();
  }

  @Override
  public boolean isConnectionPending() {
    return end != null && !isConnected && isOpen();
  }

  @Override
  public InetSocketAddress getRemoteAddress() {
    return end == null ? null : end.remote;
  }

  @Override
  public InetSocketAddress getLocalAddress() {
    return end == null ? null : end.local;
  }

  @Override
  public <T> SocketChannel setOption(SocketOption<T> option, T value) {
    options.set(option, value);
    return this;
  }

  @Override
  public <T> T getOption(SocketOption<T> option) {
    return options.get(option);
  }

  @Override
  public Set<SocketOption<?>> supportedOptions() {
    return SocketOptions.SUPPORTED;
  }

  @Override
  public Socket socket() {
    return socket;
  }

  @Override
  public String toString() {
    return "SocketChannel[local=" + getLocalAddress() + " remote=" + getRemoteAddress() + "]";
  }
}
