import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.serialization.*;

/**
 * Apache's client as a floodmark client program. It runs from source against any release of
 * kafka-clients, so what some releases lack is called by name.
 */
@SuppressWarnings({"unchecked", "deprecation", "removal"})
public class Client {
  static final PrintStream OUT = System.out;
  static final Duration POLL_WAIT = Duration.ofMillis(100);

  /**
   * After so many empty polls in a row, a consumer fetches only for {@link #IDLE_POLL_WAIT} of each
   * poll. A leader answers a fetch from beyond its high watermark at once, and the consumer asks
   * again at once. That takes a whole core for as long as a new leader's ISR is too small.
   */
  static final int POLLS_UNTIL_IDLE = 100;

  static final Duration IDLE_POLL_WAIT = Duration.ofMillis(5);
  static final Pattern NUMBER = Pattern.compile("\\d{1,18}");

  /** The value of a write to a key that is shared, as in k3=17, or of its tombstone, as in k3-17. */
  static final Pattern KEYED = Pattern.compile("k(\\d+)([=-])\\d+");

  /** A tombstone must have no value, so it carries the history's in this header. */
  static final String TOMBSTONE_HEADER = "floodmark";

  /** The methods that have been looked for by name, since each look is slow. */
  static final Map<List<Object>, Optional<Method>> METHODS = new ConcurrentHashMap<>();

  static final Set<String> FATAL =
      Set.of(
          "FencedInstanceIdException",
          "LogTruncationException",
          "OffsetOutOfRangeException",
          "OutOfOrderSequenceException",
          "ProducerFencedException",
          "UnknownProducerIdException");
  /** What floodmark's first line says. It is not static, since simulated programs share a JVM. */
  final Map<String, Object> cluster;

  final String topic;

  /** The calls of one client run in order. */
  final ExecutorService thread = Executors.newSingleThreadExecutor();

  final Map<String, Object> options;
  final long limit;
  KafkaProducer<byte[], String> producer;
  KafkaConsumer<String, String> consumer;
  boolean inTransaction;
  int emptyPolls;

  public static void main(String[] args) throws Exception {
    System.setOut(System.err);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var cluster = (Map<String, Object>) Json.read(input.readLine());
    for (String name : given(cluster).keySet()) {
      if (!ProducerConfig.configNames().contains(name)
          && !ConsumerConfig.configNames().contains(name)) {
        quit("this release of kafka-clients has no property " + name);
      }
    }
    var clients = new HashMap<Object, Client>();
    for (String line; (line = input.readLine()) != null; ) {
      var call = (Map<String, Object>) Json.read(line);
      Object process = call.get("process");
      if (call.get("f").equals("open")) {
        clients.put(process, new Client(cluster, (Map<String, Object>) call.get("value")));
      }
      Client client = clients.get(process);
      client.thread.execute(() -> client.answer(call));
      if (call.get("f").equals("close")) {
        clients.remove(process).thread.shutdown();
      }
    }
    Runtime.getRuntime().halt(0);
  }

  static Map<String, Object> given(Map<String, Object> cluster) {
    return (Map<String, Object>) cluster.get("properties");
  }

  /** For an error that says nothing of the cluster. */
  static void quit(Object why) {
    System.err.println(why);
    Runtime.getRuntime().halt(1);
  }

  Client(Map<String, Object> cluster, Map<String, Object> options) {
    this.cluster = cluster;
    topic = (String) cluster.get("topic");
    this.options = options;
    limit = (Long) options.get("limit-ms");
  }

  Map<String, Object> config(String role, Map<String, Object> own) {
    var config = new HashMap<>(own);
    config.put("bootstrap.servers", String.join(",", (List<String>) cluster.get("brokers")));
    config.put("metadata.max.age.ms", "500");
    config.put("socket.connection.setup.timeout.max.ms", "1000");
    config.putAll((Map<String, Object>) options.get(role));
    config.putAll(given(cluster));
    return config;
  }

  <T> T make(Callable<T> constructor) {
    try {
      return constructor.call();
    } catch (Exception error) {
      quit(error.getCause() == null ? error : error.getCause());
      return null;
    }
  }

