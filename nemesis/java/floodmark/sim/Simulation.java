package floodmark.sim;

import floodmark.sim.net.Network;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;

/** One run: its hosts, their processes and their network. It does what floodmark commands. */
public final class Simulation {
  /** The exit code of a JVM that cannot go on simulating. */
  private static final int FAILED = 70;

  private static Simulation current;

  public final Harness harness;
  public final Scheduler scheduler;
  public final Network network;
  public final List<Host> hosts = new ArrayList<>();

  /** The streams of which floodmark holds the other end, by their numbers. */
  public final Map<Integer, HarnessStream> streams = new TreeMap<>();

  /** The latest process of each node, and every process of the clients. */
  private final Map<Integer, SimProcess> processes = new TreeMap<>();

  private Simulation(Harness harness, long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    this.harness = harness;
    scheduler = new Scheduler(random.split());
    network = new Network(this, random.split());
  }

  public static Simulation current() {
    return current;
  }

  static void begin(Harness harness, Frame fields) {
    Clock.now = 0;
    StaticCounters.reset();
    current = new Simulation(harness, fields.getLong());
    RunFolder.mount(fields.getText());
    boolean hasModelledDisks = fields.getBoolean();
    for (int number = 0, count = fields.getInt(); number < count; number++) {
      current.hosts.add(new Host(current, number, hasModelledDisks));
    }
  }

  static void finish() {
    current.processes.values().forEach(process -> process.signal(SimProcess.Signal.KILL));
    current.scheduler.clear();
    current = null;
  }

  /** Ends the JVM over something that it cannot simulate. That says nothing of the programs. */
  static Error fail(String why, StackTraceElement[] stack) {
    new PrintStream(new FileOutputStream(FileDescriptor.err))
        .println(why + SimThread.describe(stack));
    return halt(FAILED);
  }

  /** Ends the JVM over an error that {@code who} has met, and names the error's first cause. */
  static Error fail(String who, Throwable error) {
    Throwable cause = error;
    while (cause.getCause() != null) {
      cause = cause.getCause();
    }
    return fail(who + " met " + cause, cause.getStackTrace());
  }

  /** Ends the JVM over what the calling thread is doing. */
  public static Error refuse(String what) {
    String thread = Thread.currentThread().getName();
    String why = "the thread " + thread + " " + what + ", which cannot be simulated";
    return fail(why, new Throwable().getStackTrace());
  }

  /** Ends the real JVM. The result is for a caller to throw, so that the compiler knows. */
  static Error halt(int code) {
    Runtime.getRuntime().realHalt(code);
    return new AssertionError("the JVM has halted");
  }

  void obey(Command command, Frame fields) {
    switch (command) {
      case RUN_UNTIL -> scheduler.runUntil(fields.getLong());
      case START -> start(fields);
      case SIGNAL -> {
        SimProcess process = processes.get(fields.getInt());
        SimProcess.Signal signal = fields.getChoice(SimProcess.Signal.values());
        if (process != null && !process.hasEnded()) {
          process.signal(signal);
        }
      }
      case SET_RULE ->
          network.rules.set(
              fields.getInt(), fields.getInt(), fields.getInt(), fields.getInt(), fields.getLong());
      case TAP -> network.tap(host(fields), fields.getInt());
      case CONNECT ->
          network.dialForHarness(
              fields.getInt(), host(fields), fields.getInt(), fields.getBoolean());
      case SEND -> streams.get(fields.getInt()).send(fields.getBytes());
      case SHUTDOWN -> streams.get(fields.getInt()).shutdown();
      case CLOSE -> streams.remove(fields.getInt()).close();
      case CONSUMED -> streams.get(fields.getInt()).consumed(fields.getInt());
      case SHIFT_CLOCK -> host(fields).shiftClock(fields.getLong());
      case MEND_DISK -> host(fields).disk.endDelays();
      case WATCH_READS -> host(fields).disk.areReadsWatched = fields.getBoolean();
      case BEGIN, FINISH -> throw new IllegalStateException(command + " is no part of a run");
    }
  }

  private Host host(Frame fields) {
    return hosts.get(fields.getInt());
  }

  private void start(Frame fields) {
    int mainStream = fields.getInt();
    int errorStream = fields.getInt();
    Host host = host(fields);
    long startTime = fields.getLong();
    host.disk.setDataFolder(fields.getText());
    List<String> words = new ArrayList<>();
    for (int left = fields.getInt(); left > 0; left--) {
      words.add(fields.getText());
    }

    StandardStreams standard = new StandardStreams(harness, mainStream, errorStream);
    streams.put(mainStream, standard);
    streams.put(errorStream, standard);
    SimProcess process = new SimProcess(host, standard);
    processes.values().removeIf(SimProcess::hasEnded);
    processes.put(mainStream, process);
    process.launch(JavaCommand.parse(words), startTime);
  }
}
