import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.logging.*;
import java.util.regex.Pattern;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.TableBucket;
import org.apache.fluss.server.log.FetchIsolation;
import org.apache.fluss.server.replica.ReplicaManager.OnlineReplica;
import org.apache.fluss.server.tablet.TabletServer;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * A tablet server, unchanged, that also shows floodmark what Fluss's protocol does not: the ISR, a
 * follower's log, and how far a truncation reaches. It only reads.
 */
public class Replica extends TabletServer {
  /** The first table of a new cluster, and its one bucket. */
  private static final TableBucket BUCKET = new TableBucket(0, 0);

  private static final Pattern TRUNCATING = Pattern.compile("^Truncating to offset (\\d+) ");

  private final InetSocketAddress address;

  public static void main(String[] args) {
    var address = new InetSocketAddress(args[0], Integer.parseInt(args[1]));
    var own = Arrays.copyOfRange(args, 2, args.length);
    startServer(new Replica(loadConfiguration(own, "TabletServer"), address));
  }

  private Replica(Configuration configuration, InetSocketAddress address) {
    super(configuration);
    this.address = address;
    Logger.getLogger("").getHandlers()[0].setFilter(this::noteTruncation);
  }

  @Override
  public void start() throws Exception {
    super.start();
    var http = HttpServer.create(address, 0);
    http.createContext("/metadata", it -> reply(it, 200, Map.of("partitions", leadership())));
    http.createContext("/log", this::serveLog);
    http.start();
  }

  private Optional<org.apache.fluss.server.replica.Replica> replica() {
    var hosted = getReplicaManager().getReplica(BUCKET);
    return hosted instanceof OnlineReplica it ? Optional.of(it.getReplica()) : Optional.empty();
  }

  /** Only the leader knows the ISR, so a follower says nothing. */
  private List<?> leadership() {
    return replica().filter(it -> it.isLeader()).stream()
        .map(
            it ->
                Map.of(
                    "partition", 0,
                    "leader", "n" + getServerId(),
                    "epoch", it.getLeaderEpoch(),
                    "isr", it.getIsr().stream().map(id -> "n" + id).toList()))
        .toList();
  }

  private void serveLog(HttpExchange exchange) throws IOException {
    var replica = replica().orElse(null);
    if (replica == null) {
      reply(exchange, 503, Map.of("error", "no-replica"));
      return;
    }
    var log = replica.getLogTablet();
    long offset =
        Long.parseLong(exchange.getRequestURI().getQuery().replaceAll(".*offset=(\\d+).*", "$1"));
    long highWatermark = log.getHighWatermark(), end = log.localLogEndOffset();
    List<Rows.Row> rows = List.of();
    if (offset < end) {
      var batches = log.read(offset, 1 << 16, FetchIsolation.LOG_END, true, null).getRecords();
      rows = Rows.read(batches, offset);
    }
    var records = rows.stream().map(it -> Map.of("offset", it.offset(), "value", it.value()));
    reply(
        exchange,
        200,
        Map.of(
            "records", records.toList(),
            "log-start", log.localLogStartOffset(),
            "high-watermark", highWatermark,
            "leo", log.localLogEndOffset(),
            "leader", replica.isLeader()));
  }

  private static void reply(HttpExchange exchange, int status, Object body) throws IOException {
    byte[] bytes = new ObjectMapper().writeValueAsBytes(body);
    try (exchange) {
      exchange.sendResponseHeaders(status, bytes.length);
      exchange.getResponseBody().write(bytes);
    }
  }

  /** Fluss logs a truncation just before it, but not the end of the log nor the reason. */
  private boolean noteTruncation(LogRecord line) {
    var found = TRUNCATING.matcher(String.valueOf(line.getMessage()));
    if (found.find()) {
      var callers = Arrays.toString(Thread.currentThread().getStackTrace());
      String rule =
          callers.contains("truncateToHighWatermark")
              ? "own-high-watermark"
              : callers.contains("truncateToLeaderEndOffsetSnapshot")
                  ? "epoch-start"
                  : "leader-log-end";
      replica()
          .ifPresent(
              it ->
                  System.out.printf(
                      "bucket 0 truncates %d -> %s to %s, with HW %d, under %d in epoch %d%n",
                      it.getLocalLogEndOffset(),
                      found.group(1),
                      rule,
                      it.getLogHighWatermark(),
                      it.getLeaderId(),
                      it.getLeaderEpoch()));
    }
    return true;
  }
}
