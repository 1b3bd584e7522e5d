package floodmark.sim;

/**
 * Gives the run's folder the same name in every run. Its real path would reach the programs' hash
 * tables and error messages, and so make two runs of one seed differ.
 *
 * <p>The JDK asks for real paths while it boots, so this class has no initialiser.
 */
public final class RunFolder {
  private static final String NAME = "/floodmark";

  private static String realPath;

  private RunFolder() {}

  static void mount(String folder) {
    realPath = folder;
  }

  /** Whether a path, as a program spells it, lies in the run's folder. */
  public static boolean contains(String path) {
    return realPath != null && (path.startsWith(NAME + "/") || path.equals(NAME));
  }

  /** The path by which the machine knows the file that a program calls {@code path}. */
  public static String toReal(String path) {
    return contains(path) ? realPath + path.substring(NAME.length()) : path;
  }

  /** A message, with the run's folder named as the programs know it. */
  public static String hideIn(String message) {
    return realPath == null ? message : message.replace(realPath, NAME);
  }
}
