package floodmark.patch;

import java.lang.classfile.ClassModel;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.constantpool.MethodRefEntry;
import java.lang.classfile.constantpool.PoolEntry;
import java.lang.classfile.instruction.InvokeDynamicInstruction;
import java.lang.classfile.instruction.InvokeInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDesc;
import java.lang.constant.DirectMethodHandleDesc;
import java.lang.constant.DynamicCallSiteDesc;
import java.lang.constant.MethodHandleDesc;
import java.util.Map;

/**
 * Sends the calls of some static methods to the methods of the same names in another class. This is
 * for native methods, which cannot be changed where they are declared.
 *
 * @param owners the class that declares each method, in the JVM's spelling, by the method's name
 * @param target the class that gets the calls
 */
public record CallRedirect(Map<String, String> owners, ClassDesc target) implements CodeTransform {
  /** Redirects every read of the machine's clocks to the simulation's clock. */
  public static final CallRedirect CLOCKS =
      new CallRedirect(
          Map.of(
              "nanoTime", "java/lang/System",
              "currentTimeMillis", "java/lang/System",
              "getNanoTimeAdjustment", "jdk/internal/misc/VM"),
          ClassDesc.of("floodmark.sim.Clock"));

  /** Whether the class refers to any of the methods. */
  public boolean appliesTo(ClassModel model) {
    for (PoolEntry entry : model.constantPool()) {
      if (entry instanceof MethodRefEntry method
          && isRedirected(method.owner().asInternalName(), method.name().stringValue())) {
        return true;
      }
    }
    return false;
  }

  private boolean isRedirected(String owner, String name) {
    return owner.equals(owners.get(name));
  }

  @Override
  public void accept(CodeBuilder code, CodeElement element) {
    if (element instanceof InvokeInstruction call
        && isRedirected(call.owner().asInternalName(), call.name().stringValue())) {
      code.invokestatic(target, call.name().stringValue(), call.typeSymbol());
    } else if (element instanceof InvokeDynamicInstruction call) {
      ConstantDesc[] arguments =
          call.bootstrapArgs().stream().map(this::redirectReference).toArray(ConstantDesc[]::new);
      code.invokedynamic(
          DynamicCallSiteDesc.of(
              call.bootstrapMethod(), call.name().stringValue(), call.typeSymbol(), arguments));
    } else {
      code.with(element);
    }
  }

  /** Redirects a method reference, such as {@code System::nanoTime}. */
  private ConstantDesc redirectReference(ConstantDesc constant) {
    if (constant instanceof DirectMethodHandleDesc method) {
      String descriptor = method.owner().descriptorString();
      if (isRedirected(descriptor.substring(1, descriptor.length() - 1), method.methodName())) {
        return MethodHandleDesc.of(
            method.kind(), target, method.methodName(), method.lookupDescriptor());
      }
    }
    return constant;
  }
}
