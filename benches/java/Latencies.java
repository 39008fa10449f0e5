import java.util.List;
import java.util.stream.Stream;
import org.HdrHistogram.Histogram;

/** The times from produce to first delivery. */
final class Latencies {
  private final long began = System.nanoTime();
  private final Histogram micros = new Histogram(3);

  synchronized void record(long sent, long delivered, int records) {
    if (sent < began || sent > delivered) {
      throw new IllegalStateException("a record's send time is damaged");
    }
    micros.recordValueWithCount((delivered - sent) / 1000, records);
  }

  synchronized void forget() {
    micros.reset();
  }

  /** In microseconds: p50, p90, p99, p99.9 and the highest. */
  synchronized List<Long> percentiles() {
    if (micros.getTotalCount() == 0) {
      throw new IllegalStateException("no record has been delivered since the mark");
    }
    return Stream.of(50.0, 90.0, 99.0, 99.9, 100.0).map(micros::getValueAtPercentile).toList();
  }
}
