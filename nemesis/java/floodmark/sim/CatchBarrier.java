package floodmark.sim;

import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.Label;
import java.lang.classfile.MethodModel;
import java.lang.classfile.instruction.ExceptionCatch;
import java.lang.classfile.instruction.LabelTarget;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.util.ArrayList;
import java.util.List;
import jdk.internal.vm.annotation.DontInline;

/**
 * Begins each {@code catch} block of a program with a call that does nothing.
 *
 * <p>This is a way round JDK-8389310. If a newly loaded class makes compiled code wrong while a
 * virtual thread is parked in it, JDK 25 notices only when a call returns there. An exception that
 * is caught there runs the wrong code, which may call a method that the exception's class overrides.
 */
public final class CatchBarrier implements CodeTransform {
  private static final ClassDesc SELF = ClassDesc.of(CatchBarrier.class.getName());

  private final List<Label> catchBlocks = new ArrayList<>();

  CatchBarrier() {}

  @DontInline
  public static void pass() {}

  static boolean isNeededIn(MethodModel method) {
    return method.code().stream()
        .flatMap(code -> code.exceptionHandlers().stream())
        .anyMatch(handler -> handler.catchType().isPresent());
  }

  @Override
  public void accept(CodeBuilder code, CodeElement element) {
    code.with(element);
    if (element instanceof ExceptionCatch handler && handler.catchType().isPresent()) {
      catchBlocks.add(handler.handler());
    } else if (element instanceof LabelTarget target && catchBlocks.contains(target.label())) {
      code.invokestatic(SELF, "pass", ConstantDescs.MTD_void);
    }
  }
}
