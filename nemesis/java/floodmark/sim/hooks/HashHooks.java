package floodmark.sim.hooks;

/**
 * Hashes classes and enum constants by their names.
 *
 * <p>The simulation's JVM gives every object the same identity hash, so that the order of a hash
 * table does not depend on chance. Tables with these keys are common, and would be very slow.
 */
public final class HashHooks {
  private HashHooks() {}

  public static int hashCode(Class<?> type) {
    return type.getName().hashCode();
  }

  public static int hashCode(Enum<?> constant) {
    return constant.name().hashCode();
  }
}
