import java.util.ArrayList;
import java.util.List;
import org.apache.fluss.memory.UnmanagedPagedOutputView;
import org.apache.fluss.metadata.Schema;
import org.apache.fluss.record.*;
import org.apache.fluss.record.bytesview.BytesView;
import org.apache.fluss.row.encode.IndexedRowEncoder;
import org.apache.fluss.types.DataTypes;

/** The table's one column, to and from Fluss's batches. */
final class Rows {
  static final Schema SCHEMA = Schema.newBuilder().column("value", DataTypes.BIGINT()).build();
  private static final int SCHEMA_ID = 1;

  record Row(long offset, long value) {}

  static BytesView batch(List<Long> values, long writer, int sequence) throws Exception {
    var pages = new UnmanagedPagedOutputView(4096);
    var batch = MemoryLogRecordsIndexedBuilder.builder(SCHEMA_ID, Integer.MAX_VALUE, pages, true);
    for (long value : values) {
      var row = new IndexedRowEncoder(SCHEMA.getRowType());
      row.startNewRow();
      row.encodeField(0, value);
      batch.append(ChangeType.APPEND_ONLY, row.finishRow());
    }
    batch.setWriterState(writer, sequence);
    batch.close();
    return batch.build();
  }

  /** The rows from `first` on, since a batch may begin earlier. */
  static List<Row> read(LogRecords batches, long first) {
    var context = LogRecordReadContext.createIndexedReadContext(SCHEMA.getRowType(), SCHEMA_ID, null);
    var rows = new ArrayList<Row>();
    for (LogRecordBatch batch : batches.batches()) {
      try (var records = batch.records(context)) {
        records.forEachRemaining(it -> rows.add(new Row(it.logOffset(), it.getRow().getLong(0))));
      }
    }
    rows.removeIf(row -> row.offset < first);
    return rows;
  }
}
