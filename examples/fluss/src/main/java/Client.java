import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.apache.fluss.record.LogRecordBatchFormat.NO_BATCH_SEQUENCE;
import static org.apache.fluss.record.LogRecordBatchFormat.NO_WRITER_ID;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.*;
import org.apache.fluss.cluster.ServerNode;
import org.apache.fluss.cluster.ServerType;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.TableDescriptor;
import org.apache.fluss.metrics.registry.MetricRegistry;
import org.apache.fluss.record.MemoryLogRecords;
import org.apache.fluss.rpc.GatewayClientProxy;
import org.apache.fluss.rpc.RpcClient;
import org.apache.fluss.rpc.gateway.CoordinatorGateway;
import org.apache.fluss.rpc.gateway.TabletServerGateway;
import org.apache.fluss.rpc.messages.*;
import org.apache.fluss.rpc.metrics.ClientMetricGroup;
import org.apache.fluss.rpc.protocol.Errors;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/**
 * A floodmark client program; docs/clients.md has the protocol. It makes Fluss's requests itself,
 * because Fluss's writer does not say which offset a row got. No request is ever sent twice.
 */
public class Client {
  private static final int PORT = 9123, ACKS_ALL = -1, TABLE_ID = 0, NONE = -1;
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final List<String> BROKERS = new ArrayList<>();
  private static RpcClient rpc;
  private static boolean isIdempotent;

  /** The calls of one client run in order. */
  private final ExecutorService thread = Executors.newSingleThreadExecutor();

  private final long limit;
  /** The index in BROKERS of the one that is taken for the leader, until a call goes wrong. */
  private int broker = NONE;

  private long position, writer = NO_WRITER_ID;
  private int sequence;

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    JsonNode cluster = JSON.readTree(input.readLine());
    cluster.get("brokers").forEach(it -> BROKERS.add(it.asText()));
    isIdempotent = cluster.at("/properties/idempotence").asBoolean();
    var configuration = new Configuration();
    configuration.setString("client.connect-timeout", "1s");
    var metrics = new ClientMetricGroup(MetricRegistry.create(configuration, null), "floodmark");
    rpc = RpcClient.create(configuration, metrics, false);
    createTable(awaitServers());
    while (findLeader(200).join() == NONE) {}

