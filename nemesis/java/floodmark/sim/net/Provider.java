package floodmark.sim.net;

import floodmark.sim.SimProcess;
import floodmark.sim.Simulation;
import java.net.ProtocolFamily;
import java.nio.channels.DatagramChannel;
import java.nio.channels.Pipe;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.channels.spi.AbstractSelector;
import java.nio.channels.spi.SelectorProvider;

/** Gives the programs channels and selectors on the simulated network, in place of real ones. */
public final class Provider extends SelectorProvider {
  public Provider() {}

  @Override
  public AbstractSelector openSelector() {
    return new SimSelector(this);
  }

  @Override
  public ServerSocketChannel openServerSocketChannel() {
    return new SimServerChannel(this, SimProcess.current());
  }

  @Override
  public SocketChannel openSocketChannel() {
    return new SimSocketChannel(this, SimProcess.current());
  }

  @Override
  public DatagramChannel openDatagramChannel() {
    throw Simulation.refuse("uses UDP");
  }

  @Override
  public DatagramChannel openDatagramChannel(ProtocolFamily family) {
    return openDatagramChannel();
  }

  @Override
  public Pipe openPipe() {
    throw Simulation.refuse("opens a pipe");
  }
}
