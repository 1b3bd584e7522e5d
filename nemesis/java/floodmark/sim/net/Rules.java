package floodmark.sim.net;

import floodmark.sim.Event;
import floodmark.sim.Harness;
import java.util.ArrayList;
import java.util.List;

/** The rules that floodmark has given the links. A link that has none is open. */
public final class Rules {
  /** The delay of a link that lets nothing through. */
  static final long CUT = Long.MAX_VALUE;

  /** The port of a rule that is for all the traffic between its hosts. */
  private static final int ANY_PORT = 0;

  /** The rule of one direction between two hosts. floodmark knows that link by {@code number}. */
  record Rule(int number, int from, int to, int port, long delay) {
    /** A cut wins over a delay, and otherwise a rule that names a port wins. */
    private int strength() {
      return (delay == CUT ? 2 : 0) + (port == ANY_PORT ? 0 : 1);
    }
  }

  private final Harness harness;
  private final List<Rule> rules = new ArrayList<>();

  Rules(Harness harness) {
    this.harness = harness;
  }

  /** Sets a link's rule. A delay of zero opens it. */
  public void set(int number, int from, int to, int port, long delay) {
    rules.removeIf(rule -> rule.number == number);
    if (delay > 0) {
      rules.add(new Rule(number, from, to, port, delay));
    }
  }

  /** The rule that traffic on this route obeys now, or null if it is open. */
  private Rule deciding(Route route) {
    Rule strongest = null;
    for (Rule rule : rules) {
      boolean carries =
          rule.from == route.from()
              && rule.to == route.to()
              && (rule.port == ANY_PORT || rule.port == route.listenerPort());
      if (carries && (strongest == null || rule.strength() > strongest.strength())) {
        strongest = rule;
      }
    }
    return strongest;
  }

  /** The delay that the rules add on this route, which may be {@link #CUT}. */
  long delay(Route route) {
    Rule rule = deciding(route);
    return rule == null ? 0 : rule.delay;
  }

  /** Tells floodmark that traffic has met the rule of this route, if it has one. */
  void noteTraffic(Route route) {
    Rule rule = deciding(route);
    if (rule != null) {
      harness.tell(Event.AFFECTED).putInt(rule.number);
    }
  }
}
