package floodmark.sim;

import floodmark.patch.CallRedirect;
import floodmark.patch.Rewriting;
import java.lang.classfile.ClassBuilder;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.MethodModel;
import java.lang.classfile.MethodTransform;
import java.lang.classfile.Opcode;
import java.lang.classfile.TypeKind;
import java.lang.classfile.constantpool.MethodRefEntry;
import java.lang.classfile.constantpool.PoolEntry;
import java.lang.classfile.instruction.InvokeInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Changes a program's classes as they are loaded, where patching the JDK cannot do the job. */
final class ProgramRewriter {
  private static final ClassDesc PROGRAM_CALLS = ClassDesc.of(ProgramCalls.class.getName());
  private static final CallRedirect REDIRECT =
      new CallRedirect(
          Map.of(
              "nanoTime", "java/lang/System",
              "currentTimeMillis", "java/lang/System",
              "currentThread", "java/lang/Thread"),
          PROGRAM_CALLS);

  private static final String MBEAN_SERVER_GETTER = "getPlatformMBeanServer";

  /**
   * Calls that are left out, each as {@code CLASS:METHOD}: the class that makes the call, and the
   * name of the method that it calls. This is for a library whose static threads would make a run
   * depend on the runs before it.
   */
  private final List<String> omitted =
      List.of(System.getProperty("floodmark.sim.omit", "").split(","));

  byte[] rewrite(String name, byte[] original) {
    ClassModel model = Rewriting.parse(original);
    List<CodeTransform> ofAllMethods = changesToAllMethods(name, model);
    boolean hasCounters = StaticCounters.areIn(model);
    boolean catches = model.methods().stream().anyMatch(CatchBarrier::isNeededIn);
    if (ofAllMethods.isEmpty() && !hasCounters && !catches) {
      return original;
    }

    // The JDK would apply a chain of filtered class transforms only where every filter agrees.
    ClassTransform transform =
        (builder, element) -> {
          if (element instanceof MethodModel method) {
            List<CodeTransform> changes = new ArrayList<>(ofAllMethods);
            if (hasCounters && method.methodName().equalsString(ConstantDescs.CLASS_INIT_NAME)) {
              changes.add(StaticCounters.registering(model));
            }
            if (CatchBarrier.isNeededIn(method)) {
              changes.add(new CatchBarrier());
            }
            copy(builder, method, changes);
          } else {
            builder.with(element);
          }
        };
    return Rewriting.apply(List.of(transform), model).orElseThrow();
  }

  private static void copy(ClassBuilder builder, MethodModel method, List<CodeTransform> changes) {
    changes.stream()
        .reduce(CodeTransform::andThen)
        .ifPresentOrElse(
            all -> builder.transformMethod(method, MethodTransform.transformingCode(all)),
            () -> builder.with(method));
  }

  private List<CodeTransform> changesToAllMethods(String name, ClassModel model) {
    List<CodeTransform> changes = new ArrayList<>();
    // A thread that logs holds a lock that all processes share, so it must not be set aside.
    CallRedirect redirect = name.contains("log4j") ? CallRedirect.CLOCKS : REDIRECT;
    if (redirect.appliesTo(model)) {
      changes.add(redirect);
    }
    if (refersTo(model, MBEAN_SERVER_GETTER)) {
      changes.add(withoutMBeans());
    }
    if (omitted.stream().anyMatch(call -> call.startsWith(name + ":"))) {
      changes.add(omittingCallsOf(name));
    }
    return changes;
  }

  private static boolean refersTo(ClassModel model, String method) {
    for (PoolEntry entry : model.constantPool()) {
      if (entry instanceof MethodRefEntry reference && reference.name().equalsString(method)) {
        return true;
      }
    }
    return false;
  }

  private static CodeTransform withoutMBeans() {
    return (code, element) -> {
      if (element instanceof InvokeInstruction call
          && call.name().equalsString(MBEAN_SERVER_GETTER)) {
        code.invokestatic(PROGRAM_CALLS, "mBeanServer", MethodTypeDesc.of(ConstantDescs.CD_Object));
        code.checkcast(call.typeSymbol().returnType());
      } else {
        code.with(element);
      }
    };
  }

  private CodeTransform omittingCallsOf(String caller) {
    return (code, element) -> {
      if (element instanceof InvokeInstruction call
          && omitted.contains(caller + ":" + call.name().stringValue())) {
        omit(code, call);
      } else {
        code.with(element);
      }
    };
  }

  /** Drops a call's arguments, and puts null or zero in place of its result. */
  private static void omit(CodeBuilder code, InvokeInstruction call) {
    for (ClassDesc parameter : call.typeSymbol().parameterList().reversed()) {
      if (TypeKind.from(parameter).slotSize() == 2) {
        code.pop2();
      } else {
        code.pop();
      }
    }
    if (call.opcode() != Opcode.INVOKESTATIC) {
      code.pop();
    }
    switch (TypeKind.from(call.typeSymbol().returnType()).asLoadable()) {
      case VOID -> {}
      case REFERENCE -> code.aconst_null();
      case LONG -> code.lconst_0();
      case DOUBLE -> code.dconst_0();
      case FLOAT -> code.fconst_0();
      default -> code.iconst_0();
    }
  }
}
