package floodmark.sim.net;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketAddress;
import java.net.SocketException;
import java.net.SocketImpl;
import java.nio.channels.Channels;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.util.concurrent.TimeUnit;

/** A simulated channel as a {@link Socket}, through which programs set it up and name its ends. */
final class SocketAdaptor extends Socket {
  private final SimSocketChannel channel;
  private int readTimeoutMillis;

  private SocketAdaptor(SimSocketChannel channel) throws SocketException {
    super((SocketImpl) null);
    this.channel = channel;
  }

  static Socket of(SimSocketChannel channel) {
    try {
      return new SocketAdaptor(channel);
    } catch (SocketException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** A socket takes zero milliseconds to mean no timeout. */
  private static long timeout(int millis) {
    return millis == 0 ? SimSocketChannel.NO_TIMEOUT : TimeUnit.MILLISECONDS.toNanos(millis);
  }

  @Override
  public void connect(SocketAddress remote, int millis) throws IOException {
    channel.dial((InetSocketAddress) remote);
    channel.awaitReady(SelectionKey.OP_CONNECT, timeout(millis));
    channel.finishConnect();
  }

  @Override
  public InputStream getInputStream() {
    return new FilterInputStream(Channels.newInputStream(channel)) {
      @Override
      public int read(byte[] bytes, int offset, int length) throws IOException {
        channel.awaitReady(SelectionKey.OP_READ, timeout(readTimeoutMillis));
        return super.read(bytes, offset, length);
      }
    };
  }

  @Override
  public OutputStream getOutputStream() {
    return Channels.newOutputStream(channel);
  }

  @Override
  public SocketChannel getChannel() {
    return channel;
  }

  @Override
  public InetAddress getInetAddress() {
    return isConnected() ? channel.end.remote.getAddress() : null;
  }

  @Override
  public int getPort() {
    return isConnected() ? channel.end.remote.getPort() : 0;
  }

  @Override
  public SocketAddress getRemoteSocketAddress() {
    return isConnected() ? channel.end.remote : null;
  }

  @Override
  public InetAddress getLocalAddress() {
    return (channel.end == null ? new InetSocketAddress(0) : channel.end.local).getAddress();
  }

  @Override
  public int getLocalPort() {
    return channel.end == null ? -1 : channel.end.local.getPort();
  }

  @Override
  public SocketAddress getLocalSocketAddress() {
    return channel.getLocalAddress();
  }

  /** As with a real socket, this stays true once it is closed. */
  @Override
  public boolean isConnected() {
    return channel.end != null && channel.end.isEstablished;
  }

  @Override
  public boolean isClosed() {
    return !channel.isOpen();
  }

  @Override
  public void shutdownInput() {
    channel.shutdownInput();
  }

  @Override
  public void shutdownOutput() {
    channel.shutdownOutput();
  }

  @Override
  public void close() throws IOException {
    channel.close();
  }

  @Override
  public void setSoTimeout(int millis) {
    readTimeoutMillis = millis;
  }

  @Override
  public int getSoTimeout() {
    return readTimeoutMillis;
  }

  @Override
  public int getSendBufferSize() {
    return SocketOptions.BUFFER_SIZE;
  }

  @Override
  public int getReceiveBufferSize() {
    return SocketOptions.BUFFER_SIZE;
  }

  @Override
  public void setSendBufferSize(int size) {}

  @Override
  public void setReceiveBufferSize(int size) {}

  @Override
  public void setKeepAlive(boolean isOn) {}

  @Override
  public void setTcpNoDelay(boolean isOn) {}

  @Override
  public void setSoLinger(boolean isOn, int seconds) {}

  @Override
  public String toString() {
    return channel.toString();
  }
}
