import java.io.IOException;
import java.io.InputStream;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassHierarchyResolver;
import java.lang.classfile.ClassHierarchyResolver.ClassHierarchyInfo;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.MethodModel;
import java.lang.classfile.MethodTransform;
import java.lang.classfile.instruction.FieldInstruction;
import java.lang.classfile.instruction.InvokeInstruction;
import java.lang.classfile.instruction.MonitorInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.lang.reflect.AccessFlag;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * Writes copies of a broker's classes, in which each method begins with a call to its probe.
 *
 * <p>The arguments are the folder for the copies, and then the release's jars. The file {@code
 * points} there gets a line for each point: its name, and whether it touches shared state.
 */
final class ProbeWriter {
  /** The classes of replication, storage, the coordinators and the controller. */
  private static final Pattern WANTED =
      Pattern.compile(
          "(kafka/(cluster|controller|coordinator|log|raft|server|zk|zookeeper)/.*"
              + "|org/apache/kafka/(controller|coordinator|image|metadata|raft|snapshot)/.*"
              + "|org/apache/kafka/(server|storage)/.*"
              + "|org/apache/kafka/common/record/(internal/)?FileRecords)\\.class");

  /** Among those, the ones that are closures or generated, or that no run has a use for. */
  private static final Pattern UNWANTED =
      Pattern.compile(
          "\\.\\.|\\$\\$|\\$\\d|/(generated|metrics|remote|share|streams|quota|authorizer)/"
              + "|Config|Metrics|Stats|Quota|Token|Acl|Scram");

  /** The classes through which threads share state. */
  private static final Pattern SHARING_CLASSES =
      Pattern.compile(
          "java/util/concurrent/(atomic/|locks/|Concurrent|.*Queue).*|kafka/utils/Pool"
              + "|java/nio/channels/FileChannel|java/nio/file/Files");

  /** The helpers with which Kafka takes a lock. */
  private static final Set<String> LOCKING_METHODS = Set.of("inLock", "inReadLock", "inWriteLock");

  /** What a compiler puts around the name of a method, in that of one of its closures. */
  private static final Pattern CLOSURE = Pattern.compile("^(?:\\$anonfun|lambda)\\$(.*?)\\$\\d.*");

  private static final ClassDesc PROBE = ClassDesc.of("floodmark.probe.Probe");
  private static final MethodTypeDesc TAKES_NAME =
      MethodTypeDesc.of(ConstantDescs.CD_void, ConstantDescs.CD_String);

  private final ClassFile classFile;
  private final Path folder;

  /** For each point, whether it touches shared state. */
  private final Map<String, Boolean> points = new TreeMap<>();

  private ProbeWriter(ClassLoader release, Path folder) {
    // A class of an optional library may be missing. Nothing is verified, so any parent will do.
    ClassHierarchyResolver parents =
        ClassHierarchyResolver.defaultResolver()
            .orElse(ClassHierarchyResolver.ofResourceParsing(release))
            .orElse(name -> ClassHierarchyInfo.ofClass(ConstantDescs.CD_Object))
            .cached();
    classFile = ClassFile.of(ClassFile.ClassHierarchyResolverOption.of(parents));
    this.folder = folder;
  }

  public static void main(String[] arguments) throws IOException {
    List<String> jars = List.of(arguments).subList(1, arguments.length);
    List<URL> urls = new ArrayList<>();
    for (String jar : jars) {
      urls.add(Path.of(jar).toUri().toURL());
    }
    try (URLClassLoader release = new URLClassLoader(urls.toArray(URL[]::new))) {
      ProbeWriter writer = new ProbeWriter(release, Path.of(arguments[0]));
      for (String jar : jars) {
        writer.copyClassesOf(jar);
      }
      writer.listPoints();
    }
  }

  private void copyClassesOf(String jar) throws IOException {
    try (ZipFile zip = new ZipFile(jar)) {
      for (ZipEntry entry : Collections.list(zip.entries())) {
        String name = entry.getName();
        if (WANTED.matcher(name).matches() && !UNWANTED.matcher(name).find()) {
          try (InputStream content = zip.getInputStream(entry)) {
            Path copy = folder.resolve(name);
            Files.createDirectories(copy.getParent());
            Files.write(copy, withProbes(classFile.parse(content.readAllBytes())));
          }
        }
      }
    }
  }

  private void listPoints() throws IOException {
    List<String> lines = new ArrayList<>();
    points.forEach((name, isShared) -> lines.add(name + " " + isShared));
    Files.write(folder.resolve("points"), lines);
  }

  private byte[] withProbes(ClassModel model) {
    // Scala's object `Log` is the class `Log$`.
    String className = model.thisClass().asSymbol().displayName().replaceFirst("\\$$", "");
    Set<String> sharing = methodsThatShareState(model);
    ClassTransform transform =
        (builder, element) -> {
          if (element instanceof MethodModel method && isPoint(method)) {
            String point = className + "." + nameOf(method);
            points.merge(point, sharing.contains(nameOf(method)), Boolean::logicalOr);
            builder.transformMethod(method, MethodTransform.transformingCode(probing(point)));
          } else {
            builder.with(element);
          }
        };
    return classFile.transformClass(model, transform);
  }

  /** A method's name as its source has it. Scala puts the class before some private names. */
  private static String nameOf(MethodModel method) {
    return method.methodName().stringValue().replaceFirst(".*\\$\\$", "");
  }

  private static boolean isPoint(MethodModel method) {
    return method.code().isPresent()
        && !method.flags().has(AccessFlag.SYNTHETIC)
        && nameOf(method).matches("\\w+");
  }

  private static CodeTransform probing(String point) {
    return new CodeTransform() {
      @Override
      public void atStart(CodeBuilder code) {
        code.ldc(point).invokestatic(PROBE, "at", TAKES_NAME);
      }

      @Override
      public void accept(CodeBuilder code, CodeElement element) {
        code.with(element);
      }
    };
  }

  /**
   * The methods that take a lock, or use a volatile field, a concurrent collection or a file. What
   * a closure does counts for the method that it is in.
   */
  private static Set<String> methodsThatShareState(ClassModel model) {
    Set<String> volatiles =
        model.fields().stream()
            .filter(field -> field.flags().has(AccessFlag.VOLATILE))
            .map(field -> field.fieldName().stringValue())
            .filter(name -> !name.startsWith("bitmap$"))
            .collect(Collectors.toSet());
    return model.methods().stream()
        .filter(
            method ->
                method.flags().has(AccessFlag.SYNCHRONIZED)
                    || method.code().stream()
                        .flatMap(code -> code.elementStream())
                        .anyMatch(element -> sharesState(element, volatiles)))
        .map(method -> CLOSURE.matcher(nameOf(method)).replaceFirst("$1"))
        .collect(Collectors.toSet());
  }

  private static boolean sharesState(CodeElement element, Set<String> volatiles) {
    return switch (element) {
      case MonitorInstruction _ -> true;
      case FieldInstruction field -> volatiles.contains(field.name().stringValue());
      // Scala reads and writes a field through methods that have its name.
      case InvokeInstruction call ->
          volatiles.contains(call.name().stringValue().replace("_$eq", ""))
              || LOCKING_METHODS.contains(call.name().stringValue())
              || SHARING_CLASSES.matcher(call.owner().asInternalName()).matches();
      default -> false;
    };
  }
}
