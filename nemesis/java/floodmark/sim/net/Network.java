package floodmark.sim.net;

import floodmark.sim.Clock;
import floodmark.sim.Event;
import floodmark.sim.Host;
import floodmark.sim.Scheduler;
import floodmark.sim.Simulation;
import java.net.BindException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.function.Consumer;

/** TCP between the hosts, in memory. Host N has the address 10.0.0.N+1. */
public final class Network {
  private static final long LEAST_LATENCY = 100 * Clock.MICROSECOND;
  private static final long MOST_LATENCY = 500 * Clock.MICROSECOND;

  /** A SYN that gets no answer is sent again after this long. */
  private static final long SYN_RETRY = Clock.SECOND;

  private static final int FIRST_EPHEMERAL_PORT = 32_768;
  private static final int EPHEMERAL_PORTS = 28_000;
  private static final InetAddress OBSERVER_ADDRESS = address(1, 1);

  /** A port of one host. */
  private record Port(int host, int number) {}

  public final Rules rules;
  final Scheduler scheduler;
  private final Simulation simulation;
  private final SplittableRandom random;
  private final Map<Port, Consumer<TcpEnd>> listeners = new HashMap<>();

  /** The ports whose connections go to floodmark, unless they come from its observer. */
  private final Set<Port> tapped = new HashSet<>();

  private int portsGiven;

  /** The number of the last stream that a tap took. They count down, and floodmark's count up. */
  private int lastTappedStream;

  public Network(Simulation simulation, SplittableRandom random) {
    this.simulation = simulation;
    this.random = random;
    scheduler = simulation.scheduler;
    rules = new Rules(simulation.harness);
  }

  public static InetAddress addressOf(int host) {
    return address(0, host + 1);
  }

  private static InetAddress address(int third, int fourth) {
    try {
      return InetAddress.getByAddress(new byte[] {10, 0, (byte) third, (byte) fourth});
    } catch (UnknownHostException wrongLength) {
      throw new AssertionError(wrongLength);
    }
  }

  long latency() {
    return random.nextLong(LEAST_LATENCY, MOST_LATENCY);
  }

  int ephemeralPort() {
    return FIRST_EPHEMERAL_PORT + portsGiven++ % EPHEMERAL_PORTS;
  }

  void listen(Host host, int port, Consumer<TcpEnd> listener) throws BindException {
    if (listeners.putIfAbsent(new Port(host.number, port), listener) != null) {
      throw new BindException("Address already in use");
    }
  }

  void stopListening(Host host, int port) {
    listeners.remove(new Port(host.number, port));
  }

  public void tap(Host host, int port) {
    tapped.add(new Port(host.number, port));
  }

  /** Begins a connection from a program. Returns null if no host has that address. */
  TcpEnd dial(Host from, InetSocketAddress target) {
    InetAddress address = target.getAddress();
    boolean isOwn = address.isLoopbackAddress() || address.isAnyLocalAddress();
    for (Host to : simulation.hosts) {
      if (isOwn ? to == from : to.address.equals(address)) {
        return dial(new Route(from.number, to.number, target.getPort()), target);
      }
    }
    return null;
  }

  /** Begins a connection from floodmark, as one of the clients or as the observer. */
  public void dialForHarness(int stream, Host to, int port, boolean isObserver) {
    Route route = new Route(isObserver ? Route.OBSERVER : 0, to.number, port);
    TcpEnd end = dial(route, new InetSocketAddress(to.address, port));
    simulation.streams.put(stream, new HarnessEnd(simulation.harness, stream, end));
  }

  private TcpEnd dial(Route route, InetSocketAddress target) {
    InetAddress own = route.from() == Route.OBSERVER ? OBSERVER_ADDRESS : addressOf(route.from());
    InetSocketAddress local = new InetSocketAddress(own, ephemeralPort());
    TcpEnd dialler = new TcpEnd(local, target, new Lane(this, route));
    sendSyn(dialler, route);
    return dialler;
  }

  private void sendSyn(TcpEnd dialler, Route route) {
    if (dialler.isClosed) {
      return;
    }
    rules.noteTraffic(route);
    long delay = rules.delay(route);
    if (delay == Rules.CUT) {
      scheduler.after(SYN_RETRY, () -> sendSyn(dialler, route));
    } else {
      scheduler.after(latency() + delay, () -> receiveSyn(dialler, route));
    }
  }

  /** A handshake needs both directions, so no listener hears of one whose answer would be lost. */
  private void receiveSyn(TcpEnd dialler, Route route) {
    Route back = route.reversed();
    if (dialler.isClosed) {
      return;
    } else if (rules.delay(route) == Rules.CUT || rules.delay(back) == Rules.CUT) {
      rules.noteTraffic(rules.delay(route) == Rules.CUT ? route : back);
      scheduler.after(SYN_RETRY, () -> sendSyn(dialler, route));
      return;
    }
    Consumer<TcpEnd> listener = listenerFor(route);
    if (listener == null) {
      new Lane(this, back).send(() -> refuse(dialler));
      return;
    }
    TcpEnd accepted = new TcpEnd(dialler.remote, dialler.local, new Lane(this, back));
    accepted.accept(dialler);
    listener.accept(accepted);
  }

  private static void refuse(TcpEnd dialler) {
    dialler.isReset = true;
    dialler.onChange.run();
  }

  private Consumer<TcpEnd> listenerFor(Route route) {
    Port port = new Port(route.to(), route.listenerPort());
    boolean crossesLink = route.from() != Route.OBSERVER && route.from() != route.to();
    if (crossesLink && tapped.contains(port)) {
      return end -> handToTap(end, route);
    }
    return listeners.get(port);
  }

  private void handToTap(TcpEnd end, Route route) {
    int stream = --lastTappedStream;
    simulation
        .harness
        .tell(Event.ACCEPTED)
        .putInt(stream)
        .putInt(route.from())
        .putInt(route.to())
        .putInt(route.listenerPort());
    simulation.streams.put(stream, new HarnessEnd(simulation.harness, stream, end));
  }
}
