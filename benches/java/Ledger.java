import java.util.Arrays;
import java.util.BitSet;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One group's account of one partition's records, by position. It takes many records at a call,
 * since a lock for each would show in the client's cost.
 */
final class Ledger {
  private final BitSet received = new BitSet();
  private final BitSet accepted = new BitSet();
  private final BitSet doubted = new BitSet();
  private final AtomicInteger sent;
  private final int stride;
  private volatile int acceptedCount;
  private volatile int settledCount;

  /** No record may arrive before the one that is {@code stride} earlier, unless that is 0. */
  Ledger(AtomicInteger sent, int stride) {
    this.sent = sent;
    this.stride = stride;
  }

  synchronized void receive(int from, int to) {
    if (to > sent.get()) {
      throw new IllegalStateException("record " + (to - 1) + " arrived but was never sent");
    }
    // The run's later records follow others of the run itself.
    for (int position = Math.max(from, stride);
        position < Math.min(to, from + stride);
        position++) {
      if (!received.get(position - stride)) {
        throw new IllegalStateException("record " + position + " overtook another of its key");
      }
    }
    received.set(from, to);
  }

  /** Counts each record once, however often it is delivered and accepted. */
  synchronized void accept(int[] positions, int count) {
    int fresh = 0;
    for (int i = 0; i < count; i++) {
      int position = positions[i];
      if (!received.get(position)) {
        throw new IllegalStateException("record " + position + " was accepted but never arrived");
      }
      if (!accepted.get(position)) {
        accepted.set(position);
        fresh++;
      }
    }
    acceptedCount += fresh;
    countSettled();
  }

  /** Acceptances that failed but may have taken effect: they neither count nor hold back more. */
  synchronized void doubt(int[] positions, int count) {
    Arrays.stream(positions, 0, count).forEach(doubted::set);
    countSettled();
  }

  private void countSettled() {
    doubted.andNot(accepted);
    settledCount = acceptedCount + doubted.cardinality();
  }

  synchronized boolean hasDoubts() {
    return !doubted.isEmpty();
  }

  int accepted() {
    return acceptedCount;
  }

  int outstanding() {
    return sent.get() - settledCount;
  }
}