    var clients = new HashMap<Long, Client>();
    for (String line; (line = input.readLine()) != null; ) {
      var call = (ObjectNode) JSON.readTree(line);
      long process = call.get("process").asLong();
      Client client = clients.computeIfAbsent(process, it -> new Client(call.get("value")));
      client.thread.execute(() -> client.answer(call));
      if (call.get("f").asText().equals("close")) {
        clients.remove(process).thread.shutdown();
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private Client(JsonNode options) {
    limit = options.get("limit-ms").asLong() / 3;
    position = options.get("first-offset").asLong();
  }

  private static TabletServerGateway server(int index) {
    var host = BROKERS.get(index).split(":")[0];
    var node = new ServerNode(index + 1, host, PORT, ServerType.TABLET_SERVER);
    return GatewayClientProxy.createGatewayProxy(() -> node, rpc, TabletServerGateway.class);
  }

  /** The nodes start while this program does. floodmark's limit on an `open` bounds the wait. */
  private static MetadataResponse awaitServers() throws InterruptedException {
    while (true) {
      var known = server(0).metadata(new MetadataRequest()).exceptionally(error -> null).join();
      if (known != null && known.getTabletServersCount() == BROKERS.size()) {
        return known;
      }
      Thread.sleep(200);
    }
  }

  private static void createTable(MetadataResponse known) throws Exception {
    var node =
        new ServerNode(0, known.getCoordinatorServer().getHost(), PORT, ServerType.COORDINATOR);
    var table =
        TableDescriptor.builder()
            .schema(Rows.SCHEMA)
            .distributedBy(1)
            .property("table.log.format", "indexed")
            .property("table.replication.factor", String.valueOf(BROKERS.size()));
    var request =
        new CreateTableRequest().setIgnoreIfExists(false).setTableJson(table.build().toJsonBytes());
    request.setTablePath().setDatabaseName("fluss").setTableName("log");
    var gateway = GatewayClientProxy.createGatewayProxy(() -> node, rpc, CoordinatorGateway.class);
    gateway.createTable(request).get();
  }

  /** Only a server that takes itself for the leader serves a fetch. The first one wins. */
  private static CompletableFuture<Integer> findLeader(long limit) {
    var found = new CompletableFuture<Integer>();
    for (int index = 0; index < BROKERS.size(); index++) {
      int asked = index;
      fetch(asked, 0, 1, 0).thenRun(() -> found.complete(asked));
    }
    return found.completeOnTimeout(NONE, limit, MILLISECONDS);
  }

  private String leader() {
    if (broker == NONE && (broker = findLeader(limit).join()) == NONE) {
      throw new IllegalStateException("no leader is known");
    }
    return BROKERS.get(broker);
  }

  private void answer(ObjectNode call) {
    call.put("type", "ok");
    try {
      switch (call.get("f").asText()) {
        case "send" -> send(call.put("node", leader()));
        case "poll" -> poll(call.put("node", leader()));
        default -> {}
      }
    } catch (Exception error) {
      // Fluss gives some errors, such as "not the leader", after it has appended too.
      boolean wasSent = call.remove("sent") != null;
      call.put("type", wasSent ? "info" : "fail").put("error", String.valueOf(error));
      broker = NONE;
      writer = NO_WRITER_ID;
    }
    call.remove("sent");
    System.out.println(call);
  }

  private void send(ObjectNode call) throws Exception {
    if (writer == NO_WRITER_ID) {
      var given = server(broker).initWriter(new InitWriterRequest()).get(limit, MILLISECONDS);
      writer = given.getWriterId();
      sequence = 0;
    }
    var values = new ArrayList<Long>();
    call.get("value").forEach(step -> values.add(step.get(2).asLong()));
    var request =
        new ProduceLogRequest().setTableId(TABLE_ID).setAcks(ACKS_ALL).setTimeoutMs((int) limit);
    var batch =
        isIdempotent
            ? Rows.batch(values, writer, sequence++)
            : Rows.batch(values, NO_WRITER_ID, NO_BATCH_SEQUENCE);
    request.addBucketsReq().setBucketId(0).setRecordsBytesView(batch);
    call.put("sent", true);
    var reply = server(broker).produceLog(request).get(limit, MILLISECONDS).getBucketsRespAt(0);
    check(reply.hasErrorCode() ? reply.getErrorCode() : 0);
    long offset = reply.getBaseOffset();
    for (JsonNode step : call.get("value")) {
      ((ArrayNode) step).set(2, JSON.createArrayNode().add(offset++).add(step.get(2)));
    }
  }

  private void poll(ObjectNode call) throws Exception {
    var rows = fetch(broker, position, 1 << 18, 100).get(limit + 100, MILLISECONDS);
    var records = call.putArray("value").addArray().add("poll").addObject().putArray("0");
    for (var row : rows) {
      records.addArray().add(row.offset()).add(row.value());
      position = row.offset() + 1;
    }
  }

  private static CompletableFuture<List<Rows.Row>> fetch(int from, long offset, int bytes, int wait) {
    var request = new FetchLogRequest().setFollowerServerId(NONE).setMaxBytes(bytes);
    request.setMinBytes(1).setMaxWaitMs(wait);
    var table = request.addTablesReq().setTableId(TABLE_ID).setProjectionPushdownEnabled(false);
    table.addBucketsReq().setBucketId(0).setFetchOffset(offset).setMaxFetchBytes(bytes);
    return server(from).fetchLog(request).thenApply(response -> rows(response, offset));
  }

  private static List<Rows.Row> rows(FetchLogResponse response, long offset) {
    try {
      var reply = response.getTablesRespAt(0).getBucketsRespAt(0);
      check(reply.hasErrorCode() ? reply.getErrorCode() : 0);
      byte[] batches = reply.hasRecords() ? reply.getRecords() : new byte[0];
      return Rows.read(MemoryLogRecords.pointToBytes(batches), offset);
    } finally {
      response.getParsedByteBuf().release();
    }
  }

  private static void check(int code) {
    if (code != 0) {
      throw new IllegalStateException(Errors.forCode(code).name());
    }
  }
}
