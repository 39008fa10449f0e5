import java.util.BitSet;
import java.util.Set;

/** One partition's account of the records sent, received and confirmed as accepted. */
final class Ledger {
  private final BitSet received = new BitSet();
  private final BitSet confirmed = new BitSet();
  private long sentCount;
  private long confirmedCount;

  /** Counts records as sent, and returns the position of the first. */
  synchronized long send(int records) {
    sentCount += records;
    return sentCount - records;
  }

  synchronized void receive(long offset) {
    received.set(Math.toIntExact(offset));
  }

  /** Counts each record once, however often it is delivered and accepted. */
  synchronized void confirm(Set<Long> offsets) {
    for (long offset : offsets) {
      int position = Math.toIntExact(offset);
      if (position >= sentCount || !received.get(position)) {
        throw new IllegalStateException("offset " + offset + " was confirmed but never arrived");
      }
      if (!confirmed.get(position)) {
        confirmed.set(position);
        confirmedCount++;
      }
    }
  }

  synchronized long confirmed() {
    return confirmedCount;
  }

  synchronized long outstanding() {
    return sentCount - confirmedCount;
  }
}
