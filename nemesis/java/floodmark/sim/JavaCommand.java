package floodmark.sim;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The arguments of {@code java} that start a program.
 *
 * @param properties the system properties, which all the processes of a JVM share
 */
record JavaCommand(
    String classPath, Map<String, String> properties, String mainClass, List<String> arguments) {
  /** Reads {@code -cp PATH}, any {@code -Dname=value}, the main class and its arguments. */
  static JavaCommand parse(List<String> words) {
    String classPath = "";
    Map<String, String> properties = new TreeMap<>();
    int next = 0;
    while (words.get(next).startsWith("-")) {
      String flag = words.get(next++);
      if (flag.equals("-cp")) {
        classPath = words.get(next++);
      } else if (flag.startsWith("-D") && flag.contains("=")) {
        properties.put(flag.substring(2, flag.indexOf('=')), flag.substring(flag.indexOf('=') + 1));
      } else {
        throw new IllegalArgumentException("a simulated process takes no flag " + flag);
      }
    }
    List<String> arguments = words.subList(next + 1, words.size());
    return new JavaCommand(classPath, properties, words.get(next), arguments);
  }

  /** Runs the program's {@code main} in the calling thread, and returns its exit code. */
  int runMain() {
    properties.forEach(System::setProperty);
    ClassLoader loader = ProgramLoader.of(classPath);
    Thread.currentThread().setContextClassLoader(loader);
    SimThread.current().facade.setContextClassLoader(loader);
    try {
      Method main = Class.forName(mainClass, true, loader).getMethod("main", String[].class);
      main.invoke(null, (Object) arguments.toArray(String[]::new));
      return 0;
    } catch (InvocationTargetException thrown) {
      if (thrown.getCause() instanceof LinkageError error) {
        throw error;
      }
      thrown.getCause().printStackTrace();
      return 1;
    } catch (ReflectiveOperationException missing) {
      throw Simulation.fail("the start of " + mainClass, missing);
    }
  }
}
