package floodmark.patch;

import java.util.List;
import java.util.Map;

/** Lists what the simulation changes in the JDK's own classes. */
final class Patches {
  /**
   * Methods that are handed over to a class of {@code floodmark.sim.hooks}.
   *
   * <p>The hook is a static method of the same name, which gets the receiver and the arguments. The
   * original stays, as a public method whose name begins with {@code real}.
   */
  record Hook(String hookClass, String type, List<String> methods) {
    Hook(String hookClass, String type, String... methods) {
      this(hookClass, type, List.of(methods));
    }
  }

  static final List<Hook> HOOKS =
      List.of(
          new Hook(
              "ThreadHooks",
              "java.lang.Thread",
              "start()",
              "start(ThreadContainer)",
              "interrupt()",
              "isInterrupted()",
              "alive()",
              "join(long)",
              "threadState()"),
          new Hook(
              "ThreadHooks",
              "java.lang.VirtualThread",
              "schedule(Runnable,long,TimeUnit)",
              "parkOnCarrierThread(boolean,long)",
              "unblockVirtualThreads()"),
          new Hook("ThreadHooks", "java.util.concurrent.locks.LockSupport", "unpark(Thread)"),
          new Hook(
              "PoolHooks",
              "java.util.concurrent.ForkJoinPool",
              "poolSubmit(boolean,ForkJoinTask)",
              "scheduleDelayedTask(DelayScheduler$ScheduledForkJoinTask)"),
          new Hook("PoolHooks", "java.util.concurrent.ForkJoinTask", "fork()"),
          new Hook(
              "CleanerHooks",
              "jdk.internal.ref.CleanerImpl$CleanableList",
              "insert(PhantomCleanable)",
              "remove(PhantomCleanable)"),
          new Hook("CleanerHooks", "jdk.internal.ref.Cleaner", "add(Cleaner)", "remove(Cleaner)"),
          new Hook("RandomHooks", "java.util.Random", "seedUniquifier()", "next(int)"),
          new Hook("RandomHooks", "java.util.concurrent.ThreadLocalRandom", "nextSeed()"),
          new Hook("RandomHooks", "java.security.SecureRandom", "nextBytes(byte[])"),
          new Hook("AddressHooks", "java.net.InetSocketAddress", "toString()"),
          new Hook("HashHooks", "java.lang.Enum", "hashCode()"),
          new Hook(
              "ProcessHooks",
              "java.lang.Runtime",
              "exit(int)",
              "halt(int)",
              "addShutdownHook(Thread)",
              "removeShutdownHook(Thread)"),
          new Hook("ProcessHooks", "jdk.internal.misc.Signal", "handle(Signal,Signal$Handler)"),
          new Hook("ProcessHooks", "java.lang.System", "setOut(PrintStream)"),
          new Hook("ProcessHooks", "java.net.InetAddress", "getLocalHost()"),
          new Hook(
              "ProcessHooks",
              "sun.nio.ch.Net",
              "socket(ProtocolFamily,boolean)",
              "serverSocket(ProtocolFamily)"),
          new Hook(
              "PathHooks",
              "java.io.UnixFileSystem",
              "getPathForSysCalls(String)",
              "getFileForSysCalls(File)",
              "createFileExclusively(String)",
              "list(File)",
              "rename(File,File)",
              "getSpace(File,int)",
              "getLastModifiedTime(File)",
              "setLastModifiedTime(File,long)"),
          new Hook(
              "PathHooks",
              "sun.nio.fs.UnixPath",
              "getByteArrayForSysCalls()",
              "toRealPath(LinkOption[])"),
          new Hook("PathHooks", "sun.nio.fs.UnixNativeDispatcher", "rename(UnixPath,UnixPath)"),
          new Hook(
              "PathHooks",
              "sun.nio.fs.UnixFileSystemProvider",
              "newDirectoryStream(Path,DirectoryStream$Filter)"),
          new Hook(
              "PathHooks",
              "java.nio.file.Files",
              "getLastModifiedTime(Path,LinkOption[])",
              "setLastModifiedTime(Path,FileTime)"),
          new Hook(
              "StreamHooks",
              "java.io.FileInputStream",
              "open(String)",
              "read()",
              "read(byte[])",
              "read(byte[],int,int)"),
          new Hook(
              "StreamHooks",
              "java.io.FileOutputStream",
              "open(String,boolean)",
              "write(int)",
              "write(byte[])",
              "write(byte[],int,int)"),
          new Hook(
              "StreamHooks",
              "java.io.RandomAccessFile",
              "open(String,int)",
              "read()",
              "readBytes(byte[],int,int)",
              "write(int)",
              "writeBytes(byte[],int,int)",
              "setLength(long)"),
          new Hook("StreamHooks", "java.io.FileDescriptor", "sync()", "close()"),
          new Hook(
              "ChannelHooks",
              "sun.nio.ch.FileChannelImpl",
              "open(FileDescriptor,String,boolean,boolean,boolean,boolean,Closeable)",
              "read(ByteBuffer)",
              "read(ByteBuffer,long)",
              "read(ByteBuffer[],int,int)",
              "write(ByteBuffer)",
              "write(ByteBuffer,long)",
              "write(ByteBuffer[],int,int)",
              "truncate(long)",
              "force(boolean)",
              "map(FileChannel$MapMode,long,long)"),
          new Hook("ChannelHooks", "java.nio.MappedByteBuffer", "force(int,int)"));

  /** The class that inherits its {@code hashCode}, and is given one that {@code HashHooks} has. */
  static final String GAINS_HASH_CODE = "java.lang.Class";

  /** Classes that are made public, each with those of its members that are made public too. */
  static final Map<String, List<String>> OPENED =
      Map.ofEntries(
          Map.entry(
              "java.lang.VirtualThread",
              List.of(
                  "<init>",
                  "continuationScope",
                  "next",
                  "onWaitingList",
                  "state",
                  "BLOCKED",
                  "WAIT",
                  "TIMED_WAIT",
                  "takeVirtualThreadListToUnblock",
                  "unblock")),
          Map.entry("java.lang.Thread", List.of("clearReferences")),
          Map.entry("java.util.Random", List.of("seed", "initialScramble")),
          Map.entry("java.util.concurrent.DelayScheduler", List.of()),
          Map.entry("java.util.concurrent.DelayScheduler$ScheduledForkJoinTask", List.of()),
          Map.entry("jdk.internal.ref.CleanerImpl", List.of()),
          Map.entry("sun.nio.ch.FileChannelImpl", List.of("fd")),
          Map.entry("sun.nio.ch.UnixFileDispatcherImpl", List.of("<init>", "seek", "size")),
          Map.entry("sun.nio.fs.UnixException", List.of()));

  /** Classes that gain a public field named {@code simulated}, each with that field's type. */
  static final Map<String, String> GAIN_A_FIELD =
      Map.of(
          "java.lang.Thread", "floodmark.sim.SimThread",
          "java.io.FileDescriptor", "floodmark.sim.OpenFile",
          "java.nio.MappedByteBuffer", "floodmark.sim.OpenFile");

  private Patches() {}
}
