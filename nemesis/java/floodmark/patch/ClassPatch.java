package floodmark.patch;

import java.lang.classfile.AccessFlags;
import java.lang.classfile.ClassBuilder;
import java.lang.classfile.ClassElement;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeModel;
import java.lang.classfile.FieldModel;
import java.lang.classfile.MethodElement;
import java.lang.classfile.MethodModel;
import java.lang.classfile.TypeKind;
import java.lang.classfile.attribute.ExceptionsAttribute;
import java.lang.classfile.attribute.InnerClassInfo;
import java.lang.classfile.attribute.InnerClassesAttribute;
import java.lang.classfile.attribute.SignatureAttribute;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Makes the changes that {@link Patches} lists for one class of the JDK. */
final class ClassPatch implements ClassTransform {
  private static final String HOOKS_PACKAGE = "floodmark.sim.hooks";

  private final String type;

  /** The hook class of each method that has yet to be met. */
  private final Map<String, String> hooks = new TreeMap<>();

  ClassPatch(String type) {
    this.type = type;
    for (Patches.Hook hook : Patches.HOOKS) {
      if (hook.type().equals(type)) {
        hook.methods().forEach(method -> hooks.put(method, hook.hookClass()));
      }
    }
  }

  /** Whether the class is changed at all. Each one that is becomes public, for its hooks' sake. */
  static boolean isListed(String type) {
    return Patches.HOOKS.stream().anyMatch(hook -> hook.type().equals(type))
        || Patches.OPENED.containsKey(type)
        || Patches.GAINS_HASH_CODE.equals(type);
  }

  private static int madePublic(int flags) {
    return flags & ~(ClassFile.ACC_PRIVATE | ClassFile.ACC_PROTECTED) | ClassFile.ACC_PUBLIC;
  }

  private boolean isOpened(String member) {
    return Patches.OPENED.getOrDefault(type, List.of()).contains(member);
  }

  @Override
  public void accept(ClassBuilder builder, ClassElement element) {
    switch (element) {
      case AccessFlags flags -> builder.withFlags(madePublic(flags.flagsMask()));
      case InnerClassesAttribute inner ->
          builder.with(
              InnerClassesAttribute.of(inner.classes().stream().map(ClassPatch::open).toList()));
      case FieldModel field when isOpened(field.fieldName().stringValue()) ->
          builder.transformField(
              field,
              (copy, part) -> {
                if (part instanceof AccessFlags flags) {
                  copy.withFlags(madePublic(flags.flagsMask()));
                } else {
                  copy.with(part);
                }
              });
      case MethodModel method when isHooked(method) -> hook(builder, method);
      case MethodModel method when isOpened(method.methodName().stringValue()) ->
          copyAsPublic(builder, method, method.methodName().stringValue());
      default -> builder.with(element);
    }
  }

  @Override
  public void atEnd(ClassBuilder builder) {
    if (!hooks.isEmpty()) {
      throw new IllegalStateException("this JDK's " + type + " lacks " + hooks.keySet());
    }
    if (Patches.GAIN_A_FIELD.containsKey(type)) {
      ClassDesc fieldType = ClassDesc.of(Patches.GAIN_A_FIELD.get(type));
      builder.withField("simulated", fieldType, ClassFile.ACC_PUBLIC);
    }
    if (Patches.GAINS_HASH_CODE.equals(type)) {
      MethodTypeDesc signature = MethodTypeDesc.of(ConstantDescs.CD_int);
      builder.withMethodBody(
          "hashCode",
          signature,
          ClassFile.ACC_PUBLIC,
          code -> callHook(code, "HashHooks", "hashCode", withReceiver(signature)));
    }
  }

  /** The compiler reads the access of a nested class from this entry, and not from its flags. */
  private static InnerClassInfo open(InnerClassInfo inner) {
    if (!isListed(inner.innerClass().asInternalName().replace('/', '.'))) {
      return inner;
    }
    return InnerClassInfo.of(
        inner.innerClass(), inner.outerClass(), inner.innerName(), madePublic(inner.flagsMask()));
  }

  private static String describe(MethodModel method) {
    return method.methodTypeSymbol().parameterList().stream()
        .map(ClassDesc::displayName)
        .collect(Collectors.joining(",", method.methodName().stringValue() + "(", ")"));
  }

  private boolean isHooked(MethodModel method) {
    boolean isBridge = (method.flags().flagsMask() & ClassFile.ACC_BRIDGE) != 0;
    return !isBridge && hooks.containsKey(describe(method));
  }

  private void hook(ClassBuilder builder, MethodModel method) {
    String name = method.methodName().stringValue();
    copyAsPublic(builder, method, "real" + name.substring(0, 1).toUpperCase() + name.substring(1));

    String hookClass = hooks.remove(describe(method));
    int flags = method.flags().flagsMask() & ~ClassFile.ACC_SYNCHRONIZED;
    MethodTypeDesc own = method.methodTypeSymbol();
    MethodTypeDesc ofHook = (flags & ClassFile.ACC_STATIC) == 0 ? withReceiver(own) : own;
    builder.withMethod(
        name,
        own,
        flags,
        wrapper -> {
          method.elementStream().filter(ClassPatch::isDeclaration).forEach(wrapper);
          wrapper.withCode(code -> callHook(code, hookClass, name, ofHook));
        });
  }

  private static void copyAsPublic(ClassBuilder builder, MethodModel method, String name) {
    builder.withMethod(
        name,
        method.methodTypeSymbol(),
        madePublic(method.flags().flagsMask()),
        copy ->
            method
                .elementStream()
                .filter(element -> element instanceof CodeModel || isDeclaration(element))
                .forEach(copy));
  }

  /** Whether this is a part of a method's declaration that the compiler needs. */
  private static boolean isDeclaration(MethodElement element) {
    return element instanceof ExceptionsAttribute || element instanceof SignatureAttribute;
  }

  private MethodTypeDesc withReceiver(MethodTypeDesc signature) {
    return signature.insertParameterTypes(0, ClassDesc.of(type));
  }

  private static void callHook(
      CodeBuilder code, String hookClass, String name, MethodTypeDesc signature) {
    int slot = 0;
    for (ClassDesc parameter : signature.parameterList()) {
      TypeKind kind = TypeKind.from(parameter);
      code.loadLocal(kind, slot);
      slot += kind.slotSize();
    }
    code.invokestatic(ClassDesc.of(HOOKS_PACKAGE, hookClass), name, signature);
    code.return_(TypeKind.from(signature.returnType()));
  }
}
