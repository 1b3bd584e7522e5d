package floodmark.patch;

import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.util.List;
import java.util.Optional;

/** Reads and writes class files for a JVM that verifies none, and so needs no stack maps. */
public final class Rewriting {
  private static final ClassFile CLASS_FILE =
      ClassFile.of(ClassFile.StackMapsOption.DROP_STACK_MAPS);

  private Rewriting() {}

  public static ClassModel parse(byte[] bytes) {
    return CLASS_FILE.parse(bytes);
  }

  /**
   * The class with all of the changes, if there are any. They are made in one pass, since code that
   * has lost its stack maps cannot be read again.
   */
  public static Optional<byte[]> apply(List<ClassTransform> changes, ClassModel model) {
    return changes.stream()
        .reduce(ClassTransform::andThen)
        .map(all -> CLASS_FILE.transformClass(model, all));
  }
}
