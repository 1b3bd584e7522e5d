package floodmark.sim;

import floodmark.sim.net.Network;
import java.net.InetAddress;

/** One simulated machine, with its address, its disk and its wall clock. */
public final class Host {
  public final Simulation simulation;

  /** The number by which floodmark knows the host. The clients' host has 0. */
  public final int number;

  public final InetAddress address;
  public final Disk disk;
  private long clockShiftSeconds;
  private boolean isShiftUnread;

  Host(Simulation simulation, int number, boolean hasModelledDisk) {
    this.simulation = simulation;
    this.number = number;
    address = Network.addressOf(number);
    disk = new Disk(simulation.harness, number, hasModelledDisk);
  }

  void shiftClock(long seconds) {
    clockShiftSeconds = seconds;
    isShiftUnread = true;
  }

  boolean hasShiftedClock() {
    return clockShiftSeconds != 0;
  }

  /** The seconds by which the wall clock is ahead. floodmark hears of the first read of a shift. */
  long readClockShift() {
    if (isShiftUnread) {
      isShiftUnread = false;
      simulation.harness.tell(Event.CLOCK_READ).putInt(number);
    }
    return clockShiftSeconds;
  }

  void warn(String text) {
    simulation.harness.tell(Event.WARNING).putInt(number).putText(text);
  }
}
