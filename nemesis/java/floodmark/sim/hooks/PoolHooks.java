package floodmark.sim.hooks;

import floodmark.sim.SimProcess;
import floodmark.sim.SimThread;
import floodmark.sim.Simulation;
import java.util.concurrent.DelayScheduler.ScheduledForkJoinTask;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.TimeUnit;

/**
 * Gives each task of a fork-join pool a thread in the caller's process. The common pool's own
 * threads would belong to whichever process used it first, and die with that.
 */
public final class PoolHooks {
  private PoolHooks() {}

  private static <T> ForkJoinTask<T> run(SimProcess process, ForkJoinTask<T> task) {
    process.startThread("fork-join task", task::quietlyInvoke);
    return task;
  }

  public static <T> ForkJoinTask<T> poolSubmit(
      ForkJoinPool pool, boolean signals, ForkJoinTask<T> task) {
    return SimThread.isInside()
        ? run(SimProcess.current(), task)
        : pool.realPoolSubmit(signals, task);
  }

  public static <T> ForkJoinTask<T> fork(ForkJoinTask<T> task) {
    return SimThread.isInside() ? run(SimProcess.current(), task) : task.realFork();
  }

  /** {@code CompletableFuture} sets its timeouts through this. */
  public static <T> ScheduledForkJoinTask<T> scheduleDelayedTask(
      ForkJoinPool pool, ScheduledForkJoinTask<T> task) {
    if (!SimThread.isInside()) {
      return pool.realScheduleDelayedTask(task);
    }
    SimProcess process = SimProcess.current();
    Runnable whenDue =
        () -> {
          if (!task.isDone()) {
            run(process, task);
          }
        };
    Simulation.current().scheduler.after(task.getDelay(TimeUnit.NANOSECONDS), whenDue);
    return task;
  }
}
