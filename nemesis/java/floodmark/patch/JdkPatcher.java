package floodmark.patch;

import java.io.IOException;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.net.URI;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * Writes changed copies of this JDK's classes into a folder, for {@code --patch-module java.base}.
 * The JDK itself is left as it is.
 */
public final class JdkPatcher {
  private JdkPatcher() {}

  /** The only argument is the folder. */
  public static void main(String[] arguments) throws IOException {
    Path module = FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules/java.base");
    try (Stream<Path> files = Files.walk(module)) {
      for (Path file : files.filter(it -> it.toString().endsWith(".class")).toList()) {
        byte[] original = Files.readAllBytes(file);
        byte[] patched = patch(original);
        if (patched != original) {
          Path copy = Path.of(arguments[0], module.relativize(file).toString());
          Files.createDirectories(copy.getParent());
          Files.write(copy, patched);
        }
      }
    }
  }

  /** Returns the very array that it was given, if the class needs no change. */
  private static byte[] patch(byte[] original) {
    ClassModel model = Rewriting.parse(original);
    List<ClassTransform> changes = new ArrayList<>();
    if (CallRedirect.CLOCKS.appliesTo(model)) {
      changes.add(ClassTransform.transformingMethodBodies(CallRedirect.CLOCKS));
    }
    String type = model.thisClass().asInternalName().replace('/', '.');
    if (ClassPatch.isListed(type)) {
      changes.add(new ClassPatch(type));
    }
    return Rewriting.apply(changes, model).orElse(original);
  }
}
