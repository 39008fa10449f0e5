import java.util.BitSet;
import java.util.Set;

/** One partition's account of the records sent, received and confirmed as accepted. */
final class Ledger {
  private final BitSet received = new BitSet();
  private final BitSet confirmed = new BitSet();
  private final int stride;
  private long sentCount;
  private long confirmedCount;

  /** No record may arrive before the one that is {@code stride} earlier, unless that is 0. */
  Ledger(int stride) {
    this.stride = stride;
  }

  /** Counts records as sent, and returns the position of the first. */
  synchronized long send(int records) {
    sentCount += records;
    return sentCount - records;
  }

  synchronized void receive(long offset) {
    int position = Math.toIntExact(offset);
    if (stride > 0 && position >= stride && !received.get(position - stride)) {
      throw new IllegalStateException("offset " + offset + " overtook another of its key");
    }
    received.set(position);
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
