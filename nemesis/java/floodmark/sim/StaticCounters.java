package floodmark.sim;

import java.lang.classfile.ClassModel;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.FieldModel;
import java.lang.classfile.instruction.ReturnInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.constant.MethodTypeDesc;
import java.lang.reflect.AccessFlag;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Sets the programs' static counters back before each run. They number such things as clients and
 * threads, and would make a run depend on the runs before it in the same JVM.
 */
public final class StaticCounters {
  private static final List<Runnable> RESETS = new ArrayList<>();

  private StaticCounters() {}

  static void reset() {
    RESETS.forEach(Runnable::run);
  }

  /** A rewritten class calls this for each of its counters, once it has been initialised. */
  public static void register(Object counter) {
    if (counter instanceof AtomicInteger number) {
      int first = number.get();
      RESETS.add(() -> number.set(first));
    } else if (counter instanceof AtomicLong number) {
      long first = number.get();
      RESETS.add(() -> number.set(first));
    }
  }

  private static boolean isCounter(FieldModel field) {
    return field.flags().has(AccessFlag.STATIC)
        && (field.fieldType().equalsString("Ljava/util/concurrent/atomic/AtomicInteger;")
            || field.fieldType().equalsString("Ljava/util/concurrent/atomic/AtomicLong;"));
  }

  static boolean areIn(ClassModel model) {
    return model.fields().stream().anyMatch(StaticCounters::isCounter);
  }

  /** Makes the class's initialiser end by registering its counters. */
  static CodeTransform registering(ClassModel model) {
    ClassDesc registry = ClassDesc.of(StaticCounters.class.getName());
    MethodTypeDesc takesObject = MethodTypeDesc.of(ConstantDescs.CD_void, ConstantDescs.CD_Object);
    List<FieldModel> counters = model.fields().stream().filter(StaticCounters::isCounter).toList();
    return (code, element) -> {
      if (element instanceof ReturnInstruction) {
        for (FieldModel counter : counters) {
          String name = counter.fieldName().stringValue();
          code.getstatic(model.thisClass().asSymbol(), name, counter.fieldTypeSymbol());
          code.invokestatic(registry, "register", takesObject);
        }
      }
      code.with(element);
    };
  }
}
