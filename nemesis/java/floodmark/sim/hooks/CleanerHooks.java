package floodmark.sim.hooks;

import jdk.internal.ref.Cleaner;
import jdk.internal.ref.CleanerImpl.CleanableList;
import jdk.internal.ref.PhantomCleanable;
import jdk.internal.vm.ContinuationSupport;

/**
 * Keeps a thread on the carrier while it takes a lock that the JVM's cleaners take too. Those run
 * whenever the collector does, so to set the thread aside would leave the schedule to chance.
 */
public final class CleanerHooks {
  private CleanerHooks() {}

  public static void insert(CleanableList list, PhantomCleanable<?> cleanable) {
    ContinuationSupport.pinIfSupported();
    try {
      list.realInsert(cleanable);
    } finally {
      ContinuationSupport.unpinIfSupported();
    }
  }

  public static boolean remove(CleanableList list, PhantomCleanable<?> cleanable) {
    ContinuationSupport.pinIfSupported();
    try {
      return list.realRemove(cleanable);
    } finally {
      ContinuationSupport.unpinIfSupported();
    }
  }

  public static Cleaner add(Cleaner cleaner) {
    ContinuationSupport.pinIfSupported();
    try {
      return Cleaner.realAdd(cleaner);
    } finally {
      ContinuationSupport.unpinIfSupported();
    }
  }

  public static boolean remove(Cleaner cleaner) {
    ContinuationSupport.pinIfSupported();
    try {
      return Cleaner.realRemove(cleaner);
    } finally {
      ContinuationSupport.unpinIfSupported();
    }
  }
}
