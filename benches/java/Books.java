import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;

/** A round's ledgers: one for each group in each partition. */
final class Books {
  private final AtomicInteger[] sent;
  private final Ledger[][] ledgers;

  Books(Settings settings) {
    sent = new AtomicInteger[settings.partitions()];
    ledgers = new Ledger[settings.partitions()][settings.groups()];
    for (int partition = 0; partition < sent.length; partition++) {
      var own = sent[partition] = new AtomicInteger();
      Arrays.setAll(ledgers[partition], group -> new Ledger(own, settings.stride()));
    }
  }

  Ledger ledger(int partition, int group) {
    return ledgers[partition][group];
  }

  /** Counts records as sent, and returns the position of the first. */
  int send(int partition, int records) {
    return sent[partition].getAndUpdate(before -> Math.addExact(before, records));
  }

  /** The backlog of the group that is furthest behind. */
  int backlog(int partition) {
    int backlog = 0;
    for (Ledger ledger : ledgers[partition]) {
      backlog = Math.max(backlog, ledger.outstanding());
    }
    return backlog;
  }

  long sent() {
    return Arrays.stream(sent).mapToLong(AtomicInteger::get).sum();
  }

  long accepted() {
    return all().mapToLong(Ledger::accepted).sum();
  }

  long outstanding() {
    return all().mapToLong(Ledger::outstanding).sum();
  }

  boolean hasDoubts() {
    return all().anyMatch(Ledger::hasDoubts);
  }

  private Stream<Ledger> all() {
    return Arrays.stream(ledgers).flatMap(Arrays::stream);
  }
}
