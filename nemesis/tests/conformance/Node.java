import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The program that the suite puts on simulated hosts. Its first argument is its data folder, and
 * each of the others is a step, such as {@code write f abc}.
 */
public final class Node {
  private static final AtomicInteger LIVES = new AtomicInteger();
  private static final Random SHARED = new Random();

  private Node() {}

  public static void main(String[] arguments) throws InterruptedException {
    Path data = Path.of(arguments[0]);
    for (String step : List.of(arguments).subList(1, arguments.length)) {
      try {
        perform(data, step.split(" "));
      } catch (IOException error) {
        System.out.println("failed: " + error.getMessage());
      }
    }
  }

  private static void perform(Path data, String[] words) throws IOException, InterruptedException {
    switch (words[0]) {
      case "serve" -> serve(address(words[1]));
      case "say" -> System.out.println(words[1]);
      case "complain" -> System.err.println(words[1]);
      case "exit" -> System.exit(Integer.parseInt(words[1]));
      case "sleep" -> Thread.sleep(Long.parseLong(words[1]));
      case "on-stop" -> Runtime.getRuntime().addShutdownHook(new Thread(() -> onStop(words[1])));
      case "time" -> System.out.println(Instant.now().toString().substring(0, 13));
      case "write" -> write(data.resolve(words[1]), words[2]);
      case "read" -> System.out.println("read " + Files.readString(data.resolve(words[1])));
      case "sync" -> sync(data.resolve(words.length > 1 ? words[1] : ""));
      case "rename" ->
          Files.move(
              data.resolve(words[1]), data.resolve(words[2]), StandardCopyOption.ATOMIC_MOVE);
      case "map" -> writeMapped(data.resolve(words[1]), words[2], words.length > 3);
      case "race" -> race();
      case "throw" -> new Thread(() -> Integer.parseInt("boom"), "thrower").start();
      case "interrupt" -> Thread.currentThread().interrupt();
      case "spin" -> spin();
      case "loop" -> loop();
      case "hoard" -> hoard();
      case "socket" -> new Socket("127.0.0.1", 1).close();
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  private static InetSocketAddress address(String text) {
    String[] parts = text.split(":");
    return new InetSocketAddress(parts[0], Integer.parseInt(parts[1]));
  }

  private static void serve(InetSocketAddress address) throws IOException {
    ServerSocketChannel listener = ServerSocketChannel.open().bind(address);
    System.out.println("listening " + address.getHostString() + ":" + address.getPort());
    while (true) {
      SocketChannel connection = listener.accept();
      new Thread(() -> echo(connection)).start();
    }
  }

  /** Reports and echoes each line. {@code tell ADDRESS TEXT} also dials, and sends the text. */
  private static void echo(SocketChannel connection) {
    try (connection) {
      var input = new InputStreamReader(connection.socket().getInputStream());
      var lines = new BufferedReader(input);
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        System.out.println("got " + line.substring(0, Math.min(40, line.length())));
        String[] words = line.split(" ", 3);
        if (words[0].equals("tell")) {
          new Thread(() -> tell(address(words[1]), words[2])).start();
        }
        connection.write(StandardCharsets.UTF_8.encode(line + "\n"));
      }
    } catch (IOException gone) {
      System.err.println(gone);
    }
  }

  private static void tell(InetSocketAddress address, String text) {
    try (SocketChannel peer = SocketChannel.open(address)) {
      peer.write(StandardCharsets.UTF_8.encode(text + "\n"));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void onStop(String word) {
    System.out.println(word);
    if (word.equals("never")) {
      new CompletableFuture<Void>().join();
    }
  }

  private static void write(Path file, String text) throws IOException {
    try (var output = new FileOutputStream(file.toFile(), true)) {
      output.write(text.getBytes(StandardCharsets.UTF_8));
    }
  }

  private static void sync(Path path) throws IOException {
    try (FileChannel channel = FileChannel.open(path)) {
      channel.force(true);
    }
  }

  private static void writeMapped(Path file, String text, boolean syncs) throws IOException {
    try (var channel = FileChannel.open(file, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      MappedByteBuffer mapped = channel.map(FileChannel.MapMode.READ_WRITE, 0, text.length());
      mapped.put(text.getBytes(StandardCharsets.UTF_8));
      if (syncs) {
        mapped.force();
      }
    }
  }

  /** Prints, from threads that race, all that would differ from one real run to the next. */
  private static void race() throws InterruptedException {
    System.out.println("life " + LIVES.incrementAndGet());
    List<Thread> threads = new ArrayList<>();
    for (int number = 0; number < 8; number++) {
      String name = "racer " + number;
      threads.add(new Thread(() -> draw(name)));
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) {
      thread.join();
    }
  }

  private static void draw(String name) {
    var late = new CompletableFuture<Long>().completeOnTimeout(0L, 1, TimeUnit.SECONDS);
    long time = late.thenApplyAsync(zero -> System.nanoTime()).join();
    List<Object> draws =
        List.of(
            SHARED.nextInt(),
            ThreadLocalRandom.current().nextInt(),
            UUID.randomUUID(),
            new Object().hashCode());
    System.out.println(name + " at " + time + " drew " + draws);
  }

  private static void spin() {
    long end = System.currentTimeMillis() + 5_000;
    while (System.currentTimeMillis() < end) {
      Thread.onSpinWait();
    }
  }

  private static void loop() {
    while (true) {
      Thread.onSpinWait();
    }
  }

  private static void hoard() {
    List<byte[]> all = new ArrayList<>();
    while (true) {
      all.add(new byte[1 << 24]);
    }
  }
}
