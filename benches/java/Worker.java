/** Checks and books the records that one consumer gets. Used by one thread at a time. */
final class Worker {
  final int group;
  final int index;
  final Crew crew;

  private final int releaseEvery;
  private final Payload payload;
  private final Books books;
  private final Latencies latencies;
  private volatile boolean served;

  // Records of one burst that have arrived in a row, and are not booked yet.
  private int runPartition;
  private int runFrom;
  private int runTo;
  private long runSent;
  private long runDelivered;
  private boolean runIsFresh;

  Worker(int group, int index, Round round) {
    this.group = group;
    this.index = index;
    crew = round.crew;
    releaseEvery = round.settings.releaseEvery();
    payload = round.payload;
    books = round.books;
    latencies = round.latencies;
  }

  /** Returns the record's position. {@code fresh} says that this is its first delivery. */
  int receive(int partition, byte[] bytes, int from, int length, boolean fresh, long now) {
    int position = payload.check(partition, bytes, from, length);
    long sent = Payload.sent(bytes, from);
    boolean continues =
        position == runTo && partition == runPartition && sent == runSent && fresh == runIsFresh;
    if (!continues) {
      book();
      runPartition = partition;
      runFrom = position;
      runSent = sent;
      runIsFresh = fresh;
    }
    runTo = position + 1;
    runDelivered = now;
    return position;
  }

  /** Must follow the records that arrived together, before any of them is acknowledged. */
  void book() {
    if (runFrom == runTo) {
      return;
    }
    ledger(runPartition).receive(runFrom, runTo);
    if (runIsFresh) {
      latencies.record(runSent, runDelivered, runTo - runFrom);
    }
    runFrom = runTo;
    if (!served) {
      served = true;
    }
  }

  boolean releases(int position, boolean fresh) {
    return releaseEvery > 0 && fresh && (position + 1) % releaseEvery == 0;
  }

  /** Any thread may call this. */
  Ledger ledger(int partition) {
    return books.ledger(partition, group);
  }

  boolean served() {
    return served;
  }
}
