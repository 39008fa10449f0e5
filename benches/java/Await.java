import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.Callable;

/** Waiting that gives up only when progress stops. */
final class Await {
  private static final Duration LONGEST_STALL = Duration.ofSeconds(90);

  private Await() {}

  /** Waits for as long as the count keeps falling. */
  static void zero(String what, Callable<Long> count) throws Exception {
    long lowest = Long.MAX_VALUE;
    Instant lastFell = Instant.now();
    for (long now; (now = count.call()) != 0; Thread.sleep(20)) {
      if (now < lowest) {
        lowest = now;
        lastFell = Instant.now();
      } else if (Instant.now().isAfter(lastFell.plus(LONGEST_STALL))) {
        throw new IllegalStateException(now + " " + what);
      }
    }
  }
}
