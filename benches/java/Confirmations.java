/** What the system has confirmed to the producers, and its longest silence. */
final class Confirmations {
  private long records;
  private long latest = System.nanoTime();
  private long longestGap;

  synchronized void add(int more) {
    long now = System.nanoTime();
    records += more;
    longestGap = Math.max(longestGap, now - latest);
    latest = now;
  }

  synchronized long records() {
    return records;
  }

  synchronized void forgetGaps() {
    latest = System.nanoTime();
    longestGap = 0;
  }

  /** A silence that has not ended counts too. */
  synchronized long longestGapMicros() {
    return Math.max(longestGap, System.nanoTime() - latest) / 1000;
  }
}
