package javax.xml.bind;

import java.util.Base64;

/**
 * As much of a class that Java 11 dropped as Kafka used before 1.0, to write its cluster's id. With
 * it, those releases run in the simulation's JDK.
 */
public final class DatatypeConverter {
  private DatatypeConverter() {}

  public static String printBase64Binary(byte[] bytes) {
    return Base64.getEncoder().encodeToString(bytes);
  }
}