  KafkaProducer<byte[], String> producer() {
    if (producer == null) {
      var config = config("producer", Map.of("max.block.ms", "" + limit));
      producer =
          make(
              () -> new KafkaProducer<>(config, new ByteArraySerializer(), new StringSerializer()));
    }
    return producer;
  }

  void openConsumer(String role) {
    Map<String, Object> own = new HashMap<>();
    own.put("auto.offset.reset", "none");
    own.put("fetch.max.wait.ms", "100");
    if (ConsumerConfig.configNames().contains("default.api.timeout.ms")) {
      own.put("default.api.timeout.ms", "" + limit);
      own.put("request.timeout.ms", "" + limit / 3);
    } else if (!given(cluster).containsKey("session.timeout.ms")) {
      // Before 2.0, a request's limit had to outlast a session and any rebalance.
      own.put("session.timeout.ms", "" + limit);
      own.put("request.timeout.ms", "" + (limit * 2 + 1000));
    }
    var config = config(role, own);
    consumer =
        make(() -> new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer()));
  }

  void answer(Map<String, Object> call) {
    try {
      call.put("type", "ok");
      perform(call);
    } catch (Exception error) {
      boolean wraps =
          error instanceof InvocationTargetException || error instanceof ExecutionException;
      Throwable cause = wraps ? error.getCause() : error;
      call.put("error", describe(cause));
      call.put("fatal", isFatal(cause));
      // A poll that throws has moved no position. Anything else may have had its effect.
      if (call.get("type").equals("ok")) {
        call.put("type", call.get("f").equals("poll") ? "fail" : "info");
      }
    } catch (Error error) {
      quit(error);
    }
    OUT.println(Json.write(call));
  }

  /** A plain KafkaException says little, and its cause has the name of the error. */
  static String describe(Throwable error) {
    boolean isWrapper = error.getClass() == KafkaException.class && error.getCause() != null;
    return isWrapper ? error + ": " + error.getCause() : error.toString();
  }

  /**
   * Whether Kafka's documents say that a client must be closed, or must seek, after this error.
   */
  static boolean isFatal(Throwable error) {
    for (Throwable cause = error; cause != null; cause = cause.getCause()) {
      if (FATAL.contains(cause.getClass().getSimpleName())) {
        return true;
      }
    }
    return false;
  }

  void perform(Map<String, Object> call) throws Exception {
    String f = (String) call.get("f");
    if (f.endsWith("-txn")) {
      inTransaction = f.equals("begin-txn");
      invoke(producer(), f.replace("-txn", f.equals("init-txn") ? "Transactions" : "Transaction"));
    } else if (f.equals("send")) {
      send(call);
    } else if (f.equals("poll")) {
      call.put("value", List.of(List.of("poll", poll())));
    } else if (f.equals("assign")) {
      openConsumer("consumer");
      var partition = partition(((List<Object>) call.get("value")).get(0));
      consumer.assign(List.of(partition));
      consumer.seek(partition, (long) options.get("first-offset"));
    } else if (f.equals("subscribe")) {
      openConsumer("member");
      var keys = (List<Object>) call.get("value");
      consumer.subscribe(keys.stream().map(key -> partition(key).topic()).collect(Collectors.toSet()));
    } else if (f.equals("commit")) {
      commit((Map<String, Long>) ((List<List<Object>>) call.get("value")).get(0).get(1));
    } else if (f.equals("close")) {
      close();
    }
  }

  /** A history names a partition by its number in the first topic, and as TOPIC-NUMBER in others. */
  TopicPartition partition(Object key) {
    String name = key.toString();
    int dash = name.lastIndexOf('-');
    return new TopicPartition(
        dash < 0 ? topic : name.substring(0, dash), Integer.parseInt(name.substring(dash + 1)));
  }

  String key(ConsumerRecord<?, ?> record) {
    return (record.topic().equals(topic) ? "" : record.topic() + "-") + record.partition();
  }

  void send(Map<String, Object> call) throws Exception {
    var steps = (List<List<Object>>) call.get("value");
    var partition = partition(steps.get(0).get(1));
    // Nothing is queued until the leader has been looked up.
    call.put("type", "fail");
    String leader = leader(partition);
    call.put("type", "ok");
    var futures = new ArrayList<Future<RecordMetadata>>();
    for (var step : steps) {
      futures.add(producer.send(toRecord(partition, "" + step.get(2))));
    }
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(limit);
    for (int place = 0; place < steps.size(); place++) {
      var placed = futures.get(place).get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
      steps.get(place).set(2, List.of(placed.offset(), steps.get(place).get(2)));
    }
    if (leader != null && leader.equals(leader(partition))) {
      call.put("node", leader);
    }
  }

  ProducerRecord<byte[], String> toRecord(TopicPartition partition, String value) throws Exception {
    byte[] bytes = value.getBytes(StandardCharsets.UTF_8);
    // On a compacted topic, a value that names no key is its own key, so that Kafka may not drop it.
    byte[] key = cluster.containsKey("keyed") ? bytes : null;
    Matcher keyed = KEYED.matcher(value);
    boolean isTombstone = false;
    if (keyed.matches()) {
      key = ByteBuffer.allocate(Integer.BYTES).putInt(Integer.parseInt(keyed.group(1))).array();
      isTombstone = keyed.group(2).equals("-");
    }
    String payload = isTombstone ? null : value;
    var record = new ProducerRecord<>(partition.topic(), partition.partition(), key, payload);
    if (isTombstone) {
      invoke(invoke(record, "headers"), "add", TOMBSTONE_HEADER, bytes);
    }
    return record;
  }

  /** The text by which a history knows a record. */
  static String textOf(ConsumerRecord<String, String> record) throws Exception {
    if (record.value() != null || !has(record, "headers")) {
      return Objects.toString(record.value(), "");
    }
    Object header = invoke(invoke(record, "headers"), "lastHeader", TOMBSTONE_HEADER);
    byte[] bytes = header == null ? new byte[0] : (byte[]) invoke(header, "value");
    return new String(bytes, StandardCharsets.UTF_8);
  }

  String leader(TopicPartition partition) {
    for (PartitionInfo info : producer().partitionsFor(partition.topic())) {
      if (info.partition() == partition.partition()
          && info.leader() != null
          && !info.leader().isEmpty()) {
        String address = info.leader().host() + ":" + info.leader().port();
        return ((List<String>) cluster.get("brokers")).contains(address) ? address : null;
      }
    }
    return null;
  }

  Map<String, List<Object>> poll() throws Exception {
    boolean isIdle = emptyPolls >= POLLS_UNTIL_IDLE;
    Duration time = isIdle ? IDLE_POLL_WAIT : POLL_WAIT;
    if (isIdle) {
      Thread.sleep(POLL_WAIT.minus(time).toMillis());
    }
    Object wait = has(consumer, "poll", Duration.class) ? time : time.toMillis();
    var batches = new TreeMap<String, List<Object>>();
    for (var record : (ConsumerRecords<String, String>) invoke(consumer, "poll", wait)) {
      String text = textOf(record);
      Object value = NUMBER.matcher(text).matches() ? (Object) Long.valueOf(text) : text;
      batches
          .computeIfAbsent(key(record), key -> new ArrayList<>())
          .add(List.of(record.offset(), value));
    }
    emptyPolls = batches.isEmpty() ? emptyPolls + 1 : 0;
    return batches;
  }

  void commit(Map<String, Long> next) throws Exception {
    var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
    next.forEach((key, offset) -> offsets.put(partition(key), new OffsetAndMetadata(offset)));
    if (inTransaction) {
      invoke(producer, "sendOffsetsToTransaction", offsets, invoke(consumer, "groupMetadata"));
    } else {
      consumer.commitSync(offsets);
    }
  }

  /** The producer finishes nothing, so that what it leaves open stays so. */
  void close() throws Exception {
    if (producer != null && has(producer, "close", Duration.class)) {
      invoke(producer, "close", Duration.ZERO);
    } else if (producer != null) {
      invoke(producer, "close", 0L, TimeUnit.MILLISECONDS);
    }
    if (consumer != null) {
      consumer.close();
    }
  }

  static Optional<Method> find(Object target, String name, Class<?>... types) {
    return METHODS.computeIfAbsent(
        List.of(target.getClass(), name, List.of(types)),
        key -> search(target.getClass(), name, types));
  }

  static Optional<Method> search(Class<?> owner, String name, Class<?>... types) {
    return Arrays.stream(owner.getMethods())
        .filter(it -> it.getName().equals(name) && it.getParameterCount() == types.length)
        .filter(
            it -> {
              for (int place = 0; place < types.length; place++) {
                Class<?> wanted = it.getParameterTypes()[place];
                if (!(wanted == long.class ? Long.class : wanted).isAssignableFrom(types[place])) {
                  return false;
                }
              }
              return true;
            })
        .findFirst();
  }

  static boolean has(Object target, String name, Class<?>... types) {
    return find(target, name, types).isPresent();
  }

  static Object invoke(Object target, String name, Object... args) throws Exception {
    var types = Arrays.stream(args).map(Object::getClass).toArray(Class<?>[]::new);
    var method = find(target, name, types).orElseThrow(() -> new NoSuchMethodError(name));
    return method.invoke(target, args);
  }
}

