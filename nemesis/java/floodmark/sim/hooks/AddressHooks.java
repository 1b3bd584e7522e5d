package floodmark.sim.hooks;

import java.net.InetSocketAddress;

/**
 * Prints an unresolved address as Java did before 14. Older programs, such as ZooKeeper 3.4.13, take
 * a host's name from that text.
 */
public final class AddressHooks {
  private AddressHooks() {}

  public static String toString(InetSocketAddress address) {
    return address.isUnresolved()
        ? address.getHostString() + ":" + address.getPort()
        : address.realToString();
  }
}
