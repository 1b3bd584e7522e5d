package floodmark.sim.net;

import floodmark.sim.SimProcess;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.SocketAddress;
import java.net.SocketOption;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectionKey;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.channels.spi.SelectorProvider;
import java.util.ArrayDeque;
import java.util.Set;

/** A program's listening socket on the simulated network. */
final class SimServerChannel extends ServerSocketChannel implements Readiness.Source {
  private final SimProcess process;
  private final Network network;
  private final SocketOptions options = new SocketOptions();

  /** The connections that the kernel has taken, and the program has yet to accept. */
  private final ArrayDeque<TcpEnd> backlog = new ArrayDeque<>();

  private final Readiness readiness =
      new Readiness(() -> backlog.isEmpty() ? 0 : SelectionKey.OP_ACCEPT);
  private InetSocketAddress address;

  SimServerChannel(SelectorProvider provider, SimProcess process) {
    super(provider);
    this.process = process;
    network = process.host.simulation.network;
    process.own(this);
  }

  @Override
  public Readiness readiness() {
    return readiness;
  }

  @Override
  public ServerSocketChannel bind(SocketAddress local, int backlogLimit) throws IOException {
    InetSocketAddress wanted = local == null ? new InetSocketAddress(0) : (InetSocketAddress) local;
    int port = wanted.getPort() == 0 ? network.ephemeralPort() : wanted.getPort();
    network.listen(process.host, port, this::enqueue);
    address = new InetSocketAddress(wanted.getAddress(), port);
    return this;
  }

  private void enqueue(TcpEnd end) {
    backlog.add(end);
    readiness.noteChange();
  }

  @Override
  public SocketChannel accept() throws IOException {
    while (isOpen() && isBlocking() && backlog.isEmpty()) {
      readiness.blocked.awaitChange(Long.MAX_VALUE);
    }
    if (!isOpen()) {
      throw new ClosedChannelException();
    }
    return backlog.isEmpty() ? null : new SimSocketChannel(provider(), process, backlog.remove());
  }

  @Override
  protected void implCloseSelectableChannel() {
    if (address != null) {
      network.stopListening(process.host, address.getPort());
    }
    backlog.forEach(TcpEnd::close);
    process.disown(this);
    readiness.noteChange();
  }

  @Override
  protected void implConfigureBlocking(boolean blocks) {}

  @Override
  public SocketAddress getLocalAddress() {
    return address;
  }

  @Override
  public <T> ServerSocketChannel setOption(SocketOption<T> option, T value) {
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
  public ServerSocket socket() {
    try {
      return new Adaptor();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** The channel as a {@link ServerSocket}, through which programs bind it. */
  private final class Adaptor extends ServerSocket {
    Adaptor() throws IOException {}

    @Override
    public void bind(SocketAddress local, int backlogLimit) throws IOException {
      SimServerChannel.this.bind(local, backlogLimit);
    }

    @Override
    public void setReceiveBufferSize(int size) {}

    @Override
    public void setReuseAddress(boolean isOn) {}

    @Override
    public int getLocalPort() {
      return address == null ? -1 : address.getPort();
    }

    @Override
    public SocketAddress getLocalSocketAddress() {
      return address;
    }

    @Override
    public boolean isClosed() {
      return !isOpen();
    }

    @Override
    public void close() throws IOException {
      SimServerChannel.this.close();
    }
  }
}