/** As much of JSON as floodmark writes. Kafka's oldest releases come with no library for it. */
class Json {
  static final Pattern TOKEN = Pattern.compile("\"(?:[^\"\\\\]++|\\\\.)*+\"|[\\w-]+|[\\[\\]{}]");
  static final Pattern ESCAPE = Pattern.compile("\\\\(u....|.)");

  static Object read(String line) {
    return value(TOKEN.matcher(line));
  }

  /** The token that closes a list or an object comes back as a character. */
  static Object value(Matcher tokens) {
    tokens.find();
    String token = tokens.group();
    switch (token) {
      case "[":
        var list = new ArrayList<>();
        for (Object next; !((next = value(tokens)) instanceof Character); ) {
          list.add(next);
        }
        return list;
      case "{":
        var map = new HashMap<>();
        for (Object key; !((key = value(tokens)) instanceof Character); ) {
          map.put(key, value(tokens));
        }
        return map;
      case "]":
      case "}":
        return token.charAt(0);
      case "null":
        return null;
      case "true":
      case "false":
        return Boolean.valueOf(token);
      default:
        return token.startsWith("\"") ? text(token) : (Object) Long.valueOf(token);
    }
  }

  static String text(String token) {
    if (token.indexOf('\\') < 0) {
      return token.substring(1, token.length() - 1);
    }
    return ESCAPE
        .matcher(token.substring(1, token.length() - 1))
        .replaceAll(
            escape -> {
              String code = escape.group(1);
              char meant =
                  code.length() > 1
                      ? (char) Integer.parseInt(code.substring(1), 16)
                      : "\b\f\n\r\t\"\\/".charAt("bfnrt\"\\/".indexOf(code));
              return Matcher.quoteReplacement("" + meant);
            });
  }

  static String write(Object value) {
    var text = new StringBuilder();
    append(text, value);
    return text.toString();
  }

  static void append(StringBuilder text, Object value) {
    String separator = "";
    if (value instanceof Map<?, ?> map) {
      text.append('{');
      for (var entry : map.entrySet()) {
        append(text.append(separator), entry.getKey());
        append(text.append(':'), entry.getValue());
        separator = ",";
      }
      text.append('}');
    } else if (value instanceof List<?> list) {
      text.append('[');
      for (Object item : list) {
        append(text.append(separator), item);
        separator = ",";
      }
      text.append(']');
    } else if (value instanceof String string) {
      text.append('"');
      for (char c : string.toCharArray()) {
        if (c < 32 || c > 126 || c == '"' || c == '\\') {
          text.append(String.format("\\u%04x", (int) c));
        } else {
          text.append(c);
        }
      }
      text.append('"');
    } else {
      text.append(value);
    }
  }
}
