package floodmark.sim;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Loads the classes of one class path, as {@link ProgramRewriter} changes them.
 *
 * <p>Every process with that class path shares the loader, in this run and in later ones. So each
 * class is loaded and compiled once, and its static fields are shared.
 */
final class ProgramLoader extends URLClassLoader {
  private static final Map<String, ProgramLoader> BY_CLASS_PATH = new HashMap<>();

  private final ProgramRewriter rewriter = new ProgramRewriter();

  private ProgramLoader(URL[] entries) {
    super(entries, ClassLoader.getPlatformClassLoader());
  }

  static ProgramLoader of(String classPath) {
    return BY_CLASS_PATH.computeIfAbsent(classPath, path -> new ProgramLoader(entries(path)));
  }

  /** The jars and folders of a class path. An entry that ends in a star stands for some jars. */
  private static URL[] entries(String classPath) {
    try {
      List<URL> entries = new ArrayList<>();
      for (String entry : classPath.split(File.pathSeparator)) {
        Path path = Path.of(entry);
        for (Path file : path.endsWith("*") ? jarsIn(path.getParent()) : List.of(path)) {
          entries.add(file.toUri().toURL());
        }
      }
      return entries.toArray(URL[]::new);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static List<Path> jarsIn(Path folder) throws IOException {
    try (Stream<Path> files = Files.list(folder)) {
      return files.filter(file -> file.toString().endsWith(".jar")).sorted().toList();
    }
  }

  @Override
  protected Class<?> findClass(String name) throws ClassNotFoundException {
    URL file = findResource(name.replace('.', '/') + ".class");
    if (file == null) {
      throw new ClassNotFoundException(name);
    }
    try (InputStream content = file.openStream()) {
      byte[] bytes = rewriter.rewrite(name, content.readAllBytes());
      return defineClass(name, bytes, 0, bytes.length);
    } catch (IOException error) {
      throw new ClassNotFoundException(name, error);
    }
  }
}
